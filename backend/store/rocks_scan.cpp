#include "store/rocks_scan.hpp"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "store/parallel.hpp"
#include "store/rocks_keys.hpp"
#include "store/text_index.hpp"

namespace crosstrace::backend {
namespace {

constexpr int kScanPartBits = 6;  // A full scan is shared out by this many of the task key's top bits.
constexpr std::size_t kTasksPerPart = 256;
// Seeking a task costs far more than passing it, so a search that has sought so many scans the rest.
constexpr std::size_t kMostSought = 10'000;
constexpr std::size_t kFewBatches = 16;
constexpr std::size_t kRecordsBetweenChecks = 256;

}  // namespace

// Reads tasks through one iterator, on one thread.
class RocksScan::Cursor {
 public:
  explicit Cursor(const RocksScan& owner) : owner_(owner), iterator_(owner.db_.NewIterator(owner.options_)) {}

  Result<void> visit_range(ShortTaskId first, ShortTaskId last, std::size_t worker, const EventsVisitor& visit) {
    iterator_->Seek(keys::make(keys::kChunk, first.value));
    for (look(); task_ && task_->low_half() <= last;) {
      if (const TaskId task = *task_; !read_task(task.low_half())) return corrupt("task " + to_string(task));
      if (!task_ && !iterator_->status().ok()) break;
      if (auto visited = visit(worker, events_.events); !visited) return visited;
    }
    return checked(iterator_->status());
  }

 private:
  // Passes over the rest of a task once it is over the limit. That is tested each time its size has doubled.
  bool read_task(ShortTaskId key) {
    events_.clear();
    std::size_t next_test = owner_.scan_.max_events;
    bool too_big = false;
    for (; task_ && task_->low_half() == key; iterator_->Next(), look()) {
      if (!too_big && !owner_.decoder_.decode(*task_, iterator_->value().ToStringView(), events_)) return false;
      if (events_.events.size() <= next_test) continue;
      too_big = has_more_events_than(events_.events, owner_.scan_.max_events);
      next_test = 2 * events_.events.size();
    }
    return true;
  }

  void look() {
    const std::string_view key = iterator_->Valid() ? iterator_->key().ToStringView() : "";
    task_ = key.starts_with(keys::kChunk) ? std::optional(keys::task_of_chunk(key)) : std::nullopt;
  }

  const RocksScan& owner_;
  std::unique_ptr<rocksdb::Iterator> iterator_;
  std::optional<TaskId> task_;  // Of the chunk where the iterator stands.
  EventBatch events_;
};

// Goes through the batches from the newest back, and names the tasks that the scan may want. It goes by their times or
// by a text, and cannot cross the two: a task may have the text in one batch, and its time in the range in another.
class RocksScan::Leads {
 public:
  Leads(const RocksScan& owner, const std::optional<FieldText>& text) : owner_(owner) {
    const auto open = [&](std::string prefix) { indexes_.emplace_back(owner.db_, owner.options_, std::move(prefix)); };
    if (text) {
      open(keys::make(keys::kTexts, probe_.emplace(*text).shard()));
      open(keys::make(keys::kTexts, kWholeIndex));
    } else {
      open(keys::make(keys::kManifest));
    }
  }

  // Goes on until it has more than `enough`, or has come to batches that end before `earliest`.
  Result<std::vector<ShortTaskId>> take(std::size_t enough, Timestamp earliest) {
    if (!probe_) earliest = std::max(earliest, owner_.scan_.time.since);
    std::vector<ShortTaskId> tasks;
    while (tasks.size() <= enough) {
      Records& index = *std::ranges::max_element(indexes_, {}, last_time_at);
      if (!index || last_time_at(index) < earliest) break;
      if (auto followed = follow(index, tasks); !followed) return followed.error();
      index.next();
    }
    for (const Records& index : indexes_) {
      if (auto read = index.outcome(); !read) return read.error();
    }
    return tasks;
  }

 private:
  static Timestamp last_time_at(const Records& index) {
    return index ? keys::Manifest::named_by(index.key()).last_time : Timestamp::min();
  }

  static void add(const keys::Manifest& manifest, TaskPart part, std::vector<ShortTaskId>& tasks) {
    for (std::size_t i = 0; i < manifest.tasks.size(); ++i) {
      if (part.has(i, manifest.tasks.size())) tasks.push_back(manifest.tasks[i].low_half());
    }
  }

