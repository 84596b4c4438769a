#include "crosstrace/tracepoint.hpp"

#include <exception>

#include "crosstrace/current_context.hpp"
#include "live/advise.hpp"
#include "record.hpp"
#include "thread_state.hpp"

namespace crosstrace::detail {
namespace {

using live::Passage;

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

// Puts the event into the thread's ring, and moves `context` past it. If the ring is full the context moves all the
// same, so that the tree shows a missing report.
[[gnu::flatten]] void record(Context& context, const Passage& event, EventKind kind, EventId operation) {
  const std::size_t limit = recording_settings.field_bytes.load(std::memory_order_relaxed);
  const bool is_end = kind == EventKind::kEnd;
  const RecordHeader header{.schema = &event.schema,
                            .task = context.task,
                            .id = event.id,
                            .operation = operation,
                            .time = event.time,
                            .edges = static_cast<std::uint32_t>(context.joined.size() + (context.latest.event ? 1 : 0)),
                            .values = static_cast<std::uint16_t>(event.values.size() + (is_end ? 1 : 0)),
                            .kind = kind};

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
}

query::DeclaredTracepoint declare(std::string_view name, Layer layer, TracepointKind kind,
                                  std::span<const std::string_view> keys, std::span<const Value> examples) {
  query::DeclaredTracepoint declared{std::string(name), layer, static_cast<query::DeclaredTracepoint::Kind>(kind), {}};
  for (std::size_t i = 0; i < keys.size(); ++i)
    declared.keys.push_back({own_field_key(keys[i]), i < examples.size() ? type_of(examples[i]) : ValueType::kNull});
  return declared;
}

Context& context_for_event() {
  if (const auto hook = recording_settings.before_next_event.load(std::memory_order_relaxed)) [[unlikely]] {
    hook();
  }
  Context& context = this_thread.context();
  if (context.is_undecided && recording_settings.is_on.load(std::memory_order_relaxed)) decide_sampling(context);
  return context;
}

bool is_recorded(const Context& context) {
  return context.sampled && recording_settings.is_on.load(std::memory_order_relaxed);
}

bool is_advised(const Schema& schema) { return schema.is_advised.load(std::memory_order_relaxed); }

// Baggage travels beside a context, which no message carries unless it has a parent to name.
void make_sendable(Context& context, const Passage& event) {
  if (!context.latest.event && !context.sampled) context.latest = {event.id, event.schema.layer};
}

[[gnu::always_inline]] inline void pass_point(Context& context, const Schema& schema, std::span<const Value> values) {
  const bool records = is_recorded(context);
  const bool advises = is_advised(schema);
  if (!records && !advises) return;
  const Passage point{schema, {this_thread.random_id()}, now(), values};
  if (records) record(context, point, EventKind::kPoint, context.operation);
  if (!advises) return;
  make_sendable(context, point);
  live::advise_point(context, point);
}

}  // namespace

Tracepoint::Tracepoint(std::string_view name, Layer layer, TracepointKind kind, std::span<const std::string_view> keys,
                       std::initializer_list<Value> examples)
    : schema_(Registry::instance().add(declare(name, layer, kind, keys, examples), enabled_)) {}

Tracepoint::~Tracepoint() { Registry::instance().remove(enabled_); }

void Tracepoint::record_point(std::span<const Value> values) const {
  if (Context& context = context_for_event()) return pass_point(context, *schema_, values);
  Context alone = new_task();
  pass_point(alone, *schema_, values);
}

RunningOperation::RunningOperation(const Tracepoint& tracepoint, std::span<const Value> values,
                                   std::optional<Timestamp> time) {
  Context& context = context_for_event();
  const bool starts_task = !context;
  if (starts_task) context = new_task();
  const Schema& schema = *tracepoint.schema_;
  const bool records = is_recorded(context);
  const bool advises = is_advised(schema);
  if (!starts_task && !records && !advises) return;

  const Passage begin{schema, {this_thread.random_id()}, time ? *time : now(), values};
  state_ = {&schema, context.task, begin.id, context.operation, starts_task, records, std::uncaught_exceptions()};
  if (records) record(context, begin, EventKind::kBegin, std::exchange(context.operation, begin.id));
  if (!advises) return;
  make_sendable(context, begin);
  state_->advised = live::advise_begin(context, begin);
  if (!starts_task && !records && !state_->advised) state_.reset();
}

void RunningOperation::record_end(std::span<const Value> values, std::optional<Timestamp> time) {
  if (std::uncaught_exceptions() > state_->exceptions) fail("exception");
  const Passage end{
      *state_->schema, {this_thread.random_id()}, time ? *time : now(), values, text_or_null(state_->error)};
  const auto pass_end = [&](Context& context) {
    if (state_->is_recorded) record(context, end, EventKind::kEnd, state_->id);
    if (state_->advised) live::advise_end(*state_->advised, context, end);
  };

  if (Context& context = context_for_event(); context.task == state_->task) {
    pass_end(context);
    if (context.operation == state_->id) context.operation = state_->enclosing;
    if (state_->started_task) context = {};
  } else {
    // The operation ends in another task's time, as when a suspended coroutine is destroyed. That task is not touched.
    Context own{.task = state_->task, .latest = {state_->id, state_->schema->layer}};
    if (state_->advised) own.baggage = live::baggage_after_begin(*state_->advised);
    pass_end(own);
  }
  state_.reset();
}

}  // namespace crosstrace::detail
