// A query, ready to run. docs/queries.md describes the language.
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
#include "crosstrace/result.hpp"

namespace crosstrace::query {

// One source of a union: `dns.query`, `dns.query.end`, `dns.*` or `*`.
struct Selector {
  std::string name;
  bool is_prefix = false;

  // Whether it names the operations or the point events of a tracepoint.
  bool names(std::string_view tracepoint) const {
    return is_prefix ? tracepoint.starts_with(name) : tracepoint == name;
  }
  bool names_begin_of(std::string_view tracepoint) const { return names_part(tracepoint, ".begin"); }
  bool names_end_of(std::string_view tracepoint) const { return names_part(tracepoint, ".end"); }

 private:
  bool names_part(std::string_view tracepoint, std::string_view part) const {
    return !is_prefix && name.starts_with(tracepoint) && std::string_view(name).substr(tracepoint.size()) == part;
  }
};

enum class Pick { kAll, kFirst, kMostRecent };

// How a joined variable's tuples stand to those of another.
enum class Relation { kBefore, kAfter, kAround, kWithin };

struct Plan;

// That of From, of a join, or of an Exists.
struct Variable {
  struct Field {
    std::string name;
    std::size_t slot = 0;
  };

  std::string name{};
  std::vector<Selector> sources{};
  std::shared_ptr<const Plan> subquery{};  // In place of sources. Its columns are the fields.
  Pick pick = Pick::kAll;
  std::size_t count = 1;  // How many are picked.
  Relation relation = Relation::kBefore;
  std::size_t other = 0;  // One that was declared earlier.
  bool is_left = false;
  std::optional<std::size_t> exists_slot{};  // For an Exists: where its answer goes.

  std::vector<Field> fields{};              // Those that the query uses.
  std::vector<Expression> tuple_filters{};  // Read only its own fields, and may be applied before the join.
  std::vector<std::size_t> probes{};        // The Exists to answer, in order, once it has been joined.
  std::vector<Expression> row_filters{};    // To be applied after that.
};

struct Plan {
  std::vector<Variable> variables;  // In the order of the text.
  std::size_t slots = 0;
  std::optional<std::size_t> doubt_slot;  // For Require: whether a lost report could hide what a row lacks.
  Output output;
};

// A failure's message has several lines: what is wrong, the line in question, and a caret under the place.
Result<Plan> compile(std::string_view text, const Limits& limits = {});

}  // namespace crosstrace::query
