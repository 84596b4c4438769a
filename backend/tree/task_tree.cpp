#include "crosstrace/backend/task_tree.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include <absl/container/flat_hash_map.h>

#include "tree/inferred_edges.hpp"

namespace crosstrace::backend {
namespace {

// Copies of an event may differ, as when a cut file was imported and then the whole one.
auto fullness(const Event& event) {
  return std::tuple(event.time != Timestamp(), !event.process->service.empty(), event.edges.size(),
                    event.values.size());
}

// Two spans with one ID, which came in different batches.
bool are_namesakes(const Event& a, const Event& b) {
  const auto differ = [](const std::string& x, const std::string& y, std::string_view unknown) {
    return x != y && x != unknown && y != unknown;
  };
  return a.shape->kind == b.shape->kind && a.shape->kind != EventKind::kPoint &&
         (differ(a.shape->name, b.shape->name, "unknown") || differ(a.process->service, b.process->service, ""));
}

// Turns IDs into indexes, and makes a placeholder for each ID that has no event.
class Linker {
 public:
  explicit Linker(std::vector<Node>& nodes) : nodes_(nodes) {}

  void add_events(std::span<const Event* const> events) {
    nodes_.reserve(events.size());
    indexes_.reserve(events.size());
    for (const Event* const event : events) {
      NodeIndex index = index_of(event->id);
      if (const Event* const first = nodes_[index].event; first != nullptr && are_namesakes(*first, *event)) {
        index = namesakes_.try_emplace(namesake_key(event->id, *event), nodes_.size()).first->second;
        if (index == nodes_.size()) nodes_.push_back({event->id});
      }
      Node& node = nodes_[index];
      if (node.event == nullptr || fullness(*event) > fullness(*node.event)) node.event = event;
    }
  }

  void link(NodeIndex index, std::vector<Arc>& arcs) {
    const Event& event = *nodes_[index].event;
    if (const auto begin = namesakes_.find(namesake_key(event.operation, event));
        begin != namesakes_.end() && event.shape->kind == EventKind::kEnd) {
      arcs.push_back({begin->second, index, EdgeKind::kNext, "duplicate-id"});
      nodes_[index].partner = begin->second;
      nodes_[begin->second].partner = index;
      return;
    }
    for (const Edge& edge : event.edges) {
      if (edge.from) arcs.push_back({index_of(edge.from), index, edge.kind, edge.rule});
    }
    if (!event.operation || event.operation == event.id) return;
    const NodeIndex operation = index_of(event.operation);
    if (event.shape->kind != EventKind::kEnd) {
      nodes_[index].enclosing = operation;
    } else if (Node& begin = nodes_[operation]; begin.event == nullptr || begin.is(EventKind::kBegin)) {
      nodes_[index].partner = operation;
      if (begin.partner == kNoNode) begin.partner = index;  // After fork(), both processes may end one operation.
    }
  }

 private:
  using NamesakeKey = std::tuple<EventId, std::string_view, std::string_view>;

  static NamesakeKey namesake_key(EventId id, const Event& event) {
    return {id, event.shape->name, event.process->service};
  }

  NodeIndex index_of(EventId id) {
    const auto [entry, added] = indexes_.try_emplace(id.value, nodes_.size());
    if (added) nodes_.push_back({id});
    return entry->second;
  }

