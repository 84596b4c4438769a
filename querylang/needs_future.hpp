// What no live query can know: baggage only flows forward.
#pragma once

#include "crosstrace/query/plan.hpp"

namespace crosstrace::query {

Result<void> check_needs_no_future(const Plan& plan);

}  // namespace crosstrace::query
