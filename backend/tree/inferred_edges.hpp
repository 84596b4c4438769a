// Named rules that infer edges which no metadata carried. TreeBuilder applies them; scans keep the fields they read.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "backend/tree/task_tree.hpp"
#include "backend/tree/tuple.hpp"

namespace crosstrace::backend {

// The embedded store keeps what the rules infer under this number, so it must go up whenever they come to infer
// otherwise.
inline constexpr int kInferenceVersion = 1;

// All that a scan and the tree builder need to know of one rule.
struct InferenceRule {
  // It is applied only to a task with such an event. Null if a lost report is what triggers it.
  bool (*is_triggered_by)(const Shape& shape);
  std::vector<std::string_view> fields;  // Those that it reads.
  void (*apply)(std::span<Node> nodes, std::vector<Arc>& arcs);
  // Set if its edges only lead from one end to another. They matter to a query that names an end, and to the others
  // only in a task that also has such an event.
  bool (*is_exposed_by)(const Shape& shape) = nullptr;
};

using RuleSet = std::uint32_t;  // A bit for each rule.
RuleSet rules_triggered_by(const Shape& shape);

// Adds to the carried `arcs`, and may move a node into another operation. The nodes are in any order. `rules` are those
// that their shapes trigger.
void infer_edges(RuleSet rules, std::span<Node> nodes, std::vector<Arc>& arcs);

// The fields that the rules read, which every scan must therefore keep.
std::vector<std::string_view> fields_for_inference();

// Whether a rule may add edges that matter to any query, for another reason than a lost report. It may if the shapes of
// a task's events together have both bits.
enum Triggers : std::uint8_t { kTriggers = 1, kExposes = 2, kTriggered = kTriggers | kExposes };
Triggers triggers_of(const Shape& shape);

// Whether it triggers a rule whose edges only lead from one end to another.
bool triggers_inference_at_ends(const Shape& shape);

// The rule "forwarded" nests the requests that a `log.http` hop forwarded under that hop. Such a hop passes the context
// on unchanged, so everything behind it names the same parent, and the edges alone do not show it.
extern const InferenceRule kForwardedRule;

inline bool begins(const Node& node, std::string_view name) {
  return node.is(EventKind::kBegin) && node.event->shape->name == name;
}

// The point event at `node`, or the operation that it begins, without its IDs.
inline Tuple tuple_of(std::span<const Node> nodes, const Node& node) {
  return {
      .main = node.event, .begin = node.event, .end = node.partner != kNoNode ? nodes[node.partner].event : nullptr};
}

}  // namespace crosstrace::backend
