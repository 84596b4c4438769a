#include <algorithm>
#include <mutex>

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>
#include <rocksdb/db.h>
#include <rocksdb/snapshot.h>
#include <xxhash.h>

#include "crosstrace/backend/store.hpp"
#include "store/chunk.hpp"
#include "store/dictionary.hpp"
#include "store/directory.hpp"
#include "store/parallel.hpp"
#include "store/rocks_database.hpp"
#include "store/rocks_expiry.hpp"
#include "store/rocks_keys.hpp"

namespace crosstrace::backend {
namespace {

constexpr int kFormatVersion = 1;
constexpr int kScanPartBits = 6;  // A full scan is shared out by this many of the task key's top bits.
constexpr std::size_t kTasksPerPart = 256;

Error corrupt(std::string_view what) { return {fmt::format("the store is corrupt: {} cannot be read", what), "store"}; }

// Reads tasks through one iterator, on one thread.
class TaskCursor {
 public:
  TaskCursor(rocksdb::DB& db, const rocksdb::ReadOptions& options, const ChunkDecoder& decoder, std::size_t max_events)
      : iterator_(db.NewIterator(options)), decoder_(decoder), max_events_(max_events) {}

  Result<void> visit_range(ShortTaskId first, ShortTaskId last, std::size_t worker, const EventsVisitor& visit) {
    iterator_->Seek(keys::make(keys::kChunk, first.value));
    for (auto task = current(); task && task->low_half() <= last; task = current()) {
      if (!read_task(task->low_half())) return corrupt("task " + to_string(*task));
      if (!iterator_->status().ok()) break;
      if (auto visited = visit(worker, events_.events); !visited) return visited;
    }
    return checked(iterator_->status());
  }

 private:
  // Passes over the rest of a task once it is over the limit. That is tested each time its size has doubled.
  bool read_task(ShortTaskId key) {
    events_.clear();
    std::size_t next_test = max_events_;
    bool too_big = false;
    for (auto task = current(); task && task->low_half() == key; iterator_->Next(), task = current()) {
      if (!too_big && !decoder_.decode(*task, iterator_->value().ToStringView(), events_)) return false;
      if (events_.events.size() <= next_test) continue;
      too_big = has_more_events_than(events_.events, max_events_);
      next_test = 2 * events_.events.size();
    }
    return true;
  }

  std::optional<TaskId> current() const {
    if (!iterator_->Valid() || iterator_->key()[0] != keys::kChunk) return std::nullopt;
    return keys::task_of_chunk(iterator_->key().ToStringView());
  }

