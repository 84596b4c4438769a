#include "crosstrace/tracepoint.hpp"

#include <exception>

#include "crosstrace/current_context.hpp"
#include "record.hpp"
#include "thread_state.hpp"

namespace crosstrace::detail {
namespace {

Timestamp now() {
  const auto clock = recording_settings.clock.load(std::memory_order_relaxed);
  return clock != nullptr ? clock() : std::chrono::system_clock::now();
}

// One byte over the limit is kept, so that the encoder sees that the value was too long and marks it.
FlatValue flatten_within(const Value& value, std::size_t limit) {
  FlatValue flat = flatten(value);
  flat.bytes = flat.bytes.substr(0, limit + 1);
  return flat;
}

void write_value(std::byte*& cursor, const FlatValue& flat) {
  write_part(cursor, RecordValue{flat.has_bytes() ? std::ssize(flat.bytes) : flat.number, flat.type});
  if (flat.bytes.empty()) return;
  std::memcpy(cursor, flat.bytes.data(), flat.bytes.size());
  cursor += flat.bytes.size();
}

struct Occurrence {
  const Schema& schema;
  EventKind kind;
  EventId operation;
  Timestamp time;
  std::span<const Value> values;
  Value error{};
};

// Puts the event into the thread's ring, and moves `context` past it. If the ring is full the context moves all the
// same, so that the tree shows a missing report.
[[gnu::flatten]] EventId record(Context& context, const Occurrence& event) {
  const std::size_t limit = recording_settings.field_bytes.load(std::memory_order_relaxed);
  const bool is_end = event.kind == EventKind::kEnd;
  const RecordHeader header{.schema = &event.schema,
                            .task = context.task,
                            .id = {this_thread.random_id()},
                            .operation = event.operation,
                            .time = event.time,
                            .edges = static_cast<std::uint32_t>(context.joined.size() + (context.latest.event ? 1 : 0)),
                            .values = static_cast<std::uint16_t>(event.values.size() + (is_end ? 1 : 0)),
                            .kind = event.kind};

  std::size_t size = sizeof header + header.edges * sizeof(RecordEdge) + header.values * sizeof(RecordValue);
  for (const Value& value : event.values) size += flatten_within(value, limit).bytes.size();
  if (is_end) size += flatten_within(event.error, limit).bytes.size();

  Ring& ring = this_thread.ring();
  if (std::byte* cursor = ring.reserve(size)) {
    write_part(cursor, header);
    context.for_each_cause([&](const Cause& cause) {
      write_part(cursor, RecordEdge{cause.event, cause.edge_to(event.schema.layer), cause.rule});
    });
    for (const Value& value : event.values) write_value(cursor, flatten_within(value, limit));
    if (is_end) write_value(cursor, flatten_within(event.error, limit));
    ring.commit();
  }
  context.advance(header.id, event.schema.layer);
  return header.id;
}

Schema describe(std::string_view name, Layer layer, std::span<const std::string_view> keys) {
  Schema schema{std::string(name), layer, {}};
  for (const std::string_view key : keys) schema.keys.push_back(own_field_key(key));
  return schema;
}

}  // namespace

Tracepoint::Tracepoint(std::string_view name, Layer layer, std::span<const std::string_view> keys)
    : schema_(Registry::instance().add(describe(name, layer, keys), enabled_)) {}

Tracepoint::~Tracepoint() { Registry::instance().remove(enabled_); }

void Tracepoint::record_point(std::span<const Value> values) const {
  Context& context = this_thread.context();
  if (!context) {
    Context alone = new_task();
    record(alone, {*schema_, EventKind::kPoint, {}, now(), values});
  } else if (context.sampled) {
    record(context, {*schema_, EventKind::kPoint, context.operation, now(), values});
  }
}

RunningOperation::RunningOperation(const Tracepoint& tracepoint, std::span<const Value> values,
                                   std::optional<Timestamp> time) {
  Context& context = this_thread.context();
  const bool starts_task = !context;
  if (starts_task) context = new_task();
  if (!context.sampled) return;

  const EventId enclosing = context.operation;
  context.operation =
      record(context, {*tracepoint.schema_, EventKind::kBegin, enclosing, time ? *time : now(), values});
  state_ = {tracepoint.schema_, context.task, context.operation, enclosing, starts_task, std::uncaught_exceptions()};
}

void RunningOperation::record_end(std::span<const Value> values, std::optional<Timestamp> time) {
  if (std::uncaught_exceptions() > state_->exceptions) fail("exception");
  const Value error = state_->error.empty() ? Value() : Value(state_->error);
  const Occurrence end{*state_->schema, EventKind::kEnd, state_->id, time ? *time : now(), values, error};

  if (Context& context = this_thread.context(); context.task == state_->task) {
    record(context, end);
    if (context.operation == state_->id) context.operation = state_->enclosing;
    if (state_->started_task) context = {};
  } else {
    // The operation ends in another task's time, as when a suspended coroutine is destroyed. That task is not touched.
    Context own{.task = state_->task, .latest = {state_->id, state_->schema->layer}};
    record(own, end);
  }
  state_.reset();
}

}  // namespace crosstrace::detail
