// From a task to a query's joined rows.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "evaluate/related.hpp"
#include "tree/tree_scan.hpp"

namespace crosstrace::backend {

// For one task after another, on one thread.
class Joiner {
 public:
  // Takes From's tuples from within `time`.
  Joiner(const query::Plan& plan, const TimeRange& time, const Deadline& deadline, std::size_t max_rows,
         bool notes_doubt = false);
  ~Joiner();

  Result<void> join(const TaskTree& tree, query::ResultBuilder& result);

 private:
  struct Stage;

  // False if the task can have no row.
  Result<bool> prepare(const TaskTree& tree, bool needs_every_tuple);
  Result<void> observe(Stage& stage, const TaskTree& tree);
  Result<void> run_subquery(Stage& stage, const TaskTree& tree);
  const RelationGraph& graph_of(const TaskTree& tree, query::Relation relation);

  Result<bool> bind(Stage& stage, std::optional<TupleIndex> tuple);
  Result<void> probe(Stage& stage);
  Result<void> complete(std::size_t depth, query::ResultBuilder& result);
  std::span<const TupleIndex> candidates(const Stage& stage) const;
  bool may_have_lost(const Stage& stage) const;

  const query::Plan& plan_;
  const Deadline& deadline_;
  std::size_t max_rows_;
  bool notes_doubt_;                // For Require, and its subqueries.
  std::vector<Stage> stages_;       // One for each variable.
  std::vector<Stage*> row_stages_;  // Less those of Exists.
  std::vector<Value> slots_;
  std::uint64_t bindings_ = 0;

  std::array<RelationGraph, 4> graphs_;  // By relation.
  std::array<bool, 4> has_graph_{};
  std::vector<bool> follows_loss_;  // These three only if it notes doubt.
  bool is_incomplete_ = false;
  bool had_doubt_ = false;
};

}  // namespace crosstrace::backend
