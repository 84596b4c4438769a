#include "commands/commands.hpp"
#include "print_table.hpp"
#include "source.hpp"

namespace crosstrace::cli {
namespace {

struct Arguments {
  SourceArguments source;
  backend::TimeRange time;
  Format format = Format::kTable;
};

Outcome run(const Arguments& arguments) {
  const auto source = open_source(arguments.source);
  if (!source) return source.error();
  const auto table = (*source)->tracepoints(arguments.time);
  if (!table) return table.error();
  print_table(*table, arguments.format);
  return Exit::kSuccess;
}

}  // namespace

void add_tracepoints(Command& program) {
  Command command = program.subcommand("tracepoints", "List what queries can ask of a source",
                                       R"(  crosstrace tracepoints trace.json
  crosstrace tracepoints --since 15m)");
  const auto arguments = std::make_shared<Arguments>();
  add_format(command, arguments->format);
  add_time_range(command, arguments->time);
  add_source(command, arguments->source);
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace crosstrace::cli
