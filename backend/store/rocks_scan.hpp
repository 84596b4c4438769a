// Reading tasks from the embedded store.
#pragma once

#include <rocksdb/snapshot.h>

#include "store/chunk.hpp"
#include "store/rocks_database.hpp"

namespace crosstrace::backend {

// The store at one moment. The database must be held while this lasts.
class RocksScan {
 public:
  // It makes the decoder after it has taken its snapshot, so that the dictionaries cover all of that.
  RocksScan(rocksdb::DB& db, const Scan& scan, const std::function<ChunkDecoder()>& make_decoder);

  Result<void> fetch(ShortTaskId task, const EventsVisitor& visit) const;
  // By whichever index suits the scan.
  Result<void> run(const EventsVisitor& visit) const;

 private:
  class Cursor;
  class Leads;

  Result<void> visit_in_key_order(const EventsVisitor& visit) const;
  Result<void> visit_newest_first(const EventsVisitor& visit) const;
  // Sorts `tasks`, and leaves each in it once.
  Result<void> visit_each(std::vector<ShortTaskId>& tasks, const EventsVisitor& visit) const;

  bool has_few_batches_in_time() const;

  rocksdb::DB& db_;
  const Scan& scan_;
  rocksdb::ManagedSnapshot snapshot_;
  const ChunkDecoder decoder_;
  rocksdb::ReadOptions options_;
};

}  // namespace crosstrace::backend
