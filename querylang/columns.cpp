#include "crosstrace/query/columns.hpp"

#include <algorithm>

namespace crosstrace::query {
namespace {

bool reads_slot(const Expression& expression, std::size_t from, std::size_t to) {
  return (expression.op == Op::kSlot && from <= expression.slot && expression.slot < to) ||
         std::ranges::any_of(expression.operands, [&](const Expression& each) { return reads_slot(each, from, to); });
}

}  // namespace

std::vector<std::size_t> key_columns(const Output& output) {
  const std::size_t keys = output.keys.size();
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < output.columns.size(); ++i) {
    if (reads_slot(output.values[i], 0, keys) && !reads_slot(output.values[i], keys, keys + output.aggregates.size()))
      columns.push_back(i);
  }
  return columns;
}

void add_example_column(Plan& plan) {
  std::vector<Field>& fields = plan.variables.front().fields;
  auto task = std::ranges::find(fields, "task", &Field::name);
  if (task == fields.end()) task = fields.insert(task, {"task", plan.slots++});

  Output& output = plan.output;
  Expression example{.op = Op::kSlot, .slot = task->slot};
  if (output.grouped()) {
    output.aggregates.push_back({find_aggregate("EXAMPLE"), example});
    example.slot = output.keys.size() + output.aggregates.size() - 1;
  }
  const std::size_t place = output.columns.size();
  output.columns.emplace_back("example");
  output.values.insert(output.values.begin() + static_cast<std::ptrdiff_t>(place), std::move(example));
  for (Output::Ordering& ordering : output.order) ordering.value += ordering.value >= place ? 1 : 0;
}

}  // namespace crosstrace::query
