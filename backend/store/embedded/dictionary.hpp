// The numbers by which the embedded store names shapes, processes and the keys of fields.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "crosstrace/backend/store.hpp"
#include "store/embedded/database.hpp"

namespace crosstrace::backend {

struct NumberedShape {
  const Shape* shape = nullptr;
  std::uint32_t number = 0;
  std::uint32_t name = 0;  // The same for all shapes with one name.
  EventKind kind = EventKind::kPoint;
  std::vector<std::uint32_t> keys{};
};

// A dictionary at one moment. What it points to lasts as long as the dictionary.
struct Names {
  std::vector<const NumberedShape*> shapes;
  std::vector<const Process*> processes;
  std::vector<std::string_view> keys;  // In the order in which the shapes bring them up.
};

// Entries are numbered as they are added, and never move or go. It also keeps each process's count of dropped events.
// Any thread may call any method, with a hold on the database for those that write.
class Dictionary {
 public:
  explicit Dictionary(RocksDatabase& db) : db_(db) {}

  Result<void> load();
  // To be called ahead of any other write.
  Result<void> save_if_reopened();
  // Makes the rows name shapes and processes by our numbers, and frees the batch's own tables of them. What is new is
  // logged ahead of the batch, so the batch's sync makes it durable too.
  Result<void> adopt(ParsedBatch& batch);
  std::shared_ptr<const Names> names() const;

  Result<void> note_losses(const std::map<Process, std::uint64_t>& dropped, Timestamp arrival);
  void forget_losses(Timestamp noticed_before);
  Catalog catalog() const;

 private:
  template <typename Entry>
  Result<void> load(char kind);
  template <typename Entry>
  Result<std::uint32_t> number_of(const Entry& entry);
  template <typename Entry>
  Result<void> renumber(std::vector<Entry> entries, std::span<ParsedBatch::Row> rows,
                        std::uint32_t ParsedBatch::Row::*member);
  std::uint32_t add(const Shape& shape);
  std::uint32_t add(const Process& process);

  RocksDatabase& db_;

  mutable std::mutex mutex_;
  std::map<Shape, NumberedShape> shapes_;
  std::map<Process, std::uint32_t> processes_;
  std::map<std::string_view, std::uint32_t> shape_names_;
  std::map<std::string_view, std::uint32_t> keys_;
  Names names_;
  std::uint64_t saved_at_ = 0;                 // How often the database had been reopened then.
  mutable std::shared_ptr<const Names> copy_;  // None if something has been added since it was made.
  std::map<std::uint32_t, Catalog::Loss> losses_;
};

}  // namespace crosstrace::backend
