// The arguments with which commands choose tasks.
#pragma once

#include <fmt/core.h>

#include "crosstrace/backend/questions.hpp"
#include "flags.hpp"

namespace crosstrace::cli {

inline void add_task_conditions(Command& command, backend::TaskFilter& filter) {
  add_time_range(command, filter.time);
  command.option({"--service", "NAME", "Only tasks that reach this service"}, filter.service, as_text);
  command.option({"--tracepoint", "NAME", "Only tasks with an event of this name"}, filter.tracepoint, as_text);
  command.option({"--field", "KEY[=VALUE]", "Only tasks with an event that has this field"}, filter.field, as_text);
  command.option({"--min-duration", "DURATION", "Only tasks that took at least this long"}, filter.min_duration,
                 as_duration);
  command.option({"--max-duration", "DURATION", "Only tasks that took at most this long"}, filter.max_duration,
                 as_duration);
  command.flag("--errors", "Only tasks with an error", filter.errors);
}

inline void add_task_filter(Command& command, backend::TaskFilter& filter) {
  add_task_conditions(command, filter);
  command.option({"--limit", "N", fmt::format("How many of the latest tasks (default: {})", filter.limit)},
                 filter.limit, as_count);
}

}  // namespace crosstrace::cli
