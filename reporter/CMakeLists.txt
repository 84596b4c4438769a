crosstrace_library(reporter INSTALL
  SOURCES
    asio.cpp
    backend_connection.cpp
    c_api.cpp
    collector.cpp
    current_context.cpp
    file_sink.cpp
    http_sink.cpp
    links/link.cpp
    links/traced_mutex.cpp
    links/traced_queue.cpp
    live/advice_client.cpp
    live/advise.cpp
    live/hooks.cpp
    live/installed_query.cpp
    registry.cpp
    reporter.cpp
    ring.cpp
    sampling/backlog.cpp
    sampling/decisions.cpp
    sampling/parse.cpp
    sender.cpp
    sink.cpp
    spool_directory.cpp
    thread_state.cpp
    tracepoint.cpp
  PUBLIC crosstrace::metadata crosstrace::asio
  PRIVATE crosstrace::query_runtime absl::flat_hash_map absl::inlined_vector absl::strings Boost::url fmt::fmt)
