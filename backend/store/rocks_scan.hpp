// Reading tasks from the embedded store.
#pragma once

#include <rocksdb/snapshot.h>

#include "store/chunk.hpp"
#include "store/rocks_database.hpp"
#include "store/text_index.hpp"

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

  // Tasks of one batch that may be wanted.
  struct Lead {
    Timestamp last_time;
    std::uint64_t batch = 0;
    TaskPart part{};
  };

  Result<void> visit_in_key_order(const EventsVisitor& visit) const;
  Result<void> visit_newest_first(const EventsVisitor& visit) const;
  // Sorts `tasks`, and leaves each in it once.
  Result<void> visit_each(std::vector<ShortTaskId>& tasks, const EventsVisitor& visit) const;

  Result<std::vector<Lead>> leads_by_time() const;
  Result<std::vector<Lead>> leads_by_text() const;
  Result<std::vector<Lead>> best_leads() const;
  Result<void> follow(const Lead& lead, std::vector<ShortTaskId>& tasks) const;

  rocksdb::DB& db_;
  const Scan& scan_;
  rocksdb::ManagedSnapshot snapshot_;
  const ChunkDecoder decoder_;
  rocksdb::ReadOptions options_;
};

}  // namespace crosstrace::backend
