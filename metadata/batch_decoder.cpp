#include <algorithm>
#include <climits>
#include <numeric>

#include <fmt/core.h>

#include "compression.hpp"
#include "crosstrace/internal/batch.hpp"
#include "crosstrace/internal/bounded_parse.hpp"
#include "crosstrace/internal/flat_value.hpp"
#include "crosstrace/internal/id_code.hpp"
#include "crosstrace/internal/sampling_fields.hpp"
#include "crosstrace_report.pb.h"

namespace crosstrace {
namespace {

template <typename Column, typename Bound>
bool all_below(const Column& column, Bound bound) {
  return std::all_of(column.begin(), column.end(),
                     [&](std::uint64_t entry) { return entry < static_cast<std::uint64_t>(bound); });
}

// Reads one of the three columns of IDs, with its codes if it has any.
class IdColumn {
 public:
  IdColumn(const google::protobuf::RepeatedField<std::uint64_t>& written,
           const google::protobuf::RepeatedField<std::uint32_t>& codes)
      : written_(written.data(), written.size()), codes_(codes.data(), codes.size()) {}

  bool has(std::int64_t ids) const {
    if (codes_.empty()) return std::ssize(written_) == ids;
    return std::ssize(codes_) == ids && std::ranges::count(codes_, kWrittenIdCode) == std::ssize(written_);
  }

  EventId next(EventId near) {
    const std::uint32_t code = codes_.empty() ? kWrittenIdCode : codes_[next_code_++];
    return code == kWrittenIdCode ? EventId{written_[next_written_++]} : id_from_code(code, near);
  }

 private:
  std::span<const std::uint64_t> written_;
  std::span<const std::uint32_t> codes_;
  std::size_t next_written_ = 0;
  std::size_t next_code_ = 0;
};

struct IdColumns {
  explicit IdColumns(const report::Batch& batch)
      : events(batch.id(), batch.id_code()),
        operations(batch.operation(), batch.operation_code()),
        causes(batch.edge_from(), batch.edge_from_code()) {}

