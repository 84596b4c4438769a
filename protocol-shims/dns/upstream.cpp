#include "dns/upstream.hpp"

#include "dns/tracing.hpp"

namespace crosstrace::dns {
namespace {

constexpr auto kSparedFor = std::chrono::minutes(5);

bool is_format_error(const Result<Message>& response) { return response && response->rcode() == Rcode::kFormErr; }

std::optional<Message> with_current_context(Message query, Transport transport, std::size_t udp_size) {
  if (!current_context().latest.event) return std::nullopt;
  query.add_edns(udp_size);
  const std::size_t limit = transport == Transport::kTcp ? Message::kMaxSize : Message::kEdnsUdpSize;
  if (!put_context(current_context(), query, limit)) return std::nullopt;
  return query;
}

}  // namespace

asio::awaitable<Result<Message>> Upstream::ask(const Message& query, Transport transport) {
  Outcome outcome = co_await attempt(query, transport, SteadyClock::now() >= spared_until_);
  if (outcome.sent_context && is_format_error(outcome.response)) {
    outcome = co_await attempt(query, transport, false);
    if (outcome.response && !is_format_error(outcome.response)) spared_until_ = SteadyClock::now() + kSparedFor;
  }
  co_return std::move(outcome.response);
}

asio::awaitable<Upstream::Outcome> Upstream::attempt(const Message& query, Transport transport, bool with_context) {
  PairOperation operation = begin_pair(kQuery, query, transport, route_.server);
  const EventId sender = current_context().latest.event;
  const std::optional<Message> tagged = with_context ? with_current_context(query, transport, udp_size_) : std::nullopt;
  const Message& sent = tagged ? *tagged : query;

  Outcome outcome{.sent_context = tagged.has_value()};
  outcome.response = co_await exchange_(route_, transport, sent);
  if (!outcome.response) {
    operation.fail(outcome.response.error().cause);
    co_return outcome;
  }

  if (auto branch = take_context(*outcome.response)) {
    branch->forked_at = sender;
    current_context().join(*branch);
  }
  if (!query.has_edns()) outcome.response->remove_edns();
  end_pair(operation, *outcome.response);
  co_return outcome;
}

}  // namespace crosstrace::dns
