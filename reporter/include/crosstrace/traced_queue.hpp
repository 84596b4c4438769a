// A queue of deferred work that tells who asked for each batch, and who set it off.
//
//   TracedQueue<Write> writes("journal");
//   writes.push(write);                                              // In each request.
//   while (writes.consume(64, 10ms, [](std::vector<Write>& batch) { ... })) {}  // On a worker thread.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "crosstrace/link.hpp"
#include "crosstrace/value.hpp"

namespace crosstrace {
namespace detail {

Origin record_push(std::string_view queue);
Origin record_flush(std::string_view queue);
void run_batch(std::string_view queue, std::span<const Origin> submitters, const Origin& trigger,
               const std::function<void()>& work);

}  // namespace detail

// Any thread may call any method.
template <typename T>
class TracedQueue {
 public:
  explicit TracedQueue(std::string name, std::size_t capacity = SIZE_MAX)
      : name_(std::move(name)), capacity_(std::max<std::size_t>(capacity, 1)) {}

  // Records a `queue.push`, and waits while the queue is full. False, with the item dropped, once it is closed.
  bool push(T item) {
    const Origin origin = detail::record_push(name_);
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return entries_.size() < capacity_ || is_closed_; });
    if (is_closed_) return false;
    entries_.push_back({std::move(item), origin});
    changed_.notify_all();
    return true;
  }

  // Records a `queue.flush`. What is in the queue now is consumed without waiting for more.
  void flush() {
    const Origin origin = detail::record_flush(name_);
    const std::lock_guard lock(mutex_);
    flusher_ = origin;
    flushed_ = entries_.size();
    changed_.notify_all();
  }

  // What is in the queue is still consumed.
  void close() {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
    changed_.notify_all();
  }

  // Waits for an item, and then up to `patience` for `size` of them. `work` gets them in a task of its own, within a
  // `queue.batch` that has a `submitted` link from each push, and a `triggered` one from the push that filled it or
  // from the flush. False once the queue is closed and empty.
  bool consume(std::size_t size, Duration patience, const std::function<void(std::vector<T>&)>& work) {
    size = std::clamp<std::size_t>(size, 1, capacity_);
    std::unique_lock lock(mutex_);
    do {
      changed_.wait(lock, [this] { return !entries_.empty() || is_closed_; });
      changed_.wait_for(lock, std::min<Duration>(patience, std::chrono::years(1)),
                        [&] { return entries_.size() >= size || flushed_ > 0 || is_closed_; });
    } while (entries_.empty() && !is_closed_);
    if (entries_.empty()) return false;

    Origin trigger = flushed_ > 0 ? flusher_ : Origin();
    if (entries_.size() >= size) trigger = entries_[size - 1].origin;
    std::vector<T> items;
    std::vector<Origin> submitters;
    for (; items.size() < size && !entries_.empty(); entries_.pop_front()) {
      items.push_back(std::move(entries_.front().item));
      submitters.push_back(entries_.front().origin);
    }
    flushed_ -= std::min(flushed_, items.size());
    changed_.notify_all();
    lock.unlock();
    detail::run_batch(name_, submitters, trigger, [&] { work(items); });
    return true;
  }

 private:
  struct Entry {
    T item;
    Origin origin;
  };

  const std::string name_;
  const std::size_t capacity_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> entries_;
  std::size_t flushed_ = 0;  // How many of the first entries `flusher_` has asked for.
  Origin flusher_;
  bool is_closed_ = false;
};

}  // namespace crosstrace
