#include "crosstrace/internal/sender.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "crosstrace/internal/background_thread.hpp"
#include "crosstrace/internal/metrics.hpp"

namespace crosstrace {
namespace {

constexpr Duration kFirstPause = std::chrono::milliseconds(50);
constexpr Duration kLongestPause = std::chrono::seconds(2);

enum Outcome { kDelivered, kDropped };
Counter events_reported("reporter_events_total", "Events that were to be sent.", "outcome", {"delivered", "dropped"});

}  // namespace

Sender::Sender(std::unique_ptr<Sink> sink, ReporterOptions options)
    : sink_(std::move(sink)),
      options_(std::move(options)),
      thread_(start_background_thread("xt-sender", [this] { run(); })) {}

void Sender::enqueue(std::string batch, std::uint64_t events) {
  const std::lock_guard lock(mutex_);
  if (stopped_ || (!queue_.empty() && queued_bytes_ + batch.size() > options_.queue_bytes)) {
    tally(false, events);
    return;
  }
  batch.shrink_to_fit();
  queued_bytes_ += batch.size();
  queue_.push_back({std::move(batch), events});
  changed_.notify_all();
}

void Sender::count_dropped(std::uint64_t events) {
  const std::lock_guard lock(mutex_);
  tally(false, events);
}

void Sender::tally(bool delivered, std::uint64_t events) {
  (delivered ? stats_.delivered : stats_.dropped) += events;
  events_reported.add(static_cast<std::int64_t>(events), delivered ? kDelivered : kDropped);
}

bool Sender::flush(Duration timeout) {
  std::unique_lock lock(mutex_);
  const std::uint64_t target = finished_batches_ + queue_.size();
  hurry_ = true;
  changed_.notify_all();
  return changed_.wait_for(lock, timeout, [&] { return finished_batches_ >= target; });
}

void Sender::stop() {
  std::unique_lock lock(mutex_);
  if (std::exchange(stopping_, true)) return;
  changed_.notify_all();
  if (!changed_.wait_for(lock, options_.exit_timeout, [this] { return stopped_; })) sink_->abort();
  lock.unlock();
  thread_.join();
}

bool Sender::idle() {
  const std::lock_guard lock(mutex_);
  return queue_.empty();
}

ReporterStats Sender::stats() {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void Sender::run() {
  Duration pause = kFirstPause;
  bool failing = false;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return !queue_.empty() || stopping_; });
    if (queue_.empty()) break;
    const bool last_attempt = stopping_;
    hurry_ = false;
    const std::string_view batch = queue_.front().batch;

    lock.unlock();
    const Result<void> sent = sink_->send(batch);
    if (!sent && !failing) options_.warn(sent.error().message);
    if (sent && failing) options_.warn(fmt::format("reports reach {} again", options_.to));
    failing = !sent;
    lock.lock();

    if (sent || sent.error().cause == kRejected) {
      finish_first(!failing);
      pause = kFirstPause;
    } else if (last_attempt) {
      while (!queue_.empty()) finish_first(false);
    } else {
      changed_.wait_for(lock, pause, [this] { return hurry_ || stopping_; });
      pause = std::min(2 * pause, kLongestPause);
    }
  }
  stopped_ = true;
  changed_.notify_all();
}

void Sender::finish_first(bool delivered) {
  tally(delivered, queue_.front().events);
  queued_bytes_ -= queue_.front().batch.size();
  queue_.pop_front();
  ++finished_batches_;
  changed_.notify_all();
}

}  // namespace crosstrace
