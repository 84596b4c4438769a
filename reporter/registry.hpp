// The tracepoints that the process has.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "crosstrace/context.hpp"

namespace crosstrace {

namespace detail {

// Outlives its tracepoint, which may be in a library that is unloaded while records of it wait in a ring.
struct Schema {
  std::string name;
  Layer layer;
  std::vector<std::string> keys;
};

}  // namespace detail

// Tracepoints add themselves as they are constructed, before main() or in dlopen(). Every method locks.
class Registry {
 public:
  static Registry& instance();

  const detail::Schema* add(detail::Schema schema, std::atomic<bool>& enabled);
  void remove(std::atomic<bool>& enabled);

  // Wakes all tracepoints, or puts them to sleep: those that are added later too.
  void set_enabled(bool enabled);

  // Around fork().
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
  std::deque<detail::Schema> schemas_;
  std::vector<std::atomic<bool>*> switches_;
  bool enabled_ = false;
};

}  // namespace crosstrace
