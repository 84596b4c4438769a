#include "crosstrace/query/columns.hpp"

#include <algorithm>

#include "passes.hpp"

namespace crosstrace::query {
namespace {

Expression add_aggregate(Output& output, Output::AggregateCall call) {
  const std::size_t index = std::ranges::find(output.aggregates, call) - output.aggregates.begin();
  if (index == output.aggregates.size()) output.aggregates.push_back(std::move(call));
  return {.op = Op::kSlot, .slot = output.keys.size() + index};
}

bool is_of_low_end(const Output::AggregateCall& call) {
  return call.kind->name == "MIN" || (call.kind->takes_percent && call.percent < 50);
}

// How much an aggregate is about its extreme rows.
int extremeness(const Output::AggregateCall& call) {
  if (call.kind->name == "MAX" || call.percent > 50) return 3;
  if (is_of_low_end(call)) return 2;
  // In a requirement, a count of rows counts those that are certain.
  const Expression& counted =
      call.argument.op == Op::kIf && call.kind->name == "COUNT" ? call.argument.operands[1] : call.argument;
  return counted.reads(0) && call.kind->name != "COUNT_DISTINCT" ? 1 : 0;
}

// The `value` of the row that gives the most to `measure`, or the least.
Expression add_example(Expression value, const Output::AggregateCall& measure, bool of_least, Output& output) {
  Expression rank = of_least ? Expression{Op::kNegate, {measure.argument}} : measure.argument;
  return add_aggregate(output, {find_aggregate("EXAMPLE"), std::move(value), 0, std::move(rank)});
}

// Of the aggregates that it reads. Null if it reads none.
const Output::AggregateCall* most_extreme_in(const Expression& expression, const Output& output) {
  if (expression.op == Op::kSlot && expression.slot >= output.keys.size())
    return &output.aggregates[expression.slot - output.keys.size()];
  const Output::AggregateCall* best = nullptr;
  for (const Expression& operand : expression.operands) {
    const auto* const call = most_extreme_in(operand, output);
    if (call != nullptr && (best == nullptr || extremeness(*call) > extremeness(*best))) best = call;
  }
  return best;
}

// `condition` was to be `wanted`, and is not.
Expression add_counterexample(const Expression& condition, bool wanted, const Expression& value, Output& output) {
  const auto* const measure = most_extreme_in(condition, output);
  if (measure == nullptr) return add_aggregate(output, {find_aggregate("EXAMPLE"), value});
  if (condition.op == Op::kNot) return add_counterexample(condition.operands[0], !wanted, value, output);
  if (condition.op == (wanted ? Op::kOr : Op::kAnd)) {
    const auto has_measure = [&](const Expression& term) { return most_extreme_in(term, output) == measure; };
    return add_counterexample(*std::ranges::find_if(condition.operands, has_measure), wanted, value, output);
  }
  if (condition.op == Op::kAnd || condition.op == Op::kOr) {
    Expression of_first_broken{Op::kCoalesce};
    for (const Expression& term : condition.operands) {
      const Expression is_met = wanted ? term : Expression{Op::kNot, {term}};
      of_first_broken.operands.push_back({Op::kIf, {is_met, {}, add_counterexample(term, wanted, value, output)}});
    }
    of_first_broken.operands.push_back(add_counterexample({}, wanted, value, output));
    return of_first_broken;
  }
  if (condition.op < Op::kLess || condition.op > Op::kGreaterOrEqual)
    return add_example(value, *measure, is_of_low_end(*measure), output);
  const bool is_left = most_extreme_in(condition.operands[0], output) == measure;
  const bool is_too_low = ((condition.op >= Op::kGreater) == is_left) == wanted;
  return add_example(value, *measure, is_too_low && measure->kind->name != "COUNT", output);
}

bool is_of_times(const Output::AggregateCall& call, const Plan& plan) {
  return std::ranges::any_of(plan.variables, [&](const Variable& variable) {
    const auto field = std::ranges::find(variable.fields, "timestamp", &Field::name);
    return field != variable.fields.end() && call.argument.op == Op::kSlot && call.argument.slot == field->slot;
  });
}

void insert_column(Output& output, std::size_t place, std::string name, Expression value) {
  output.columns.insert(output.columns.begin() + static_cast<std::ptrdiff_t>(place), std::move(name));
  output.values.insert(output.values.begin() + static_cast<std::ptrdiff_t>(place), std::move(value));
  for (Output::Ordering& ordering : output.order) ordering.value += ordering.value >= place ? 1 : 0;
}

}  // namespace

Expression field_slot(Plan& plan, std::size_t variable, std::string_view name) {
  std::vector<Field>& fields = plan.variables[variable].fields;
  auto field = std::ranges::find(fields, name, &Field::name);
  if (field == fields.end()) field = fields.insert(field, {std::string(name), plan.slots++});
  return {.op = Op::kSlot, .slot = field->slot};
}

std::vector<std::size_t> key_columns(const Output& output) {
  const std::size_t keys = output.keys.size();
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < output.columns.size(); ++i) {
    if (output.values[i].reads(0, keys) && !output.values[i].reads(keys, keys + output.aggregates.size()))
      columns.push_back(i);
  }
  return columns;
}

void add_example_column(Plan& plan) {
  Output& output = plan.output;
  Expression example = field_slot(plan, 0, "task");
  if (!output.aggregates.empty()) {
    const auto& measure = *std::ranges::max_element(output.aggregates, {}, [&](const Output::AggregateCall& call) {
      return is_of_times(call, plan) ? 0 : extremeness(call);
    });
    example = add_example(example, measure, is_of_low_end(measure), output);
  } else if (output.grouped()) {
    example = add_aggregate(output, {find_aggregate("EXAMPLE"), example});
  }
  insert_column(output, output.columns.size(), "example", std::move(example));
}

Expression example_against(const Expression& condition, const Expression& value, Output& output) {
  return add_counterexample(condition, true, value, output);
}

void add_field_column(Plan& plan, std::size_t variable, std::string_view field) {
  const std::string prefix = plan.variables[variable].name + '.';
  const std::vector<std::string>& columns = plan.output.columns;
  std::string name = prefix + std::string(field);
  if (std::ranges::count(columns, name) > 0) return;
  const auto last =
      std::find_if(columns.rbegin(), columns.rend(), [&](const auto& each) { return each.starts_with(prefix); });
  insert_column(plan.output, columns.rend() - last, std::move(name), field_slot(plan, variable, field));
}

bool Plan::crosses_links() const {
  return std::ranges::any_of(variables, [](const Variable& each) {
    return each.crosses_links || (each.subquery && each.subquery->crosses_links());
  });
}

Result<void> weigh(Plan& plan) {
  if (plan.crosses_links())
    return Error{"a query with ~> cannot be weighted, since each of its tasks was sampled on its own"};
  Output& output = plan.output;
  if (output.aggregates.empty() || plan.requirement)
    return Error{"weights apply to the aggregates of a Select, such as COUNT, and this query has none"};
  plan.is_weighted = true;
  for (std::size_t column = output.columns.size(); column-- > 0;) {
    const Expression& value = output.values[column];
    if (value.op != Op::kSlot || value.slot < output.keys.size()) continue;
    const Output::AggregateCall call = output.aggregates[value.slot - output.keys.size()];
    if (const AggregateKind* const margin = margin_of(*call.kind))
      insert_column(output, column + 1, output.columns[column] + " ±", add_aggregate(output, {margin, call.argument}));
  }
  return {};
}

}  // namespace crosstrace::query
