// Connections to servers: new ones, by name or address, and those kept alive.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "crosstrace/http.hpp"
#include "crosstrace/tcp.hpp"
#include "waiting.hpp"

namespace crosstrace::http1 {

class ConnectionPool {
 public:
  ConnectionPool(const asio::any_io_executor& executor, const http::Options& options);

  // Looks the host up, and tries each of its addresses in turn.
  asio::awaitable<Result<tcp::Connection>> connect(const HostPort& server);

  // The kept connection that was used last, if there is one that the server has not closed.
  std::optional<tcp::Connection> take(const HostPort& server);
  void keep(const HostPort& server, tcp::Connection connection);
  // take() does this too. The pool has no timer of its own, which would keep its event loop running.
  void close_expired();

 private:
  struct Kept {
    tcp::Connection connection;
    SteadyClock::time_point expires;
  };

  asio::any_io_executor executor_;
  Duration connect_timeout_;
  Duration idle_timeout_;
  dns::Resolver resolver_;
  std::map<HostPort, std::deque<Kept>> kept_;  // Oldest first.
  SteadyClock::time_point next_sweep_;
};

}  // namespace crosstrace::http1
