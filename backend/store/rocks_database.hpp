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

// Those whose keys have `prefix`, from `start` on if that is later. It stops at the visitor's first error.
template <typename Visitor>
Result<void> for_each_record(rocksdb::DB& db, const rocksdb::ReadOptions& options, const std::string& prefix,
                             const std::string& start, Visitor visit) {
  const std::unique_ptr<rocksdb::Iterator> each(db.NewIterator(options));
  for (each->Seek(std::max(prefix, start)); each->Valid() && each->key().starts_with(prefix); each->Next()) {
    if (auto visited = visit(each->key().ToStringView(), each->value().ToStringView()); !visited) return visited;
  }
  return checked(each->status());
}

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
