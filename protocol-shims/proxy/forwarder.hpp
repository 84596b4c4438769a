// Passing a request to a server and its response back: what the reverse proxy and the forward proxy share.
#pragma once

#include <memory>

#include "http/connection_pool.hpp"
#include "http/server_exchange.hpp"

namespace crosstrace::proxy {

class Forwarder {
 public:
  // A forward proxy does not tell servers who its clients are.
  enum Role { kReverse, kForward };

  // It closes idle connections for as long as it exists, whether or not requests come.
  static std::shared_ptr<Forwarder> start(const asio::any_io_executor& executor, http::Options options, Role role);
  Forwarder(const asio::any_io_executor& executor, http::Options options, Role role)
      : options_(std::move(options)), role_(role), pool_(executor, options_) {}

  tcp::Dialer& dialer() { return pool_.dialer(); }

  // `body` is what has been read of the request's, and may grow. It fails only if no connection can be made: then the
  // client has had no response yet.
  asio::awaitable<Result<void>> forward(http::ServerExchange& client, std::string& body, const Destination& server);

 private:
  static asio::awaitable<void> close_idle_connections(std::weak_ptr<Forwarder> forwarder);

  http::Options options_;
  Role role_;
  http::ConnectionPool pool_;
};

// The client is told what went wrong, but not the addresses behind the proxy: those are in the trace.
asio::awaitable<void> refuse_for_upstream(http::ServerExchange& client, const Error& error);

}  // namespace crosstrace::proxy
