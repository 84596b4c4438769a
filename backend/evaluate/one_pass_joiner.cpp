#include "backend/evaluate/one_pass_joiner.hpp"

#include <algorithm>
#include <limits>

#include "crosstrace/internal/sampling_fields.hpp"

namespace crosstrace::backend {
namespace {

constexpr OrderedTask::Index kNone = OrderedTask::kNone;

bool needs_no_tree(const query::Variable& variable) {
  const auto is_id = [](const query::Field& field) { return find_standard_field(field.name) == StandardField::kId; };
  return !variable.subquery && !variable.crosses_links && std::ranges::none_of(variable.fields, is_id);
}

}  // namespace

bool OnePassJoiner::can_run(const query::Plan& plan) {
  return !plan.requirement && plan.variables.size() <= std::numeric_limits<std::uint64_t>::digits &&
         std::ranges::all_of(plan.variables, needs_no_tree);
}

OnePassJoiner::OnePassJoiner(const query::Plan& plan, const TimeRange& time, const Deadline& deadline)
    : time_(time), deadline_(deadline), slots_(plan.slots) {
  stages_.reserve(plan.variables.size());
  for (const query::Variable& variable : plan.variables) {
    stages_.push_back({variable});
    if (!variable.exists_slot) row_stages_.push_back(&stages_.back());
  }
}

Result<bool> OnePassJoiner::join(const OrderedTask& task, query::ResultBuilder& result) {
  task_ = &task;
  result_ = &result;
  if (!collect_tuples()) return false;
  const auto has_no_row = [](const Stage* stage) { return stage->tuples.empty() && !stage->variable.is_left; };
  if (std::ranges::any_of(row_stages_, has_no_row)) return true;
  for (Stage& stage : std::span(stages_).subspan(1)) {
    if (!stage.related.build(task, stage.tuples)) return false;
  }
  for (const Index step : stages_.front().tuples) {
    if (!extend(0, step)) return outcome_.error();
  }
  return true;
}

[[gnu::noinline]] OnePassJoiner::ShapeFacts OnePassJoiner::compute(const Shape& shape) {
  ShapeFacts facts{.takes_tree = std::ranges::any_of(shape.keys, is_sampling_key)};
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    const TupleReader::ShapeFacts& named = stages_[i].reader.facts_of(shape);
    if (shape.kind == EventKind::kEnd ? named.end : named.whole || (named.begin && shape.kind == EventKind::kBegin))
      facts.stages |= std::uint64_t{1} << i;
    facts.takes_tree |= named.takes_derived;
  }
  return facts;
}

// Those that pass their variable's tuple filters. False if the task needs a Joiner.
bool OnePassJoiner::collect_tuples() {
  for (Stage& stage : stages_) {
    stage.tuples.clear();
    stage.bound = kNone;
  }
  for (Index step = 0; step < task_->steps.size(); ++step) {
    const Event& event = task_->steps[step].event;
    const ShapeFacts facts = shapes_.of(*event.shape, [this](const Shape& each) { return compute(each); });
    if (facts.takes_tree) return false;
    for (std::uint64_t left = time_.contains(event.time) ? facts.stages : facts.stages & ~std::uint64_t{1}; left != 0;
         left &= left - 1) {
      Stage& stage = stages_[std::countr_zero(left)];
      if (!stage.variable.tuple_filters.empty()) bind(stage, step);
      if (hold(stage.variable.tuple_filters)) stage.tuples.push_back(step);
    }
  }
  return true;
}

// Puts the tuple at a step, or nulls, into the row.
[[gnu::flatten]] void OnePassJoiner::bind(Stage& stage, Index step) {
  if (std::exchange(stage.bound, step) == step && step != kNone) return;
  const std::span<const query::Field> fields = stage.variable.fields;
  for (const query::Field& field : fields) slots_[field.slot].emplace<Null>();
  if (step == kNone) return;

  const Event& event = task_->steps[step].event;
  const Index partner = task_->steps[step].partner;
  const TupleReader::ShapeFacts& facts = stage.reader.facts_of(*event.shape);
  const auto slot_at = [&](std::size_t place) -> Value& { return slots_[fields[place].slot]; };
  if (partner == kNone && !stage.reader.has_standard_fields()) return TupleReader::read_own(event, facts, slot_at);

  const Event* const other = partner != kNone ? &task_->steps[partner].event : nullptr;
  Tuple tuple{.task = event.task, .main = &event, .begin = &event};
  if (event.shape->kind == EventKind::kEnd) {
    tuple.begin = other;
    tuple.end = &event;
  } else if (event.shape->kind == EventKind::kBegin && facts.whole) {
    tuple.end = other;
    tuple.unfinished = other == nullptr;
  }
  stage.reader.read(tuple, slot_at);
}

bool OnePassJoiner::hold(std::span<const query::Expression> filters) const {
  return filters.empty() ||
         std::ranges::all_of(filters, [this](const query::Expression& filter) { return filter.holds(slots_); });
}

RelatedTuples::Set OnePassJoiner::candidates(const Stage& stage) const {
  const Index other = stages_[stage.variable.other].bound;
  return other != kNone ? stage.related.to(*task_, other) : 0;
}

// Binds a tuple, and answers each Exists that waited for it. False if the row then fails a condition, or time is up.
bool OnePassJoiner::passes(Stage& stage, Index step) {
  if (++bindings_ % Deadline::kRowsBetweenChecks == 0 && outcome_) outcome_ = deadline_.check();
  if (!outcome_) return false;
  bind(stage, step);
  for (const std::size_t index : stage.variable.probes) {
    Stage& probed = stages_[index];
    RelatedTuples::Set left = candidates(probed);
    while (left != 0 && !passes(probed, probed.related.step_of_first(left))) left &= left - 1;
    slots_[probed.variable.exists_slot.value()] = left != 0;
  }
  return outcome_ && hold(stage.variable.row_filters);
}

// These two go on to every way of completing the row. False if `outcome_` is an error.
bool OnePassJoiner::extend(std::size_t depth, Index step) {
  return passes(*row_stages_[depth], step) ? complete(depth + 1) : static_cast<bool>(outcome_);
}

bool OnePassJoiner::complete(std::size_t depth) {
  if (depth == row_stages_.size()) {
    Result<void> added = task_->texts_last ? result_->add_lasting(slots_) : result_->add(slots_);
    if (!added) outcome_ = std::move(added);
    return static_cast<bool>(outcome_);
  }
  const Stage& stage = *row_stages_[depth];
  RelatedTuples::Set left = candidates(stage);
  if (left == 0 && stage.variable.is_left) return extend(depth, kNone);
  for (; left != 0; left &= left - 1) {
    if (!extend(depth, stage.related.step_of_first(left))) return false;
  }
  return true;
}

}  // namespace crosstrace::backend
