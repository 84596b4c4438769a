// Batches that wait on disk for a backend. Each is an .xtr file, so they can also be read or imported as they are.
#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "crosstrace/result.hpp"

namespace crosstrace {

// Any thread may call any method. Processes may share a directory: a batch that two of them send counts once.
class SpoolDirectory {
 public:
  struct File {
    std::filesystem::path path;
    std::uint64_t events = 0;
    std::size_t room = 0;
  };

  SpoolDirectory(const std::string& directory, std::size_t capacity);

  // What earlier processes left, oldest first. Call it once.
  std::vector<File> take_over();
  // Fails if it is full.
  Result<File> put(std::string_view batch, std::uint64_t events);
  // The cause is kRejected if the file is damaged or forbidden. Any other failure may pass.
  static Result<std::string> read(const File& file);
  void remove(const File& file);

 private:
  const std::filesystem::path directory_;
  const std::size_t capacity_;

  std::mutex mutex_;
  std::size_t used_ = 0;
};

}  // namespace crosstrace
