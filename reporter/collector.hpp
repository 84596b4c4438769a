// From the threads' rings to compressed batches.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "crosstrace/internal/batch.hpp"
#include "crosstrace/internal/sender.hpp"
#include "record.hpp"
#include "sampling/backlog.hpp"

namespace crosstrace {

// Owns the thread that reads the rings. It polls, since waking it would cost a recording thread a system call. Whoever
// holds its mutex is the rings' one reader, so only one collector may exist at a time.
class Collector {
 public:
  Collector(Sender& sender, const ReporterOptions& options, Process process);
  ~Collector() { stop(); }  // NOLINT(bugprone-exception-escape): variant::emplace() only seems to throw.

  // Hands the sender all that has been recorded so far.
  void flush();
  void stop();
  // Sends what is held of these tasks, and whatever else they record.
  void want(std::span<const ShortTaskId> tasks);

 private:
  using Clock = std::chrono::steady_clock;

  void run();
  bool drain();
  void take(std::span<const std::byte> record);
  void encode(const std::byte* record, Note note);
  const Shape* shape_of(const RecordHeader& header, Note note);
  void finish_batch();
  void seal();

  Sender& sender_;
  const Duration batch_age_;
  const Process process_;

  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  BatchEncoder encoder_;
  sampling::Backlog backlog_;
  Clock::time_point finished_at_ = Clock::now();
  std::uint64_t announced_drops_ = 0;
  absl::flat_hash_map<std::tuple<const detail::Schema*, EventKind, std::size_t, Note>, std::unique_ptr<Shape>> shapes_;
  std::vector<Edge> edges_;
  std::vector<Value> values_;

  std::thread thread_;
};

}  // namespace crosstrace
