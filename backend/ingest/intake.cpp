#include "backend/ingest/intake.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "backend/export/forwarder.hpp"
#include "backend/sampling/tail_sampler.hpp"
#include "backend/store/settings_file.hpp"
#include "base/metrics.hpp"
#include "crosstrace/internal/batch.hpp"

namespace crosstrace::backend {
namespace {

Counter events_received("backend_received_events_total", "Events that have arrived, in any format.");
Counter events_stored("backend_stored_events_total", "Events that have been written to the store.");

SamplingSettings changed(SamplingSettings settings, const SamplingSettings& changes) {
  for (const auto& [name, values] : changes) settings[name] = values;
  std::erase_if(settings, [](const auto& each) { return each.second.empty(); });
  for (const SamplingSetting& setting : sampling_settings()) {
    const std::string name(setting.name);
    if (!setting.needs.empty() && !settings.contains(std::string(setting.needs)) && !changes.contains(name))
      settings.erase(name);
  }
  return settings;
}

}  // namespace

Intake::Intake(Store& store, const IntakeOptions& options, std::function<void()> on_triggers, Watcher watcher)
    : store_(store),
      options_(options),
      on_triggers_(std::move(on_triggers)),
      watcher_(std::move(watcher)),
      forwarder_(options.forward ? std::make_unique<Forwarder>(store, options.directory, *options.forward,
                                                               options.limits, options.warn)
                                 : nullptr),
      stitcher_(options.directory.empty()
                    ? nullptr
                    : std::make_unique<LiveStitcher>(std::bind_front(&Intake::keep_stitched, this))) {}

Intake::~Intake() = default;

Result<void> Intake::restore() {
  if (options_.directory.empty()) return {};
  if (auto restored = restore_settings(); !restored) return restored;
  if (const Result<void> replayed = replay_journal(); !replayed)
    options_.warn("reports that waited for tail sampling are left for the next start: " + replayed.error().message);
  return {};
}

Result<void> Intake::restore_settings() {
  const std::filesystem::path file = options_.directory / kSamplingFile;
  const auto saved = read_settings_file(file);
  if (saved && saved->is_null()) return {};
  const auto settings = saved ? settings_from_json(Json(*saved)["settings"]) : saved.error();
  const Result<void> applied = settings ? apply(*settings, false) : settings.error();
  if (!applied) return Error{fmt::format("cannot read {}: {}", file.string(), applied.error().message)};
  return {};
}

Result<void> Intake::replay_journal() {
  for (const TailJournal::File& file : TailJournal::files_in(options_.directory)) {
    if (auto replayed = TailJournal::replay(file, std::bind_front(&Intake::take_replayed, this, file)); !replayed)
      return replayed;
    if (std::error_code ignored; tail_) {
      tail_->adopt(file);
    } else {
      std::filesystem::remove(file.path, ignored);
    }
  }
  return {};
}

Result<void> Intake::take_replayed(const TailJournal::File& file, std::string_view encoded) {
  auto batch = parse_batch(encoded, kAnyBatch);
  if (!batch) return batch.error();
  if (!tail_) return take(std::move(*batch), encoded);
  return tail_->take_replayed(unpack_for_sampling(*batch, encoded), file);
}

// The embedded store would encode it in any case, and in that form it costs stitching nothing while there is no
// capture.
Result<void> Intake::take(EventBatch batch) {
  if (!stitcher_) {
    note_received(batch);
    return keep(batch);
  }
  BatchEncoder encoder(kAnyBatch);
  for (const Event& event : batch.events) encoder.add(event);
  const std::string encoded = encoder.finish();
  auto parsed = parse_batch(encoded, kAnyBatch);
  return parsed ? take(std::move(*parsed), encoded) : parsed.error();
}

void Intake::note_received(const EventBatch& batch) {
  events_received.add(std::ssize(batch.events));
  note_triggers(batch);
}

EventBatch Intake::unpack_for_sampling(const ParsedBatch& batch, std::string_view encoded) {
  EventBatch events;
  batch.unpack(events);
  note_received(events);
  if (stitcher_->needs_unpacked(batch, encoded)) stitcher_->add(events.events, encoded);
  return events;
}

void Intake::keep_stitched(EventBatch& moved) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<TailSampler> tail = tail_;
  lock.unlock();
  EventBatch batch = std::exchange(moved, {});
  if (const Result<void> kept = tail ? tail->take(std::move(batch), {}) : keep(batch); !kept)
    options_.warn("some captured events stay in tasks of their own: " + kept.error().message);
}

