// Finds a task from as much of its ID as someone has typed. The API and Source call it.
#pragma once

#include <string_view>

#include "backend/evaluate/evaluate.hpp"

namespace crosstrace::backend {

// From 8 to 31 hex digits.
bool may_be_part_of_id(std::string_view digits);

// The task with this ID, or else the only one whose ID starts or ends so. `digits` are hex.
Result<TaskId> find_task(const TaskSource& source, std::string_view digits, const Budget& budget);
// As with_task(), for that task.
Result<void> with_typed_task(const TaskSource& source, std::string_view digits, const Budget& budget,
                             const std::function<void(const TaskTree&)>& visit);

}  // namespace crosstrace::backend
