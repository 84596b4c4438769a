// Edges that no metadata carried, each from a named rule.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "crosstrace/backend/task_tree.hpp"

namespace crosstrace::backend {

// Adds to the carried `arcs`, and may move a node into another operation. The nodes are in any order.
void infer_edges(std::span<Node> nodes, std::vector<Arc>& arcs);

// The fields that the rules read, which every scan must therefore keep.
std::span<const std::string_view> fields_for_inference();
// Whether a rule may add edges to a task that has such an event, for any other reason than a lost report.
bool invites_inference(const Shape& shape);

}  // namespace crosstrace::backend
