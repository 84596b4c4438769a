// Events and tasks in a few words.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "crosstrace/backend/tuple.hpp"
#include "crosstrace/internal/flat_value.hpp"

namespace crosstrace::backend {

// The field in which an imported span says what is wrong with it. A headline starts with that.
inline constexpr std::string_view kFlawKey = "flaw";
// Of the server's side of a span that Zipkin shares with its client: the ID that both had.
inline constexpr std::string_view kSharedKey = "span.shared";

// For people: "1.25ms", "2026-01-02 15:04:05.123Z", six significant digits, a list between commas, null as "-".
std::string human_text(const Value& value);
// "1 row", "2 rows".
std::string counted(std::size_t count, std::string_view noun);

// That of null is "any".
std::string_view type_name(ValueType type);

// The fields that tell a tuple from others of its name: "GET app.test/cart → 200".
std::string headline(const Tuple& tuple);

struct TaskSummary {
  Timestamp start = Timestamp::max();  // By raw times.
  Timestamp end = Timestamp::min();
  std::optional<Tuple> root;  // The operation or event that best stands for the task.
  std::size_t events = 0;
  std::size_t errors = 0;
  std::size_t missing = 0;
};

TaskSummary summarize(const TaskTree& tree);

}  // namespace crosstrace::backend
