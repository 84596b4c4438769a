#include <algorithm>
#include <mutex>

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>
#include <rocksdb/db.h>
#include <xxhash.h>

#include "crosstrace/backend/store.hpp"
#include "store/chunk.hpp"
#include "store/dictionary.hpp"
#include "store/directory.hpp"
#include "store/rocks_database.hpp"
#include "store/rocks_expiry.hpp"
#include "store/rocks_keys.hpp"
#include "store/rocks_scan.hpp"
#include "store/text_index.hpp"

namespace crosstrace::backend {
namespace {

constexpr int kFormatVersion = 1;

// Each task's events, in the order of the tasks' keys.
std::vector<std::span<const NumberedEvent>> group_by_task(std::vector<NumberedEvent>& events) {
  struct Run {
    std::uint64_t low;
    std::uint64_t high;
    std::size_t first;
    std::size_t end;

    auto operator<=>(const Run&) const = default;
  };
  std::vector<Run> runs;
  for (std::size_t first = 0, end = 0; first < events.size(); first = end) {
    const TaskId task = events[first].event->task;
    while (end < events.size() && events[end].event->task == task) ++end;
    runs.push_back({task.low, task.high, first, end});
  }
  std::sort(runs.begin(), runs.end());

  std::vector<NumberedEvent> sorted;
  sorted.reserve(events.size());
  std::vector<std::span<const NumberedEvent>> tasks;
  for (const Run& run : runs) {
    if (tasks.empty() || tasks.back().front().event->task != TaskId{run.high, run.low})
      tasks.emplace_back(sorted.data() + sorted.size(), 0);
    sorted.insert(sorted.end(), events.data() + run.first, events.data() + run.end);
    tasks.back() = {tasks.back().data(), tasks.back().size() + run.end - run.first};
  }
  events.swap(sorted);
  return tasks;
}

// The mutex guards the dictionaries and the losses. Chunks are written and read without it.
class RocksStore final : public Store {
 public:
  RocksStore(const std::filesystem::path& directory, std::uint64_t least_free)
      : db_(directory), least_free_(least_free), expiry_(db_) {}

  Result<void> open() {
    if (const rocksdb::Status status = db_.open(); !status.ok()) {
      const bool locked = status.ToString().find("lock") != std::string::npos && status.IsIOError();
      return Error{locked ? "another backend is using it (pick another with --data)" : status.ToString()};
    }
    if (auto loaded = load(keys::kShape, shapes_); !loaded) return loaded;
    if (auto loaded = load(keys::kProcess, processes_); !loaded) return loaded;
    return for_each_record(
        keys::make(keys::kDropped), [this](std::string_view key, std::string_view value) -> Result<void> {
          const auto process = ByteReader(key.substr(1)).fixed<std::uint32_t>();
          if (process >= processes_.next_number()) return corrupt("a count of dropped events");
          ByteReader in(value);
          losses_[process] = {*processes_.entries()[process], in.fixed<std::uint64_t>(), keys::time_from(in)};
          return {};
        });
  }

  Result<void> append(const EventBatch& batch, Timestamp arrival) override {
    if (db_.free_bytes() < least_free_) {
      return Error{fmt::format("the store's disk is nearly full, with under {} MiB free (free some space, or lower "
                               "--retain-size or --min-free)",
                               (least_free_ + (1 << 20) - 1) >> 20),
                   "store"};
    }
    const auto hold = db_.hold_to_write();
    return hold ? write(batch, arrival) : hold.error();
  }

  Result<void> write(const EventBatch& batch, Timestamp arrival) {
    auto events = register_batch(batch, arrival);
    if (!events) return events.error();
    const std::vector<std::span<const NumberedEvent>> tasks = group_by_task(*events);

    keys::Manifest manifest{.arrival = arrival};
    std::string chunks;
    std::vector<std::size_t> ends;
    for (const Event& event : batch.events) {
      manifest.first_time = std::min(manifest.first_time, event.time);
      manifest.last_time = std::max(manifest.last_time, event.time);
    }
    for (const std::span<const NumberedEvent> task : tasks) {
      manifest.tasks.push_back(task.front().event->task);
      encode_chunk(task, chunks);
      ends.push_back(chunks.size());
    }
    manifest.batch = XXH3_64bits_withSeed(chunks.data(), chunks.size(),
                                          XXH3_64bits(manifest.tasks.data(), std::span(manifest.tasks).size_bytes()));

    rocksdb::WriteBatch writes(chunks.size() + 64 * ends.size());
    for (std::size_t i = 0, start = 0; i < ends.size(); start = ends[i++]) {
      writes.Put(keys::chunk(manifest.tasks[i], manifest.batch),
                 std::string_view(chunks).substr(start, ends[i] - start));
    }
    for (const auto& [shard, entries] : index_texts(tasks)) {
      manifest.shards += static_cast<char>(shard);
      writes.Put(manifest.texts_key(shard), entries);
    }
    writes.Put(manifest.key(), manifest.value());
    const keys::Arrival arrived{arrival, manifest.batch, manifest.last_time, writes.GetDataSize()};
    writes.Put(arrived.key(), arrived.value());
    const auto held_off = expiry_.hold_off();
    rocksdb::WriteOptions durably;
    durably.sync = true;
    return db_.write(writes, durably);
  }

