#include "store/embedded/directory.hpp"

#include <fstream>

#include <fmt/core.h>
#include <rocksdb/env.h>

namespace crosstrace::backend {

Result<void> claim_directory(const std::filesystem::path& directory, int version) {
  const std::filesystem::path mark = directory / "CROSSTRACE_FORMAT";
  if (int found = 0; std::ifstream(mark) >> found) {
    if (found <= version) return {};
    return Error{
        fmt::format("it has format version {} and this release reads up to {} (upgrade Crosstrace)", found, version)};
  }

  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return Error{error.message()};
  for (const auto& entry : std::filesystem::directory_iterator(directory, error)) {
    // A volume of its own has a lost+found, and a crash while claiming may have left the mark empty.
    if (entry.path() != mark && entry.path().filename() != "lost+found") {
      return Error{"it holds other files (name a new or empty directory with --data)"};
    }
  }
  if (error) return Error{error.message()};
  const rocksdb::Status written =
      rocksdb::WriteStringToFile(rocksdb::Env::Default(), fmt::format("{}\n", version), mark, /*should_sync=*/true);
  if (!written.ok()) return Error{written.ToString()};
  return {};
}

}  // namespace crosstrace::backend
