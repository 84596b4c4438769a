// Many reports, seeded and varied.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "crosstrace/internal/batch.hpp"

namespace crosstrace::test {

inline constexpr Timestamp kStartOfLoad{std::chrono::years(56)};

// Each event follows the one before, if that is of its task. Their IDs are as one thread of a reporter makes them.
class BatchMaker {
 public:
  explicit BatchMaker(std::uint64_t seed = 1, Timestamp start = kStartOfLoad) : random(seed), time_(start) {}

  // The shape must last until finish().
  void add(const Shape& shape, TaskId task, EventId operation, const std::vector<Value>& values);
  std::vector<std::string> finish();

  EventId last() const { return last_; }
  std::int64_t below(std::uint64_t bound) { return static_cast<std::int64_t>(random() % bound); }

  std::mt19937_64 random;

 private:
  Process process_{"web-1", "shop", "crosstrace", 4242};
  BatchEncoder encoder_;
  std::vector<std::string> batches_;
  TaskId task_;
  EventId last_{random()};
  Timestamp time_;
};

// As a proxy reports them: for each request a task with a random ID, and four operations with varied fields.
std::vector<std::string> proxy_batches(std::int64_t events, std::uint64_t seed = 1, Timestamp start = kStartOfLoad);
// One task of `step` events, each with its `number`.
std::vector<std::string> chain_batches(std::int64_t events);

// It would run for days on a chain of 50,000.
inline constexpr const char* kEndlessQuery =
    "From a In step Join b In step On b -> a Join c In step On c -> b Where a.number + b.number + c.number < 0 Select "
    "COUNT";

}  // namespace crosstrace::test