  Result<void> follow(const Records& index, std::vector<ShortTaskId>& tasks) {
    if (++followed_ % kRecordsBetweenChecks == 0 && owner_.scan_.go_on) {
      if (auto going = owner_.scan_.go_on(); !going) return going;
    }
    if (!probe_) {
      const auto manifest = keys::Manifest::decode(index.key(), index.value());
      if (manifest.first_time <= owner_.scan_.time.until) add(manifest, {}, tasks);
    } else if (const auto part = probe_->find_in(index.value())) {
      const std::string key = keys::Manifest::named_by(index.key()).key();
      std::string value;
      if (auto found = checked(owner_.db_.Get(owner_.options_, key, &value)); !found) return found;
      add(keys::Manifest::decode(key, value), *part, tasks);
    }
    return {};
  }

  const RocksScan& owner_;
  std::optional<TextProbe> probe_;
  std::vector<Records> indexes_;
  std::size_t followed_ = 0;
};

RocksScan::RocksScan(rocksdb::DB& db, const Scan& scan, const std::function<ChunkDecoder()>& make_decoder)
    : db_(db), scan_(scan), snapshot_(&db), decoder_(make_decoder()) {
  options_.snapshot = snapshot_.snapshot();
}

Result<void> RocksScan::fetch(ShortTaskId task, const EventsVisitor& visit) const {
  return Cursor(*this).visit_range(task, task, 0, visit);
}

Result<void> RocksScan::run(const EventsVisitor& visit) const {
  return scan_.earliest_start ? visit_newest_first(visit) : visit_in_key_order(visit);
}

Result<void> RocksScan::visit_in_key_order(const EventsVisitor& visit) const {
  if (scan_.time == TimeRange()) {
    return for_each_part(1U << kScanPartBits, scan_.workers, [&](std::size_t worker, std::uint64_t part) {
      const ShortTaskId first{part << (64 - kScanPartBits)};
      const ShortTaskId last{first.value | ~std::uint64_t{0} >> kScanPartBits};
      return Cursor(*this).visit_range(std::max(first, scan_.first), std::min(last, scan_.last), worker, visit);
    });
  }

  auto tasks = Leads(*this, std::nullopt).take(SIZE_MAX, Timestamp::min());
  return tasks ? visit_each(*tasks, visit) : tasks.error();
}

// No task starts after the last event of a batch that has some of it.
Result<void> RocksScan::visit_newest_first(const EventsVisitor& visit) const {
  Leads leads(*this, scan_.having && !has_few_batches_in_time() ? scan_.having : std::nullopt);
  absl::flat_hash_set<std::uint64_t> visited;
  while (true) {
    auto tasks = leads.take(visited.size(), scan_.earliest_start());
    if (!tasks) return tasks.error();
    if (tasks->empty()) return {};
    if (visited.size() >= kMostSought) break;
    std::erase_if(*tasks, [&](ShortTaskId task) { return !visited.insert(task.value).second; });
    if (auto done = visit_each(*tasks, visit); !done) return done;
  }
  return visit_in_key_order([&](std::size_t worker, std::span<const Event> events) {
    return visited.contains(events.front().task.low) ? Result<void>() : visit(worker, events);
  });
}

Result<void> RocksScan::visit_each(std::vector<ShortTaskId>& tasks, const EventsVisitor& visit) const {
  std::erase_if(tasks, [&](ShortTaskId task) { return task < scan_.first || scan_.last < task; });
  std::sort(tasks.begin(), tasks.end());
  tasks.erase(std::unique(tasks.begin(), tasks.end()), tasks.end());
  const std::size_t parts = (tasks.size() + kTasksPerPart - 1) / kTasksPerPart;
  return for_each_part(parts, scan_.workers, [&](std::size_t worker, std::size_t part) {
    Cursor cursor(*this);
    Result<void> visited;
    for (std::size_t i = part * kTasksPerPart; visited && i < std::min(tasks.size(), (part + 1) * kTasksPerPart); ++i)
      visited = cursor.visit_range(tasks[i], tasks[i], worker, visit);
    return visited;
  });
}

bool RocksScan::has_few_batches_in_time() const {
  if (scan_.time.since == TimeRange().since) return false;
  Records manifests(db_, options_, keys::make(keys::kManifest));
  for (std::size_t passed = 0; manifests && passed < kFewBatches; ++passed) manifests.next();
  return !manifests || keys::Manifest::named_by(manifests.key()).last_time < scan_.time.since;
}

}  // namespace crosstrace::backend
