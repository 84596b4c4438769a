// The ingest pipeline: triggers, stitching, tail sampling, storing and forwarding. The routes and the Cluster call it.
#pragma once

#include <memory>
#include <mutex>

#include "backend/ingest/arrival_log.hpp"
#include "backend/sampling/policy.hpp"
#include "backend/sampling/tail_journal.hpp"
#include "backend/sampling/trigger_log.hpp"
#include "backend/stitch/live_stitcher.hpp"
#include "backend/store/store.hpp"

namespace crosstrace::backend {

class Forwarder;
class OtlpSender;
class TailSampler;

struct IntakeOptions {
  Limits limits;
  std::filesystem::path directory;               // For kept queries and sampling. Empty if the store is shared.
  std::shared_ptr<OtlpSender> forward;           // If it is set, what is stored goes there too.
  std::function<void(const std::string&)> warn;  // Called on any thread.
};

// Worker threads and the Cluster's thread call it. `mutex_` guards the settings and the sampler's pointer, and is not
// held while storing. The destructor samples, stores and forwards what is still buffered.
class Intake {
 public:
  struct Watcher {
    std::function<bool()> is_watching = [] { return false; };  // Otherwise a batch may be given without its events.
    std::function<void(const EventBatch&)> on_stored = [](const EventBatch& /*batch*/) {};
  };

  // `on_triggers` is called when there are new triggers to send to processes.
  Intake(Store& store, const IntakeOptions& options, std::function<void()> on_triggers, Watcher watcher);
  ~Intake();

  // Loads the saved settings, and replays the tail sampling journal. Call it before anything else.
  Result<void> restore();

  Result<void> take(EventBatch batch);
  // `encoded` is the batch's wire form.
  Result<void> take(ParsedBatch batch, std::string_view encoded);
  // For events that were stored without passing here.
  void note_imported(const EventBatch& batch);
  // Adds triggers that a peer backend received.
  void pass_on_triggers(std::span<const ShortTaskId> tasks);

  SamplingSettings settings();
  // A setting with no value is removed, with those that need it. It changes nothing if it fails.
  Result<void> change(const SamplingSettings& changes);
  query::SamplingConfig orders();
  TriggerLog& triggers() { return triggers_; }
  ArrivalLog& arrivals() { return arrivals_; }

 private:
  Result<void> restore_settings();
  Result<void> replay_journal();
  Result<void> take_replayed(const TailJournal::File& file, std::string_view encoded);
  Result<void> apply(const SamplingSettings& changes, bool saves);
  void note_received(const EventBatch& batch);
  void note_triggers(const EventBatch& batch);
  EventBatch unpack_for_sampling(const ParsedBatch& batch, std::string_view encoded);
  Result<void> keep(const EventBatch& batch);
  void keep_stitched(EventBatch& moved);

  Store& store_;
  const IntakeOptions& options_;
  const std::function<void()> on_triggers_;
  const Watcher watcher_;
  TriggerLog triggers_;
  ArrivalLog arrivals_;
  const std::unique_ptr<Forwarder> forwarder_;

  std::mutex change_mutex_;  // Held for a whole change, and taken before `mutex_`.
  std::mutex mutex_;
  SamplingSettings settings_;
  query::SamplingConfig orders_;
  std::shared_ptr<TailSampler> tail_;

  // Last, since it stores as it ends. Null for a shared store, where no backend sees both sides.
  const std::unique_ptr<LiveStitcher> stitcher_;
};

}  // namespace crosstrace::backend