void Intake::note_imported(const EventBatch& batch) {
  arrivals_.add(batch);
  if (stitcher_) stitcher_->add(batch.events);
}

// The batch is unpacked only if something reads its events, and is stored as it arrived unless it is sampled.
Result<void> Intake::take(ParsedBatch batch, std::string_view encoded) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<TailSampler> tail = tail_;
  const bool is_looked_at = orders_.hold > Duration() || forwarder_;
  lock.unlock();
  if (tail) {
    EventBatch events = unpack_for_sampling(batch, encoded);
    batch = {};
    return tail->take(std::move(events), encoded);
  }
  const bool is_stitched = stitcher_ && stitcher_->needs_unpacked(batch, encoded);
  EventBatch events;
  if (is_looked_at || is_stitched || watcher_.is_watching()) batch.unpack(events);
  const std::int64_t count = std::ssize(batch.rows);
  events_received.add(count);
  note_triggers(events);
  const std::vector<TaskId> tasks = batch.tasks;
  if (auto stored = store_.append_parsed(std::move(batch), encoded, std::chrono::system_clock::now()); !stored)
    return stored;
  events_stored.add(count);
  arrivals_.add(tasks);
  if (is_stitched) stitcher_->add(events.events, encoded);
  if (forwarder_) forwarder_->note(events);
  watcher_.on_stored(events);
  return {};
}

void Intake::note_triggers(const EventBatch& batch) {
  std::unique_lock lock(mutex_);
  const Duration hold = orders_.hold;
  lock.unlock();
  if (hold > Duration() && !batch.is_wanted && triggers_.add_from(batch, hold)) on_triggers_();
}

void Intake::pass_on_triggers(std::span<const ShortTaskId> tasks) {
  triggers_.add(tasks, orders().hold);
  on_triggers_();
}

Result<void> Intake::keep(const EventBatch& batch) {
  if (auto stored = store_.append(batch, std::chrono::system_clock::now()); !stored) return stored;
  events_stored.add(std::ssize(batch.events));
  arrivals_.add(batch);
  if (forwarder_) forwarder_->note(batch);
  watcher_.on_stored(batch);
  return {};
}

SamplingSettings Intake::settings() {
  const std::lock_guard lock(mutex_);
  return settings_;
}

query::SamplingConfig Intake::orders() {
  const std::lock_guard lock(mutex_);
  return orders_;
}

Result<void> Intake::change(const SamplingSettings& changes) { return apply(changes, true); }

Result<void> Intake::apply(const SamplingSettings& changes, bool saves) {
  const std::lock_guard changing(change_mutex_);
  SamplingSettings next = changed(settings(), changes);
  auto policy = SamplingPolicy::from(next, options_.limits);
  if (!policy) return policy.error();
  if (policy->tail && options_.directory.empty())
    return Error{
        "tail sampling takes one backend that sees every task whole, so it is not for a shared store (use retroactive "
        "sampling)"};
  if (saves && !options_.directory.empty() && next != settings()) {
    if (auto saved = write_settings_file(options_.directory / kSamplingFile, {{"settings", to_json(next)}}); !saved)
      return saved;
  }

  // A sampler that was turned off judges its buffered batches when the last thread releases it.
  std::shared_ptr<TailSampler> tail = policy->tail ? tail_ : nullptr;
  if (tail) {
    tail->change(*std::move(policy->tail));
  } else if (policy->tail) {
    tail = std::make_shared<TailSampler>(*std::move(policy->tail), options_.limits, options_.directory,
                                         std::bind_front(&Intake::keep, this));
  }
  const std::lock_guard lock(mutex_);
  settings_ = std::move(next);
  orders_ = std::move(policy->orders);
  tail_.swap(tail);
  return {};
}

}  // namespace crosstrace::backend
