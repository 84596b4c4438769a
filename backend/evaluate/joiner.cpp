#include "backend/evaluate/joiner.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>
#include <xxhash.h>

#include "base/error_code.hpp"
#include "crosstrace/internal/sampling_fields.hpp"

namespace crosstrace::backend {
namespace {

using query::Variable;

constexpr double kHeaviest = 1e12;

// An Exists that asks nothing more of its tuples needs only one of them, unless that one may be in doubt.
std::unique_ptr<RelationIndex> related_for(const Variable& variable, bool notes_doubt) {
  const bool needs_one =
      variable.exists_slot && variable.row_filters.empty() && !(notes_doubt && !variable.tuple_filters.empty());
  return RelationIndex::create(needs_one ? query::Pick::kFirst : variable.pick, variable.count);
}

Doubt either(Doubt first, Doubt second) { return first.empty() ? second : first; }

}  // namespace

struct Joiner::Stage {
  const Variable& variable;
  TupleCollector collector;
  std::unique_ptr<RelationIndex> related;
  std::unique_ptr<Joiner> subquery;
  std::optional<VariableDoubts> doubts{};
  std::vector<query::Row> subquery_rows{};
  Doubt doubt_of_subquery{};  // In this task.

  NodeIndex bound = kNoNode;  // Where its tuple in the current row stands.
  const Position* position = nullptr;
  Doubt doubt{};  // Why the whole trace might not have that tuple in the row.
};

Joiner::Joiner(const query::Plan& plan, const TimeRange& time, const Deadline& deadline, std::size_t max_rows,
               const SourceEvidence* evidence)
    : plan_(plan),
      deadline_(deadline),
      max_rows_(max_rows),
      evidence_(evidence),
      slots_(plan.slots),
      doubts_(plan.slots) {
  stages_.reserve(plan.variables.size());
  for (const Variable& variable : plan.variables) {
    const auto may_be_wanted = [this, index = stages_.size()](const Position& tuple) {
      Doubt ignored;
      load_doubts(stages_[index], &tuple);
      return may_pass(stages_[index].variable.tuple_filters, ignored);
    };
    Stage& stage = stages_.emplace_back(Stage{
        variable,
        {variable, stages_.empty() ? time : TimeRange(),
         evidence != nullptr ? TupleCollector::Keeps(may_be_wanted) : nullptr},
        related_for(variable, evidence != nullptr),
        variable.subquery ? std::make_unique<Joiner>(*variable.subquery, TimeRange(), deadline, max_rows, evidence)
                          : nullptr});
    if (evidence != nullptr) stage.doubts.emplace(variable, plan, *evidence);
    if (!variable.exists_slot) row_stages_.push_back(&stage);
  }
}

Joiner::~Joiner() = default;

Result<void> Joiner::join(const TaskTree& tree, query::ResultBuilder& result, const SampleRates& rates) {
  rates_ = rates;
  return join_where(
      tree, [](const Position& tuple) { return !tuple.is_linked; }, result);
}

Result<void> Joiner::join_some(const TaskTree& tree, const std::function<bool(const Position&)>& is_wanted,
                               query::ResultBuilder& result) {
  return join_where(tree, is_wanted, result);
}

template <typename Test>
Result<void> Joiner::join_where(const TaskTree& tree, const Test& is_wanted, query::ResultBuilder& result) {
  task_ = tree.task();
  const Result<bool> has_rows = prepare(tree, false);
  if (!has_rows) return has_rows.error();
  Stage& from = stages_.front();
  for (TupleIndex tuple = 0; *has_rows && tuple < from.collector.positions().size(); ++tuple) {
    if (!is_wanted(from.collector.positions()[tuple])) continue;
    const Result<bool> passes = bind(from, tuple);
    if (!passes) return passes.error();
    if (auto added = *passes ? complete(1, result) : Result<void>(); !added) return added;
  }
  return {};
}

bool Joiner::has_from_tuple(const TaskTree& tree) {
  TupleCollector& from = stages_.front().collector;
  from.observe(tree, slots_);
  return !from.positions().empty();
}

Result<bool> Joiner::prepare(const TaskTree& tree, bool needs_every_tuple) {
  if (evidence_ != nullptr) task_doubts_.examine(tree, *evidence_);
  for (Stage& stage : stages_) {
    if (auto observed = observe(stage, tree); !observed) return observed.error();
    const bool is_needed =
        &stage == &stages_.front() || (!needs_every_tuple && !stage.variable.is_left && !stage.variable.exists_slot);
    if (is_needed && stage.collector.positions().empty()) return false;
  }
  has_graph_ = {};
  for (Stage& stage : std::span(stages_).subspan(1))
    stage.related->build(tree, graph_of(tree, stage.variable), stage.collector.positions());
  return true;
}

Result<void> Joiner::observe(Stage& stage, const TaskTree& tree) {
  if (stage.subquery) return run_subquery(stage, tree);
  stage.collector.observe(tree, slots_);
  return {};
}

// It is answered for each of its From tuples alone, and its rows stand where that does.
Result<void> Joiner::run_subquery(Stage& stage, const TaskTree& tree) {
  stage.collector.clear();
  stage.subquery_rows.clear();
  stage.doubt_of_subquery = {};
  Joiner& inner = *stage.subquery;
  const Result<bool> has_rows = inner.prepare(tree, true);
  if (!has_rows) return has_rows.error();
  Stage& from = inner.stages_.front();
  for (TupleIndex tuple = 0; *has_rows && tuple < from.collector.positions().size(); ++tuple) {
    inner.first_doubt_ = {};
    const Result<bool> passes = inner.bind(from, tuple);
    if (!passes) return passes.error();
    if (!*passes) continue;
    query::ResultBuilder answer(inner.plan_.output, max_rows_);
    if (auto added = inner.complete(1, answer); !added) return added;
    query::Table table = answer.finish();
    Position position = from.collector.positions()[tuple];
    position.lacks = Position::kNothing;
    position.doubt = inner.first_doubt_;
    stage.doubt_of_subquery = either(stage.doubt_of_subquery, position.doubt);
    // The text of a row stays where it is when the row moves.
    for (query::Row& row : table.rows) {
      stage.collector.add_row(position, stage.subquery_rows.emplace_back(std::move(row)), slots_);
    }
    if (stage.subquery_rows.size() > max_rows_) {
      return make_error(
          fmt::format("the subquery of {} has more than {} rows in one task (narrow it, or raise --max-groups)",
                      stage.variable.name, max_rows_),
          ErrorCode::kOverLimit);
    }
  }
  return {};
}

const RelationGraph& Joiner::graph_of(const TaskTree& tree, const Variable& variable) {
  const std::size_t index = 2 * static_cast<std::size_t>(variable.relation) + (variable.crosses_links ? 1 : 0);
  if (!std::exchange(has_graph_[index], true)) graphs_[index].build(tree, variable.relation, variable.crosses_links);
  return graphs_[index];
}

// Puts a tuple, or nulls for kNoTuple, into the row. False if the row then certainly fails a condition.
Result<bool> Joiner::bind(Stage& stage, TupleIndex tuple) {
  if (++bindings_ % Deadline::kRowsBetweenChecks == 0) {
    if (auto going = deadline_.check(); !going) return going.error();
  }
  stage.collector.load(tuple, slots_);
  stage.position = tuple != kNoTuple ? &stage.collector.positions()[tuple] : nullptr;
  stage.bound = tuple != kNoTuple ? stage.position->node : kNoNode;
  if (evidence_ != nullptr) load_doubts(stage, stage.position);
  for (const std::size_t index : stage.variable.probes) {
    if (auto probed = probe(stages_[index]); !probed) return probed.error();
  }
  const Variable& variable = stage.variable;
  if (evidence_ == nullptr)
    return std::ranges::all_of(variable.row_filters, [this](const auto& filter) { return filter.holds(slots_); });
  // A pick, and a left join's nulls, hold only if no other tuple is missing.
  stage.doubt =
      tuple == kNoTuple || variable.pick != query::Pick::kAll ? doubt_about_relatives(stage) : stage.position->doubt;
  const bool passes = may_pass(variable.tuple_filters, stage.doubt) && may_pass(variable.row_filters, stage.doubt);
  note(stage.doubt);
  return passes;
}

Result<void> Joiner::probe(Stage& stage) {
  bool is_found = false;
  Doubt doubt;
  Result<bool> passes = false;
  if (const NodeIndex other = stages_[stage.variable.other].bound; other != kNoNode) {
    stage.related->visit_while(other, [&](TupleIndex tuple) {
      passes = bind(stage, tuple);
      is_found = passes && *passes && stage.doubt.empty();
      if (passes && *passes) doubt = either(doubt, stage.doubt);
      return passes && !is_found;
    });
  }
  if (!passes) return passes.error();
  const std::size_t slot = stage.variable.exists_slot.value();
  slots_[slot] = is_found;
  if (evidence_ != nullptr) doubts_[slot] = is_found ? Doubt() : note(either(doubt, doubt_about_relatives(stage)));
  return {};
}

// Goes on to every way of completing the row.
Result<void> Joiner::complete(std::size_t depth, query::ResultBuilder& result) {
  if (depth == row_stages_.size()) {
    if (plan_.requirement && !judge_row(*plan_.requirement)) return {};
    ++rows_;
    return result.add(slots_, weight_of_row());
  }
  Stage& stage = *row_stages_[depth];
  const auto extend_row = [&](TupleIndex tuple) -> Result<void> {
    const Result<bool> passes = bind(stage, tuple);
    if (!passes) return passes.error();
    return *passes ? complete(depth + 1, result) : Result<void>();
  };
  if (evidence_ != nullptr) note(doubt_about_relatives(stage));
  const std::span<const TupleIndex> tuples = candidates(stage);
  if (tuples.empty() && stage.variable.is_left) return extend_row(kNoTuple);
  for (const TupleIndex tuple : tuples) {
    if (auto added = extend_row(tuple); !added) return added;
  }
  return {};
}

// The inverse of the probability that the row was kept. Fractions are rounded at random, so weights stay integers.
query::Weight Joiner::weight_of_row() {
  const Position& from = *stages_.front().position;
  const bool stands_alone = from.unitary_rate > 0 && stages_.size() == 1;
  double rate = rates_.tail * (stands_alone ? 1 : rates_.head);
  for (const Stage* const stage : row_stages_) {
    if (stage->position != nullptr && stage->position->unitary_rate > 0) rate *= stage->position->unitary_rate;
  }
  lowest_sample_rate_ = std::min(lowest_sample_rate_, rate);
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

void Joiner::load_doubts(const Stage& stage, const Position* tuple) {
  for (std::size_t i = 0; i < stage.variable.fields.size(); ++i) {
    const std::size_t slot = stage.variable.fields[i].slot;
    doubts_[slot] = tuple != nullptr ? note(stage.doubts.value().of_field(i, *tuple, slots_[slot])) : Doubt();
  }
}

// A filter whose value is not known lets the row pass, and leaves it in doubt.
bool Joiner::may_pass(std::span<const query::Expression> filters, Doubt& doubt) const {
  return std::ranges::all_of(filters, [&](const query::Expression& filter) {
    const Doubt own = doubt_of(filter, slots_, doubts_);
    doubt = either(doubt, own);
    return !own.empty() || filter.holds(slots_);
  });
}

Doubt Joiner::doubt_about_relatives(const Stage& stage) const {
  const NodeIndex other = stages_[stage.variable.other].bound;
  if (other == kNoNode) return {};
  const Doubt of_tuples = stage.subquery ? either(stage.doubt_of_subquery, stage.subquery->doubt_about_rows())
                                         : stage.doubts.value().of_tuples();
  return either(of_tuples, task_doubts_.of_relatives(stage.variable, other));
}

Doubt Joiner::note(Doubt doubt) {
  first_doubt_ = either(first_doubt_, doubt);
  return doubt;
}

// Fills in the requirement's slots. False for a row that would meet it, but may not be a row at all.
bool Joiner::judge_row(const query::Requirement& requirement) {
  Doubt doubt;
  for (const Stage* const stage : row_stages_) doubt = either(doubt, stage->doubt);
  if (requirement.of_row) {
    const Doubt of_value = doubt_of(*requirement.of_row, slots_, doubts_);
    const bool holds = requirement.of_row->holds(slots_);
    if (holds && of_value.empty() && !doubt.empty()) {
      doubt_about_uncounted_ = doubt;
      return false;
    }
    slots_[requirement.holds_slot] = holds;
    doubt = either(of_value, doubt);
  } else {
    for (const query::Expression& key : plan_.output.keys) {
      const Doubt of_key = doubt_of(key, slots_, doubts_);
      doubt_about_keys_ = either(doubt_about_keys_, of_key);
      doubt = either(doubt, of_key);
    }
    for (const auto& call : plan_.output.aggregates) doubt = either(doubt, doubt_of(call.argument, slots_, doubts_));
  }
  slots_[requirement.doubt_slot] = text_or_null(doubt);
  slots_[requirement.unfinished_slot] = task_doubts_.is_unfinished();
  return true;
}

Doubt Joiner::doubt_about_rows() const {
  Doubt doubt = doubt_about_keys_;
  for (const Stage* const stage : row_stages_)
    doubt = either(doubt, stage->subquery ? stage->subquery->doubt_about_rows() : stage->doubts.value().of_tuples());
  return doubt;
}

}  // namespace crosstrace::backend
