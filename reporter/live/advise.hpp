// Running live queries' advice as a thread passes a tracepoint.
#pragma once

#include <memory>
#include <span>

#include "crosstrace/context.hpp"
#include "crosstrace/tracepoint.hpp"
#include "registry.hpp"

namespace crosstrace::live {

struct Passage {
  const detail::Schema& schema;
  EventId id;
  Timestamp time;
  std::span<const Value> values;  // A point or a begin has the schema's first fields, and an end its last.
  Value error{};
};

void advise_point(Context& context, const Passage& point);
// Null if no advice needs its end.
std::shared_ptr<detail::AdvisedOperation> advise_begin(Context& context, const Passage& begin);
void advise_end(const detail::AdvisedOperation& operation, Context& context, const Passage& end);

// For an end that has no context to follow.
const Baggage& baggage_after_begin(const detail::AdvisedOperation& operation);

}  // namespace crosstrace::live
