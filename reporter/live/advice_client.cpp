#include "live/advice_client.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "background_thread.hpp"
#include "crosstrace/http_context.hpp"
#include "crosstrace/internal/sink.hpp"
#include "registry.hpp"
#include "thread_state.hpp"

namespace crosstrace::live {
namespace {

constexpr Duration kFirstPause = std::chrono::milliseconds(50);
constexpr Duration kLongestPause = std::chrono::milliseconds(800);
constexpr Duration kPauseAfterRejection = std::chrono::seconds(30);

}  // namespace

AdviceClient::AdviceClient(std::unique_ptr<BackendConnection> connection, ReporterOptions options, Process process,
                           const std::vector<query::PublishedQuery>& inherited)
    : connection_(std::move(connection)),
      options_(std::move(options)),
      process_(std::move(process)),
      poll_{.instance = this_thread.random_id(), .process = process_},
      reported_drops_(dropped_baggage_count()) {
  install(inherited);
  thread_ = start_background_thread("xt-advice", [this] { run(); });
}

AdviceClient::~AdviceClient() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  connection_->abort();
  thread_.join();
  const bool was_running = !weave_->queries.empty();
  install({});
  if (is_connected_ || was_running) say_goodbye();
}

void AdviceClient::await_first_poll(Duration timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [this] { return has_polled_; });
}

void AdviceClient::run() {
  Duration pause{};
  prepare_poll();
  while (true) {
    const Result<query::AdviceReply> reply = exchange(*connection_);
    if (reply) {
      heard_at_ = Clock::now();
      if (reply->wants_tracepoints) declared_generation_.reset();
      if (reply->queries) install(*reply->queries);
      if (reply->queries) edition_ = reply->edition;
    }
    const bool is_rejected = !reply && reply.error().cause == kRejected;
    if (reply || is_rejected) prepare_poll();
    if (!reply) end_leases();

    std::unique_lock lock(mutex_);
    has_polled_ = true;
    changed_.notify_all();
    is_connected_ = reply || (stopping_ && is_connected_);
    if (stopping_) return;
    // Where events are sent, it is their sender that tells of a backend that is away.
    if (!reply && pause == Duration() && options_.sampling->share == 0)
      options_.warn(fmt::format("cannot get live queries from {}: {}", options_.live, reply.error().message));
    pause = reply ? Duration() : std::clamp(2 * pause, kFirstPause, kLongestPause);
    if (changed_.wait_for(lock, is_rejected ? kPauseAfterRejection : pause, [this] { return stopping_; })) return;
  }
}

Result<query::AdviceReply> AdviceClient::exchange(BackendConnection& connection) const {
  const auto body = connection.post("/v1/advice", "Content-Type: application/octet-stream\r\n", poll_.encode());
  if (!body) return body.error();
  auto reply = query::AdviceReply::decode(*body);
  if (!reply) return Error{"its answer is not advice", kRejected};
  return *std::move(reply);
}

void AdviceClient::prepare_poll() {
  ++poll_.sequence;
  poll_.edition = edition_;
  count_baggage_drops();
  poll_.answers = std::exchange(unsent_, {});
  for (const auto& installed : weave_->queries) {
    if (auto answer = installed->take_answer()) poll_.answers.push_back(*std::move(answer));
  }

  const std::uint64_t generation = Registry::instance().tracepoint_generation();
  poll_.tracepoints.reset();
  if (std::exchange(declared_generation_, generation) != generation)
    poll_.tracepoints = Registry::instance().declared();
}

void AdviceClient::count_baggage_drops() {
  const std::uint64_t all = dropped_baggage_count();
  const std::uint64_t drops = all - std::exchange(reported_drops_, all);
  for (const auto& installed : weave_->queries) {
    if (drops != 0 && installed->program().advice.size() > 1)
      unsent_.push_back({.query = installed->published().id, .baggage_drops = drops});
  }
}

void AdviceClient::install(const std::vector<query::PublishedQuery>& published) {
  count_baggage_drops();
  Weave weave{process_, {}};
  for (const query::PublishedQuery& each : published) {
    const auto running = std::ranges::find_if(weave_->queries, [&](const auto& installed) {
      return installed->published().id == each.id && installed->published().advice == each.advice;
    });
    if (running != weave_->queries.end()) {
      weave.queries.push_back(*running);
    } else if (auto program = query::LiveQuery::decode(each.advice)) {
      weave.queries.push_back(std::make_shared<InstalledQuery>(each, *std::move(program)));
    } else {
      unsent_.push_back({.query = each.id, .refusal = program.error().message});
    }
  }

  const auto before = std::exchange(weave_, std::make_shared<const Weave>(std::move(weave)));
  Registry::instance().set_weave(weave_);
  for (const auto& installed : before->queries) {
    if (std::ranges::count(weave_->queries, installed) > 0) continue;
    installed->retire();
    if (auto answer = installed->take_answer()) unsent_.push_back(*std::move(answer));
  }
}

void AdviceClient::end_leases() {
  std::vector<query::PublishedQuery> leased;
  for (const auto& installed : weave_->queries) {
    if (Clock::now() - heard_at_ < std::chrono::seconds(installed->published().lease_seconds))
      leased.push_back(installed->published());
  }
  if (leased.size() == weave_->queries.size()) return;
  install(leased);
  edition_ = 0;
}

// The poll that was cut off may not have arrived, and the backend ignores it if it did.
void AdviceClient::say_goodbye() {
  const auto connection = BackendConnection::create(options_.live, options_.exit_timeout / 2);
  poll_.is_urgent = true;
  if (!connection || ((!poll_.answers.empty() || poll_.tracepoints) && !exchange(**connection))) return;
  prepare_poll();
  poll_.is_last = true;
  std::ignore = exchange(**connection);
}

}  // namespace crosstrace::live
