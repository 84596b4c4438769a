// A mutex that tells which task a wait was for.
#pragma once

#include <mutex>
#include <string>
#include <utility>

#include "crosstrace/link.hpp"

namespace crosstrace {

// In place of std::mutex. A lock() that has to wait records a `mutex.wait`, with a link from the task that let go. One
// that does not records nothing.
class TracedMutex {
 public:
  explicit TracedMutex(std::string name) : name_(std::move(name)) {}

  void lock() {
    if (!try_lock()) wait();
  }
  bool try_lock() { return mutex_.try_lock(); }
  void unlock() {
    released_ = Origin::here();
    mutex_.unlock();
  }

 private:
  void wait();

  const std::string name_;
  std::mutex mutex_;
  Origin released_;
};

}  // namespace crosstrace
