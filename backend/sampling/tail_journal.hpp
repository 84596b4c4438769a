// A write-ahead log of the batches that await tail sampling. TailSampler appends; the Intake replays it at start.
#pragma once

#include <chrono>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <string_view>

#include "base/descriptor.hpp"
#include "crosstrace/result.hpp"

namespace crosstrace::backend {

// A series of .xtr files, each covering a few seconds. One thread at a time calls it.
class TailJournal {
 public:
  using Clock = std::chrono::steady_clock;
  // Waits until the batch is on disk. Any thread may call it.
  using Sync = std::function<Result<void>()>;

  explicit TailJournal(std::filesystem::path directory) : directory_(std::move(directory)) {}

  // The files that an earlier run left, the oldest first.
  static std::set<std::filesystem::path> files_in(const std::filesystem::path& directory);
  static Result<void> replay(const std::filesystem::path& file,
                             const std::function<Result<void>(std::string_view batch)>& take);

  // Keeps a file that has been replayed, as if it had just been written.
  void adopt(std::filesystem::path file);
  Result<Sync> append(std::string_view batch);
  void forget_before(Clock::time_point time);

 private:
  struct File {
    std::filesystem::path path;
    Clock::time_point begun;
    Clock::time_point written = begun;
  };

  const std::filesystem::path directory_;
  std::deque<File> files_;
  std::shared_ptr<Descriptor> last_;
};

}  // namespace crosstrace::backend
