// The file in which named live queries outlast their backend.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "crosstrace/result.hpp"

namespace crosstrace::backend {

struct LiveText {
  std::string query;
  bool optimize = true;

  bool operator==(const LiveText&) const = default;
};

using KeptQueries = std::map<std::string, LiveText>;  // By name.

// None if there is no such file.
Result<KeptQueries> read_kept_queries(const std::filesystem::path& file);
// A crash leaves the old ones or the new.
Result<void> write_kept_queries(const std::filesystem::path& file, const KeptQueries& queries);

}  // namespace crosstrace::backend
