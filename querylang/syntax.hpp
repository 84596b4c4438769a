// A query as it is written. Every string_view is a piece of its text.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "crosstrace/query/plan.hpp"

namespace crosstrace::query::syntax {

struct Node {
  enum Kind { kLiteral, kName, kField, kCall, kOperator, kLike };

  Kind kind = kLiteral;
  std::string_view text;
  std::string_view name{};  // The name, the field's variable or the function.
  std::string field{};
  OwnedValue literal{};
  Op op{};
  bool negated = false;
  std::vector<Node> operands{};
  std::size_t depth = 1;
};

struct From {
  std::string_view variable;
  std::vector<Selector> sources;
};

struct Join : From {
  Pick pick = Pick::kAll;
  std::string_view earlier{};
  std::string_view later{};
};

struct Where {
  Node condition;
};

struct Let {
  std::string_view name;
  Node value;
};

struct Column {
  Node value;
  std::optional<std::string> alias{};
};

struct Ordering {
  Node value;
  bool descending = false;
};

struct Query {
  From from;
  std::vector<std::variant<Join, Where, Let>> clauses;
  std::vector<Node> group_by;
  std::vector<Column> columns;
  std::vector<Ordering> order_by;
  std::optional<std::size_t> limit;
};

}  // namespace crosstrace::query::syntax
