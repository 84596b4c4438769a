// What tells one group of an answer from another.
#pragma once

#include <algorithm>
#include <span>

#include <absl/hash/hash.h>
#include <absl/strings/string_view.h>

#include "crosstrace/query/operators.hpp"
#include "crosstrace/query/table.hpp"
#include "value_bytes.hpp"

namespace crosstrace::query {

// Values in their canonical() form. A view is enough to look one up.
struct GroupKey {
  struct View {
    explicit View(std::span<const Value> canonical) : values(canonical) {
      for (const Value& value : values) hash = absl::HashOf(hash, hash_of(value));
    }

    std::span<const Value> values;
    std::size_t hash = 0;
  };

  struct Hash {
    using is_transparent = void;
    std::size_t operator()(const auto& key) const { return key.hash; }
  };

  struct Equal {
    using is_transparent = void;
    bool operator()(const GroupKey& a, const GroupKey& b) const {
      return std::ranges::equal(a.values, b.values, are_same, &OwnedValue::view, &OwnedValue::view);
    }
    bool operator()(const GroupKey& a, const View& b) const {
      return std::ranges::equal(a.values, b.values, are_same, &OwnedValue::view);
    }
  };

  explicit GroupKey(const View& view) : values(view.values.begin(), view.values.end()), hash(view.hash) {}

  Row values;
  std::size_t hash;

 private:
  static std::size_t hash_of(const Value& value) {
    if (const auto* const task = std::get_if<TaskId>(&value)) return task->low;
    if (const auto* const event = std::get_if<EventId>(&value)) return event->value;
    const FlatValue flat = flatten(value);
    return flat.has_bytes() ? absl::HashOf(absl::string_view(flat.bytes.data(), flat.bytes.size())) : flat.number;
  }

  // NaN is the same as itself.
  static bool are_same(const Value& a, const Value& b) {
    if (type_of(a) != type_of(b)) return false;
    if (type_of(a) > ValueType::kTimestamp) return a == b;
    return flatten(a).number == flatten(b).number && flatten(a).bytes == flatten(b).bytes;
  }
};

}  // namespace crosstrace::query
