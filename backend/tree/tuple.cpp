#include "crosstrace/backend/tuple.hpp"

#include "crosstrace/internal/flat_value.hpp"

namespace crosstrace::backend {
namespace {

const Event* partner_of(const TaskTree& tree, const Node& node) {
  return node.partner != kNoNode ? tree[node.partner].event : nullptr;
}

}  // namespace

std::optional<Tuple> Tuple::at(const TaskTree& tree, NodeIndex index) {
  const Node& node = tree[index];
  // An end that names no begin is all that there is of its operation.
  if (node.is(EventKind::kEnd)) return node.partner == kNoNode ? end_at(tree, index) : std::nullopt;
  const Event* const end = partner_of(tree, node);
  if (node.event == nullptr && end == nullptr) return std::nullopt;
  const Event* const main = node.event != nullptr ? node.event : end;
  return Tuple{tree.task_of(*main), node.id, main, node.event, end, node.is(EventKind::kBegin) && end == nullptr};
}

std::optional<Tuple> Tuple::begin_at(const TaskTree& tree, NodeIndex index) {
  const Node& node = tree[index];
  if (!node.is(EventKind::kBegin)) return std::nullopt;
  return Tuple{tree.task_of(*node.event), node.id, node.event, node.event};
}

std::optional<Tuple> Tuple::end_at(const TaskTree& tree, NodeIndex index) {
  const Node& node = tree[index];
  if (!node.is(EventKind::kEnd)) return std::nullopt;
  return Tuple{tree.task_of(*node.event), node.id, node.event, partner_of(tree, node), node.event};
}

std::optional<Duration> Tuple::duration() const {
  if (begin == nullptr || end == nullptr) return std::nullopt;
  return end->time - begin->time;
}

Value Tuple::error() const {
  const Value given = field(kErrorKey);
  return is_null(given) && unfinished ? Value("unfinished") : given;
}

Value Tuple::standard(StandardField field) const {
  switch (field) {
    case StandardField::kTask: return task;
    case StandardField::kId: return id;
    case StandardField::kName: return main->shape->name;
    case StandardField::kLayer: return to_string(main->shape->layer);
    case StandardField::kTimestamp: return main->time;
    case StandardField::kDuration: return duration() ? Value(*duration()) : Value();
    case StandardField::kError: return error();
    default: return main->process->field(field);
  }
}

Value Tuple::field(std::string_view key) const {
  const Value at_end = end != nullptr ? end->field(key) : Value();
  return is_null(at_end) && begin != nullptr ? begin->field(key) : at_end;
}

std::vector<std::pair<std::string_view, Value>> Tuple::fields() const {
  std::vector<std::pair<std::string_view, Value>> all;
  for (const Event* const event : {begin, end}) {
    if (event == nullptr) continue;
    for (const std::string& key : event->shape->keys) {
      const bool listed = event == end && begin != nullptr && begin->shape->position(key);
      if (const Value value = field(key); !listed && key != kErrorKey && !is_null(value)) all.emplace_back(key, value);
    }
  }
  return all;
}

}  // namespace crosstrace::backend
