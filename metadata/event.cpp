#include "crosstrace/internal/event.hpp"

#include <algorithm>
#include <array>

#include <absl/hash/hash.h>

#include "crosstrace/internal/flat_value.hpp"

namespace crosstrace {
namespace {

constexpr std::array<std::string_view, 11> kStandardFields{
    "task", "id", "name", "layer", "timestamp", "host", "service", "pid", "procName", "duration", kErrorKey};

}  // namespace

std::optional<std::size_t> Shape::position(std::string_view key) const {
  const auto found = std::ranges::find(keys, key);
  if (found == keys.end()) return std::nullopt;
  return found - keys.begin();
}

Value Event::field(std::string_view key) const {
  const auto position = shape->position(key);
  return position ? values[*position] : Value();
}

Value Process::field(StandardField which) const {
  switch (which) {
    case StandardField::kHost: return text_or_null(host);
    case StandardField::kService: return text_or_null(service);
    case StandardField::kPid: return pid != 0 ? Value(pid) : Value();
    case StandardField::kProcName: return text_or_null(name);
    default: return {};
  }
}

std::span<const std::string_view> standard_field_names() { return kStandardFields; }

std::optional<StandardField> find_standard_field(std::string_view name) {
  const auto* const found = std::ranges::find(kStandardFields, name);
  if (found == kStandardFields.end()) return std::nullopt;
  return static_cast<StandardField>(found - kStandardFields.begin());
}

std::string own_field_key(std::string_view key) {
  return std::string(find_standard_field(key) ? "tag." : "").append(key);
}

std::string cut_and_mark(std::string_view text, std::size_t limit) {
  constexpr std::string_view kMark = "…[cut]";
  if (text.size() <= limit) return std::string(text);
  std::size_t end = limit - std::min(limit, kMark.size());
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // Not within a character.
  return std::string(text.substr(0, end)).append(kMark);
}

std::size_t EventBatch::Hash::operator()(const Shape& shape) const {
  return absl::HashOf(shape.name, shape.layer, shape.kind, shape.keys);
}

std::size_t EventBatch::Hash::operator()(const Process& process) const {
  return absl::HashOf(process.host, process.service, process.name, process.pid);
}

std::vector<const Shape*> EventBatch::shapes() const {
  std::vector<const Shape*> all;
  for (const Shape& shape : shapes_) all.push_back(&shape);
  return all;
}

std::string_view EventBatch::keep(std::string_view text) {
  const std::span<char> copy = allocate<char>(text.size());
  std::ranges::copy(text, copy.begin());
  return {copy.data(), copy.size()};
}

[[gnu::flatten]] void EventBatch::add(const Event& event) {
  const std::span<Edge> edges = allocate<Edge>(event.edges.size());
  for (std::size_t i = 0; i < edges.size(); ++i) {
    edges[i] = event.edges[i];
    edges[i].rule = keep(edges[i].rule);
  }
  const std::span<Value> values = allocate<Value>(event.values.size());
  std::ranges::copy(event.values, values.begin());
  for (Value& value : values) {
    if (auto* const text = std::get_if<std::string_view>(&value)) *text = keep(*text);
    if (auto* const list = std::get_if<ListView>(&value)) list->packed = keep(list->packed);
  }
  Event& copy = events.emplace_back(event);
  copy.edges = edges;
  copy.values = values;
}

void EventBatch::clear() {
  events.clear();
  dropped.clear();
  memory_->release();
}

}  // namespace crosstrace
