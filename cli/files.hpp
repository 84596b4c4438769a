// Reading the trace files that a command names.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "crosstrace/internal/event.hpp"
#include "crosstrace/internal/limits.hpp"
#include "crosstrace/result.hpp"

namespace crosstrace::cli {

// `-` is standard input.
Result<std::string> read_file(const std::string& path);

// Prints warnings and progress. `on_events` is called as events come in, and may take them and clear `into`.
Result<void> read_trace_files(const std::vector<std::string>& paths, const Limits& limits, EventBatch& into,
                              const std::function<void()>& on_events = nullptr);

}  // namespace crosstrace::cli
