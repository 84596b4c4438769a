#include "evaluate/observer.hpp"

#include <algorithm>

#include "crosstrace/internal/sampling_fields.hpp"
#include "evaluate/sample_rates.hpp"

namespace crosstrace::backend {

bool selects(const query::Variable& variable, const Shape& shape) {
  return std::ranges::any_of(variable.sources, [&](const query::Selector& source) {
    return source.names(shape.name) ||
           (shape.kind != EventKind::kPoint && (source.names_begin_of(shape.name) || source.names_end_of(shape.name)));
  });
}

Observer::Observer(const query::Variable& variable, const TimeRange& time) : variable_(variable), time_(time) {
  for (const auto& field : variable.fields) standard_.push_back(find_standard_field(field.name));
}

void Observer::observe(const TaskTree& tree, std::span<Value> slots) {
  clear();
  for (NodeIndex index = 0; index < tree.size(); ++index) {
    const std::optional<Tuple> tuple = tuple_at(tree, index);
    if (!tuple || !time_.contains(tuple->main->time)) continue;

    for (std::size_t i = 0; i < standard_.size(); ++i)
      slots[variable_.fields[i].slot] = standard_[i] ? tuple->standard(*standard_[i]) : Value();
    read_fields(tuple->begin, slots);
    read_fields(tuple->end, slots);
    keep_if_wanted({index, tuple->main->time, tuple->id, tuple->task != tree.task(), unitary_rate_of(*tuple)}, slots);
  }
}

void Observer::clear() {
  positions_.clear();
  values_.clear();
}

void Observer::add_row(const Position& position, const query::Row& row, std::span<Value> slots) {
  const std::vector<std::string>& columns = variable_.subquery->output.columns;
  for (const auto& field : variable_.fields)
    slots[field.slot] = row[std::ranges::find(columns, field.name) - columns.begin()].view();
  keep_if_wanted(position, slots);
}

void Observer::keep_if_wanted(const Position& position, std::span<const Value> slots) {
  if (!std::ranges::all_of(variable_.tuple_filters, [&](const auto& filter) { return filter.holds(slots); })) return;
  positions_.push_back(position);
  for (const auto& field : variable_.fields) values_.push_back(slots[field.slot]);
}

void Observer::load(std::optional<std::size_t> tuple, std::span<Value> slots) const {
  const std::size_t count = variable_.fields.size();
  for (std::size_t i = 0; i < count; ++i)
    slots[variable_.fields[i].slot] = tuple ? values_[*tuple * count + i] : Value();
}

const Observer::ShapeFacts& Observer::facts_of(const Shape& shape) {
  const auto [entry, added] = shapes_.try_emplace(&shape);
  ShapeFacts& facts = entry->second;
  if (!added) return facts;
  facts.unitary_rate = shape.position(kUnitaryRateKey);
  for (const query::Selector& source : variable_.sources) {
    facts.whole |= source.names(shape.name);
    facts.begin |= source.names_begin_of(shape.name);
    facts.end |= source.names_end_of(shape.name);
  }
  for (std::size_t i = 0; i < standard_.size(); ++i) {
    facts.positions.push_back(standard_[i] ? std::nullopt : shape.position(variable_.fields[i].name));
  }
  return facts;
}

// At most one, however many of a union's sources name it.
std::optional<Tuple> Observer::tuple_at(const TaskTree& tree, NodeIndex index) {
  const Node& node = tree[index];
  const Event* const named = node.event == nullptr && node.partner != kNoNode ? tree[node.partner].event : node.event;
  if (named == nullptr) return std::nullopt;
  const ShapeFacts& facts = facts_of(*named->shape);
  std::optional<Tuple> tuple;
  if (facts.whole) tuple = Tuple::at(tree, index);
  if (facts.begin && !tuple) tuple = Tuple::begin_at(tree, index);
  if (facts.end && !tuple) tuple = Tuple::end_at(tree, index);
  return tuple;
}

double Observer::unitary_rate_of(const Tuple& tuple) {
  const auto position = tuple.begin != nullptr ? facts_of(*tuple.begin->shape).unitary_rate : std::nullopt;
  return position ? rate_in(tuple.begin->values[*position]) : 0;
}

void Observer::read_fields(const Event* event, std::span<Value> slots) {
  if (event == nullptr || standard_.empty()) return;
  const auto& positions = facts_of(*event->shape).positions;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    if (positions[i] && !is_null(event->values[*positions[i]]))
      slots[variable_.fields[i].slot] = event->values[*positions[i]];
  }
}

}  // namespace crosstrace::backend
