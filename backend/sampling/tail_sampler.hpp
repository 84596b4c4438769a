// Tail sampling: buffers batches until their tasks are complete, and keeps the wanted tasks. The Intake calls it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include "backend/sampling/policy.hpp"
#include "backend/sampling/tail_journal.hpp"
#include "base/recent_map.hpp"

namespace crosstrace::backend {

class TailJudge;

// Batches leave whole and in order, which frees their memory. A task is judged when its first batch leaves, on all of
// its events so far. Ingest threads call take(), and its own thread releases batches. One lock covers all but the sync.
class TailSampler {
 public:
  using Keep = std::function<Result<void>(const EventBatch&)>;

  TailSampler(TailPolicy policy, const Limits& limits, const std::filesystem::path& directory, Keep keep);

  // At the cap on memory, the caller first judges the oldest batches early. It returns once the batch would
  // survive a crash. `encoded` may be empty.
  Result<void> take(EventBatch batch, std::string_view encoded);
  // The same for a batch of an earlier run's journal, which is not written again. Once all of a file's batches are
  // taken, adopt() has it removed when they have been judged.
  Result<void> take_replayed(EventBatch batch, const TailJournal::File& file);
  void adopt(TailJournal::File file);
  // Applies to the tasks that are not yet judged. Tasks that were wanted stay so.
  void change(TailPolicy policy);

 private:
  using Clock = std::chrono::steady_clock;

  struct Waiting {
    explicit Waiting(EventBatch taken);

    EventBatch batch;
    std::vector<std::span<const Event>> tasks;
    std::size_t bytes = 0;
    Clock::time_point arrived = Clock::now();
    // Earlier for a replayed batch, so that the journal still shrinks when one crash follows another.
    Clock::time_point journaled = arrived;
  };

  class Kept;

  struct Verdict {
    bool is_wanted = false;
    std::uint64_t batches_seen = 0;  // A task that was not wanted is judged again on what comes later.
  };

  void run(const std::stop_token& stop);
  Result<void> make_room(std::size_t bytes);
  void enqueue(Waiting next);
  Result<std::size_t> release_oldest(Clock::time_point due);
  void pop_oldest();
  // `place` is that of a batch among those that wait.
  void judge_batch(std::size_t place, TailJudge& judge, Kept& kept);
  bool is_wanted(ShortTaskId task, std::size_t place, TailJudge& judge);

  const Limits limits_;
  const Keep keep_;

  std::mutex mutex_;
  std::condition_variable_any wake_;
  TailPolicy policy_;
  TailJournal journal_;
  std::deque<Waiting> waiting_;
  std::uint64_t batches_released_ = 0;
  std::size_t bytes_ = 0;
  absl::flat_hash_map<std::uint64_t, absl::InlinedVector<std::span<const Event>, 1>> parts_;
  RecentMap<std::uint64_t, Verdict> verdicts_;

  std::jthread thread_;  // Last, so that it stops first. It then judges what is left.
};

}  // namespace crosstrace::backend
