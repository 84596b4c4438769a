#include "store/embedded/holdings.hpp"

#include <algorithm>
#include <set>

#include "store/embedded/keys.hpp"
#include "store/embedded/segment_writer.hpp"

namespace crosstrace::backend {
namespace {

// A segment expires whole, so its batches must not be far apart.
constexpr Duration kWidestArrivals = std::chrono::hours(1);
// Getting space back rewrites the indexes, so it is done only for a good share of the store.
constexpr double kShareLeft = 0.875;

template <typename Held>
std::uint64_t number_of(const std::shared_ptr<const Held>& held) {
  return held->extent().number;
}

void delete_records(const Segment& segment, rocksdb::WriteBatch& deletions) {
  const std::uint64_t number = segment.extent().number;
  deletions.Delete(keys::make(keys::kSegment, number));
  for (std::size_t share = 0; share < keys::kShares; ++share) {
    for (const char index : {keys::kTasks, keys::kTexts})
      deletions.Delete(keys::make(index, static_cast<std::uint8_t>(share), number));
  }
}

// The numbers of those that are too old, and of the oldest of the rest until the others fit.
std::set<std::uint64_t> choose_to_drop(const StoreView& held, Timestamp arrived_before, std::uint64_t room) {
  std::vector<Extent> extents;
  for (const auto& segment : *held.segments) extents.push_back(segment->extent());
  for (const auto& batch : held.recent) extents.push_back(batch->extent());
  std::ranges::sort(extents, std::greater(), [](const Extent& each) { return std::pair(each.arrival, each.number); });
  std::set<std::uint64_t> chosen;
  std::uint64_t bytes = 0;
  for (const Extent& extent : extents) {
    bytes += extent.disk_bytes;
    if (extent.arrival < arrived_before || bytes > room) chosen.insert(extent.number);
  }
  return chosen;
}

}  // namespace

Result<void> StoreView::read_index(char kind, std::uint8_t share,
                                   const std::function<void(std::size_t, std::string_view)>& visit) const {
  if (segments->empty()) return {};
  return db.for_each(
      keys::make(kind, share),
      [&](std::string_view key, std::string_view entries) {
        const std::uint64_t number = keys::last_number(key);
        const auto found = std::ranges::lower_bound(*segments, number, {}, number_of<Segment>);
        if (found != segments->end() && number_of(*found) == number) visit(found - segments->begin(), entries);
        return Result<void>();
      },
      snapshot->snapshot());
}

Holdings::Holdings(std::filesystem::path directory, std::size_t recent_bytes, RocksDatabase& db, Dictionary& dictionary)
    : directory_(std::move(directory)), most_recent_bytes_(recent_bytes), db_(db), dictionary_(dictionary) {}

Result<void> Holdings::load() {
  if (auto loaded = load_segments(); !loaded) return loaded;
  return db_.for_each(keys::make(keys::kRecent), [this](std::string_view key, std::string_view value) -> Result<void> {
    ByteReader in(value);
    const Extent extent{.number = keys::last_number(key), .arrival = keys::time_from(in), .disk_bytes = value.size()};
    auto parsed = parse_batch(in.rest(), kAnyBatch);
    if (!parsed) return corrupt("a batch in its log");
    auto batch = make_recent(extent, std::move(*parsed));
    if (!batch) return batch.error();
    publish(*std::move(batch));
    next_number_ = std::max(next_number_.load(), extent.number + 1);
    return {};
  });
}

// A file that no outline names was being written or deleted when the last process ended. An empty one has been given up
// by its owner.
Result<void> Holdings::load_segments() {
  rocksdb::Status made = rocksdb::Env::Default()->CreateDirIfMissing(directory_);
  if (made.ok()) made = sync_directory(directory_.parent_path());
  if (!made.ok()) return checked(made);
  std::error_code ignored;
  rocksdb::WriteBatch deletions;
  Segments segments;
  std::set<std::filesystem::path> files;
  auto loaded = db_.for_each(keys::make(keys::kSegment), [&](std::string_view key, std::string_view value) {
    auto outline = SegmentOutline::decode(keys::last_number(key), value);
    if (!outline) return Result<void>(corrupt("the outline of a segment"));
    next_number_ = outline->extent.number + 1;
    auto segment = std::make_shared<const Segment>(directory_, *std::move(outline));
    if (std::filesystem::file_size(segment->file(), ignored) == 0) {
      delete_records(*segment, deletions);
    } else {
      files.insert(segments.emplace_back(std::move(segment))->file());
    }
    return Result<void>();
  });
  if (loaded && deletions.Count() > 0) loaded = db_.write_durably(deletions);
  if (!loaded) return loaded;
  segments_ = std::make_shared<const Segments>(std::move(segments));
  for (const auto& entry : std::filesystem::directory_iterator(directory_, ignored)) {
    if (entry.path().extension() == Segment::kExtension && !files.contains(entry.path()))
      std::filesystem::remove(entry.path(), ignored);
  }
  return {};
}

Result<void> Holdings::add(ParsedBatch batch, std::string_view encoded, Timestamp arrival) {
  if (auto sealed = seal_if_due(arrival); !sealed) return sealed;
  rocksdb::WriteBatch records(encoded.size() + 64);
  if (batch.rows.empty()) return db_.write_durably(records);

  std::string value;
  ByteWriter(value).fixed(keys::bits(arrival)).bytes(encoded);
  const Extent extent{.number = next_number_++, .arrival = arrival, .disk_bytes = value.size()};
  auto recent = make_recent(extent, std::move(batch));
  if (!recent) return recent.error();
  records.Put(keys::make(keys::kRecent, extent.number), value);
  if (auto written = db_.write_durably(records); !written) return written;
  publish(*std::move(recent));
  return {};
}

Result<std::shared_ptr<const RecentBatch>> Holdings::make_recent(const Extent& extent, ParsedBatch batch) {
  if (auto adopted = dictionary_.adopt(batch); !adopted) return adopted.error();
  return std::make_shared<const RecentBatch>(extent, std::move(batch));
}

void Holdings::publish(std::shared_ptr<const RecentBatch> batch) {
  const std::lock_guard lock(mutex_);
  recent_bytes_ += batch->memory();
  recent_.push_back(std::move(batch));
}

// Others go on appending during a seal, until there is twice as much.
Result<void> Holdings::seal_if_due(Timestamp arrival) {
  const auto is_over = [&](std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    return !recent_.empty() && (recent_bytes_ > bytes || arrival - recent_.front()->extent().arrival > kWidestArrivals);
  };
  if (!is_over(most_recent_bytes_)) return {};
  std::unique_lock reshaping(reshaping_, std::try_to_lock);
  if (!reshaping && !is_over(2 * most_recent_bytes_)) return {};
  if (!reshaping) reshaping.lock();
  return is_over(most_recent_bytes_) ? seal() : Result<void>();
}

// If the write fails it may yet be in RocksDB's log, so the file stays for the next start to judge.
Result<void> Holdings::seal() {
  const StoreView held = view();
  rocksdb::WriteBatch records;
  auto segment = write_segment(directory_, next_number_++, held.recent, *held.names, records);
  if (!segment) return segment.error();
  for (const auto& batch : held.recent) records.Delete(keys::make(keys::kRecent, number_of(batch)));
  if (auto written = db_.write_durably(records); !written) return written;
  Segments segments = *held.segments;
  segments.push_back(*std::move(segment));
  replace(held.recent, std::move(segments));
  return {};
}

Result<std::uint64_t> Holdings::expire(const Retention& retention) {
  const bool is_full = disk_bytes() > retention.bytes;
  const std::uint64_t room =
      is_full ? static_cast<std::uint64_t>(kShareLeft * static_cast<double>(retention.bytes)) : retention.bytes;
  Result<void> done = drop_oldest(retention.arrived_before, room);
  if (done && disk_bytes() > retention.bytes) done = db_.compact(retention.stop);
  if (!done) return done.error();
  return disk_bytes();
}

Result<void> Holdings::drop_oldest(Timestamp arrived_before, std::uint64_t room) {
  const std::lock_guard reshaping(reshaping_);
  const StoreView held = view();
  const std::set<std::uint64_t> chosen = choose_to_drop(held, arrived_before, room);
  if (chosen.empty()) return {};

  rocksdb::WriteBatch deletions;
  RecentBatches gone;
  for (const auto& batch : held.recent) {
    if (chosen.contains(number_of(batch)))
      deletions.Delete(keys::make(keys::kRecent, number_of(gone.emplace_back(batch))));
  }
  Segments left;
  Segments dropped;
  for (const auto& segment : *held.segments) (chosen.contains(number_of(segment)) ? dropped : left).push_back(segment);
  for (const auto& segment : dropped) delete_records(*segment, deletions);
  if (auto written = db_.write_durably(deletions); !written) return written;
  replace(gone, std::move(left));
  for (const auto& segment : dropped) segment->discard();
  return {};
}

// `gone` has its batches in the order of `recent_`.
void Holdings::replace(const RecentBatches& gone, Segments segments) {
  const std::lock_guard lock(mutex_);
  segments_ = std::make_shared<const Segments>(std::move(segments));
  for (const auto& batch : gone) recent_bytes_ -= batch->memory();
  RecentBatches left;
  auto next_gone = gone.begin();
  for (auto& batch : recent_) {
    if (next_gone != gone.end() && *next_gone == batch) {
      ++next_gone;
    } else {
      left.push_back(std::move(batch));
    }
  }
  recent_ = std::move(left);
}

// The names come last, so that they cover all the rest.
StoreView Holdings::view() const {
  std::unique_lock lock(mutex_);
  StoreView view{db_, db_.snapshot(), segments_, recent_};
  lock.unlock();
  view.names = dictionary_.names();
  return view;
}

std::uint64_t Holdings::disk_bytes() const {
  std::uint64_t bytes = db_.disk_bytes();
  const std::lock_guard lock(mutex_);
  for (const auto& segment : *segments_) bytes += segment->outline().pages.back().end;
  return bytes;
}

}  // namespace crosstrace::backend
