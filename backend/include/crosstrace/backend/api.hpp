// The backend's HTTP API. docs/api.md describes it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <boost/asio/ip/address.hpp>

#include "crosstrace/backend/store.hpp"
#include "crosstrace/internal/limits.hpp"

namespace crosstrace::backend {

struct ServerOptions {
  boost::asio::ip::address address;
  std::uint16_t port = 0;
  Limits limits;
  std::function<void(std::uint16_t port)> on_listening;
  std::function<void(const std::string&)> warn;  // Called on any thread.
};

// Serves until SIGINT or SIGTERM.
Result<void> serve(Store& store, const ServerOptions& options);

}  // namespace crosstrace::backend
