#include "crosstrace/internal/resource_fields.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "crosstrace/internal/limits.hpp"

namespace crosstrace {
namespace {

std::vector<ResourceField> read_resource_fields() {
  const std::string attributes = environment_variable("OTEL_RESOURCE_ATTRIBUTES");
  std::vector<ResourceField> fields;
  for (const std::string_view key : {"k8s.pod.name", "k8s.namespace.name", "k8s.node.name"}) {
    std::string_view last;
    for (std::string_view member : split(attributes, ',')) {
      if (trim(take_until(member, '=')) == key) last = trim(member);
    }
    if (!last.empty()) fields.push_back({std::string(key), std::string(last)});
  }
  return fields;
}

}  // namespace

std::span<const ResourceField> resource_fields() {
  static const auto* const kFields = new auto(read_resource_fields());  // Never destroyed: events come during exit.
  return *kFields;
}

const Event& ResourceStamper::add_fields(const Event& event) {
  // A backend would refuse the whole batch for one event with too many.
  if (event.shape->kind == EventKind::kEnd || event.values.size() + fields_.size() > Limits().fields) return event;
  const auto [entry, is_new] = shapes_.try_emplace(event.shape, *event.shape);
  Shape& shape = entry->second;
  if (is_new) {
    for (const ResourceField& field : fields_) {
      if (!shape.position(field.key)) shape.keys.push_back(field.key);
    }
  }
  values_.assign(event.values.begin(), event.values.end());
  for (const std::string& key : std::span(shape.keys).subspan(values_.size()))
    values_.emplace_back(std::ranges::find(fields_, key, &ResourceField::key)->value);
  stamped_ = event;
  stamped_.shape = &shape;
  stamped_.values = values_;
  return stamped_;
}

}  // namespace crosstrace
