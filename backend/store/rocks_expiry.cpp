#include "store/rocks_expiry.hpp"

#include <mutex>

#include "store/rocks_keys.hpp"

namespace crosstrace::backend {
namespace {

// Getting space back rewrites the whole store, so it is done only for a good share of it.
constexpr double kShareLeft = 0.75;

template <typename Visitor>
Result<void> for_each_arrival(rocksdb::DB& db, Visitor goes_on) {
  Records arrivals(db, {}, keys::make(keys::kArrival));
  while (arrivals && goes_on(arrivals.key(), arrivals.value())) arrivals.next();
  return arrivals.outcome();
}

}  // namespace

Result<std::uint64_t> RocksExpiry::run(const Retention& retention) {
  // Further deletions would make it wait for further queries.
  if (disk_bytes() > retention.bytes && is_pinned()) return disk_bytes();
  Result<void> done = make_fit(retention);
  if (done) done = delete_oldest(retention, 0);
  if (done && deleted_bytes_ > disk_bytes()) done = compact(retention.stop);
  if (!done) return done.error();
  return disk_bytes();
}

// The size says how much must go only once all that was deleted has left the disk.
Result<void> RocksExpiry::make_fit(const Retention& retention) {
  if (disk_bytes() <= retention.bytes) return {};
  // The log counts too, and shrinks as it becomes a table.
  if (auto tidied = has_dead_space_ ? compact(retention.stop) : checked(db_->Flush({})); !tidied) return tidied;
  const std::uint64_t size = disk_bytes();
  if (size <= retention.bytes) return {};
  const double share = 1 - kShareLeft * static_cast<double>(retention.bytes) / static_cast<double>(size);
  Result<void> deleted =
      delete_oldest(retention, static_cast<std::uint64_t>(share * static_cast<double>(batch_bytes())));
  return deleted && has_dead_space_ && !is_pinned() ? compact(retention.stop) : deleted;
}

bool RocksExpiry::is_pinned() const {
  std::uint64_t oldest = 0;
  db_->GetIntProperty(rocksdb::DB::Properties::kOldestSnapshotSequence, &oldest);
  return oldest != 0 && oldest < last_deletion_;
}

std::uint64_t RocksExpiry::disk_bytes() const {
  std::uint64_t tables = 0;
  std::uint64_t logged = 0;
  db_->GetIntProperty(rocksdb::DB::Properties::kLiveSstFilesSize, &tables);
  db_->GetIntProperty(rocksdb::DB::Properties::kCurSizeAllMemTables, &logged);
  return tables + logged;
}

std::uint64_t RocksExpiry::batch_bytes() const {
  std::uint64_t bytes = 0;
  std::ignore = for_each_arrival(*db_, [&](std::string_view key, std::string_view value) {
    bytes += keys::Arrival::decode(key, value).bytes;
    return true;
  });
  return bytes;
}

Result<void> RocksExpiry::delete_oldest(const Retention& retention, std::uint64_t bytes) {
  const std::uint64_t enough = deleted_bytes_ + bytes;
  Result<void> deleted;
  const Result<void> listed = for_each_arrival(*db_, [&](std::string_view key, std::string_view value) {
    const bool is_due = keys::Arrival::decode(key, value).time < retention.arrived_before || deleted_bytes_ < enough;
    return is_due && !retention.stop.stop_requested() && (deleted = delete_batch(key, value));
  });
  return deleted ? listed : deleted;
}

Result<void> RocksExpiry::delete_batch(std::string_view arrival_key, std::string_view arrival_value) {
  const auto arrival = keys::Arrival::decode(arrival_key, arrival_value);
  const std::string manifest_key = arrival.manifest_key();
  const std::lock_guard lock(mutex_);
  std::string value;
  const rocksdb::Status found = db_->Get({}, manifest_key, &value);
  if (!found.ok() && !found.IsNotFound()) return checked(found);

  rocksdb::WriteBatch deletions;
  deletions.Delete(arrival_key);
  if (const auto manifest = keys::Manifest::decode(manifest_key, value);
      found.ok() && manifest.arrival == arrival.time) {
    for (const TaskId task : manifest.tasks) deletions.Delete(keys::chunk(task, manifest.batch));
    for (const char shard : manifest.shards) deletions.Delete(manifest.texts_key(shard));
    deletions.Delete(manifest_key);
  }
  Result<void> written = db_.write(deletions);
  deleted_bytes_ += arrival.bytes;
  last_deletion_ = db_->GetLatestSequenceNumber();
  has_dead_space_ = true;
  return written;
}

Result<void> RocksExpiry::compact(const std::stop_token& stop) {
  std::atomic<bool> is_cancelled = false;
  const std::stop_callback on_stop(stop, [&] { is_cancelled = true; });
  rocksdb::CompactRangeOptions options;
  options.exclusive_manual_compaction = false;
  options.allow_write_stall = true;
  options.canceled = &is_cancelled;
  // An earlier compaction may have brought deletions to the last level while a query still needed their rows.
  options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
  const bool was_pinned = is_pinned();
  if (auto compacted = checked(db_->CompactRange(options, nullptr, nullptr)); !compacted) return compacted;
  deleted_bytes_ = 0;
  has_dead_space_ = was_pinned;
  return {};
}

}  // namespace crosstrace::backend
