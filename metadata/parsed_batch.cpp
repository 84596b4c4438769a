#include "crosstrace/internal/parsed_batch.hpp"

#include <algorithm>

namespace crosstrace {
namespace {

template <typename Entry>
std::vector<const Entry*> intern_all(const std::vector<Entry>& entries, EventBatch& into) {
  std::vector<const Entry*> interned;
  interned.reserve(entries.size());
  for (const Entry& entry : entries) interned.push_back(into.intern(entry));
  return interned;
}

}  // namespace

void ParsedBatch::unpack(EventBatch& into) const {
  const std::vector<const Shape*> own_shapes = intern_all(shapes, into);
  const std::vector<const Process*> own_processes = intern_all(processes, into);
  for (const auto& [process, count] : dropped) into.dropped[process] = std::max(into.dropped[process], count);
  into.is_wanted = is_wanted;

  const char* const bytes = into.keep({text_bytes.data(), text_bytes.size()}).data();
  const std::span<Edge> edges = into.allocate<Edge>(causes.size());
  for (std::size_t i = 0; i < edges.size(); ++i) edges[i] = edge(i, bytes);
  const std::span<Value> values = into.allocate<Value>(types.size());
  for (std::size_t i = 0; i < values.size(); ++i) read_value(i, bytes, values[i]);

  if (into.events.empty()) into.events.reserve(rows.size());
  for (const Row& row : rows) {
    into.events.push_back({.task = tasks[row.task],
                           .id = row.id,
                           .operation = row.operation,
                           .time = row.time,
                           .shape = own_shapes[row.shape],
                           .process = own_processes[row.process],
                           .edges = edges.subspan(row.first_cause, row.causes),
                           .values = values.subspan(row.first_value, own_shapes[row.shape]->keys.size())});
  }
}

}  // namespace crosstrace
