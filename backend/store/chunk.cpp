#include "store/chunk.hpp"

#include <algorithm>
#include <utility>

#include "crosstrace/internal/bytes.hpp"
#include "crosstrace/internal/flat_value.hpp"

namespace crosstrace::backend {
namespace {

// A reference is one of these, or else how many events back, plus one.
constexpr std::uint64_t kNoEvent = 0;
constexpr std::uint64_t kIdFollows = 1;
constexpr std::size_t kFarthestBack = 16;

constexpr std::uint8_t kRuleFollows = 0x80;  // In an edge's kind.

void write_reference(ByteWriter& out, EventId id, std::span<const NumberedEvent> before) {
  for (std::size_t back = 1; id && back <= std::min(before.size(), kFarthestBack); ++back) {
    if (before[before.size() - back].event->id != id) continue;
    out.varint(back + 1);
    return;
  }
  out.varint(id ? kIdFollows : kNoEvent);
  if (id) out.fixed(id.value);
}

EventId read_reference(ByteReader& in, std::span<const Event> before) {
  const std::uint64_t code = in.varint();
  if (code == kNoEvent) return {};
  if (code == kIdFollows) return {in.fixed<std::uint64_t>()};
  if (code - 1 <= before.size()) return before[before.size() - (code - 1)].id;
  in.fail();
  return {};
}

void write_value(ByteWriter& out, const FlatValue& flat) {
  out.fixed(static_cast<std::uint8_t>(flat.type));
  if (flat.has_bytes()) {
    out.counted(flat.bytes);
  } else if (flat.type != ValueType::kNull) {
    out.signed_varint(flat.number);
  }
}

FlatValue read_value(ByteReader& in) {
  FlatValue flat{ValueType{in.fixed<std::uint8_t>()}};
  if (flat.has_bytes()) {
    flat.bytes = in.counted();
  } else if (flat.type != ValueType::kNull) {
    flat.number = in.signed_varint();
  }
  return flat;
}

std::span<const Edge> read_edges(ByteReader& in, EventBatch& into) {
  const std::uint64_t count = in.varint();
  if (count > in.rest().size()) in.fail();
  const std::span<Edge> edges = into.allocate<Edge>(in.ok() ? count : 0);
  for (Edge& edge : edges) {
    edge.from = read_reference(in, into.events);
    const auto kind = in.fixed<std::uint8_t>();
    edge.kind = static_cast<EdgeKind>(kind & ~kRuleFollows);
    if (edge.kind > EdgeKind::kUp) in.fail();
    if ((kind & kRuleFollows) != 0) edge.rule = into.keep(in.counted());
  }
  return edges;
}

}  // namespace

void encode_chunk(std::span<const NumberedEvent> events, std::string& bytes) {
  ByteWriter out(bytes);
  Timestamp last_time;
  for (std::size_t i = 0; i < events.size(); ++i) {
    const Event& event = *events[i].event;
    out.varint(events[i].shape).varint(events[i].process).fixed(event.id.value);
    write_reference(out, event.operation, events.first(i));
    out.signed_varint((event.time - std::exchange(last_time, event.time)).count()).varint(event.edges.size());
    for (const Edge& edge : event.edges) {
      write_reference(out, edge.from, events.first(i));
      out.fixed(
          static_cast<std::uint8_t>(static_cast<std::uint8_t>(edge.kind) | (edge.rule.empty() ? 0 : kRuleFollows)));
      if (!edge.rule.empty()) out.counted(edge.rule);
    }
    for (const Value& value : event.values) write_value(out, flatten(value));
  }
}

ChunkDecoder::ChunkDecoder(std::vector<const Shape*> shapes, std::vector<const Process*> processes,
                           const std::optional<std::set<std::string>>& fields)
    : shapes_(std::move(shapes)), processes_(std::move(processes)) {
  for (const Shape* const shape : shapes_) {
    std::vector<bool>& wanted = wanted_.emplace_back();
    for (const std::string& key : shape->keys) wanted.push_back(!fields || fields->contains(key));
  }
}

bool ChunkDecoder::decode(TaskId task, std::string_view chunk, EventBatch& into) const {
  ByteReader in(chunk);
  std::uint64_t time = 0;
  while (!in.empty()) {
    const std::uint64_t shape = in.varint();
    const std::uint64_t process = in.varint();
    if (shape >= shapes_.size() || process >= processes_.size()) return false;
    Event event{
        .task = task, .id = {in.fixed<std::uint64_t>()}, .shape = shapes_[shape], .process = processes_[process]};
    event.operation = read_reference(in, into.events);
    time += in.signed_varint();
    event.time = clamp_time(static_cast<std::int64_t>(time));
    event.edges = read_edges(in, into);

    const std::span<Value> values = into.allocate<Value>(event.shape->keys.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      FlatValue flat = read_value(in);
      if (!wanted_[shape][i]) continue;
      flat.bytes = into.keep(flat.bytes);
      values[i] = unflatten(flat);
    }
    event.values = values;
    into.events.push_back(event);
  }
  return in.ok();
}

}  // namespace crosstrace::backend
