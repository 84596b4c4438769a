// Turning the process's tracepoints on, and sending their events out of band. Any thread may call these functions.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "crosstrace/result.hpp"
#include "crosstrace/value.hpp"

namespace crosstrace {

// Which tasks a process records, until its backend says otherwise. Live queries see them all, whatever it says.
struct Sampling {
  double share = 1;       // Of the tasks that start here. Those that come from elsewhere are as their callers say.
  bool is_off = false;    // None at all: tracepoints stay dormant until a live query wakes them.
  bool is_fixed = false;  // The backend neither changes this, nor drops the tasks in tail sampling.
};

// A share such as `0.01` or `1%`, or `off`.
Result<Sampling> parse_sampling(std::string_view text);

struct ReporterOptions {
  std::string to{};       // A backend's URL or an .xtr file to append to. Default: $CROSSTRACE_TO.
  std::string service{};  // Default: $CROSSTRACE_SERVICE, else $OTEL_SERVICE_NAME, else the program's name.
  std::string host{};     // Default: the machine's name.

  std::optional<Sampling> sampling{};  // Default: $CROSSTRACE_SAMPLE, else every task.
  std::string live{};    // The backend whose live queries to run, or `off`. Default: $CROSSTRACE_LIVE, else `to`.
  Duration live_wait{};  // How long starting waits for those queries, so that they see the first request too.

  std::size_t thread_buffer_bytes = 4 << 20;  // For each thread that records.
  std::size_t queue_bytes = 32 << 20;         // Compressed batches that wait for delivery.
  std::size_t held_bytes = 32 << 20;          // Events of unsampled tasks, under retroactive sampling.
  std::size_t max_field_bytes = 16 << 10;     // Longer values are cut and marked.
  Duration batch_age = std::chrono::milliseconds(200);
  Duration exit_timeout = std::chrono::seconds(2);  // How long stopping waits for delivery.

  Timestamp (*clock)() = nullptr;                // Default: the system clock.
  std::function<void(std::string_view)> warn{};  // Hears of failed deliveries, on any thread. Default: standard error.

  // A directory for the batches that the queue has no room for, or that are left at the end. The next process to use it
  // sends them. Default: $CROSSTRACE_SPOOL, else none.
  std::string spool{};
  std::size_t spool_bytes = 1 << 30;
};

// Counts of events since reporting started, or since fork() in a child.
struct ReporterStats {
  std::uint64_t delivered = 0;
  std::uint64_t dropped = 0;
};

// Replaces any reporting that is under way. With no destination and no live backend it succeeds, and tracepoints stay
// dormant. A backend that is down is no error: batches wait for it. $CROSSTRACE_TOKEN is sent to a backend, and
// $CROSSTRACE_CA_FILE has the authorities to trust for https.
//
// What is left is sent when the program exits. A child of fork() reports its own events, and none of its parent's.
Result<void> start_reporting(ReporterOptions options = {});

// Waits until all that was recorded before the call has been delivered or dropped. False if the time runs out.
bool flush_reports(Duration timeout = std::chrono::seconds(5));

// Puts tracepoints to sleep and sends what is left. What cannot be sent is spooled, or else counts as dropped.
ReporterStats stop_reporting();

ReporterStats reporter_stats();

}  // namespace crosstrace
