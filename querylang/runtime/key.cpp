#include "key.hpp"

#include <cmath>

#include "crosstrace/internal/bytes.hpp"
#include "crosstrace/query/operators.hpp"

namespace crosstrace::query {
namespace {

Value canonical(const Value& value) {
  if (const auto* const real = std::get_if<double>(&value); real != nullptr && std::trunc(*real) == *real) {
    return std::isfinite(*real) ? with_magnitude(ValueType::kInteger, *real) : value;
  }
  if (type_of(value) != ValueType::kText) return value;
  const Value number = as_number(value);
  return number.index() != value.index() && Value(to_text(number)) == value ? canonical(number) : value;
}

}  // namespace

void append_key(const Value& value, std::string& bytes) {
  const Value plain = canonical(value);
  ByteWriter out(bytes);
  out.fixed(static_cast<std::uint8_t>(type_of(plain)));
  if (const auto* const task = std::get_if<TaskId>(&plain)) {
    out.fixed(task->high).fixed(task->low);
  } else if (const auto* const event = std::get_if<EventId>(&plain)) {
    out.fixed(event->value);
  } else {
    const FlatValue flat = flatten(plain);
    out.signed_varint(flat.number).counted(flat.bytes);
  }
}

}  // namespace crosstrace::query
