// A live query in this process, and what it has found since the backend last heard.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "crosstrace/query/advice_messages.hpp"

namespace crosstrace::live {

// Any thread may call it. Those that emit are spread over shards, so they seldom meet at a lock.
class InstalledQuery {
 public:
  InstalledQuery(query::PublishedQuery published, query::LiveQuery program)
      : published_(std::move(published)), program_(std::move(program)) {}

  const query::PublishedQuery& published() const { return published_; }
  const query::LiveQuery& program() const { return program_; }

  // `thread` is any number that stays the same for a thread.
  void emit(const query::Observation& observed, bool has_foreign_baggage, std::size_t thread);
  // Nothing if no tuple has come since the last call.
  std::optional<query::PartialAnswer> take_answer();

  // Operations that are still running may hold on to it, but it runs for them no more. It takes no lock, so a child of
  // fork() may call it.
  void retire() { is_retired_ = true; }
  bool is_retired() const { return is_retired_; }

 private:
  struct alignas(64) Shard {
    std::mutex mutex;
    std::unique_ptr<query::ResultBuilder> rows;
    query::Tally tally;
  };

  std::unique_ptr<query::ResultBuilder> new_rows() const;

  const query::PublishedQuery published_;
  const query::LiveQuery program_;
  std::atomic<bool> is_retired_ = false;
  std::array<Shard, 8> shards_;
};

// The queries that are installed together. It never changes: another takes its place.
struct Weave {
  Process process;
  std::vector<std::shared_ptr<InstalledQuery>> queries;

  bool names(std::string_view tracepoint) const;
  bool has_joins() const;
  bool observes_tasks() const;
  bool has(query::QueryId id) const;
};

}  // namespace crosstrace::live
