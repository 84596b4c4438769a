// Operators and functions over operands that have been resolved.
#pragma once

#include <vector>

#include "syntax.hpp"

namespace crosstrace::query {

// `node` is an operator, or a call of anything but an aggregate.
Expression apply(const syntax::Node& node, std::vector<Expression> operands);

// Refuses what could only ever be false.
void check_is_condition(const syntax::Node& node, const Expression& resolved);

}  // namespace crosstrace::query
