// Reading one record of a foreign format: lenient access to its JSON, and the fields that come of it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "crosstrace/backend/json.hpp"
#include "crosstrace/internal/event.hpp"
#include "crosstrace/internal/limits.hpp"

namespace crosstrace::backend {

// A view of a JSON value in which whatever is absent, or of another type, reads as empty.
class Json {
 public:
  Json(const json::value& value) : value_(&value) {}

  explicit operator bool() const { return !value_->is_null(); }
  const json::value& raw() const { return *value_; }

  Json operator[](std::string_view key) const;
  std::span<const json::value> items() const;
  std::span<const json::key_value_pair> members() const;
  std::string_view text() const;
  // Also from text. Exact for every 64-bit integer.
  std::optional<long double> number() const;
  std::optional<std::int64_t> integer() const;
  bool is_true() const;
  bool is_cut() const;

  // A count of `unit`s, as nanoseconds.
  std::optional<Duration> duration(Duration unit) const;
  std::optional<Timestamp> time(Duration unit) const;

 private:
  const json::value* value_;
};

// The fields of an event to be. Text is copied, so the JSON need not last.
class Fields {
 public:
  explicit Fields(EventBatch& storage) : storage_(&storage) {}

  // A key that a standard field has becomes `tag.KEY`. The first value of a key stays.
  void add(std::string_view key, const Value& value);
  // An array becomes a list of texts, and an object its JSON.
  void add_json(std::string_view key, Json value);
  void set_error(std::string_view error);
  void merge(const Fields& other);

  // Adds `event` to `into` with these fields. Past the limit they are left out, and `fieldsDropped` says how many.
  void emit(Event event, std::string_view name, EventKind kind, const Limits& limits, EventBatch& into,
            Layer layer = Layer::kApp) const;

 private:
  void put(std::string_view key, const Value& value);

  EventBatch* storage_;
  std::vector<std::pair<std::string_view, Value>> fields_;
};

}  // namespace crosstrace::backend
