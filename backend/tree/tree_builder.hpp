// Builds task trees from unordered events. scan_trees() and build_trees() call it.
#pragma once

#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "backend/tree/id_table.hpp"
#include "backend/tree/inferred_edges.hpp"
#include "backend/tree/shape_cache.hpp"
#include "backend/tree/task_tree.hpp"

namespace crosstrace::backend {

// For one task after another, on one thread. It keeps its memory, and the events' shapes must outlive it.
class TreeBuilder {
 public:
  // As build_trees(). They last until the next call.
  std::span<TaskTree> build(std::span<const Event> events);

 private:
  using DuplicateIdKey = std::tuple<EventId, std::string_view, std::string_view>;

  void build(TaskId task, std::span<const Event*> events, TaskTree& tree);
  // Leaves out tombstones, and what stitching has moved to other tasks.
  std::span<const Event*> without_moved(std::span<const Event*> events);
  bool has_moved(EventId id) const;
  void add_node(const Event& event, std::vector<Node>& nodes);
  void link(NodeIndex index, std::vector<Node>& nodes, std::vector<Arc>& arcs);
  // It makes a placeholder for an ID that has no node.
  NodeIndex index_of(EventId id, std::vector<Node>& nodes);

  std::vector<TaskTree> trees_;
  std::vector<const Event*> events_;
  ShapeCache<RuleSet> rules_;
  std::vector<EventId> moved_;  // In order.
  IdTable indexes_;
  std::map<DuplicateIdKey, NodeIndex> duplicate_ids_;  // All but the first with each ID, which others then mean by it.
};

}  // namespace crosstrace::backend
