// Running advice, for the two targets that do.
#pragma once

#include <array>

#include "crosstrace/query/interpreter.hpp"

namespace crosstrace::test {

// Passes each tracepoint with values of every type, the later advice first.
inline query::ResultBuilder run_advice(const query::LiveQuery& live) {
  constexpr query::QueryId kId = 0x8000'0001;
  const std::array<Value, 7> values{
      Null(), std::numeric_limits<std::int64_t>::min(), std::int64_t{3}, 1e300, "10.0.0.1", Duration(-5), true};
  query::ResultBuilder rows(live.output, 100, query::ResultBuilder::kCut);
  query::Tally tally;
  Baggage baggage;
  for (std::size_t event = values.size() * live.advice.size(); event-- > 0;) {
    std::vector<Value> slots(live.slots, values[event % values.size()]);
    const Baggage before = baggage;
    const query::Observation observed{{event + 1}, {}, slots, before};
    if (event < values.size()) query::emit(live, kId, observed, rows, tally);
    if (event >= values.size()) query::pack(live, kId, event / values.size(), observed, baggage);
  }
  return rows;
}

}  // namespace crosstrace::test
