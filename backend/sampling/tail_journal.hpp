// A write-ahead log of the batches that await tail sampling. TailSampler appends; the Intake replays it at start.
#pragma once

#include <chrono>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"
#include "crosstrace/result.hpp"

namespace crosstrace::backend {

// A series of .xtr files, each covering a few seconds. One thread at a time calls it.
class TailJournal {
 public:
  using Clock = std::chrono::steady_clock;
  // Waits until the batch is on disk. Any thread may call it.
  using Sync = std::function<Result<void>()>;

  struct File {
    std::filesystem::path path;
    Clock::time_point written;  // When its last batch was.
  };

  explicit TailJournal(std::filesystem::path directory) : directory_(std::move(directory)) {}

  // The files that an earlier run left, the oldest first.
  static std::vector<File> files_in(const std::filesystem::path& directory);
  static Result<void> replay(const File& file, const std::function<Result<void>(std::string_view batch)>& take);

  // Keeps a file that has been replayed as one of its own.
  void adopt(File file);
  Result<Sync> append(std::string_view batch);
  void forget_before(Clock::time_point time);

 private:
  const std::filesystem::path directory_;
  std::deque<File> files_;
  std::shared_ptr<Descriptor> last_;
  Clock::time_point last_begun_;
};

}  // namespace crosstrace::backend
