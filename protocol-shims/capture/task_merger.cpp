#include "capture/task_merger.hpp"

namespace crosstrace::capture {
namespace {

constexpr std::size_t kMostEventsATurn = 100'000;
constexpr auto kMemory = std::chrono::minutes(15);  // Longer than a connection may be idle.
constexpr int kLongestChain = 4;

}  // namespace

TaskMerger::TaskMerger(EventBatch& into, Duration patience, std::size_t capacity)
    : into_(into), patience_(patience), merged_(kMemory, capacity) {}

void TaskMerger::merge(TaskId task, TaskId other) {
  if (task == other) return;
  if (TaskId& target = merged_[{task.high, task.low}]; !target) target = other;
}

TaskId TaskMerger::resolve(TaskId task) {
  for (int step = 0; step < kLongestChain; ++step) {
    const TaskId* const target = merged_.find({task.high, task.low});
    if (target == nullptr || *target == task) break;
    task = *target;
  }
  return task;
}

void TaskMerger::advance(Timestamp now) {
  if (std::chrono::abs(now - turned_at_) < patience_ && young_.events.size() < kMostEventsATurn) return;
  turned_at_ = now;
  turn_over();
  merged_.age(now.time_since_epoch());
}

void TaskMerger::flush() {
  turn_over();
  turn_over();
}

void TaskMerger::turn_over() {
  for (Event& event : old_.events) {
    event.task = resolve(event.task);
    if (pins_) merged_[{event.task.high, event.task.low}] = event.task;
    into_.add(event);
  }
  old_.clear();
  std::swap(old_, young_);
  ++turn_;
}

}  // namespace crosstrace::capture
