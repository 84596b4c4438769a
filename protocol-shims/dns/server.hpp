// The DNS server, with the hooks that only the proxy needs.
#pragma once

#include "crosstrace/dns.hpp"
#include "crosstrace/tcp.hpp"

namespace crosstrace::dns {

struct ServerHooks {
  using OnAnswered = std::function<void(const Message& response)>;

  // Takes over a connection that asks for a zone transfer, whose response is many messages.
  std::function<asio::awaitable<void>(const Message& query, tcp::Connection& client)> transfer{};
  // For a query that carries no context. It may replace the current one, which is that of a new task. What it gives
  // is called once the query's `dns.server` has ended.
  std::function<OnAnswered(const Message& query)> adopt{};
};

Result<ServicePtr> listen(const asio::any_io_executor& executor, const Endpoint& local, Handler handler,
                          ServerHooks hooks);

}  // namespace crosstrace::dns
