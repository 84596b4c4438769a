// Percentiles from a sketch.
#pragma once

#include <memory>

#include "crosstrace/query/aggregate.hpp"

namespace crosstrace::query {

// The result is one of the values that were added, within 1% of the one whose rank is ceil(count * percent / 100).
std::unique_ptr<Aggregate> create_percentile(double percent);

}  // namespace crosstrace::query
