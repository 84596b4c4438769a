#include "run_backend.hpp"

#include <fmt/core.h>

#include "crosstrace/backend/api.hpp"
#include "flags.hpp"
#include "run_service.hpp"
#include "terminal.hpp"

namespace crosstrace::cli {

void add_backend_arguments(Command& command, BackendArguments& arguments) {
  command.option({"--listen", "ADDR:PORT",
                  fmt::format("Where to listen; port 0 picks a free one (default: {})", to_string(arguments.listen))},
                 arguments.listen, as_endpoint);
  command.flag("--insecure", "Allow an address beyond loopback, with no access control", arguments.insecure);
  Limits& limits = arguments.reading.limits;
  add_reading(command, arguments.reading);
  add_query_limits(command, limits);
  add_live_limits(command, limits);
  command.option({.name = "--max-query-time",
                  .placeholder = "DURATION",
                  .help = "How long a query may run (default: 60s)",
                  .group = "Limits"},
                 limits.query_time, as_duration);
}

Result<void> check_may_listen(const BackendArguments& arguments) {
  if (arguments.listen.address.is_loopback() || arguments.insecure) return {};
  return Error{fmt::format(
      "on {} anyone on the network could read and write traces (listen on loopback, or accept that with --insecure)",
      to_string(arguments.listen))};
}

Outcome run_backend(const BackendArguments& arguments, backend::Store& store, const std::filesystem::path& data,
                    const std::function<void(const std::string& url)>& on_listening) {
  const Endpoint& listen = arguments.listen;
  const auto forward = sender_for(arguments.forwarding, listen);
  if (!forward) return forward.error();
  const auto served = backend::serve(store, {.address = listen.address,
                                             .port = listen.port,
                                             .limits = arguments.reading.limits,
                                             .directory = data,
                                             .sampling = arguments.sampling,
                                             .read_file = std::bind_front(read_trace_bytes, arguments.reading),
                                             .forward = *forward,
                                             .on_listening =
                                                 [&](std::uint16_t port) {
                                                   on_listening("http://" + to_string(Endpoint{listen.address, port}));
                                                 },
                                             .warn = print_warning});
  if (served) return Exit::kSuccess;
  if (served.error().cause != backend::kCannotListen) return served.error();
  return Error{
      fmt::format("cannot listen on {}: {} (pick another with --listen)", to_string(listen), served.error().message)};
}

}  // namespace crosstrace::cli
