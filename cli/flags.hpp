// The kinds of value that arguments take, and the arguments that several commands share.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "command.hpp"
#include "crosstrace/address.hpp"
#include "crosstrace/backend/store.hpp"
#include "crosstrace/internal/limits.hpp"
#include "crosstrace/query/quantity.hpp"
#include "crosstrace/reporter.hpp"

namespace crosstrace::cli {

inline constexpr const char* kDefaultBackend = "http://127.0.0.1:7831";

Result<std::string> as_text(const std::string& text);
Result<std::size_t> as_count(const std::string& text);  // Also a size, such as 64MiB.
using query::as_duration;
using query::as_time;
Result<TaskId> as_task(const std::string& text);
Result<Endpoint> as_endpoint(const std::string& text);
Result<Endpoint> as_dns_server(const std::string& text);

enum class Format { kTable, kJson, kCsv };

void add_format(Command& command, Format& format);
void add_format(Command& command, std::optional<Format>& format);
void add_tree_format(Command& command, Format& format);
void add_time_range(Command& command, backend::TimeRange& time);
void add_limit(Command& command, const std::string& name, const std::string& help, std::size_t& limit,
               std::size_t highest = (std::size_t{1} << 31) - 1);
// The limits that reading events meets, those that only queries do, and those of live queries and of captures.
void add_reading_limits(Command& command, Limits& limits);
void add_query_limits(Command& command, Limits& limits);
void add_live_limits(Command& command, Limits& limits);
void add_capture_limits(Command& command, Limits& limits);
void add_query_strings(Command& command, bool& record);

// $CROSSTRACE_TO, or else the default backend.
std::string default_place();
void add_wait(Command& command, Duration& wait);
void add_destination(Command& command, std::string& to);
// `service` is the name to report under if neither a flag nor the environment gives one.
void add_reporting(Command& command, ReporterOptions& options, const std::string& service);
void add_sampling(Command& command, ReporterOptions& options);

}  // namespace crosstrace::cli
