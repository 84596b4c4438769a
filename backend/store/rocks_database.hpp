// The embedded store's RocksDB, which is opened anew after a write has failed.
//
// DB::Resume() will not do. If the write was the first since a flush, version 7.8 goes on with the log file that
// failed, and aborts the process at the next write.
#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <shared_mutex>

#include <rocksdb/db.h>

#include "crosstrace/result.hpp"

namespace crosstrace::backend {

Result<void> checked(const rocksdb::Status& status);
Error corrupt(std::string_view what);

// Goes through those whose keys have a prefix.
class Records {
 public:
  Records(rocksdb::DB& db, const rocksdb::ReadOptions& options, std::string prefix)
      : prefix_(std::move(prefix)), iterator_(db.NewIterator(options)) {
    iterator_->Seek(prefix_);
  }

  explicit operator bool() const { return iterator_->Valid() && iterator_->key().starts_with(prefix_); }
  std::string_view key() const { return iterator_->key().ToStringView(); }
  std::string_view value() const { return iterator_->value().ToStringView(); }
  void next() { iterator_->Next(); }
  // Whether they have ended for a fault.
  Result<void> outcome() const { return checked(iterator_->status()); }

 private:
  std::string prefix_;
  std::unique_ptr<rocksdb::Iterator> iterator_;
};

class RocksDatabase {
 public:
  // Keeps it open. The other members may be used only while one is held.
  using Hold = std::shared_lock<std::shared_mutex>;

  explicit RocksDatabase(std::filesystem::path directory) : directory_(std::move(directory)) {}

  rocksdb::Status open();
  Result<Hold> hold_to_read() const;
  // After a failed write, this fails until the disk has room and nobody else has a hold.
  Result<Hold> hold_to_write();
  std::uint64_t free_bytes() const;

  // Every write must come this way.
  Result<void> write(rocksdb::WriteBatch& batch, const rocksdb::WriteOptions& options = {});
  Result<void> put(std::string_view key, std::string_view value);
  Result<void> remove(std::string_view key);

  rocksdb::DB& operator*() const { return *db_; }
  rocksdb::DB* operator->() const { return db_.get(); }

 private:
  Result<void> recover();

  const std::filesystem::path directory_;
  mutable std::shared_mutex mutex_;
  std::unique_ptr<rocksdb::DB> db_;  // None if opening it anew has failed.
  std::atomic<bool> has_failed_ = false;
};

}  // namespace crosstrace::backend