  std::vector<Node>& nodes_;
  absl::flat_hash_map<std::uint64_t, NodeIndex> indexes_;
  std::map<NamesakeKey, NodeIndex> namesakes_;  // All but the first with each ID, which others then mean by it.
};

bool is_paired_end(const Node& node) { return node.is(EventKind::kEnd) && node.partner != kNoNode; }

// Each node's place in a causal order: the reverse of that in which a depth-first search finishes them. The search
// starts from the earliest nodes, so the edge that it finds to close a cycle is the one that leads back in time.
std::vector<NodeIndex> causal_ranks(std::span<const Node> nodes, std::span<const Arc> arcs) {
  std::vector<std::pair<NodeIndex, NodeIndex>> steps;
  for (const Arc& arc : arcs) steps.emplace_back(arc.from, arc.to);
  for (NodeIndex i = 0; i < nodes.size(); ++i) {
    if (is_paired_end(nodes[i])) steps.emplace_back(nodes[i].partner, i);
  }
  std::sort(steps.begin(), steps.end());
  std::vector<std::uint32_t> next_step(nodes.size(), 0);
  for (auto step = static_cast<std::uint32_t>(steps.size()); step-- > 0;) next_step[steps[step].first] = step;

  std::vector<NodeIndex> ranks(nodes.size());
  std::vector<bool> seen(nodes.size());
  auto rank = static_cast<NodeIndex>(nodes.size());
  std::vector<NodeIndex> path;
  for (NodeIndex root = 0; root < nodes.size(); ++root) {
    if (!seen[root]) path.push_back(root);
    while (!path.empty()) {
      const NodeIndex node = path.back();
      seen[node] = true;
      if (std::uint32_t& step = next_step[node]; step < steps.size() && steps[step].first == node) {
        if (const NodeIndex successor = steps[step++].second; !seen[successor]) path.push_back(successor);
      } else {
        ranks[node] = --rank;
        path.pop_back();
      }
    }
  }
  return ranks;
}

}  // namespace

TaskTree::TaskTree(TaskId task, std::vector<const Event*> events) : task_(task) {
  std::ranges::sort(events, {}, [](const Event* event) { return std::pair(event->time, event->id); });
  {
    Linker linker(nodes_);
    linker.add_events(events);
    arcs_.reserve(events.size());
    for (NodeIndex i = 0, reported = size(); i < reported; ++i) linker.link(i, arcs_);
  }
  infer_edges(nodes_, arcs_);
  put_in_causal_order();
  index_arcs();
}

void TaskTree::put_in_causal_order() {
  // Time order, which the nodes are in, is most often causal order already.
  bool ordered = std::ranges::all_of(arcs_, [](const Arc& arc) { return arc.from < arc.to; });
  for (NodeIndex i = 0; ordered && i < size(); ++i) ordered = !is_paired_end(nodes_[i]) || nodes_[i].partner < i;
  if (ordered) return;

  const std::vector<NodeIndex> ranks = causal_ranks(nodes_, arcs_);
  const auto moved = [&](NodeIndex index) { return index == kNoNode ? kNoNode : ranks[index]; };
  std::vector<Node> nodes(size());
  for (NodeIndex i = 0; i < size(); ++i) {
    const Node& node = nodes_[i];
    nodes[ranks[i]] = {node.id, node.event, moved(node.partner), moved(node.enclosing)};
    if (is_paired_end(node) && ranks[node.partner] > ranks[i]) broken_.push_back({ranks[node.partner], ranks[i]});
  }
  nodes_ = std::move(nodes);
  for (Arc& arc : arcs_) {
    arc = {ranks[arc.from], ranks[arc.to], arc.kind, arc.rule};
    if (arc.from >= arc.to) broken_.push_back(arc);
  }
  std::erase_if(arcs_, [](const Arc& arc) { return arc.from >= arc.to; });
}

void TaskTree::index_arcs() {
  // Of two edges between the same events, a carried one stays rather than an inferred one.
  const auto order = [](const Arc& arc) { return std::tie(arc.to, arc.from, arc.rule, arc.kind); };
  if (!std::ranges::is_sorted(arcs_, {}, order)) std::ranges::sort(arcs_, {}, order);
  arcs_.erase(std::unique(arcs_.begin(), arcs_.end(),
                          [](const Arc& a, const Arc& b) { return a.from == b.from && a.to == b.to; }),
              arcs_.end());

  first_arc_.assign(size() + 1, 0);
  for (const Arc& arc : arcs_) ++first_arc_[arc.to + 1];
  std::partial_sum(first_arc_.begin(), first_arc_.end(), first_arc_.begin());
}

std::vector<TaskTree> build_trees(std::span<const Event> events) {
  std::vector<TaskTree> trees;
  if (!events.empty() && std::ranges::count(events, events.front().task, &Event::task) == std::ssize(events)) {
    std::vector<const Event*> all(events.size());
    std::iota(all.begin(), all.end(), events.data());
    trees.emplace_back(events.front().task, std::move(all));
    return trees;
  }

  std::map<TaskId, std::vector<const Event*>> tasks;
  for (const Event& event : events) tasks[event.task].push_back(&event);
  if (tasks.size() == 2 && tasks.begin()->first.high == 0) {
    const std::vector<const Event*> halves = std::move(tasks.extract(tasks.begin()).mapped());
    tasks.begin()->second.insert(tasks.begin()->second.end(), halves.begin(), halves.end());
  }
  trees.reserve(tasks.size());
  for (auto& [task, members] : tasks) trees.emplace_back(task, std::move(members));
  return trees;
}

}  // namespace crosstrace::backend
