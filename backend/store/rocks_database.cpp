#include "store/rocks_database.hpp"

#include <mutex>

#include <rocksdb/slice_transform.h>
#include <rocksdb/table.h>

namespace crosstrace::backend {
namespace {

// Opening turns the log into a table of up to this size.
constexpr std::uint64_t kWriteBufferBytes = 64 << 20;
// Larger ones compress better, and make a task slower to fetch.
constexpr std::size_t kBlockBytes = 16 << 10;

// RocksDB 7.8 aborts the process if its own log meets a full disk.
class NoLog final : public rocksdb::Logger {
 public:
  using Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

rocksdb::Options tuning() {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.write_buffer_size = kWriteBufferBytes;
  // A batch's keys are sorted, so each goes in near the one before. Only one writer at a time can make use of that.
  options.memtable_insert_with_hint_prefix_extractor.reset(rocksdb::NewFixedPrefixTransform(1));
  options.allow_concurrent_memtable_write = false;
  options.compression = rocksdb::kZSTD;
  options.compression_opts.level = 1;
  options.manifest_preallocation_size = 0;
  rocksdb::BlockBasedTableOptions tables;
  tables.block_size = kBlockBytes;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(tables));
  options.level_compaction_dynamic_level_bytes = true;
  options.info_log = std::make_shared<NoLog>();
  return options;
}

}  // namespace

Result<void> checked(const rocksdb::Status& status) {
  if (status.ok()) return {};
  if (status.IsNoSpace()) return Error{"the store's disk is full (free some space, or lower --retain-size)", "store"};
  return Error{"the store failed: " + status.ToString(), "store"};
}

Error corrupt(std::string_view what) {
  return {"the store is corrupt: " + std::string(what) + " cannot be read", "store"};
}

rocksdb::Status RocksDatabase::open() {
  db_.reset();
  rocksdb::DB* db = nullptr;
  rocksdb::Status status = rocksdb::DB::Open(tuning(), directory_, &db);
  db_.reset(db);
  return status;
}

Result<RocksDatabase::Hold> RocksDatabase::hold_to_read() const {
  Hold hold(mutex_);
  if (!db_) return Error{"the store could not be opened again after a failed write", "store"};
  return hold;
}

Result<RocksDatabase::Hold> RocksDatabase::hold_to_write() {
  if (auto recovered = has_failed_ ? recover() : Result<void>(); !recovered) return recovered.error();
  return hold_to_read();
}

// It does not wait for the lock, since new queries would then wait behind a long one.
Result<void> RocksDatabase::recover() {
  if (free_bytes() < kWriteBufferBytes) return checked(rocksdb::Status::NoSpace());
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return Error{"a write to the store failed, and it takes more once no query is under way", "store"};
  if (!has_failed_) return {};
  Result<void> opened = checked(open());
  has_failed_ = !opened;
  return opened;
}

std::uint64_t RocksDatabase::free_bytes() const {
  std::error_code unknown;
  return std::filesystem::space(directory_, unknown).available;
}

Result<void> RocksDatabase::write(rocksdb::WriteBatch& batch, const rocksdb::WriteOptions& options) {
  if (has_failed_) return Error{"an earlier write to the store failed", "store"};
  Result<void> written = checked(db_->Write(options, &batch));
  if (!written) has_failed_ = true;
  return written;
}

Result<void> RocksDatabase::put(std::string_view key, std::string_view value) {
  rocksdb::WriteBatch batch;
  batch.Put(key, value);
  return write(batch);
}

Result<void> RocksDatabase::remove(std::string_view key) {
  rocksdb::WriteBatch batch;
  batch.Delete(key);
  return write(batch);
}

}  // namespace crosstrace::backend
