#include "store/rocks_scan.hpp"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "store/parallel.hpp"
#include "store/rocks_keys.hpp"

namespace crosstrace::backend {
namespace {

constexpr int kScanPartBits = 6;  // A full scan is shared out by this many of the task key's top bits.
constexpr std::size_t kTasksPerPart = 256;
// Seeking a task costs far more than passing it, so a search that has sought so many scans the rest.
constexpr std::size_t kMostSought = 10'000;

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

  std::vector<ShortTaskId> tasks;
  auto listed = for_each_record(db_, options_, keys::make(keys::kManifest),
                                keys::make(keys::kManifest, keys::bits(std::max(scan_.time.since, Timestamp()))),
                                [&](std::string_view key, std::string_view value) {
                                  const auto manifest = keys::Manifest::decode(key, value);
                                  if (manifest.first_time > scan_.time.until) return Result<void>();
                                  for (const TaskId task : manifest.tasks) tasks.push_back(task.low_half());
                                  return Result<void>();
                                });
  return listed ? visit_each(tasks, visit) : listed;
}

// No task starts after the last event of a batch that has some of it.
Result<void> RocksScan::visit_newest_first(const EventsVisitor& visit) const {
  auto leads = best_leads();
  if (!leads) return leads.error();
  std::ranges::make_heap(*leads, {}, &Lead::last_time);
  const auto has_lead = [&] { return !leads->empty() && leads->front().last_time >= scan_.earliest_start(); };

  absl::flat_hash_set<std::uint64_t> visited;
  while (has_lead() && visited.size() < kMostSought) {
    std::vector<ShortTaskId> tasks;
    for (; has_lead() && tasks.size() <= visited.size(); leads->pop_back()) {
      std::ranges::pop_heap(*leads, {}, &Lead::last_time);
      if (auto followed = follow(leads->back(), tasks); !followed) return followed;
    }
    std::erase_if(tasks, [&](ShortTaskId task) { return !visited.insert(task.value).second; });
    if (auto done = visit_each(tasks, visit); !done) return done;
  }
  if (!has_lead()) return {};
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

// The records of arrivals are much smaller than manifests.
Result<std::vector<RocksScan::Lead>> RocksScan::leads_by_time() const {
  std::vector<Lead> leads;
  const auto listed =
      for_each_record(db_, options_, keys::make(keys::kArrival), {}, [&](std::string_view key, std::string_view value) {
        const auto arrival = keys::Arrival::decode(key, value);
        if (arrival.last_time >= scan_.time.since && arrival.first_time <= scan_.time.until)
          leads.push_back({arrival.last_time, arrival.batch});
        return Result<void>();
      });
  if (!listed) return listed.error();
  return leads;
}

Result<std::vector<RocksScan::Lead>> RocksScan::leads_by_text() const {
  const TextProbe probe(scan_.having.value());
  std::vector<Lead> leads;
  for (const std::uint8_t shard : {probe.shard(), kWholeIndex}) {
    const auto listed = for_each_record(db_, options_, keys::make(keys::kTexts, shard), {},
                                        [&](std::string_view key, std::string_view value) {
                                          ByteReader in(key.substr(2));
                                          if (const auto part = probe.find_in(value))
                                            leads.push_back({keys::time_from(in), in.fixed<std::uint64_t>(), *part});
                                          return Result<void>();
                                        });
    if (!listed) return listed.error();
  }
  return leads;
}

// The two cannot be crossed: a task may have its text in one batch, and its time in the range in another.
Result<std::vector<RocksScan::Lead>> RocksScan::best_leads() const {
  if (!scan_.having) return leads_by_time();
  auto by_text = leads_by_text();
  if (!by_text || scan_.time == TimeRange()) return by_text;
  auto by_time = leads_by_time();
  return by_time && by_time->size() >= by_text->size() ? by_text : by_time;
}

// A batch that was sent twice may have expired ahead of one of its arrivals.
Result<void> RocksScan::follow(const Lead& lead, std::vector<ShortTaskId>& tasks) const {
  const std::string key = keys::Manifest{.batch = lead.batch, .last_time = lead.last_time}.key();
  std::string value;
  const rocksdb::Status found = db_.Get(options_, key, &value);
  if (!found.ok()) return found.IsNotFound() ? Result<void>() : checked(found);
  const std::vector<TaskId> all = keys::Manifest::decode(key, value).tasks;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (lead.part.has(i, all.size())) tasks.push_back(all[i].low_half());
  }
  return {};
}

}  // namespace crosstrace::backend
