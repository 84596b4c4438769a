#include "source.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "crosstrace/internal/sink.hpp"
#include "files.hpp"
#include "flags.hpp"
#include "terminal.hpp"

namespace crosstrace::cli {
namespace {

class LocalSource final : public Source {
 public:
  LocalSource(EventBatch events, const Limits& limits)
      : tasks_(backend::make_memory_source(std::move(events))), budget_{limits} {}

  Result<query::Table> query(const std::string& text, const backend::TimeRange& time) override {
    const auto plan = query::compile(text, budget_.limits);
    if (!plan) return plan.error();
    return backend::evaluate(*plan, *tasks_, time, budget_);
  }

  Result<query::Table> tasks(const backend::TaskFilter& filter) override {
    return backend::list_tasks(*tasks_, filter, budget_);
  }

  Result<void> with_task(TaskId task, const std::function<void(const backend::TaskTree&)>& visit) override {
    return backend::with_task(*tasks_, task, budget_.limits, visit);
  }

 private:
  std::unique_ptr<backend::TaskSource> tasks_;
  backend::Budget budget_;
};

}  // namespace

void add_source(Command& command, SourceArguments& arguments) {
  command.list({"SOURCE", "",
                fmt::format("Trace files (- is standard input), or a backend's URL (default: $CROSSTRACE_TO, else {})",
                            kDefaultBackend)},
               arguments.places, as_text);
  add_reading_limits(command, arguments.limits);
}

Result<std::unique_ptr<Source>> open_source(const SourceArguments& arguments) {
  const std::vector<std::string> places = arguments.places.empty() ? std::vector{default_place()} : arguments.places;
  if (std::ranges::any_of(places, is_url)) {
    if (places.size() > 1) return Error{"a source is either files or one backend (import the files to ask about both)"};
    if (arguments.limits != Limits())
      return Error{"a backend has its own limits (give the --max flags to `crosstrace serve`)"};
    return connect_to_backend(places.front());
  }
  if (auto plausible = check_file_name(places.front()); !plausible && places.front() != "-") return plausible.error();
  EventBatch events;
  if (auto read = read_trace_files(places, arguments.limits, events); !read) return read.error();
  return source_of(std::move(events), arguments.limits);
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

std::unique_ptr<Source> source_of(EventBatch events, const Limits& limits) {
  return std::make_unique<LocalSource>(std::move(events), limits);
}

}  // namespace crosstrace::cli
