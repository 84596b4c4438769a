#include <fstream>

#include <fmt/core.h>

#include "commands/commands.hpp"
#include "crosstrace/backend/json_forms.hpp"
#include "crosstrace/internal/descriptor.hpp"
#include "crosstrace/internal/sink.hpp"
#include "flags.hpp"
#include "http_flags.hpp"
#include "print_tree.hpp"
#include "terminal.hpp"
#include "traced_request.hpp"

namespace crosstrace::cli {
namespace {

struct Arguments {
  std::string url;
  std::string output;
  http::Options options;
  ReporterOptions reporting;
  Duration wait = std::chrono::seconds(2);
  Format format = Format::kTable;
};

Outcome run(const Arguments& arguments) {
  std::ofstream body;
  // Opened late, so that a request that fails leaves an older file as it was.
  const auto keep_body = [&](std::string_view piece) {
    if (!arguments.output.empty() && !body.is_open() && body) body.open(arguments.output, std::ios::binary);
    if (body.is_open()) body << piece;
  };
  const auto request = trace_request(is_url(arguments.url) ? arguments.url : "http://" + arguments.url,
                                     arguments.options, arguments.reporting, keep_body);
  if (!request) return request.error();
  if (body.is_open()) body.close();
  if (!body) return Error{fmt::format("cannot write to {}: {}", arguments.output, errno_text())};

  const bool interrupted = !request->response && request->response.error().cause == "interrupted";
  const auto shown = with_whole_tree(
      *request, arguments.reporting.to, interrupted ? Duration() : arguments.wait, [&](const backend::TaskTree& tree) {
        if (arguments.format == Format::kTable) return print_tree(tree);
        fmt::print("{{\"tasks\": [{}]}}\n", backend::to_json_text(backend::to_json(tree)));
      });
  if (!shown) return shown.error();
  std::fflush(stdout);

  if (!request->delivery && arguments.reporting.to == kDefaultBackend) {
    print_note("No backend took this trace. Keep the next with --to FILE, or start one with `crosstrace serve`.");
  } else if (!request->delivery) {
    print_warning(request->delivery.error().message);
  }
  if (!request->response) print_error(request->response.error().message);
  return request->response && request->response->status < 500 ? Exit::kSuccess : Exit::kRequestFailed;
}

}  // namespace

void add_get(Command& program) {
  Command command = program.subcommand("get", "Make one traced request and print its tree",
                                       R"(  crosstrace get http://localhost:8080/cart
  crosstrace get http://app.test:8080/ --dns 127.0.0.1:5353 --to t.xtr)");
  const auto arguments = std::make_shared<Arguments>();
  command.option({"URL", "", "An http:// URL", true}, arguments->url, as_text);
  command.option({"-o,--output", "FILE", "Save the response's body"}, arguments->output, as_text);
  add_tree_format(command, arguments->format);
  add_reporting(command, arguments->reporting, "get");
  command.option({"--wait", "DURATION", "How long to wait for other hops' reports (default: 2s)"}, arguments->wait,
                 as_duration);
  add_http_options(command, arguments->options);
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace crosstrace::cli
