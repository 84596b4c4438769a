// From a task to a query's joined rows.
#pragma once

#include <array>
#include <memory>

#include "evaluate/related.hpp"
#include "evaluate/sample_rates.hpp"
#include "tree/tree_scan.hpp"

namespace crosstrace::backend {

// For one task after another, on one thread.
class Joiner {
 public:
  // Takes From's tuples from within `time`.
  Joiner(const query::Plan& plan, const TimeRange& time, const Deadline& deadline, std::size_t max_rows,
         bool notes_doubt = false);
  ~Joiner();

  Result<void> join(const TaskTree& tree, query::ResultBuilder& result, const SampleRates& rates = {});
  bool has_from_tuple(const TaskTree& tree);

  // Of all the tasks so far.
  std::uint64_t rows() const { return rows_; }
  double thinnest_rate() const { return thinnest_rate_; }

 private:
  struct Stage;

  // False if the task can have no row.
  Result<bool> prepare(const TaskTree& tree, bool needs_every_tuple);
  Result<void> observe(Stage& stage, const TaskTree& tree);
  Result<void> run_subquery(Stage& stage, const TaskTree& tree);
  const RelationGraph& graph_of(const TaskTree& tree, const query::Variable& variable);

  Result<bool> bind(Stage& stage, TupleIndex tuple);
  Result<void> probe(Stage& stage);
  Result<void> complete(std::size_t depth, query::ResultBuilder& result);
  std::span<const TupleIndex> candidates(const Stage& stage) const;
  query::Weight weight_of_row();
  bool may_have_lost(const Stage& stage) const;

  const query::Plan& plan_;
  const Deadline& deadline_;
  std::size_t max_rows_;
  bool notes_doubt_;                // For Require, and its subqueries.
  std::vector<Stage> stages_;       // One for each variable.
  std::vector<Stage*> row_stages_;  // Less those of Exists.
  std::vector<Value> slots_;
  std::uint64_t bindings_ = 0;
  std::uint64_t rows_ = 0;
  double thinnest_rate_ = 1;

  TaskId task_;
  SampleRates rates_;
  std::array<RelationGraph, 8> graphs_;  // By relation, and whether it crosses links.
  std::array<bool, 8> has_graph_{};
  std::vector<bool> follows_loss_;  // These three only if it notes doubt.
  bool is_incomplete_ = false;
  bool had_doubt_ = false;
};

}  // namespace crosstrace::backend
