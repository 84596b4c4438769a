#include "crosstrace/backend/questions.hpp"
#include "evaluate/joiner.hpp"
#include "evaluate/warnings.hpp"
#include "tree/tree_scan.hpp"

namespace crosstrace::backend {
namespace {

void add_fields(const query::Plan& plan, std::set<std::string>& fields) {
  for (const query::Variable& variable : plan.variables) {
    if (variable.subquery) add_fields(*variable.subquery, fields);
    for (const auto& field : variable.fields) fields.insert(field.name);
  }
}

}  // namespace

Result<query::Table> evaluate(const query::Plan& plan, const TaskSource& source, const TimeRange& time,
                              const Budget& budget) {
  Scan scan{.time = time, .shape = [&](const Shape& shape) { return selects(plan.variables.front(), shape); }};
  add_fields(plan, scan.fields.emplace());

  auto table = scan_trees(source, scan, plan.output, budget, [&](const Deadline& deadline) -> RowMaker {
    return std::bind_front(&Joiner::join, std::make_shared<Joiner>(plan, time, deadline, budget.limits.groups));
  });
  if (!table) return table;
  const Catalog catalog = source.catalog();
  warn_of_unknown_names(plan, catalog, table->warnings);
  warn_of_losses(catalog, time, table->warnings);
  return table;
}

}  // namespace crosstrace::backend
