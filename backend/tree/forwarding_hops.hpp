// Hops that pass a request's context on unchanged. All that is behind one names the same parent, so the edges alone do
// not show it.
#pragma once

#include <span>
#include <vector>

#include "crosstrace/backend/task_tree.hpp"

namespace crosstrace::backend {

// Puts what a `log.http` forwarded to within it, by the rule "forwarded".
void nest_in_logged_hops(std::span<Node> nodes, std::vector<Arc>& arcs);

}  // namespace crosstrace::backend
