#include <algorithm>

#include "crosstrace/backend/questions.hpp"
#include "evaluate/happened_before.hpp"
#include "evaluate/warnings.hpp"
#include "tree/tree_scan.hpp"

namespace crosstrace::backend {
namespace {

constexpr std::uint64_t kRowsBetweenDeadlineChecks = 1 << 14;

// Turns one task after another into joined rows, on one thread.
class Joiner {
 public:
  Joiner(const query::Plan& plan, const TimeRange& time, const Deadline& deadline)
      : deadline_(deadline), slots_(plan.slots) {
    for (const query::Variable& variable : plan.variables) {
      stages_.push_back(
          {variable, {variable, stages_.empty() ? time : TimeRange()}, Predecessors::create(variable.pick)});
    }
  }

  Result<void> join(const TaskTree& tree, query::ResultBuilder& result) {
    for (Stage& stage : stages_) {
      stage.observer.observe(tree, slots_);
      if (stage.observer.positions().empty()) return {};
    }
    for (Stage& stage : std::span(stages_).subspan(1)) stage.predecessors->build(tree, stage.observer.positions());
    for (std::size_t tuple = 0; tuple < stages_.front().observer.positions().size(); ++tuple) {
      if (auto added = bind(0, tuple, result); !added) return added;
    }
    return {};
  }

 private:
  struct Stage {
    const query::Variable& variable;
    Observer observer;
    std::unique_ptr<Predecessors> predecessors;
    NodeIndex bound = kNoNode;  // Where its tuple in the current row stands.
  };

  // Puts a tuple into the row, and goes on to every way of completing the row.
  Result<void> bind(std::size_t depth, std::size_t tuple, query::ResultBuilder& result) {
    if (++bindings_ % kRowsBetweenDeadlineChecks == 0) {
      if (auto going = deadline_.check(); !going) return going;
    }
    Stage& stage = stages_[depth];
    stage.observer.load(tuple, slots_);
    stage.bound = stage.observer.positions()[tuple].node;
    if (!std::ranges::all_of(stage.variable.row_filters, [this](const auto& filter) { return filter.holds(slots_); }))
      return {};
    if (depth + 1 == stages_.size()) return result.add(slots_);

    const Stage& next = stages_[depth + 1];
    for (const TupleIndex earlier : next.predecessors->before(stages_[next.variable.before].bound)) {
      if (auto added = bind(depth + 1, earlier, result); !added) return added;
    }
    return {};
  }

  const Deadline& deadline_;
  std::vector<Stage> stages_;
  std::vector<Value> slots_;
  std::uint64_t bindings_ = 0;
};

}  // namespace

Result<query::Table> evaluate(const query::Plan& plan, const TaskSource& source, const TimeRange& time,
                              const Budget& budget) {
  Scan scan{.time = time, .shape = [&](const Shape& shape) { return selects(plan.variables.front(), shape); }};
  scan.fields.emplace();
  for (const query::Variable& variable : plan.variables) {
    for (const auto& field : variable.fields) scan.fields->insert(field.name);
  }

  auto table = scan_trees(source, scan, plan.output, budget, [&](const Deadline& deadline) -> RowMaker {
    return std::bind_front(&Joiner::join, std::make_shared<Joiner>(plan, time, deadline));
  });
  if (!table) return table;
  const Catalog catalog = source.catalog();
  warn_of_unknown_names(plan, catalog, table->warnings);
  warn_of_losses(catalog, time, table->warnings);
  return table;
}

}  // namespace crosstrace::backend
