#include "http1/client_exchange.hpp"

#include <algorithm>
#include <array>

namespace crosstrace::http1 {

ClientExchange::ClientExchange(tcp::Connection& connection, Head request, Framing framing, const http::Options& options)
    : connection_(connection),
      options_(options),
      response_kind_(request.method == "HEAD" ? Decoder::kResponseToHead : Decoder::kResponse),
      operation_(begin_exchange(kClient, request, connection.peer(), options)),
      sent_(current_context().push_next()),
      transfer_(connection),
      writer_(connection),
      reader_(connection, response_kind_) {
  connection.set_timeout(options.timeout);
  write_request_context(sent_, request.headers, options.propagation);
  writer_.put_head(request, framing);
}

asio::awaitable<Result<void>> ClientExchange::read_head() {
  if (reader_.message().head_complete) {
    had_interim_ = true;
    reader_ = MessageReader(connection_, response_kind_);
  }
  Result<void> read = co_await reader_.read_head();
  const Head& head = reader_.head();
  if (!read || (head.status / 100 == 1 && head.status != 101)) co_return read;

  status_ = head.status;
  if (const auto branch = read_response_context(head.headers, sent_, options_.propagation))
    current_context().join(*branch);
  co_return read;
}

void ClientExchange::end() {
  transfer_.end();
  if (!operation_) return;
  operation_.fail(status_error(status_.value_or(0)));
  if (!reader_.complete()) operation_.fail("cancelled");
  operation_.end(status_, writer_.body_bytes(), reader_.body_bytes());
}

bool ClientExchange::leaves_connection_usable() {
  return status_ && status_ != 101 && writer_.complete() && reader_.complete() && reader_.message().keep_alive &&
         connection_.buffered().empty();
}

bool ClientExchange::may_be_stale(const Error& error) const {
  return !had_interim_ && !reader_.received_anything() && (error.cause == "closed" || error.cause == "reset");
}

bool is_idempotent(std::string_view method) {
  constexpr std::array<std::string_view, 6> kMethods{"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"};
  return std::ranges::find(kMethods, method) != kMethods.end();
}

}  // namespace crosstrace::http1
