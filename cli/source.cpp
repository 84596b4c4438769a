#include "source.hpp"

#include <algorithm>
#include <cstdlib>

#include <fmt/core.h>

#include "crosstrace/backend/comparison.hpp"
#include "crosstrace/internal/sink.hpp"
#include "crosstrace/query/columns.hpp"
#include "flags.hpp"
#include "terminal.hpp"

namespace crosstrace::cli {
namespace {

// More events than this go to a temporary file.
constexpr std::size_t kEventsInMemory = 100'000;

class LocalSource final : public Source {
 public:
  LocalSource(std::unique_ptr<backend::TaskSource> tasks, const Limits& limits)
      : tasks_(std::move(tasks)), budget_{limits} {}

  Result<query::Table> answer(const std::string& text, const backend::TimeRange& time, bool is_weighted) override {
    auto plan = query::compile(text, budget_.limits);
    if (!plan) return plan.error();
    if (auto weighed = is_weighted ? query::weigh(*plan) : Result<void>(); !weighed) return weighed.error();
    return backend::evaluate(*plan, *tasks_, time, budget_);
  }

  Result<query::Table> tasks(const backend::TaskFilter& filter) override {
    return backend::list_tasks(*tasks_, filter, budget_);
  }

  Result<query::Table> tracepoints(const backend::TimeRange& time) override {
    return backend::list_tracepoints(*tasks_, time, budget_);
  }

  Result<query::Table> profile(const backend::TaskFilter& filter, bool of_others) override {
    return backend::profile_tasks(*tasks_, filter, of_others, budget_);
  }

  Result<boost::json::value> diagnose(const backend::DiagnosisOptions& options) override {
    const auto diagnosis = backend::diagnose(*tasks_, options, budget_);
    if (!diagnosis) return diagnosis.error();
    return boost::json::value(backend::to_json(*diagnosis));
  }

  Result<void> with_task(TaskId task, const std::function<void(const backend::TaskTree&)>& visit) override {
    return backend::with_task(*tasks_, task, budget_.limits, visit);
  }

 private:
  std::unique_ptr<backend::TaskSource> tasks_;
  backend::Budget budget_;
};

Result<std::unique_ptr<Source>> source_of_files(const std::vector<std::string>& paths, const Reading& reading) {
  EventBatch events;
  std::optional<Result<std::unique_ptr<backend::Spool>>> spool;
  const auto spill = [&] {
    if (const char* const directory = std::getenv("TMPDIR"); !spool)
      spool = backend::open_spool(directory != nullptr ? directory : "/tmp");
    if (const Result<void> taken = *spool ? (**spool)->take(events) : Result<void>(); !taken) spool = taken.error();
    events.clear();
  };
  const auto read = read_trace_files(paths, reading, events, [&] {
    if (events.events.size() >= (spool ? kEventsInMemory / 8 : kEventsInMemory)) spill();
  });
  if (!read) return read.error();
  if (!spool) return source_of(std::move(events), reading.limits);
  spill();
  if (!*spool) return spool->error();
  return std::unique_ptr<Source>(std::make_unique<LocalSource>(**std::move(spool), reading.limits));
}

}  // namespace

void add_source(Command& command, SourceArguments& arguments) {
  command.list(
      {"SOURCE", "",
       fmt::format(
           "Trace files and captures (- is standard input), or a backend's URL (default: $CROSSTRACE_TO, else {})",
           kDefaultBackend)},
      arguments.places, as_text);
  add_reading(command, arguments.reading);
}

Result<void> check_has_usual_limits(const SourceArguments& arguments) {
  if (arguments.reading.limits == Limits()) return {};
  return Error{"a backend has its own limits (give the --max flags to `crosstrace serve`)"};
}

Result<std::unique_ptr<Source>> open_source(const SourceArguments& arguments) {
  const std::vector<std::string> places = arguments.places.empty() ? std::vector{default_place()} : arguments.places;
  if (std::ranges::any_of(places, is_url)) {
    if (places.size() > 1) return Error{"a source is either files or one backend (import the files to ask about both)"};
    if (auto usual = check_has_usual_limits(arguments); !usual) return usual.error();
    return connect_to_backend(places.front());
  }
  if (auto plausible = check_file_name(places.front()); !plausible && places.front() != "-") return plausible.error();
  return source_of_files(places, arguments.reading);
}

Result<query::Table> find_tasks(Source& source, backend::TaskFilter filter) {
  const std::size_t limit = filter.limit++;
  auto table = source.tasks(filter);
  if (table && table->rows.empty()) print_note("No task matches.");
  if (table && table->rows.size() > limit) {
    table->rows.pop_back();
    print_note(fmt::format("These are the latest {} tasks; --limit gives more.", limit));
  }
  return table;
}

Result<std::vector<TaskId>> choose_tasks(Source& source, const std::vector<TaskId>& named,
                                         const backend::TaskFilter& filter) {
  if (!named.empty()) return named;
  const auto table = find_tasks(source, filter);
  if (!table) return table.error();
  std::ranges::for_each(table->warnings, print_warning);
  std::vector<TaskId> tasks(table->rows.size());
  std::ranges::transform(table->rows, tasks.rbegin(),
                         [](const query::Row& row) { return std::get<TaskId>(row.front().view()); });
  return tasks;
}

std::unique_ptr<Source> source_of(EventBatch events, const Limits& limits) {
  return std::make_unique<LocalSource>(backend::make_memory_source(std::move(events)), limits);
}

}  // namespace crosstrace::cli
