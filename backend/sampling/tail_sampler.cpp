#include "backend/sampling/tail_sampler.hpp"

#include <algorithm>

#include <xxhash.h>

#include "backend/evaluate/joiner.hpp"
#include "base/metrics.hpp"
#include "crosstrace/internal/batch.hpp"
#include "crosstrace/internal/flat_value.hpp"
#include "crosstrace/internal/sampling_fields.hpp"
#include "crosstrace/query/rules.hpp"

namespace crosstrace::backend {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(100);
// The journal keeps batches this long after their verdicts, so that a replay gives later batches the same verdicts.
constexpr Duration kLongestOverlap = std::chrono::seconds(10);
// Verdicts take up to an eighth of the memory, and as much again is left for judging.
constexpr std::size_t kMemoryForEachVerdict = 512;
constexpr double kShareForBatches = 0.75;
// Small batches are stored together, since each write waits for the disk. A group has at most this part of the memory.
constexpr std::size_t kGroupsInMemory = 256;

enum Outcome { kWanted, kInShare, kDropped };
Counter events_judged("backend_tail_events_total", "Events that tail sampling has judged.", "outcome",
                      {"wanted", "in_share", "dropped"});
Counter hurried("backend_tail_hurried_batches_total", "Batches that were judged early, at the cap on memory.");
Counter bytes_waiting("backend_tail_waiting_bytes", "The memory of the events that wait to be judged.");

// On the high side: an arena grows by half at a time, and the index by doubling.
std::size_t bytes_of(const EventBatch& batch, std::size_t tasks) {
  constexpr std::size_t kForEachTask = 128;
  constexpr std::size_t kForEachName = 256;
  std::size_t arena = 0;
  for (const Event& event : batch.events) {
    arena += event.edges.size_bytes() + event.values.size_bytes();
    for (const Value& value : event.values) arena += flatten(value).bytes.size();
  }
  for (const Shape* const shape : batch.shapes()) {
    arena += kForEachName + shape->name.size();
    for (const std::string& key : shape->keys) arena += sizeof(std::string) + key.size();
  }
  return sizeof batch + kForEachName + batch.events.capacity() * sizeof(Event) + arena * 3 / 2 + tasks * kForEachTask;
}

std::string encode(const EventBatch& batch, const Limits& limits) {
  BatchEncoder encoder(limits);
  for (const Event& event : batch.events) encoder.add(event);
  return encoder.finish();
}

}  // namespace

// A batch of views into others, in which each begin and point has the rate at which it was kept.
class TailSampler::Kept {
 public:
  void add(Event event, double rate) {
    if (event.shape->kind != EventKind::kEnd && !event.shape->position(kTailRateKey)) {
      const Shape*& shape = with_rate_[event.shape];
      if (shape == nullptr) {
        Shape longer = *event.shape;
        longer.keys.emplace_back(kTailRateKey);
        shape = batch.intern(longer);
      }
      const std::span<Value> values = batch.allocate<Value>(event.values.size() + 1);
      *std::ranges::copy(event.values, values.begin()).out = rate;
      event.shape = shape;
      event.values = values;
    }
    batch.events.push_back(event);
  }

  // A process reports its running total.
  void add_losses(const EventBatch& from) {
    for (const auto& [process, count] : from.dropped) batch.dropped[process] = std::max(batch.dropped[process], count);
  }

  EventBatch batch;

 private:
  absl::flat_hash_map<const Shape*, const Shape*> with_rate_;
};

// Decides whether tail sampling keeps a task. For one thread. The shapes of the events that it sees must outlive it.
class TailJudge {
 public:
  TailJudge(const TailPolicy& policy, const Limits& limits);

  // True if the task is a trigger, gives a query a row, breaks an assertion, or exceeds a query's limits.
  bool wants(std::span<const Event> events);
  // The random sample. It is the same for every batch and backend, and independent of head sampling.
  bool is_in_share(ShortTaskId task) const;

