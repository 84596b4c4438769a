// Delivery for commands that make events themselves, for as long as they run.
#pragma once

#include "crosstrace/internal/batch.hpp"
#include "crosstrace/internal/sender.hpp"
#include "terminal.hpp"

namespace crosstrace::cli {

class EventOutlet {
 public:
  EventOutlet(std::unique_ptr<Sink> sink, const ReporterOptions& options, const Limits& limits)
      : patience_(options.exit_timeout), encoder_(limits), sender_(std::move(sink), options) {}

  // And clears them.
  void send(EventBatch& events) {
    for (const Event& event : events.events) {
      encoder_.add(event);
      if (const std::size_t count = encoder_.events(); encoder_.full() || &event == &events.events.back())
        sender_.enqueue(encoder_.finish(), count);
    }
    events.clear();
  }

  // Says how many events were delivered, and warns of any that were not.
  std::uint64_t close() {
    sender_.flush(patience_);
    sender_.stop();
    const ReporterStats stats = sender_.stats();
    if (stats.dropped > 0) print_warning(std::to_string(stats.dropped) + " events were dropped");
    return stats.delivered;
  }

 private:
  Duration patience_;
  BatchEncoder encoder_;
  Sender sender_;
};

}  // namespace crosstrace::cli
