#include "summaries/facts.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <xxhash.h>

#include "crosstrace/backend/describe.hpp"
#include "evaluate/warnings.hpp"
#include "tree/tree_scan.hpp"

namespace crosstrace::backend {

Result<query::Table> query_facts(std::string_view query, const TaskSource& source, const TaskFilter& filter,
                                 const Budget& budget, const std::function<void(const Nesting&, const Tell&)>& draw) {
  const auto plan = query::compile(query);
  if (!plan) return plan.error();
  const auto add_task = [&](const TaskTree& tree, query::ResultBuilder& result) {
    Result<void> added;
    if (!matches(filter, tree, summarize(tree))) return added;
    std::vector<Value> slots(plan->slots);
    draw(Nesting(tree), [&](Fact fact) {
      for (const query::Field& field : plan->variables.front().fields) {
        const auto* const told = std::ranges::find(fact, field.name, &Fact::value_type::first);
        slots[field.slot] = told != fact.end() ? told->second : Value();
      }
      if (added) added = result.add(slots);
    });
    return added;
  };
  auto table = scan_trees(source, {.time = filter.time}, plan->output, budget,
                          [&](const Deadline& /*deadline*/) -> RowMaker { return add_task; });
  if (table) warn_of_losses(source.catalog(), filter.time, table->warnings);
  return table;
}

Key Key::with(std::string_view text) const {
  Key key;
  key.hash_ = XXH3_64bits_withSeed(text.data(), text.size(), hash_);
  return key;
}

std::string Key::text() const { return fmt::format("{:016x}", hash_); }

}  // namespace crosstrace::backend
