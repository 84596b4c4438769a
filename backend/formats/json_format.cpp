#include "formats/json_format.hpp"

#include <fmt/core.h>

#include "crosstrace/internal/text.hpp"

namespace crosstrace::backend {

std::optional<Span> Import::start_span(std::string_view trace, std::string_view id, std::string_view parent) {
  Span span{.task = parse_task_id(trim(trace)).value_or(TaskId()),
            .id = parse_event_id(trim(id)).value_or(EventId()),
            .fields = Fields(spans.storage())};
  const auto parent_id = trim(parent).empty() ? EventId() : parse_event_id(trim(parent));
  if (!span.task) {
    skip(fmt::format("the trace ID \"{:.40}\" is not hex, or is zero", trace));
  } else if (!span.id || !parent_id) {
    skip(fmt::format("the span ID \"{:.40}\" is not hex, or is zero", span.id ? parent : id));
  } else {
    span.parent = *parent_id;
    return span;
  }
  return std::nullopt;
}

Annotation Import::annotation(Timestamp time, std::string_view text) {
  Annotation made{time, std::string(text), Fields(spans.storage())};
  made.fields.add("text", text);
  return made;
}

}  // namespace crosstrace::backend
