#include "backend/store/embedded/seal_inference.hpp"

#include <algorithm>

#include "backend/tree/inferred_edges.hpp"

namespace crosstrace::backend {
namespace {

std::set<std::string> fields_to_unpack() {
  std::set<std::string> fields;
  for (const std::string_view key : fields_for_inference()) fields.emplace(key);
  for (const std::string_view key : convention_keys()) fields.emplace(key);
  return fields;
}

}  // namespace

SealInference::SealInference(const RecentBatches& batches, const Names& names)
    : batches_(batches), names_(names), fields_(names, fields_to_unpack()) {
  for (const NumberedShape* const shape : names.shapes) triggers_.push_back(triggers_of(*shape->shape));
}

bool SealInference::add_causes(std::span<const RecentFragment> fragments, Steps& steps) {
  unsigned triggers = 0;
  for (const Step& step : steps.all) triggers |= triggers_[step.shape->number];
  if (triggers != kTriggered) return false;
  events_.clear();
  for (const RecentFragment& fragment : fragments)
    batches_[fragment.batch]->unpack(fragment.place, names_, fields_, events_);
  const std::span<const TaskTree> trees = trees_.build(events_.events);
  if (trees.size() != 1) return false;
  const TaskTree& tree = trees.front();
  if (tree.size() != steps.all.size() || !tree.broken_arcs().empty() || !note_nesting(tree)) return false;

  causes_.clear();
  for (StepIndex index = 0; index < steps.all.size(); ++index) {
    Step& step = steps.all[index];
    const std::span<const Reference> own = steps.causes_of(step);
    step.first_cause = static_cast<std::uint32_t>(causes_.size());
    causes_.insert(causes_.end(), own.begin(), own.end());
    for (const Arc& arc : tree.arcs_to(nodes_[index])) {
      const EventId cause = tree[arc.from].id;
      if (cause == enclosing_[index] || (!arc.rule.empty() && std::ranges::count(own, cause, &Reference::id) == 0))
        causes_.push_back({cause});
    }
    step.end_cause = static_cast<std::uint32_t>(causes_.size());
  }
  std::swap(steps.causes, causes_);
  return true;
}

// False if a node is a placeholder, or was moved into an operation that has no edge to it.
bool SealInference::note_nesting(const TaskTree& tree) {
  nodes_.resize(tree.size());
  enclosing_.assign(tree.size(), {});
  for (NodeIndex index = 0; index < tree.size(); ++index) {
    const Node& node = tree[index];
    if (node.event == nullptr) return false;
    nodes_[step_of(node)] = index;
    if (node.enclosing == kNoNode || tree[node.enclosing].id == node.event->operation) continue;
    if (std::ranges::count(tree.arcs_to(index), node.enclosing, &Arc::from) == 0) return false;
    enclosing_[step_of(node)] = tree[node.enclosing].id;
  }
  return true;
}

}  // namespace crosstrace::backend
