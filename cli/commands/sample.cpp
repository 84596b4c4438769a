// Not in the help, and no part of the stable interface: `demo` and the tests start their services with it.

#include "commands/commands.hpp"
#include "crosstrace/internal/text.hpp"
#include "crosstrace/testbed/sample_services.hpp"
#include "flags.hpp"
#include "run_service.hpp"

namespace crosstrace::cli {
namespace {

struct Arguments {
  ServiceArguments service;
  testbed::WebSample web;
  std::multimap<std::string, Address> records;
};

void add_web(Command& sample) {
  Command command = sample.subcommand("web", "A web service that calls others",
                                      "  crosstrace sample web --listen 127.0.0.1:8080 --work 5ms");
  const auto arguments = std::make_shared<Arguments>();
  add_service_arguments(command, arguments->service, "web-sample");
  command.list({"--call", "URL", "A service to pass each request to"}, arguments->web.calls, as_text);
  command.option({"--work", "DURATION", "How long each request takes"}, arguments->web.work, as_duration);
  command.on_run([arguments] {
    return run_service(arguments->service, [&](const auto& executor) {
      return listen_web_sample(executor, arguments->service.listen, arguments->web);
    });
  });
}

void add_dns(Command& sample) {
  Command command = sample.subcommand("dns", "A name server",
                                      "  crosstrace sample dns --listen 127.0.0.1:5353 --record app.test=127.0.0.1");
  const auto arguments = std::make_shared<Arguments>();
  add_service_arguments(command, arguments->service, "dns-sample");
  command.argument(
      {.name = "--record", .placeholder = "NAME=ADDR", .help = "An address to answer with", .repeated = true},
      [arguments](const std::string& text) -> Result<void> {
        const auto parts = split(text, '=');
        const auto address = parse_address(parts.back());
        if (parts.size() != 2 || !address) return Error{"expected a name and an address, such as app.test=127.0.0.1"};
        arguments->records.emplace(lower_case(parts.front()), *address);
        return {};
      });
  command.on_run([arguments] {
    return run_service(arguments->service, [&](const auto& executor) {
      return testbed::listen_dns_sample(executor, arguments->service.listen, arguments->records);
    });
  });
}

}  // namespace

void add_sample(Command& program) {
  Command sample =
      program.subcommand("sample", "Run one of the demo's services", "  crosstrace sample web --listen 127.0.0.1:8080");
  add_web(sample);
  add_dns(sample);
  sample.hide();
}

}  // namespace crosstrace::cli
