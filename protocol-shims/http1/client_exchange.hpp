// One request and its response, from the client's side.
#pragma once

#include <optional>

#include "http1/message_stream.hpp"
#include "http1/tracing.hpp"

namespace crosstrace::http1 {

// An `http.client` with a `tcp.transfer` below it, from construction until end().
class ClientExchange {
 public:
  // Puts the request's head, with the context, into request().
  ClientExchange(tcp::Connection& connection, Head request, Framing framing, const http::Options& options);
  ~ClientExchange() { end(); }

  MessageWriter& request() { return writer_; }
  MessageReader& response() { return reader_; }

  // Reads the next head: an interim one, or the final one, whose context joins the current one.
  asio::awaitable<Result<void>> read_head();
  bool has_final_head() const { return status_.has_value(); }

  void fail(const Error& error) { operation_.fail(error.cause); }
  void end();

  // Whether another request may follow on the connection.
  bool leaves_connection_usable();
  // Whether `error` can be that of a kept-alive connection which the server closed before it saw the request.
  bool may_be_stale(const Error& error) const;

 private:
  tcp::Connection& connection_;
  const http::Options& options_;
  Decoder::Kind response_kind_;
  ExchangeOperation operation_;
  Context sent_;
  tcp::Transfer transfer_;
  MessageWriter writer_;
  MessageReader reader_;
  bool had_interim_ = false;
  std::optional<int> status_;
};

// Whether sending a request twice does no more than sending it once.
bool is_idempotent(std::string_view method);

}  // namespace crosstrace::http1
