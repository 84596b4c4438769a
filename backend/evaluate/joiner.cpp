#include "evaluate/joiner.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>
#include <xxhash.h>

#include "crosstrace/internal/sampling_fields.hpp"

namespace crosstrace::backend {
namespace {

using query::Variable;

constexpr std::uint64_t kRowsBetweenDeadlineChecks = 1 << 14;
constexpr double kHeaviest = 1e12;

// An Exists that asks nothing more of its tuples needs only one of them.
std::unique_ptr<Related> related_for(const Variable& variable) {
  const bool needs_one = variable.exists_slot && variable.row_filters.empty();
  return Related::create(needs_one ? query::Pick::kFirst : variable.pick, variable.count);
}

}  // namespace

struct Joiner::Stage {
  const Variable& variable;
  Observer observer;
  std::unique_ptr<Related> related;
  std::unique_ptr<Joiner> subquery;
  std::vector<query::Row> subquery_rows{};

  NodeIndex bound = kNoNode;  // Where its tuple in the current row stands.
  const Position* position = nullptr;
  bool is_doubtful = false;  // It, or an Exists that hangs on it, found nothing where a report may have been lost.
};

Joiner::Joiner(const query::Plan& plan, const TimeRange& time, const Deadline& deadline, std::size_t max_rows,
               bool notes_doubt)
    : plan_(plan),
      deadline_(deadline),
      max_rows_(max_rows),
      notes_doubt_(notes_doubt || plan.doubt_slot),
      slots_(plan.slots) {
  stages_.reserve(plan.variables.size());
  for (const Variable& variable : plan.variables) {
    stages_.push_back({variable,
                       {variable, stages_.empty() ? time : TimeRange()},
                       related_for(variable),
                       variable.subquery
                           ? std::make_unique<Joiner>(*variable.subquery, TimeRange(), deadline, max_rows, notes_doubt_)
                           : nullptr});
    if (!variable.exists_slot) row_stages_.push_back(&stages_.back());
  }
}

Joiner::~Joiner() = default;

Result<void> Joiner::join(const TaskTree& tree, query::ResultBuilder& result, const SampleRates& rates) {
  task_ = tree.task();
  rates_ = rates;
  const Result<bool> has_rows = prepare(tree, false);
  if (!has_rows) return has_rows.error();
  Stage& from = stages_.front();
  for (TupleIndex tuple = 0; *has_rows && tuple < from.observer.positions().size(); ++tuple) {
    if (from.observer.positions()[tuple].is_linked) continue;
    const Result<bool> passes = bind(from, tuple);
    if (!passes) return passes.error();
    if (auto added = *passes ? complete(1, result) : Result<void>(); !added) return added;
  }
  return {};
}

bool Joiner::has_from_tuple(const TaskTree& tree) {
  Observer& from = stages_.front().observer;
  from.observe(tree, slots_);
  return !from.positions().empty();
}

Result<bool> Joiner::prepare(const TaskTree& tree, bool needs_every_tuple) {
  for (Stage& stage : stages_) {
    if (auto observed = observe(stage, tree); !observed) return observed.error();
    const bool is_needed =
        &stage == &stages_.front() || (!needs_every_tuple && !stage.variable.is_left && !stage.variable.exists_slot);
    if (is_needed && stage.observer.positions().empty()) return false;
  }
  has_graph_ = {};
  for (Stage& stage : std::span(stages_).subspan(1))
    stage.related->build(tree, graph_of(tree, stage.variable), stage.observer.positions());
  if (!notes_doubt_) return true;

  follows_loss_.assign(tree.size(), false);
  is_incomplete_ = false;
  for (NodeIndex node = 0; node < tree.size(); ++node) {
    follows_loss_[node] = tree[node].event == nullptr;
    tree.for_each_cause(node, true, [&](NodeIndex cause) {
      if (follows_loss_[cause]) follows_loss_[node] = true;
    });
    is_incomplete_ |=
        tree[node].event == nullptr || (tree[node].is(EventKind::kBegin) && tree[node].partner == kNoNode);
  }
  return true;
}

Result<void> Joiner::observe(Stage& stage, const TaskTree& tree) {
  if (stage.subquery) return run_subquery(stage, tree);
  stage.observer.observe(tree, slots_);
  return {};
}

// It is answered for each of its From tuples alone, and its rows stand where that does.
Result<void> Joiner::run_subquery(Stage& stage, const TaskTree& tree) {
  stage.observer.clear();
  stage.subquery_rows.clear();
  Joiner& inner = *stage.subquery;
  const Result<bool> has_rows = inner.prepare(tree, true);
  if (!has_rows) return has_rows.error();
  Stage& from = inner.stages_.front();
  for (TupleIndex tuple = 0; *has_rows && tuple < from.observer.positions().size(); ++tuple) {
    const Result<bool> passes = inner.bind(from, tuple);
    if (!passes) return passes.error();
    if (!*passes) continue;
    inner.had_doubt_ = false;
    query::ResultBuilder answer(inner.plan_.output, max_rows_);
    if (auto added = inner.complete(1, answer); !added) return added;
    query::Table table = answer.finish();
    Position position = from.observer.positions()[tuple];
    position.is_doubtful = inner.had_doubt_;
    // The text of a row stays where it is when the row moves.
    for (query::Row& row : table.rows) {
      stage.observer.add_row(position, stage.subquery_rows.emplace_back(std::move(row)), slots_);
    }
    if (stage.subquery_rows.size() > max_rows_) {
      return Error{
          fmt::format("the subquery of {} has more than {} rows in one task (narrow it, or raise --max-groups)",
                      stage.variable.name, max_rows_),
          kOverLimit};
    }
  }
  return {};
}

const RelationGraph& Joiner::graph_of(const TaskTree& tree, const Variable& variable) {
  const std::size_t index = 2 * static_cast<std::size_t>(variable.relation) + (variable.crosses_links ? 1 : 0);
  if (!std::exchange(has_graph_[index], true)) graphs_[index].build(tree, variable.relation, variable.crosses_links);
  return graphs_[index];
}

// Puts a tuple, or nulls for kNoTuple, into the row. False if the row then fails a condition.
Result<bool> Joiner::bind(Stage& stage, TupleIndex tuple) {
  if (++bindings_ % kRowsBetweenDeadlineChecks == 0) {
    if (auto going = deadline_.check(); !going) return going.error();
  }
  stage.observer.load(tuple, slots_);
  stage.position = tuple != kNoTuple ? &stage.observer.positions()[tuple] : nullptr;
  stage.bound = tuple != kNoTuple ? stage.position->node : kNoNode;
  stage.is_doubtful = tuple != kNoTuple ? stage.position->is_doubtful : may_have_lost(stage);
  for (const std::size_t index : stage.variable.probes) {
    if (auto probed = probe(stages_[index]); !probed) return probed.error();
    stage.is_doubtful |= stages_[index].is_doubtful;
  }
  return std::ranges::all_of(stage.variable.row_filters, [this](const auto& filter) { return filter.holds(slots_); });
}

Result<void> Joiner::probe(Stage& stage) {
  bool is_found = false;
  bool is_doubtful = false;
  Result<bool> passes = false;
  if (const NodeIndex other = stages_[stage.variable.other].bound; other != kNoNode) {
    stage.related->visit_while(other, [&](TupleIndex tuple) {
      passes = bind(stage, tuple);
      is_found = passes && *passes;
      is_doubtful = stage.is_doubtful || (is_doubtful && !is_found);
      return passes && !is_found;
    });
  }
  if (!passes) return passes.error();
  slots_[stage.variable.exists_slot.value()] = is_found;
  stage.is_doubtful = is_doubtful || (!is_found && may_have_lost(stage));
  return {};
}

// Goes on to every way of completing the row.
Result<void> Joiner::complete(std::size_t depth, query::ResultBuilder& result) {
  if (depth == row_stages_.size()) {
    const bool is_doubtful = notes_doubt_ && std::ranges::any_of(row_stages_, &Stage::is_doubtful);
    had_doubt_ |= is_doubtful;
    if (plan_.doubt_slot) slots_[*plan_.doubt_slot] = is_doubtful;
    ++rows_;
    return result.add(slots_, weight_of_row());
  }
  Stage& stage = *row_stages_[depth];
  const auto go_on = [&](TupleIndex tuple) -> Result<void> {
    const Result<bool> passes = bind(stage, tuple);
    if (!passes) return passes.error();
    return *passes ? complete(depth + 1, result) : Result<void>();
  };
  const std::span<const TupleIndex> tuples = candidates(stage);
  if (tuples.empty() && stage.variable.is_left) return go_on(kNoTuple);
  for (const TupleIndex tuple : tuples) {
    if (auto added = go_on(tuple); !added) return added;
  }
  return {};
}

// One over the chance that the row was kept. A fraction is rounded up or down by lot, so that weights stay whole.
query::Weight Joiner::weight_of_row() {
  const Position& from = *stages_.front().position;
  const bool stands_alone = from.unitary_rate > 0 && stages_.size() == 1;
  double rate = rates_.tail * (stands_alone ? 1 : rates_.head);
  for (const Stage* const stage : row_stages_) {
    if (stage->position != nullptr && stage->position->unitary_rate > 0) rate *= stage->position->unitary_rate;
  }
  thinnest_rate_ = std::min(thinnest_rate_, rate);
  if (!plan_.is_weighted || rate == 1) return {};

  const std::uint64_t unit = stands_alone && rates_.tail == 1 ? from.id.value : task_.low;
  const double weight = std::min(1 / rate, kHeaviest);
  const bool rounds_up = falls_within(XXH3_64bits_withSeed(&unit, sizeof unit, 1), weight - std::floor(weight));
  return {static_cast<std::uint64_t>(weight) + (rounds_up ? 1 : 0), unit};
}

std::span<const TupleIndex> Joiner::candidates(const Stage& stage) const {
  const NodeIndex other = stages_[stage.variable.other].bound;
  return other != kNoNode ? stage.related->to(other) : std::span<const TupleIndex>();
}

// A lost report is known only from what follows it, so one that came later could be anywhere.
bool Joiner::may_have_lost(const Stage& stage) const {
  const NodeIndex other = stages_[stage.variable.other].bound;
  if (!notes_doubt_ || other == kNoNode) return false;
  return stage.variable.relation == query::Relation::kBefore ? follows_loss_[other] : is_incomplete_;
}

}  // namespace crosstrace::backend
