// What is recorded of an SQL statement.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "crosstrace/context.hpp"

namespace crosstrace::db {

// What a command does to one key, which is known only by its hash.
struct KeyUse {
  std::size_t key = 0;
  bool reads = false;
  bool writes = false;
};

struct Statement {
  std::string masked;                // Empty if it is not known.
  std::optional<Context> context{};  // From a sqlcommenter comment.
  KeyUse use{};
};

enum class Dialect { kPostgres, kMysql };

// Each string and number becomes `?`, comments go, and runs of white space become one space. A literal that is cut off
// is masked to the end. So is one with a backslash before a quote, since a server's settings decide where that ends.
Statement read_sql(std::string_view sql, Dialect dialect);

}  // namespace crosstrace::db