  IdColumn events;
  IdColumn operations;
  IdColumn causes;
};

bool columns_agree(const report::Batch& batch) {
  const int events = batch.task_size();
  const auto edges = std::accumulate(batch.edge_count().begin(), batch.edge_count().end(), std::int64_t{0});
  const IdColumns ids(batch);
  return ids.events.has(events) && batch.process_size() == events && batch.shape_size() == events &&
         ids.operations.has(events) && batch.time_step_size() == events && batch.edge_count_size() == events &&
         ids.causes.has(edges) && batch.edge_kind_size() == edges && batch.edge_rule_size() == edges &&
         batch.value_size() == batch.value_type_size();
}

bool every_event_has_an_id(const report::Batch& batch) {
  IdColumn ids = IdColumns(batch).events;
  EventId id;
  for (int i = 0; i < batch.task_size(); ++i) {
    id = ids.next(id);
    if (!id) return false;
  }
  return true;
}

bool references_resolve(const report::Batch& batch) {
  const auto known_shape = [](const report::Shape& shape) {
    return shape.layer() <= static_cast<std::uint32_t>(Layer::kDb) &&
           shape.kind() <= static_cast<std::uint32_t>(EventKind::kEnd);
  };
  return all_below(batch.task(), batch.task_ids_size() / 2) && all_below(batch.process(), batch.processes_size()) &&
         all_below(batch.shape(), batch.shapes_size()) && all_below(batch.edge_rule(), batch.strings_size() + 1) &&
         all_below(batch.edge_kind(), static_cast<int>(EdgeKind::kUp) + 1) &&
         all_below(batch.value_type(), static_cast<int>(ValueType::kTimestamp) + 1) &&
         std::all_of(batch.shapes().begin(), batch.shapes().end(), known_shape) && every_event_has_an_id(batch);
}

// After this, unpacking can index without looking.
Result<void> check(const report::Batch& batch, const Limits& limits) {
  const Error corrupt{"the batch is corrupt: its columns and tables do not fit together"};
  if (batch.version() > kBatchVersion) {
    return Error{fmt::format("the batch has version {} and this release reads up to {} (upgrade Crosstrace)",
                             batch.version(), kBatchVersion)};
  }
  if (batch.version() == 0 || !columns_agree(batch) || !references_resolve(batch)) return corrupt;

  std::int64_t values = 0;
  for (const std::uint32_t shape : batch.shape()) {
    const auto& names = batch.shapes(static_cast<int>(shape)).keys();
    const int keys = names.size();
    // A backend adds this one to events that may be at the limit.
    const bool has_tail_rate = keys > 0 && names[keys - 1] == kTailRateKey;
    if (std::cmp_greater(keys - (has_tail_rate ? 1 : 0), limits.fields)) {
      return Error{
          fmt::format("an event has {} fields, over the limit of {} (raise it with --max-fields)", keys, limits.fields),
          kOverLimit};
    }
    values += keys;
  }
  if (values != batch.value_size()) return corrupt;

  // A string counts each time it is used: a small batch must not unpack to a huge one.
  std::size_t unpacked =
      batch.task_size() * sizeof(Event) + batch.edge_kind_size() * sizeof(Edge) + values * sizeof(Value);
  for (const std::uint32_t rule : batch.edge_rule()) {
    if (rule != 0) unpacked += batch.strings(static_cast<int>(rule - 1)).size();
  }
  for (int i = 0; i < batch.value_size(); ++i) {
    if (!FlatValue{static_cast<ValueType>(batch.value_type(i))}.has_bytes()) continue;
    if (batch.value(i) < 0 || batch.value(i) >= batch.strings_size()) return corrupt;
    unpacked += batch.strings(static_cast<int>(batch.value(i))).size();
  }
  if (unpacked > limits.batch_bytes) return batch_too_big(limits.batch_bytes);
  return {};
}

std::vector<const Process*> unpack_processes(const report::Batch& batch, EventBatch& into) {
  std::vector<const Process*> processes;
  for (const report::Process& process : batch.processes()) {
    processes.push_back(into.intern(Process{process.host(), process.service(), process.name(), process.pid()}));
    if (process.dropped() == 0) continue;
    std::uint64_t& dropped = into.dropped[*processes.back()];
    dropped = std::max(dropped, process.dropped());
  }
  return processes;
}

std::vector<const Shape*> unpack_shapes(const report::Batch& batch, EventBatch& into) {
  std::vector<const Shape*> shapes;
  for (const report::Shape& shape : batch.shapes()) {
    shapes.push_back(into.intern(Shape{shape.name(),
                                       static_cast<Layer>(shape.layer()),
                                       static_cast<EventKind>(shape.kind()),
                                       {shape.keys().begin(), shape.keys().end()}}));
  }
  return shapes;
}

void unpack(const report::Batch& batch, EventBatch& into, const Limits& limits) {
  const std::vector<const Process*> processes = unpack_processes(batch, into);
  const std::vector<const Shape*> shapes = unpack_shapes(batch, into);
  std::vector<std::string_view> strings;
  for (const std::string& text : batch.strings()) {
    strings.push_back(text.size() <= limits.field_bytes ? into.keep(text)
                                                        : into.keep(cut_and_mark(text, limits.field_bytes)));
  }

  std::span<Edge> edges = into.allocate<Edge>(batch.edge_kind_size());
  for (int i = 0; i < batch.edge_kind_size(); ++i) {
    edges[i].kind = static_cast<EdgeKind>(batch.edge_kind(i));
    if (batch.edge_rule(i) != 0) edges[i].rule = strings[batch.edge_rule(i) - 1];
  }

  std::span<Value> values = into.allocate<Value>(batch.value_size());
  for (int i = 0; i < batch.value_size(); ++i) {
    FlatValue flat{static_cast<ValueType>(batch.value_type(i)), batch.value(i)};
    if (flat.has_bytes()) flat.bytes = strings[flat.number];
    values[i] = unflatten(flat);
  }

  std::uint64_t time = 0;  // Unsigned, so that wild steps wrap.
  IdColumns ids(batch);
  EventId id;
  if (into.events.empty()) into.events.reserve(batch.task_size());
  for (int i = 0; i < batch.task_size(); ++i) {
    time += batch.time_step(i);
    id = ids.events.next(id);
    for (Edge& edge : edges.first(batch.edge_count(i))) edge.from = ids.causes.next(id);
    const int task = 2 * static_cast<int>(batch.task(i));
    const Shape* const shape = shapes[batch.shape(i)];
    into.events.push_back({.task = {batch.task_ids(task), batch.task_ids(task + 1)},
                           .id = id,
                           .operation = ids.operations.next(id),
                           .time = clamp_time(static_cast<std::int64_t>(time)),
                           .shape = shape,
                           .process = processes[batch.process(i)],
                           .edges = edges.first(batch.edge_count(i)),
                           .values = values.first(shape->keys.size())});
    edges = edges.subspan(batch.edge_count(i));
    values = values.subspan(shape->keys.size());
  }
}

}  // namespace

Result<void> decode_batch(std::string_view compressed, EventBatch& into, const Limits& limits) {
  const auto plain = decompress(compressed, std::min<std::size_t>(limits.batch_bytes, INT_MAX));
  if (!plain) return plain.error();
  // Columns grow by doubling.
  const BoundedParse<report::Batch> parsed(*plain, 4 * limits.batch_bytes);
  if (parsed.is_too_big()) return batch_too_big(limits.batch_bytes);
  if (!parsed.is_valid()) return Error{"the batch is corrupt: it is not a protobuf message"};
  const report::Batch& batch = parsed.message();
  if (auto checked = check(batch, limits); !checked) return checked;
  unpack(batch, into, limits);
  into.is_wanted = batch.is_wanted();
  return {};
}

}  // namespace crosstrace
