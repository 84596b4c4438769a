#include "value_bytes.hpp"

#include <cmath>

#include "crosstrace/query/operators.hpp"

namespace crosstrace::query {

Value canonical(const Value& value) {
  if (const auto* const real = std::get_if<double>(&value); real != nullptr && std::trunc(*real) == *real) {
    return std::isfinite(*real) ? with_magnitude(ValueType::kInteger, *real) : value;
  }
  if (type_of(value) != ValueType::kText) return value;
  const Value number = as_number(value);
  return number.index() != value.index() && Value(to_text(number)) == value ? canonical(number) : value;
}

void write_value(ByteWriter& out, const Value& value) {
  out.fixed(static_cast<std::uint8_t>(type_of(value)));
  if (const auto* const task = std::get_if<TaskId>(&value)) {
    out.fixed(task->high).fixed(task->low);
  } else if (const auto* const event = std::get_if<EventId>(&value)) {
    out.fixed(event->value);
  } else if (const FlatValue flat = flatten(value); flat.has_bytes()) {
    out.counted(flat.bytes);
  } else if (!is_null(value)) {
    out.signed_varint(flat.number);
  }
}

Value read_value(ByteReader& in) {
  FlatValue flat{ValueType{in.fixed<std::uint8_t>()}};
  if (flat.type > ValueType::kEvent) in.fail();
  if (flat.type == ValueType::kTask) return TaskId{in.fixed<std::uint64_t>(), in.fixed<std::uint64_t>()};
  if (flat.type == ValueType::kEvent) return EventId{in.fixed<std::uint64_t>()};
  if (flat.has_bytes()) {
    flat.bytes = in.counted();
  } else if (flat.type != ValueType::kNull) {
    flat.number = in.signed_varint();
  }
  return unflatten(flat);
}

}  // namespace crosstrace::query