 private:
  bool matches(std::size_t plan, const TaskTree& tree);

  const TailPolicy& policy_;
  const Budget budget_;
  const Deadline deadline_{budget_};
  const SourceEvidence evidence_;
  std::deque<Joiner> joiners_;
};

TailJudge::TailJudge(const TailPolicy& policy, const Limits& limits) : policy_(policy), budget_{limits, true} {
  for (const query::Plan& plan : policy.plans)
    joiners_.emplace_back(plan, TimeRange(), deadline_, limits.groups, plan.requirement ? &evidence_ : nullptr);
}

bool TailJudge::wants(std::span<const Event> events) {
  if (std::ranges::any_of(events, [](const Event& event) { return event.shape->position(kTriggerKey).has_value(); }))
    return true;
  if (joiners_.empty()) return false;
  for (const TaskTree& tree : build_trees(events)) {
    for (std::size_t plan = 0; plan < joiners_.size(); ++plan) {
      if (matches(plan, tree)) return true;
    }
  }
  return false;
}

bool TailJudge::matches(std::size_t plan, const TaskTree& tree) {
  Joiner& joiner = joiners_[plan];
  const std::uint64_t rows_before = joiner.rows();
  query::ResultBuilder answer(policy_.plans[plan].output, budget_.limits.groups);
  if (!joiner.join(tree, answer)) return true;
  if (joiner.rows() == rows_before) return false;
  const query::Table table = answer.finish();
  if (!policy_.plans[plan].requirement) return !table.rows.empty();
  return !query::judge({}, table).counterexamples.empty();  // One that is in doubt is worth keeping too.
}

bool TailJudge::is_in_share(ShortTaskId task) const {
  return falls_within(XXH3_64bits(&task.value, sizeof task.value), policy_.share);
}

TailSampler::TailSampler(TailPolicy policy, const Limits& limits, const std::filesystem::path& directory, Keep keep)
    : limits_(limits),
      keep_(std::move(keep)),
      policy_(std::move(policy)),
      journal_(directory),
      verdicts_(Duration::max(), policy_.memory / kMemoryForEachVerdict),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void TailSampler::change(TailPolicy policy) {
  const std::lock_guard lock(mutex_);
  policy_ = std::move(policy);
}

// A batch that the store refuses stays, and is tried again.
void TailSampler::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  for (bool is_last = false; !is_last;) {
    is_last = wake_.wait_for(lock, stop, kPollInterval, [&] { return stop.stop_requested(); });
    const auto due = is_last ? Clock::time_point::max() : Clock::now() - policy_.wait;
    while (!waiting_.empty() && waiting_.front().arrived <= due && release_oldest(due)) {
    }
    const auto now = is_last ? Clock::time_point::max() : Clock::now();
    journal_.forget_before((waiting_.empty() ? now : waiting_.front().journaled) -
                           std::min(policy_.wait, kLongestOverlap));
  }
}

TailSampler::Waiting::Waiting(EventBatch taken) : batch(std::move(taken)) {
  std::vector<Event>& events = batch.events;
  std::ranges::stable_sort(events, {}, [](const Event& event) { return event.task.low; });
  events.shrink_to_fit();
  for (auto first = events.cbegin(), last = first; first != events.cend(); first = last) {
    last = std::find_if(first, events.cend(), [&](const Event& event) { return event.task.low != first->task.low; });
    tasks.emplace_back(first, last);
  }
  bytes = bytes_of(batch, tasks.size());
}

Result<void> TailSampler::take(EventBatch batch, std::string_view encoded) {
  const std::string own_encoding = encoded.empty() ? encode(batch, limits_) : "";
  Waiting next(std::move(batch));
  std::unique_lock lock(mutex_);
  if (next.batch.is_wanted) {
    for (const auto task : next.tasks) verdicts_[task.front().task.low].is_wanted = true;
    return keep_(next.batch);
  }
  if (auto made = make_room(next.bytes); !made) return made;
  const auto sync = journal_.append(encoded.empty() ? own_encoding : encoded);
  if (!sync) return sync.error();
  enqueue(std::move(next));
  lock.unlock();
  return (*sync)();
}

