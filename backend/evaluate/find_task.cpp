#include "backend/evaluate/find_task.hpp"

#include <fmt/core.h>

#include "base/error_code.hpp"
#include "base/text.hpp"
#include "crosstrace/query/operators.hpp"
#include "crosstrace/query/plan.hpp"

namespace crosstrace::backend {
namespace {

Result<TaskId> search_ids(const TaskSource& source, std::string_view digits, const Budget& budget) {
  const auto plan = query::compile(fmt::format(
      R"(From e In * Where e.task Matches "^(0{{16}})?{0}|{0}$" GroupBy e.task Select e.task)", lower_case(digits)));
  const auto found = plan ? evaluate(*plan, source, {}, budget) : plan.error();
  if (!found) return found.error();
  if (found->rows.empty())
    return make_error(fmt::format("there is no task whose ID starts or ends with {}", digits), ErrorCode::kNotFound);
  const auto task_in = [&](std::size_t row) { return std::get<TaskId>(found->rows[row].front().view()); };
  if (found->rows.size() == 1) return task_in(0);
  return Error{fmt::format("{} tasks have IDs that start or end with {}, such as {} and {} (give more digits)",
                           found->rows.size(), digits, to_string(task_in(0)), to_string(task_in(1)))};
}

}  // namespace

bool may_be_part_of_id(std::string_view digits) { return digits.size() >= 8 && digits.size() < 32; }

Result<TaskId> find_task(const TaskSource& source, std::string_view digits, const Budget& budget) {
  const TaskId whole = parse_task_id(digits).value();
  const auto ignore = [](const TaskTree& /*tree*/) {};
  if (may_be_part_of_id(digits) && failed_with(with_task(source, whole, budget.limits, ignore), ErrorCode::kNotFound))
    return search_ids(source, digits, budget);
  return whole;
}

Result<void> with_typed_task(const TaskSource& source, std::string_view digits, const Budget& budget,
                             const std::function<void(const TaskTree&)>& visit) {
  Result<void> visited = with_task(source, parse_task_id(digits).value(), budget.limits, visit);
  if (!may_be_part_of_id(digits) || !failed_with(visited, ErrorCode::kNotFound)) return visited;
  const Result<TaskId> task = search_ids(source, digits, budget);
  return task ? with_task(source, *task, budget.limits, visit) : task.error();
}

}  // namespace crosstrace::backend
