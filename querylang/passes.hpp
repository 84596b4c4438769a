// The compiler's passes, which compile() and read_rules() run, and their helpers. Each throws a Diagnostic.
#pragma once

#include <string_view>
#include <vector>

#include "crosstrace/query/plan.hpp"
#include "syntax.hpp"

namespace crosstrace::query {

syntax::Query parse(std::string_view text, std::size_t max_nesting);
std::vector<syntax::Assertion> parse_assertions(std::string_view text, std::size_t max_nesting);

// Resolves names to slots, and sees that aggregates and groups are used as they may be.
Plan check(const syntax::Query& query, std::size_t max_nesting);

// The slot of a variable's field, which is added to the plan if it is not yet read.
Expression field_slot(Plan& plan, std::size_t variable, std::string_view name);

// Predicate pushdown: puts each term of a condition at the earliest variable where it can run. `exists` is the Exists
// whose Where this is, if any.
void place(Expression condition, std::optional<std::size_t> exists, Plan& plan);
// The same for the Exists of this variable, once its Where has been placed.
void place_probe(std::size_t exists, Plan& plan);

// An expression that holds if no further rows of a group can change the value of `condition`.
Expression is_settled(const Expression& condition, const Output& output);

// Adds aggregates to `output`, and gives the `value` of the row that most tells against a group's `condition`.
Expression example_against(const Expression& condition, const Expression& value, Output& output);

// Type-checks and builds an operator, or a call of any function but an aggregate, over resolved operands.
Expression apply(const syntax::Node& node, std::vector<Expression> operands);

// Rejects a condition whose type means that it could never be true.
void check_is_condition(const syntax::Node& node, const Expression& resolved);

}  // namespace crosstrace::query
