#include "commands/commands.hpp"
#include "print_table.hpp"
#include "source.hpp"

namespace crosstrace::cli {
namespace {

struct Arguments {
  std::string text;
  SourceArguments source;
  backend::TimeRange time;
  Format format = Format::kTable;
};

Outcome run(const Arguments& arguments) {
  // A wrong query is refused before any file is read.
  if (const auto plan = query::compile(arguments.text, arguments.source.reading.limits); !plan) return plan.error();
  const auto source = open_source(arguments.source);
  if (!source) return source.error();
  const auto table = (*source)->query(arguments.text, arguments.time);
  if (!table) return table.error();
  print_table(*table, arguments.format);
  return Exit::kSuccess;
}

}  // namespace

void add_query(Command& program) {
  Command command =
      program.subcommand("query", "Answer a query over trace files or a backend",
                         R"(  crosstrace query 'From e In * GroupBy e.name Select e.name, COUNT' trace.json
  crosstrace query --since 15m '
    From c In tcp.connect
    Join q In MostRecent(dns.query) On q -> c
    Where c.duration > 50ms
    GroupBy q.peer
    Select q.peer As resolver, COUNT, P99(c.duration)')");
  const auto arguments = std::make_shared<Arguments>();
  command.option({"QUERY", "", "The query's text, or @FILE", true}, arguments->text, as_text_or_file);
  add_format(command, arguments->format);
  add_time_range(command, arguments->time);
  add_source(command, arguments->source);
  add_query_limits(command, arguments->source.reading.limits);
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace crosstrace::cli
