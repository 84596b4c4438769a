crosstrace_library(shims INSTALL
  SOURCES
    address.cpp
    socket_error.cpp
    waiting.cpp
    dns/ares_exchange.cpp
    dns/datagram_socket.cpp
    dns/direct_exchange.cpp
    dns/message.cpp
    dns/resolver.cpp
    dns/server.cpp
    dns/system_settings.cpp
    dns/tracing.cpp
    dns/upstream.cpp
    http1/client.cpp
    http1/client_exchange.cpp
    http1/connection_pool.cpp
    http1/decoder.cpp
    http1/headers.cpp
    http1/message_stream.cpp
    http1/server.cpp
    http1/server_exchange.cpp
    http1/tracing.cpp
    proxy/dns_proxy.cpp
    proxy/http_proxy.cpp
    tcp/connection.cpp
    tcp/relay.cpp
    tcp/server.cpp
  PUBLIC crosstrace::reporter
  PRIVATE absl::strings Boost::url fmt::fmt PkgConfig::cares)
