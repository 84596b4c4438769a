#include <poll.h>

#include <algorithm>
#include <fstream>
#include <set>

#include <fmt/core.h>

#include "commands/commands.hpp"
#include "crosstrace/internal/sink.hpp"
#include "flags.hpp"
#include "print_judgement.hpp"
#include "run_service.hpp"
#include "terminal.hpp"

namespace crosstrace::cli {
namespace {

using query::Verdict;

constexpr auto kWatchInterval = std::chrono::milliseconds(1000);

struct Arguments {
  std::string rules;
  SourceArguments source;
  backend::TimeRange time;
  Format format = Format::kTable;
  std::string junit;
  std::size_t examples = 3;
  bool watches = false;
  Duration settle = std::chrono::seconds(5);
  std::optional<Duration> limit;
};

class Checker {
 public:
  Checker(const Arguments& arguments, std::vector<query::Rule> rules, Source& source)
      : arguments_(arguments), rules_(std::move(rules)), source_(source) {}

  Outcome once() {
    const auto all = check(arguments_.time);
    if (!all) return all.error();
    if (!arguments_.junit.empty()) {
      std::ofstream file(arguments_.junit);
      if (!(file << judgements_junit(*all, arguments_.rules, arguments_.examples) << std::flush))
        return Error{fmt::format("cannot write to {}: {}", arguments_.junit, errno_text())};
    }
    if (auto printed = print(*all); !printed) return printed.error();
    return std::ranges::all_of(*all, holds) ? Exit::kSuccess : Exit::kRequestFailed;
  }

  Outcome watch() {
    using std::chrono::system_clock;
    const Descriptor stop = stop_signals();
    const Timestamp start = system_clock::now();
    Timestamp since = arguments_.time.since == Timestamp::min() ? start - arguments_.settle : arguments_.time.since;
    for (query::Rule& rule : rules_) rule.allows_empty = true;
    print_note(fmt::format("watching {} assertions", rules_.size()));

    Exit exit = Exit::kSuccess;
    for (pollfd signal{stop.get(), POLLIN, 0}; ::poll(&signal, 1, kWatchInterval.count()) == 0;) {
      const Timestamp until = system_clock::now() - arguments_.settle;
      auto all = check({since, until});
      if (!all) return all.error();
      since = std::max(since, until + Duration(1));
      std::erase_if(*all, holds);
      if (!all->empty()) exit = Exit::kRequestFailed;
      if (auto printed = all->empty() ? Result<void>() : print(*all); !printed) return printed.error();
      if (arguments_.limit && system_clock::now() - start >= *arguments_.limit) break;
    }
    return exit;
  }

 private:
  static bool holds(const Checked& checked) { return checked.judgement.verdict == Verdict::kHolds; }

  Result<std::vector<Checked>> check(const backend::TimeRange& time) {
    std::vector<Checked> all;
    for (const query::Rule& rule : rules_) {
      const auto answer = source_.query(rule.query, time);
      if (!answer) return Error{fmt::format("cannot check \"{}\": {}", rule.title, answer.error().message)};
      all.push_back({rule, query::judge(rule, *answer)});
      for (const std::string& warning : answer->warnings) {
        if (warned_.insert(warning).second) print_warning(warning);
      }
    }
    return all;
  }

  Result<void> print(const std::vector<Checked>& all) {
    if (arguments_.format == Format::kJson) {
      fmt::print("{}\n", backend::to_json_text(backend::to_json(all, SIZE_MAX)));
    } else {
      for (const Checked& checked : all) {
        if (auto printed = print_judgement(checked, source_, arguments_.examples); !printed) return printed;
      }
    }
    std::fflush(stdout);
    return {};
  }

  const Arguments& arguments_;
  std::vector<query::Rule> rules_;
  Source& source_;
  std::set<std::string> warned_;
};

Outcome run(const Arguments& arguments) {
  const std::vector<std::string>& places = arguments.source.places;
  if (arguments.watches && (!is_url(places.empty() ? default_place() : places.front()) || !arguments.junit.empty() ||
                            arguments.time.until != Timestamp::max()))
    return Error{"--watch takes a backend, and neither --junit nor --until"};
  if (arguments.limit && !arguments.watches) return Error{"--for goes with --watch"};
  const auto text = read_file(arguments.rules);
  if (!text) return text.error();
  auto rules = query::read_rules(*text, arguments.source.reading.limits);
  if (!rules) return Error{fmt::format("{}: {}", arguments.rules, rules.error().message)};
  const auto source = open_source(arguments.source);
  if (!source) return source.error();
  Checker checker(arguments, *std::move(rules), **source);
  return arguments.watches ? checker.watch() : checker.once();
}

}  // namespace

void add_check(Command& program) {
  Command command =
      program.subcommand("check", "Check assertions over task trees", R"(  crosstrace check shop.rules t.xtr
  crosstrace check shop.rules --since 15m --junit results.xml
  crosstrace check shop.rules --watch)");
  const auto arguments = std::make_shared<Arguments>();
  command.option({"RULES", "", "A file of assertions (- is standard input)", true}, arguments->rules, as_text);
  add_tree_format(command, arguments->format);
  command.option({"--examples", "N", "How many counterexamples of each to draw (default: 3)"}, arguments->examples,
                 as_count);
  command.option({"--junit", "FILE", "Also write the verdicts as JUnit XML"}, arguments->junit, as_text);
  command.flag("--watch", "Go on checking a backend's tasks as they settle", arguments->watches);
  command.option({"--settle", "DURATION", "How long a task's reports may take to arrive (default: 5s)"},
                 arguments->settle, as_duration);
  command.option({"--for", "DURATION", "How long to watch (default: until Ctrl-C)"}, arguments->limit, as_duration);
  add_time_range(command, arguments->time);
  add_source(command, arguments->source);
  add_query_limits(command, arguments->source.reading.limits);
  command.on_run([arguments] { return run(*arguments); });
}

}  // namespace crosstrace::cli