  Result<std::uint64_t> expire(const Retention& retention) override {
    const auto hold = db_.hold_to_write();
    if (!hold) return hold.error();
    auto expired = expiry_.run(retention);
    const std::lock_guard lock(mutex_);
    std::erase_if(losses_, [&](const auto& entry) {
      return entry.second.noticed < retention.arrived_before && db_.remove(keys::make(keys::kDropped, entry.first));
    });
    return expired;
  }

  Result<void> fetch(ShortTaskId task, std::size_t max_events, const EventsVisitor& visit) const override {
    const auto hold = db_.hold_to_read();
    if (!hold) return hold.error();
    const Scan scan{.max_events = max_events};
    return RocksScan(*db_, scan, [&] { return decoder_for(scan); }).fetch(task, visit);
  }

  Result<void> scan(const Scan& scan, const EventsVisitor& visit) const override {
    if (scan.shape && std::ranges::none_of(catalog({})->shapes, [&](const Shape* shape) { return scan.shape(*shape); }))
      return {};
    const auto hold = db_.hold_to_read();
    if (!hold) return hold.error();
    return RocksScan(*db_, scan, [&] { return decoder_for(scan); }).run(visit);
  }

  Result<Catalog> catalog(const GoOn& /*go_on*/) const override {
    const std::lock_guard lock(mutex_);
    Catalog catalog{shapes_.entries(), {}};
    for (const auto& [process, loss] : losses_) catalog.losses.push_back(loss);
    return catalog;
  }

 private:
  ChunkDecoder decoder_for(const Scan& scan) const {
    const std::lock_guard lock(mutex_);
    return {shapes_.entries(), processes_.entries(), scan.fields};
  }

  template <typename Visitor>
  Result<void> for_each_record(const std::string& prefix, Visitor visit) const {
    Records records(*db_, {}, prefix);
    for (; records; records.next()) {
      if (auto visited = visit(records.key(), records.value()); !visited) return visited;
    }
    return records.outcome();
  }

  template <typename Entry>
  Result<void> load(char kind, Dictionary<Entry>& dictionary) {
    return for_each_record(keys::make(kind), [&](std::string_view key, std::string_view value) -> Result<void> {
      Entry entry;
      if (key != keys::make(kind, dictionary.next_number()) || !decode_entry(value, entry))
        return corrupt("a dictionary");
      dictionary.add(std::move(entry));
      return {};
    });
  }

  // A new entry is logged ahead of the chunks that use it, so their sync makes it durable too.
  template <typename Entry>
  Result<std::uint32_t> number_of(const Entry& entry, char kind, Dictionary<Entry>& dictionary) {
    if (const auto known = dictionary.find(entry)) return *known;
    const std::uint32_t number = dictionary.next_number();
    if (auto put = db_.put(keys::make(kind, number), encode_entry(entry)); !put) return put.error();
    dictionary.add(entry);
    return number;
  }

  Result<void> note_loss(const Process& process, std::uint64_t dropped, Timestamp arrival) {
    const auto number = number_of(process, keys::kProcess, processes_);
    if (!number) return number.error();
    Catalog::Loss& loss = losses_[*number];
    if (dropped <= loss.dropped) return {};
    loss = {process, dropped, arrival};
    std::string value;
    ByteWriter(value).fixed(dropped).fixed(keys::bits(arrival));
    return db_.put(keys::make(keys::kDropped, *number), value);
  }

  Result<std::vector<NumberedEvent>> register_batch(const EventBatch& batch, Timestamp arrival) {
    const std::lock_guard lock(mutex_);
    for (const auto& [process, dropped] : batch.dropped) {
      if (auto noted = note_loss(process, dropped, arrival); !noted) return noted.error();
    }

    absl::flat_hash_map<std::pair<const Shape*, const Process*>, NumberedEvent> known;
    std::vector<NumberedEvent> events;
    events.reserve(batch.events.size());
    for (const Event& event : batch.events) {
      const auto [entry, added] = known.try_emplace({event.shape, event.process});
      if (added) {
        const auto shape = number_of(*event.shape, keys::kShape, shapes_);
        const auto process = number_of(*event.process, keys::kProcess, processes_);
        if (!shape || !process) return shape ? process.error() : shape.error();
        entry->second = {nullptr, *shape, *process};
      }
      events.push_back({&event, entry->second.shape, entry->second.process});
    }
    return events;
  }

  RocksDatabase db_;
  const std::uint64_t least_free_;
  RocksExpiry expiry_;

  mutable std::mutex mutex_;
  Dictionary<Shape> shapes_;
  Dictionary<Process> processes_;
  std::map<std::uint32_t, Catalog::Loss> losses_;
};

}  // namespace

Result<std::unique_ptr<Store>> open_rocks_store(const std::filesystem::path& directory, std::uint64_t least_free) {
  const auto failure = [&](std::string_view why) {
    return Error{fmt::format("cannot open the store in {}: {}", directory.string(), why)};
  };
  if (auto claimed = claim_directory(directory, kFormatVersion); !claimed) return failure(claimed.error().message);

  auto store = std::make_unique<RocksStore>(directory, least_free);
  if (auto opened = store->open(); !opened) return failure(opened.error().message);
  return std::unique_ptr<Store>(std::move(store));
}

}  // namespace crosstrace::backend
