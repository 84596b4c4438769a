// Which of a variable's tuples happened before a given event.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "evaluate/observer.hpp"

namespace crosstrace::backend {

using TupleIndex = std::uint32_t;

// Built in one walk over a task in causal order. One thread uses it, for one task after another.
class Predecessors {
 public:
  static std::unique_ptr<Predecessors> create(query::Pick pick);
  virtual ~Predecessors() = default;

  // `tuples` are in causal order, with at most one at a node.
  virtual void build(const TaskTree& tree, std::span<const Position> tuples) = 0;

  // Each tuple once, or the one that is picked. Valid until the next call.
  virtual std::span<const TupleIndex> before(NodeIndex node) = 0;
};

}  // namespace crosstrace::backend
