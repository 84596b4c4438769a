// A parallel scan of a source's task trees, within a budget. The evaluator, analyses and diagnosis call it.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "backend/evaluate/evaluate.hpp"
#include "backend/store/store.hpp"
#include "crosstrace/query/plan.hpp"
#include "crosstrace/query/result_builder.hpp"

namespace crosstrace::backend {

Error too_many_events(TaskId task, const Limits& limits);

// Tells a long computation when to give up. It only reads, so a scan's threads share one with no lock.
class Deadline {
 public:
  static constexpr std::uint64_t kRowsBetweenChecks = 1 << 14;

  explicit Deadline(const Budget& budget)
      : budget_(budget), started_(budget.started.value_or(std::chrono::steady_clock::now())) {}

  Result<void> check() const;
  // So that it serves as a CancellationCheck.
  Result<void> operator()() const { return check(); }

 private:
  const Budget& budget_;
  std::chrono::steady_clock::time_point started_;
};

// Adds a task's rows to one thread's share of the answer.
using RowMaker = std::function<Result<void>(const TaskTree& tree, query::ResultBuilder& result)>;

// The same for a task that is offered as Scan::shortcut says.
using QuickRowMaker = std::function<Result<bool>(const OrderedTask& task, query::ResultBuilder& result)>;

// Runs a RowMaker on each thread over the tasks that `scan` selects, and merges the shares. It makes at least one,
// and one at a time. A task that is over the limit is left out, with a warning.
Result<query::Table> scan_trees(const TaskSource& source, Scan scan, const query::Output& output, const Budget& budget,
                                const std::function<RowMaker(const Deadline&)>& make_worker,
                                const std::function<QuickRowMaker(const Deadline&)>& make_shortcut = {});

// The same for any summary that can be merged. Each thread adds trees to one of its own.
template <typename Summary, typename Add>
Result<Summary> fold_trees(const TaskSource& source, const TimeRange& time, const Budget& budget,
                           std::vector<std::string>& warnings, const Add& add) {
  std::deque<Summary> shares;
  auto scanned = scan_trees(source, {.time = time}, {}, budget, [&](const Deadline& /*deadline*/) -> RowMaker {
    return [&add, &own = shares.emplace_back()](const TaskTree& tree, query::ResultBuilder& /*unused*/) {
      return add(own, tree);
    };
  });
  if (!scanned) return scanned.error();
  warnings = std::move(scanned->warnings);
  for (; shares.size() > 1; shares.pop_back()) shares.front().merge(shares.back());
  return std::move(shares.front());
}

// Plans the scan for a query: which tasks, events and fields it needs. The plan must outlive the result.
Scan scan_for(const query::Plan& plan, const Catalog& catalog, const TimeRange& time, bool follows_links);
// Whether some of the variable's tuples have a name or a field that the source does not hold, and so cannot filter by.
bool takes_derived(const query::Variable& variable, const Catalog& catalog);

}  // namespace crosstrace::backend
