// The tasks that retroactive sampling has lately asked for, which every process is to hear of.
#pragma once

#include <chrono>
#include <deque>
#include <mutex>

#include "crosstrace/query/advice_messages.hpp"

namespace crosstrace::backend {

// Any thread may call any method.
class TriggerLog {
 public:
  // Whether the batch had any. They are remembered for `window`.
  bool add_from(const EventBatch& batch, Duration window);
  void add(std::span<const ShortTaskId> tasks, Duration window);
  // Those that add_from() has found since the last call, up to a second's limit.
  std::vector<ShortTaskId> take_own();

  bool has_any_after(std::uint64_t number);
  void tell_after(std::uint64_t number, query::AdviceReply& reply);

 private:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    ShortTaskId task;
    Clock::time_point added;
  };

  std::mutex mutex_;
  std::deque<Entry> entries_;
  std::vector<ShortTaskId> own_;
  // It starts from the time, so it is higher after a restart than any that a process has heard.
  std::uint64_t last_number_ = std::chrono::system_clock::now().time_since_epoch().count();
};

}  // namespace crosstrace::backend
