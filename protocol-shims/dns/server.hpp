// The DNS server, with the one hook that only the proxy needs.
#pragma once

#include "crosstrace/dns.hpp"
#include "crosstrace/tcp.hpp"

namespace crosstrace::dns {

// Takes over a connection that asks for a zone transfer, whose response is many messages.
using TransferHandler = std::function<asio::awaitable<void>(const Message& query, tcp::Connection& client)>;

Result<ServicePtr> listen(const asio::any_io_executor& executor, const Endpoint& local, Handler handler,
                          const TransferHandler& transfer);

}  // namespace crosstrace::dns
