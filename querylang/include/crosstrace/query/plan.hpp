// A compiled query, as the backend's evaluator and the advice compiler take it. docs/queries.md has the language.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "crosstrace/internal/limits.hpp"
#include "crosstrace/query/expression.hpp"
#include "crosstrace/query/result_builder.hpp"
#include "crosstrace/query/source.hpp"
#include "crosstrace/result.hpp"

namespace crosstrace::query {

// How a joined variable's tuples relate to those of the other variable.
enum class Relation { kBefore, kAfter, kAround, kWithin };

constexpr bool is_nesting(Relation relation) { return relation == Relation::kAround || relation == Relation::kWithin; }

struct Plan;

// A variable that From, a join or an Exists declares.
struct Variable {
  std::string name{};
  std::vector<Selector> sources{};
  std::shared_ptr<const Plan> subquery{};  // In place of sources. Its columns are the fields.
  Pick pick = Pick::kAll;
  std::size_t count = 1;  // How many are picked.
  Relation relation = Relation::kBefore;
  std::size_t other = 0;  // One that was declared earlier.
  bool is_left = false;
  bool crosses_links = false;
  std::optional<std::size_t> exists_slot{};  // For an Exists: where its answer goes.

  std::vector<Field> fields{};              // Those that the query uses.
  std::vector<Expression> tuple_filters{};  // Read only its own fields, and may be applied before the join.
  std::vector<std::size_t> probes{};        // The Exists to answer, in order, once it has been joined.
  std::vector<Expression> row_filters{};    // To be applied after that.
};

// What the evaluator must work out for each row of a query that ends in Require.
struct Requirement {
  std::optional<Expression> of_row{};  // None if it is of groups.
  std::size_t holds_slot = 0;          // The value of `of_row`.
  std::size_t doubt_slot = 0;          // Why the row may not be what it seems, as text. Null if it is certain.
  std::size_t unfinished_slot = 0;     // Whether its task has an operation with no end.
};

struct Plan {
  std::vector<Variable> variables;  // In the order of the text.
  std::size_t slots = 0;
  std::optional<Requirement> requirement;
  Output output;
  bool shows_tuples = false;  // `Select *`: it has the standard fields, and a source may add the tuples' own.
  bool is_weighted = false;   // A row counts for as many as its sampling rate says.

  bool crosses_links() const;
};

// A failure's message has several lines: what is wrong, the line in question, and a caret under the place.
Result<Plan> compile(std::string_view text, const Limits& limits = {});

}  // namespace crosstrace::query
