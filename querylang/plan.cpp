#include "crosstrace/query/plan.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "diagnostic.hpp"
#include "passes.hpp"

namespace crosstrace::query {
namespace {

void find_variables(const Plan& plan, const Expression& expression, std::set<std::size_t>& used) {
  for (const Expression& operand : expression.operands) find_variables(plan, operand, used);
  if (expression.op != Op::kSlot) return;
  const auto owner = std::ranges::find_if(plan.variables, [&](const Variable& variable) {
    return std::ranges::find(variable.fields, expression.slot, &Variable::Field::slot) != variable.fields.end();
  });
  used.insert(owner - plan.variables.begin());
}

// Each term of an And goes to the earliest point at which it can be applied.
void place(Expression condition, Plan& plan) {
  if (condition.op == Op::kAnd) {
    for (Expression& term : condition.operands) place(std::move(term), plan);
    return;
  }
  std::set<std::size_t> used;
  find_variables(plan, condition, used);
  Variable& last = plan.variables[used.empty() ? 0 : *used.rbegin()];
  // First and MostRecent pick before any Where applies.
  const bool before_join = used.size() <= 1 && last.pick == Pick::kAll;
  (before_join ? last.tuple_filters : last.row_filters).push_back(std::move(condition));
}

}  // namespace

Result<Plan> compile(std::string_view text, const Limits& limits) {
  if (text.size() > limits.query_bytes) {
    return Error{
        fmt::format("the query is over the limit of {} bytes (raise it with --max-query-size)", limits.query_bytes),
        kOverLimit};
  }
  try {
    Checked checked = check(parse(text, limits.nesting), limits.nesting);
    for (Expression& condition : checked.conditions) place(std::move(condition), checked.plan);
    return std::move(checked.plan);
  } catch (const Diagnostic& diagnostic) {
    return Error{diagnostic.render(text), "syntax"};
  }
}

}  // namespace crosstrace::query
