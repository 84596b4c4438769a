// A command's SOURCE: files, or a backend.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "command.hpp"
#include "crosstrace/backend/diagnosis.hpp"
#include "crosstrace/backend/questions.hpp"
#include "files.hpp"

namespace crosstrace::cli {

class Source {
 public:
  virtual ~Source() = default;

  Result<query::Table> query(const std::string& text, const backend::TimeRange& time) {
    return answer(text, time, false);
  }

  virtual Result<query::Table> answer(const std::string& text, const backend::TimeRange& time, bool is_weighted) = 0;
  virtual Result<query::Table> tasks(const backend::TaskFilter& filter) = 0;
  virtual Result<query::Table> tracepoints(const backend::TimeRange& time) = 0;
  virtual Result<query::Table> profile(const backend::TaskFilter& filter, bool of_others) = 0;
  virtual Result<boost::json::value> diagnose(const backend::DiagnosisOptions& options) = 0;
  virtual Result<void> with_task(TaskId task, const std::function<void(const backend::TaskTree&)>& visit) = 0;
};

struct SourceArguments {
  std::vector<std::string> places{};
  Reading reading{};  // For files. A backend has its own limits.
};

void add_source(Command& command, SourceArguments& arguments);
// For a source that is a backend.
Result<void> check_has_usual_limits(const SourceArguments& arguments);
Result<std::unique_ptr<Source>> open_source(const SourceArguments& arguments);

// As Source::tasks(), with a note on standard error if there are none, or more than the filter's limit.
Result<query::Table> find_tasks(Source& source, backend::TaskFilter filter);

// Those that are named, or else those that match, oldest first.
Result<std::vector<TaskId>> choose_tasks(Source& source, const std::vector<TaskId>& named,
                                         const backend::TaskFilter& filter);

std::unique_ptr<Source> source_of(EventBatch events, const Limits& limits);
std::unique_ptr<Source> connect_to_backend(const std::string& url);

}  // namespace crosstrace::cli