  std::unique_ptr<rocksdb::Iterator> iterator_;
  const ChunkDecoder& decoder_;
  std::size_t max_events_;
  EventBatch events_;
};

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
        keys::make(keys::kDropped), {}, [this](std::string_view key, std::string_view value) -> Result<void> {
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
    std::ranges::stable_sort(
        *events, {}, [](const NumberedEvent& each) { return std::pair(each.event->task.low, each.event->task.high); });

    keys::Manifest manifest{.arrival = arrival};
    std::string chunks;
    std::vector<std::size_t> ends;
    for (auto first = events->begin(), last = first; first != events->end(); first = last) {
      for (; last != events->end() && last->event->task == first->event->task; ++last) {
        manifest.first_time = std::min(manifest.first_time, last->event->time);
        manifest.last_time = std::max(manifest.last_time, last->event->time);
      }
      manifest.tasks.push_back(first->event->task);
      encode_chunk({first, last}, chunks);
      ends.push_back(chunks.size());
    }
    manifest.batch = XXH3_64bits_withSeed(chunks.data(), chunks.size(),
                                          XXH3_64bits(manifest.tasks.data(), std::span(manifest.tasks).size_bytes()));

    rocksdb::WriteBatch writes(chunks.size() + 64 * ends.size());
    for (std::size_t i = 0, start = 0; i < ends.size(); start = ends[i++]) {
      writes.Put(keys::chunk(manifest.tasks[i], manifest.batch),
                 std::string_view(chunks).substr(start, ends[i] - start));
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
    const View view(*this, {.max_events = max_events});
    return view.cursor().visit_range(task, task, 0, visit);
  }

  Result<void> scan(const Scan& scan, const EventsVisitor& visit) const override {
    if (scan.shape && std::ranges::none_of(catalog({})->shapes, [&](const Shape* shape) { return scan.shape(*shape); }))
      return {};
    const auto hold = db_.hold_to_read();
    if (!hold) return hold.error();
    const View view(*this, scan);
    return scan.time == TimeRange() ? scan_all(view, visit) : scan_by_time(view, visit);
  }

  Result<Catalog> catalog(const GoOn& /*go_on*/) const override {
    const std::lock_guard lock(mutex_);
    Catalog catalog{shapes_.entries(), {}};
    for (const auto& [process, loss] : losses_) catalog.losses.push_back(loss);
    return catalog;
  }

 private:
  // The store at one moment. The dictionaries are copied after the snapshot is taken, so they cover all of it.
  struct View {
    View(const RocksStore& store, const Scan& wanted)
        : db(*store.db_), scan(wanted), snapshot(&db), decoder(store.decoder_for(wanted)) {
      options.snapshot = snapshot.snapshot();
    }

    TaskCursor cursor() const { return {db, options, decoder, scan.max_events}; }

    rocksdb::DB& db;
    Scan scan;
    rocksdb::ManagedSnapshot snapshot;
    ChunkDecoder decoder;
    rocksdb::ReadOptions options;
  };

  ChunkDecoder decoder_for(const Scan& scan) const {
    const std::lock_guard lock(mutex_);
    return {shapes_.entries(), processes_.entries(), scan.fields};
  }

  static Result<void> scan_all(const View& view, const EventsVisitor& visit) {
    return for_each_part(1U << kScanPartBits, view.scan.workers, [&](std::size_t worker, std::uint64_t part) {
      const std::uint64_t first = part << (64 - kScanPartBits);
      const ShortTaskId last{first | ~std::uint64_t{0} >> kScanPartBits};
      return view.cursor().visit_range(std::max(ShortTaskId{first}, view.scan.first), std::min(last, view.scan.last),
                                       worker, visit);
    });
  }

  Result<void> scan_by_time(const View& view, const EventsVisitor& visit) const {
    const TimeRange& time = view.scan.time;
    std::vector<ShortTaskId> tasks;
    auto listed = for_each_record(keys::make(keys::kManifest, keys::bits(std::max(time.since, Timestamp()))),
                                  view.options, [&](std::string_view key, std::string_view value) {
                                    const auto manifest = keys::Manifest::decode(key, value);
                                    if (manifest.first_time > time.until) return Result<void>();
                                    for (const TaskId task : manifest.tasks) tasks.push_back(task.low_half());
                                    return Result<void>();
                                  });
    if (!listed) return listed;
    std::erase_if(tasks, [&](ShortTaskId task) { return task < view.scan.first || view.scan.last < task; });
    std::sort(tasks.begin(), tasks.end());
    tasks.erase(std::unique(tasks.begin(), tasks.end()), tasks.end());

    return for_each_part((tasks.size() + kTasksPerPart - 1) / kTasksPerPart, view.scan.workers,
                         [&](std::size_t worker, std::size_t part) {
                           TaskCursor cursor = view.cursor();
                           Result<void> visited;
                           for (std::size_t i = part * kTasksPerPart;
                                visited && i < std::min(tasks.size(), (part + 1) * kTasksPerPart); ++i) {
                             visited = cursor.visit_range(tasks[i], tasks[i], worker, visit);
                           }
                           return visited;
                         });
  }

  // From `start` to the last key of its kind.
  template <typename Visitor>
  Result<void> for_each_record(const std::string& start, const rocksdb::ReadOptions& options, Visitor visit) const {
    const std::unique_ptr<rocksdb::Iterator> iterator(db_->NewIterator(options));
    for (iterator->Seek(start); iterator->Valid() && iterator->key()[0] == start[0]; iterator->Next()) {
      if (auto visited = visit(iterator->key().ToStringView(), iterator->value().ToStringView()); !visited)
        return visited;
    }
    return checked(iterator->status());
  }

  template <typename Entry>
  Result<void> load(char kind, Dictionary<Entry>& dictionary) {
    return for_each_record(keys::make(kind), {}, [&](std::string_view key, std::string_view value) -> Result<void> {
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
