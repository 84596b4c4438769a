#include "backend/tree/tree_builder.hpp"

#include <algorithm>
#include <numeric>

#include "backend/tree/tombstones.hpp"

namespace crosstrace::backend {
namespace {

// Copies of an event may differ, as when a cut file was imported and then the whole one.
auto fullness(const Event& event) {
  return std::tuple(event.time != Timestamp(), !event.process->service.empty(), event.edges.size(), event.values.size(),
                    static_cast<bool>(event.operation));
}

// Two spans with one ID, which came in different batches.
bool are_namesakes(const Event& a, const Event& b) {
  const auto differ = [](const std::string& x, const std::string& y, std::string_view unknown) {
    return x != y && x != unknown && y != unknown;
  };
  return a.shape->kind == b.shape->kind && a.shape->kind != EventKind::kPoint &&
         (differ(a.shape->name, b.shape->name, "unknown") || differ(a.process->service, b.process->service, ""));
}

auto namesake_key(EventId id, const Event& event) {
  return std::tuple<EventId, std::string_view, std::string_view>(id, event.shape->name, event.process->service);
}

}  // namespace

std::span<TaskTree> TreeBuilder::build(std::span<const Event> events) {
  if (!events.empty() && std::ranges::count(events, events.front().task, &Event::task) == std::ssize(events)) {
    events_.resize(events.size());
    std::iota(events_.begin(), events_.end(), events.data());
    trees_.resize(1);
    build(events.front().task, events_, trees_.front());
    return std::span(trees_).first(trees_.front().size() > 0 ? 1 : 0);
  }

  std::map<TaskId, std::vector<const Event*>> tasks;
  for (const Event& event : events) tasks[event.task].push_back(&event);
  if (tasks.size() == 2 && tasks.begin()->first.high == 0) {
    const std::vector<const Event*> halves = std::move(tasks.extract(tasks.begin()).mapped());
    tasks.begin()->second.insert(tasks.begin()->second.end(), halves.begin(), halves.end());
  }
  trees_.clear();
  for (auto& [task, members] : tasks) build(task, members, trees_.emplace_back());
  std::erase_if(trees_, [](const TaskTree& tree) { return tree.size() == 0; });
  return trees_;
}

[[gnu::flatten]] void TreeBuilder::build(TaskId task, std::span<const Event*> events, TaskTree& tree) {
  const auto comes_first = [](const Event* a, const Event* b) {
    return a->time != b->time ? a->time < b->time : a->id < b->id;
  };
  RuleSet rules = 0;
  for (const Event* const event : events) rules |= rules_.of(*event->shape, rules_triggered_by);
  moved_.clear();
  if (rules != 0) events = without_moved(events);  // A tombstone triggers a capture's rules.
  if (!std::ranges::is_sorted(events, comes_first)) std::ranges::sort(events, comes_first);
  tree.task_ = task;
  tree.nodes_.clear();
  tree.arcs_.clear();
  tree.broken_.clear();
  tree.derived_.clear();
  tree.nodes_.reserve(events.size());
  tree.arcs_.reserve(events.size());
  indexes_.reset(events.size());
  duplicate_ids_.clear();

  for (const Event* const event : events) add_node(*event, tree.nodes_);
  const NodeIndex reported = tree.size();
  for (NodeIndex i = 0; i < reported; ++i) link(i, tree.nodes_, tree.arcs_);
  if (rules != 0 || tree.size() > reported) infer_edges(rules, tree.nodes_, tree.arcs_);
  tree.put_in_causal_order();
  tree.index_arcs();
}

std::span<const Event*> TreeBuilder::without_moved(std::span<const Event*> events) {
  const auto is_tombstone = [](const Event* event) { return event->shape->name == kTombstoneName; };
  for (const Event* const event : events) {
    if (is_tombstone(event)) std::ranges::transform(event->edges, std::back_inserter(moved_), &Edge::from);
  }
  std::ranges::sort(moved_);
  const auto gone =
      std::ranges::remove_if(events, [&](const Event* event) { return is_tombstone(event) || has_moved(event->id); });
  return events.first(events.size() - gone.size());
}

bool TreeBuilder::has_moved(EventId id) const { return !moved_.empty() && std::ranges::binary_search(moved_, id); }

void TreeBuilder::add_node(const Event& event, std::vector<Node>& nodes) {
  NodeIndex index = index_of(event.id, nodes);
  if (const Event* const first = nodes[index].event; first != nullptr && are_namesakes(*first, event)) {
    index = duplicate_ids_.try_emplace(namesake_key(event.id, event), nodes.size()).first->second;
    if (index == nodes.size()) nodes.push_back({event.id});
  }
  Node& node = nodes[index];
  if (node.event == nullptr || fullness(event) > fullness(*node.event)) node.event = &event;
}

void TreeBuilder::link(NodeIndex index, std::vector<Node>& nodes, std::vector<Arc>& arcs) {
  const Event& event = *nodes[index].event;
  if (!duplicate_ids_.empty() && event.shape->kind == EventKind::kEnd) {
    if (const auto begin = duplicate_ids_.find(namesake_key(event.operation, event)); begin != duplicate_ids_.end()) {
      arcs.push_back({begin->second, index, EdgeKind::kNext, "duplicate-id"});
      nodes[index].partner = begin->second;
      nodes[begin->second].partner = index;
      return;
    }
  }
  for (const Edge& edge : event.edges) {
    if (!edge.from || has_moved(edge.from)) continue;
    const NodeIndex from = index_of(edge.from, nodes);
    arcs.emplace_back() = {from, index, edge.kind, edge.rule};
  }
  if (!event.operation || event.operation == event.id || has_moved(event.operation)) return;
  const NodeIndex operation = index_of(event.operation, nodes);
  if (event.shape->kind != EventKind::kEnd) {
    nodes[index].enclosing = operation;
  } else if (Node& begin = nodes[operation]; begin.event == nullptr || begin.is(EventKind::kBegin)) {
    nodes[index].partner = operation;
    if (begin.partner == kNoNode) begin.partner = index;  // After fork(), both processes may end one operation.
  }
}

NodeIndex TreeBuilder::index_of(EventId id, std::vector<Node>& nodes) {
  const NodeIndex index = indexes_.insert(id, static_cast<NodeIndex>(nodes.size()));
  if (index == nodes.size()) nodes.emplace_back().id = id;
  return index;
}

std::vector<TaskTree> build_trees(std::span<const Event> events) {
  TreeBuilder builder;
  const std::span<TaskTree> trees = builder.build(events);
  return {std::move_iterator(trees.begin()), std::move_iterator(trees.end())};
}

}  // namespace crosstrace::backend
