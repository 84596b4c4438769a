#include "commands/commands.hpp"
#include "flags.hpp"
#include "run_backend.hpp"
#include "run_service.hpp"
#include "terminal.hpp"

namespace crosstrace::cli {
namespace {

struct Arguments {
  BackendArguments backend{.listen = {boost::asio::ip::address_v4::loopback(), 7831}};
  std::string data = "crosstrace-data";
};

Result<backend::SamplingSettings> as_sampling(const std::string& given) {
  const auto text = as_text_or_file(given);
  const auto parsed = text ? backend::parse_json(*text) : text.error();
  return parsed ? backend::settings_from_json(*parsed) : parsed.error();
}

Outcome run(const Arguments& arguments) {
  if (auto allowed = check_may_listen(arguments.backend); !allowed) return allowed.error();
  prepare_to_serve();
  const auto store = backend::open_rocks_store(arguments.data);
  if (!store) return store.error();

  const std::filesystem::path data = std::filesystem::absolute(arguments.data);
  return run_backend(arguments.backend, **store, data, [&](const std::string& url) {
    print_note("storing in " + data.string());
    print_note(kListeningOn + url);
  });
}

}  // namespace

void add_serve(Command& program) {
  Command command = program.subcommand("serve", "Run the backend: take reports, store them, serve the page and the API",
                                       R"(  crosstrace serve
  crosstrace serve --listen 127.0.0.1:9000 --data ~/traces)");
  const auto arguments = std::make_shared<Arguments>();
  command.option({"--data", "DIR", "Where to keep the store (default: crosstrace-data)"}, arguments->data, as_text);
  command.option(
      {"--sampling", "JSON|@FILE", R"(Settings as `crosstrace sampling` takes them, such as {"head": "1%"})"},
      arguments->backend.sampling, as_sampling);
  add_forwarding(command, arguments->backend.forwarding);
  add_backend_arguments(command, arguments->backend);
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace crosstrace::cli
