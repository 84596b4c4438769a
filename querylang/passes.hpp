// The steps of compile(). Each throws a Diagnostic.
#pragma once

#include <string_view>
#include <vector>

#include "crosstrace/query/plan.hpp"
#include "syntax.hpp"

namespace crosstrace::query {

syntax::Query parse(std::string_view text, std::size_t max_nesting);

// A plan whose conditions have yet to be given their places.
struct Checked {
  Plan plan;
  std::vector<Expression> conditions;
};

// Resolves names to slots, and sees that aggregates and groups are used as they may be.
Checked check(const syntax::Query& query, std::size_t max_nesting);

}  // namespace crosstrace::query
