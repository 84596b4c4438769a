#include "b3.hpp"

#include <fmt/core.h>

#include "crosstrace/internal/text.hpp"

namespace crosstrace::b3 {
namespace {

// In B3 the first of a repeated header wins.
std::string_view first(const HeaderReader& headers, std::string_view name) {
  const auto values = headers.values(name);
  return values.empty() ? std::string_view() : trim(values.front());
}

// A sender that has not decided leaves `sampling` empty, and we decide for it.
std::optional<Context> from_parts(std::string_view trace, std::string_view span, std::string_view sampling) {
  if ((trace.size() != 16 && trace.size() != 32) || span.size() != 16) return std::nullopt;
  const TaskId task = parse_task_id(trace).value_or(TaskId{});
  const EventId parent = parse_event_id(span).value_or(EventId{});
  if (!task || !parent) return std::nullopt;
  return Context::received(task, parent, sampling != "0" && sampling != "false");
}

// A 64-bit ID goes out as it came in, for tracers that know no other.
std::string trace_id(TaskId task) { return to_string(task).substr(task.high == 0 ? 16 : 0); }

}  // namespace

std::optional<Context> read(const HeaderReader& headers) {
  if (const std::string_view single = first(headers, "b3"); !single.empty()) {
    const auto parts = split(single, '-');
    if (parts.size() < 2 || parts.size() > 4) return std::nullopt;
    return from_parts(parts[0], parts[1], parts.size() > 2 ? parts[2] : "");
  }
  const bool debug = first(headers, "x-b3-flags") == "1";
  return from_parts(first(headers, "x-b3-traceid"), first(headers, "x-b3-spanid"),
                    debug ? "d" : first(headers, "x-b3-sampled"));
}

void write_single(const Context& context, HeaderWriter& headers) {
  headers.set("b3",
              fmt::format("{}-{}-{:d}", trace_id(context.task), to_string(context.latest.event), context.sampled));
}

void write_multi(const Context& context, HeaderWriter& headers) {
  headers.set("x-b3-traceid", trace_id(context.task));
  headers.set("x-b3-spanid", to_string(context.latest.event));
  headers.set("x-b3-sampled", context.sampled ? "1" : "0");
  headers.remove("x-b3-parentspanid");
}

}  // namespace crosstrace::b3
