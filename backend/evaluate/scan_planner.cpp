#include <algorithm>

#include "backend/evaluate/tree_scan.hpp"
#include "backend/evaluate/tuple_reader.hpp"
#include "backend/tree/duplicates.hpp"
#include "backend/tree/inferred_edges.hpp"
#include "backend/tree/links.hpp"
#include "crosstrace/internal/sampling_fields.hpp"

namespace crosstrace::backend {
namespace {

using query::Variable;

// With those of subqueries.
void add_variables(const query::Plan& plan, std::vector<const Variable*>& variables) {
  for (const Variable& variable : plan.variables) {
    if (variable.subquery) add_variables(*variable.subquery, variables);
    variables.push_back(&variable);
  }
}

// A pick goes by the causal order, whatever the relation.
bool asks_for_causes(const Variable* variable) {
  return !is_nesting(variable->relation) || variable->pick != query::Pick::kAll;
}

// An operation's tuple can do without its end, unless it has a field from there.
bool reads(const Variable& variable, const Shape& shape) {
  if (!selects(variable, shape)) return false;
  const auto names_end = [&](const query::Selector& source) { return source.names_end_of(shape.name); };
  const auto comes_from_end = [&](const query::Field& field) {
    const std::optional<StandardField> standard = find_standard_field(field.name);
    return standard ? standard == StandardField::kDuration || standard == StandardField::kError
                    : shape.position(field.name).has_value();
  };
  return shape.kind != EventKind::kEnd || std::ranges::any_of(variable.sources, names_end) ||
         std::ranges::any_of(variable.fields, comes_from_end);
}

bool names_end(const Variable* variable) {
  return std::ranges::any_of(variable->sources,
                             [](const query::Selector& source) { return source.name.ends_with(".end"); });
}

// Whether the answer depends on what SpanView makes of such a span, or on the other views of such a request.
bool needs_derived(std::span<const Variable* const> variables, const Shape& shape) {
  return std::ranges::any_of(variables, [&](const Variable* each) {
    return takes_derived(*each, shape) || (names_end(each) && triggers_inference_at_ends(shape));
  });
}

Need need_of(std::span<const Variable* const> variables, const Shape& shape) {
  if (needs_derived(variables, shape)) return Need::kWholeTask;
  const bool is_read = std::ranges::any_of(shape.keys, is_sampling_key) ||
                       std::ranges::any_of(variables, [&](const Variable* each) { return reads(*each, shape); });
  return is_read ? Need::kEvent : Need::kOrder;
}

}  // namespace

bool takes_derived(const Variable& variable, const Catalog& catalog) {
  return std::ranges::any_of(catalog.shapes, [&](const Shape* shape) { return takes_derived(variable, *shape); });
}

Scan scan_for(const query::Plan& plan, const Catalog& catalog, const TimeRange& time, bool follows_links) {
  Scan scan{.time = time};
  // A requirement looks at every task, since what is missing from one may be a tuple of From.
  if (!plan.requirement) {
    if (!takes_derived(plan.variables.front(), catalog)) scan.from = &plan.variables.front();
    scan.shape = [&](const Shape& shape) { return selects(plan.variables.front(), shape); };
  }
  std::vector<const Variable*> variables;
  add_variables(plan, variables);

  std::set<std::string>& fields = scan.fields.emplace();
  for (const Variable* const variable : variables) {
    for (const query::Field& field : variable->fields) fields.insert(field.name);
  }
  scan.shortcut_fields = fields;
  for (const std::string_view key : {kHeadRateKey, kTailRateKey, kUnitaryRateKey, kTriggerKey}) fields.emplace(key);
  for (const std::string_view key : follows_links ? fields_for_links() : std::span<std::string_view>())
    fields.emplace(key);

  if (std::ranges::any_of(catalog.shapes, [&](const Shape* shape) { return needs_derived(variables, *shape); })) {
    for (const auto more : {convention_keys(), fields_for_duplicates()}) {
      for (const std::string_view key : more) fields.emplace(key);
    }
  }

  scan.needs_nesting = std::ranges::any_of(variables, query::is_nesting, &Variable::relation);
  scan.needs_causes = std::ranges::any_of(
      variables, [&](const Variable* each) { return each != &plan.variables.front() && asks_for_causes(each); });
  // An assertion's doubt comes from any event that is lost or unfinished.
  if (!plan.requirement && std::ranges::none_of(variables, &Variable::crosses_links))
    scan.need = [variables](const Shape& shape) { return need_of(variables, shape); };
  return scan;
}

}  // namespace crosstrace::backend
