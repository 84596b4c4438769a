#include <fmt/core.h>

#include "commands/commands.hpp"
#include "crosstrace/backend/api.hpp"
#include "flags.hpp"
#include "run_service.hpp"
#include "terminal.hpp"

namespace crosstrace::cli {
namespace {

struct Arguments {
  Endpoint listen{boost::asio::ip::address_v4::loopback(), 7831};
  std::string data = "crosstrace-data";
  bool insecure = false;
  Limits limits;
};

Outcome run(const Arguments& arguments) {
  const Endpoint& listen = arguments.listen;
  if (!listen.address.is_loopback() && !arguments.insecure) {
    return Error{fmt::format(
        "on {} anyone on the network could read and write traces (listen on loopback, or accept that with --insecure)",
        to_string(listen))};
  }
  prepare_to_serve();
  const auto store = backend::open_rocks_store(arguments.data);
  if (!store) return store.error();

  const std::filesystem::path data = std::filesystem::absolute(arguments.data);
  const auto on_listening = [&](std::uint16_t port) {
    print_note("storing in " + data.string());
    print_note(fmt::format("{}http://{}", kListeningOn, to_string(Endpoint{listen.address, port})));
  };
  const auto served = backend::serve(**store, {listen.address, listen.port, arguments.limits,
                                               data / "live-queries.json", on_listening, print_warning});
  if (!served && served.error().cause != backend::kCannotListen) return served.error();
  if (!served)
    return Error{
        fmt::format("cannot listen on {}: {} (pick another with --listen)", to_string(listen), served.error().message)};
  return Exit::kSuccess;
}

}  // namespace

void add_serve(Command& program) {
  Command command =
      program.subcommand("serve", "Run the backend: take reports, store them, answer the API", R"(  crosstrace serve
  crosstrace serve --listen 127.0.0.1:9000 --data ~/traces)");
  const auto arguments = std::make_shared<Arguments>();
  command.option({"--listen", "ADDR:PORT", "Where to listen; port 0 picks a free one (default: 127.0.0.1:7831)"},
                 arguments->listen, as_endpoint);
  command.option({"--data", "DIR", "Where to keep the store (default: crosstrace-data)"}, arguments->data, as_text);
  command.flag("--insecure", "Allow an address beyond loopback, with no access control", arguments->insecure);
  add_reading_limits(command, arguments->limits);
  add_query_limits(command, arguments->limits);
  add_live_limits(command, arguments->limits);
  command.option({.name = "--max-query-time",
                  .placeholder = "DURATION",
                  .help = "How long a query may run (default: 60s)",
                  .group = "Limits"},
                 arguments->limits.query_time, as_duration);
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace crosstrace::cli
