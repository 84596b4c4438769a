#include <algorithm>

#include <fmt/core.h>

#include "crosstrace/backend/links.hpp"
#include "crosstrace/backend/questions.hpp"
#include "crosstrace/internal/sampling_fields.hpp"
#include "evaluate/joiner.hpp"
#include "evaluate/link_follower.hpp"
#include "evaluate/warnings.hpp"
#include "tree/tree_scan.hpp"

namespace crosstrace::backend {
namespace {

void add_fields(const query::Plan& plan, std::set<std::string>& fields) {
  for (const query::Variable& variable : plan.variables) {
    if (variable.subquery) add_fields(*variable.subquery, fields);
    for (const auto& field : variable.fields) fields.insert(field.name);
  }
}

Scan scan_for(const query::Plan& plan, const TimeRange& time, bool follows_links) {
  Scan scan{.time = time, .shape = [&](const Shape& shape) { return selects(plan.variables.front(), shape); }};
  std::set<std::string>& fields = scan.fields.emplace();
  add_fields(plan, fields);
  for (const std::string_view key : {kHeadRateKey, kTailRateKey, kUnitaryRateKey, kTriggerKey}) fields.emplace(key);
  for (const std::string_view key : follows_links ? fields_for_links() : std::span<std::string_view>())
    fields.emplace(key);
  return scan;
}

// One thread's part.
struct Worker {
  Worker(const query::Plan& plan, const TimeRange& time, const LinkRoutes& routes, const TaskSource& source,
         const Limits& limits, const Deadline& deadline)
      : joiner(plan, time, deadline, limits.groups) {
    if (!routes.empty()) follower.emplace(routes, source, limits, deadline);
  }

  Result<void> add(bool is_sample, const TaskTree& tree, query::ResultBuilder& result) {
    const SampleRates rates = is_sample ? SampleRates::of(tree) : SampleRates();
    if (!follower) return joiner.join(tree, result, rates);
    if (!joiner.has_from_tuple(tree)) return {};
    const auto wider = follower->widen(tree);
    if (!wider) return wider.error();
    return joiner.join(*wider ? **wider : tree, result, rates);
  }

  Joiner joiner;
  std::optional<LinkFollower> follower;
};

}  // namespace

Result<query::Table> evaluate(const query::Plan& plan, const TaskSource& source, const TimeRange& time,
                              const Budget& budget) {
  const auto routes = LinkRoutes::of(plan, source, budget);
  if (!routes) return routes.error();
  const bool is_sample = has_samples(source.catalog());
  std::deque<Worker> workers;
  auto table = scan_trees(
      source, scan_for(plan, time, !routes->empty()), plan.output, budget, [&](const Deadline& deadline) -> RowMaker {
        return std::bind_front(&Worker::add,
                               &workers.emplace_back(plan, time, *routes, source, budget.limits, deadline), is_sample);
      });
  if (!table) return table;

  const Catalog catalog = source.catalog();
  warn_of_unknown_names(plan, catalog, table->warnings);
  warn_of_losses(catalog, time, table->warnings);
  double thinnest = 1;
  for (const Worker& worker : workers) thinnest = std::min(thinnest, worker.joiner.thinnest_rate());
  const bool can_weigh = plan.output.grouped() && !plan.doubt_slot;
  if (!plan.is_weighted)
    warn_of_sampling(thinnest, can_weigh ? " (a weighted query estimates the whole)" : "", table->warnings);
  if (std::ranges::any_of(workers,
                          [](const Worker& each) { return each.follower && each.follower->has_stopped_short(); }))
    table->warnings.push_back(
        fmt::format("~> follows at most {} links in a row, and there were more", LinkRoutes::kFarthest));
  return table;
}

}  // namespace crosstrace::backend
