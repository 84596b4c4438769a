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

Observer::Observer(const query::Variable& variable, const TimeRange& time)
    : variable_(variable), time_(time), nulls_(variable.fields.size()) {
  for (std::size_t i = 0; i < variable.fields.size(); ++i) {
    if (const auto standard = find_standard_field(variable.fields[i].name)) standard_.emplace_back(i, *standard);
  }
}

[[gnu::flatten]] void Observer::observe(const TaskTree& tree, std::span<Value> slots) {
  clear();
  for (NodeIndex index = 0; index < tree.size(); ++index) {
    const Node& node = tree[index];
    const Event* const named = node.event != nullptr ? node.event : tree.partner_of(node);
    if (named == nullptr) continue;
    const ShapeFacts& facts = facts_of(*named->shape);
    // At most one, however many of a union's sources name it.
    const auto take = [&](const std::optional<Tuple>& tuple) {
      if (tuple && time_.contains(tuple->main->time)) {
        add(tree, index, *tuple);
        drop_last_unless_wanted(slots);
      }
      return tuple.has_value();
    };
    if (facts.whole && take(Tuple::at(tree, index))) continue;
    if (facts.begin && take(Tuple::begin_at(tree, index))) continue;
    if (facts.end) take(Tuple::end_at(tree, index));
  }
}

void Observer::clear() { positions_.clear(); }

void Observer::add(const TaskTree& tree, NodeIndex index, const Tuple& tuple) {
  const std::span<Value> values = add_values();
  Position& position = positions_.emplace_back();
  position.node = index;
  position.time = tuple.main->time;
  position.id = tuple.id;
  position.is_linked = tuple.task != tree.task();
  for (const auto& [place, field] : standard_) values[place] = tuple.standard(field);
  for (const Event* const event : {tuple.begin, tuple.end}) {
    if (event == nullptr) continue;
    const ShapeFacts& facts = facts_of(*event->shape);
    for (const auto& [place, own] : facts.fields) {
      if (!is_null(event->values[own])) values[place] = event->values[own];
    }
    if (event == tuple.begin && facts.unitary_rate) position.unitary_rate = rate_in(event->values[*facts.unitary_rate]);
  }
}

void Observer::add_row(const Position& position, const query::Row& row, std::span<Value> slots) {
  const std::vector<std::string>& columns = variable_.subquery->output.columns;
  const std::span<Value> values = add_values();
  positions_.push_back(position);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = row[std::ranges::find(columns, variable_.fields[i].name) - columns.begin()].view();
  drop_last_unless_wanted(slots);
}

// Nulls, for the tuple that is added next.
std::span<Value> Observer::add_values() {
  const std::size_t first = positions_.size() * nulls_.size();
  if (values_.size() < first + nulls_.size()) values_.resize(first + nulls_.size());
  const std::span<Value> values(values_.data() + first, nulls_.size());
  for (Value& value : values) value.emplace<Null>();
  return values;
}

void Observer::drop_last_unless_wanted(std::span<Value> slots) {
  if (variable_.tuple_filters.empty()) return;
  load(static_cast<TupleIndex>(positions_.size() - 1), slots);
  if (!std::ranges::all_of(variable_.tuple_filters, [&](const auto& filter) { return filter.holds(slots); }))
    positions_.pop_back();
}

const Observer::ShapeFacts& Observer::facts_of(const Shape& shape) {
  return shapes_.of(shape, [this](const Shape& each) { return work_out(each); });
}

[[gnu::noinline]] Observer::ShapeFacts Observer::work_out(const Shape& shape) const {
  ShapeFacts facts{.unitary_rate = shape.position(kUnitaryRateKey)};
  for (const query::Selector& source : variable_.sources) {
    facts.whole |= source.names(shape.name);
    facts.begin |= source.names_begin_of(shape.name);
    facts.end |= source.names_end_of(shape.name);
  }
  for (std::size_t i = 0; i < variable_.fields.size(); ++i) {
    const std::string& name = variable_.fields[i].name;
    if (const auto own = shape.position(name); own && !find_standard_field(name)) facts.fields.emplace_back(i, *own);
  }
  return facts;
}

}  // namespace crosstrace::backend
