// A point event or an operation, as queries and views see it: one set of fields.
#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "crosstrace/backend/task_tree.hpp"

namespace crosstrace::backend {

struct Tuple {
  TaskId task;
  EventId id;
  const Event* main = nullptr;   // Gives the name, the time and the process.
  const Event* begin = nullptr;  // Or the point event. Null if its report is missing.
  const Event* end = nullptr;
  bool unfinished = false;

  // The point event at this node, or the operation that begins at it.
  static std::optional<Tuple> at(const TaskTree& tree, NodeIndex index);
  // An operation's two events themselves. The end knows all of the operation's fields, the begin only its own.
  static std::optional<Tuple> begin_at(const TaskTree& tree, NodeIndex index);
  static std::optional<Tuple> end_at(const TaskTree& tree, NodeIndex index);

  std::optional<Duration> duration() const;
  Value error() const;
  Value standard(StandardField field) const;

  // Of the fields that are not standard. Where both events have one, the end's counts.
  Value field(std::string_view key) const;
  std::vector<std::pair<std::string_view, Value>> fields() const;
};

}  // namespace crosstrace::backend
