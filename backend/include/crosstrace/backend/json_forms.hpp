// Tables and task trees as JSON, the same from the API and from the commands.
#pragma once

#include "crosstrace/backend/json.hpp"
#include "crosstrace/backend/task_tree.hpp"
#include "crosstrace/query/table.hpp"

namespace crosstrace::backend {

// Durations and times are integer nanoseconds, and IDs are hex.
json::value to_json(const Value& value);

// `columns` and `rows`.
json::object to_json(const query::Table& table);
// With `types` and `warnings` too, which is enough to get the table back.
json::object to_typed_json(const query::Table& table);
Result<query::Table> table_from_json(const json::value& typed);

json::object to_json(const TaskTree& tree);
// As rows to draw. Fails for a task that is too large for that.
Result<json::object> outline_json(const TaskTree& tree);

}  // namespace crosstrace::backend
