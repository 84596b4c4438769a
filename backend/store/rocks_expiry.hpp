// Deleting the embedded store's oldest batches, and getting their space back.
#pragma once

#include <shared_mutex>

#include "crosstrace/backend/store.hpp"
#include "store/rocks_database.hpp"

namespace crosstrace::backend {

// One thread at a time calls run(), with a hold on the database.
class RocksExpiry {
 public:
  explicit RocksExpiry(RocksDatabase& db) : db_(db) {}

  // Gives the store's size on disk.
  Result<std::uint64_t> run(const Retention& retention);

  // To be held while a batch is written, so that one which is sent again is not deleted for its former age.
  std::shared_lock<std::shared_mutex> hold_off() { return std::shared_lock(mutex_); }

 private:
  Result<void> make_fit(const Retention& retention);
  // Whether a query can still see something that was deleted, which therefore stays on the disk.
  bool is_pinned() const;
  std::uint64_t disk_bytes() const;
  std::uint64_t batch_bytes() const;
  // Those that arrived before a time, and further ones until so many of their bytes are gone.
  Result<void> delete_oldest(const Retention& retention, std::uint64_t bytes);
  Result<void> delete_batch(std::string_view arrival_key, std::string_view arrival_value);
  Result<void> compact(const std::stop_token& stop);

  RocksDatabase& db_;
  std::shared_mutex mutex_;
  std::uint64_t deleted_bytes_ = 0;  // Since the last compaction.
  rocksdb::SequenceNumber last_deletion_ = 0;
  bool has_dead_space_ = true;  // An earlier process may have left some.
};

}  // namespace crosstrace::backend