Result<void> TailSampler::take_replayed(EventBatch batch, const TailJournal::File& file) {
  Waiting next(std::move(batch));
  next.journaled = file.written;
  const std::lock_guard lock(mutex_);
  if (auto made = make_room(next.bytes); !made) return made;
  enqueue(std::move(next));
  return {};
}

void TailSampler::adopt(TailJournal::File file) {
  const std::lock_guard lock(mutex_);
  journal_.adopt(std::move(file));
}

Result<void> TailSampler::make_room(std::size_t bytes) {
  const double most = kShareForBatches * static_cast<double>(policy_.memory);
  while (!waiting_.empty() && static_cast<double>(bytes_ + bytes) > most) {
    const Result<std::size_t> released = release_oldest(Clock::time_point::max());
    if (!released) return released.error();
    hurried.add(static_cast<std::int64_t>(*released));
  }
  return {};
}

void TailSampler::enqueue(Waiting next) {
  for (const auto task : next.tasks) parts_[task.front().task.low].push_back(task);
  bytes_ += waiting_.emplace_back(std::move(next)).bytes;
  bytes_waiting.set(static_cast<std::int64_t>(bytes_));
}

bool TailSampler::is_wanted(ShortTaskId task, std::size_t place, TailJudge& judge) {
  Verdict& verdict = verdicts_[task.value];
  if (verdict.is_wanted || verdict.batches_seen > batches_released_ + place) return verdict.is_wanted;
  std::vector<Event> events;
  for (const auto part : parts_.at(task.value)) events.insert(events.end(), part.begin(), part.end());
  verdict = {judge.wants(events), batches_released_ + waiting_.size()};
  return verdict.is_wanted;
}

void TailSampler::judge_batch(std::size_t place, TailJudge& judge, Kept& kept) {
  kept.add_losses(waiting_[place].batch);
  for (const auto events : waiting_[place].tasks) {
    const ShortTaskId task = events.front().task.low_half();
    Outcome outcome = judge.is_in_share(task) ? kInShare : kDropped;
    if (is_wanted(task, place, judge)) outcome = kWanted;
    events_judged.add(std::ssize(events), outcome);
    if (outcome == kDropped) continue;
    for (const Event& event : events) kept.add(event, outcome == kWanted ? 1 : policy_.share);
  }
}

// Judges and stores the oldest batch, with a group of the next ones that are due. Gives how many that was.
Result<std::size_t> TailSampler::release_oldest(Clock::time_point due) {
  TailJudge judge(policy_, limits_);
  Kept kept;
  std::size_t count = 0;
  std::size_t bytes = 0;
  for (const Waiting& next : waiting_) {
    bytes += next.bytes;
    if (count > 0 && (next.arrived > due || bytes > policy_.memory / kGroupsInMemory)) break;
    judge_batch(count++, judge, kept);
  }
  if (!kept.batch.events.empty() || !kept.batch.dropped.empty()) {
    if (auto stored = keep_(kept.batch); !stored) return stored.error();
  }
  for (std::size_t i = 0; i < count; ++i) pop_oldest();
  return count;
}

void TailSampler::pop_oldest() {
  for (const auto events : waiting_.front().tasks) {
    const auto parts = parts_.find(events.front().task.low);
    parts->second.erase(parts->second.begin());
    if (parts->second.empty()) parts_.erase(parts);
  }
  bytes_ -= waiting_.front().bytes;
  bytes_waiting.set(static_cast<std::int64_t>(bytes_));
  waiting_.pop_front();
  ++batches_released_;
}

}  // namespace crosstrace::backend
