// Expressions, written out again as a query would have them.
#pragma once

#include <span>
#include <string>

#include "crosstrace/query/expression.hpp"

namespace crosstrace::query {

std::string literal_text(const Value& value);

// `names` has what to write for each slot.
std::string expression_text(const Expression& expression, std::span<const std::string> names);

}  // namespace crosstrace::query
