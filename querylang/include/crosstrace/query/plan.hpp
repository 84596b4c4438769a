// A query, ready to run. docs/queries.md describes the language.
#pragma once

#include <cstddef>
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

struct Variable {
  struct Field {
    std::string name;
    std::size_t slot = 0;
  };

  std::string name;
  std::vector<Selector> sources;
  Pick pick = Pick::kAll;
  std::size_t before = 0;  // For a joined variable: the earlier declared one that its tuples happened before.

  std::vector<Field> fields{};              // Those that the query uses.
  std::vector<Expression> tuple_filters{};  // Read only its own fields, and may be applied before the join.
  std::vector<Expression> row_filters{};    // To be applied once it has been joined.
};

struct Plan {
  std::vector<Variable> variables;  // That of From, then those of the joins.
  std::size_t slots = 0;
  Output output;
};

// A failure's message has several lines: what is wrong, the line in question, and a caret under the place.
Result<Plan> compile(std::string_view text, const Limits& limits = {});

}  // namespace crosstrace::query
