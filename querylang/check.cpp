#include <algorithm>
#include <functional>
#include <map>

#include <fmt/format.h>

#include "base/text.hpp"
#include "crosstrace/query/operators.hpp"
#include "crosstrace/query/rules.hpp"
#include "crosstrace/query/suggestion.hpp"
#include "diagnostic.hpp"
#include "expression_parser.hpp"
#include "passes.hpp"

namespace crosstrace::query {
namespace {

using syntax::Node;

// A Let is written out wherever it is used, so a few lines of them could otherwise fill the memory.
constexpr std::size_t kMaxNodes = 100'000;
constexpr std::size_t kMostDetails = 8;  // Of a counterexample.

Expression slot_at(std::size_t slot) { return {.op = Op::kSlot, .slot = slot}; }
Expression null_test(Expression value) { return {Op::kIsNull, {std::move(value)}}; }
Expression unless(Expression test, Expression value) { return {Op::kIf, {std::move(test), {}, std::move(value)}}; }

template <typename Item>
std::size_t index_in(std::vector<Item>& items, Item item) {
  const std::size_t index = std::ranges::find(items, item) - items.begin();
  if (index == items.size()) items.push_back(std::move(item));
  return index;
}

class Checker {
 public:
  // A subquery's columns are named as fields are.
  Checker(std::size_t max_nesting, std::size_t& nodes, bool is_subquery)
      : max_nesting_(max_nesting), nodes_(nodes), is_subquery_(is_subquery) {}

  Plan check(const syntax::Query& query) {
    declare({.name = std::string(query.from.variable), .sources = query.from.sources}, query.from.variable);
    for (const auto& clause : query.clauses) std::visit([this](const auto& each) { add(each); }, clause);
    for (const Node& key : query.group_by) output().keys.push_back(of_row(key));
    if (query.requirement) {
      add_requirement(query, *query.requirement);
    } else {
      add_output(query);
    }
    return std::move(plan_);
  }

 private:
  // Where a value is computed: for each joined row, or for each group.
  enum class Level { kRow, kGroup };

  // An Exists.
  struct Answered {
    const Node* node;
    bool is_outermost;
    std::size_t slot;
  };

  Output& output() { return plan_.output; }
  std::vector<Variable>& variables() { return plan_.variables; }

  void claim(std::string_view name) {
    if (lets_.contains(name) || find_variable(name)) throw Diagnostic(name, fmt::format("{} is already defined", name));
  }

  std::size_t declare(Variable variable, std::string_view name) {
    if (variables().size() == max_nesting_) fail_nesting(name, max_nesting_);
    variables().push_back(std::move(variable));
    return in_scope_.emplace_back(variables().size() - 1);
  }

  std::size_t add(const syntax::Join& join) {
    claim(join.variable);
    if (join.first == join.second) {
      throw Diagnostic(join.second, fmt::format("nothing {} itself: name two different variables",
                                                join.contains ? "contains" : "happened before"));
    }
    const bool is_first = join.first == join.variable;
    if (!is_first && join.second != join.variable)
      throw Diagnostic(join.first, fmt::format("expected {}, which this Join adds", join.variable));
    Variable variable{.name = std::string(join.variable),
                      .sources = join.sources,
                      .pick = join.pick,
                      .count = join.count,
                      .relation = is_first ? Relation::kBefore : Relation::kAfter,
                      .other = variable_named(is_first ? join.second : join.first),
                      .is_left = join.is_left,
                      .crosses_links = join.crosses_links};
    if (join.contains) variable.relation = is_first ? Relation::kAround : Relation::kWithin;
    if (join.subquery)
      variable.subquery = std::make_shared<Plan>(Checker(max_nesting_, nodes_, true).check(*join.subquery));
    return declare(std::move(variable), join.variable);
  }

  void add(const syntax::Where& where) { place(condition(where.condition, Level::kRow, 1), std::nullopt, plan_); }

  Expression condition(const Node& node, Level level, std::size_t depth) {
    Expression resolved = resolve(node, level, depth);
    if (is_aggregate(node) && !equal_ignoring_case(node.name, "MIN") && !equal_ignoring_case(node.name, "MAX"))
      throw Diagnostic(node.text, fmt::format("expected a condition, such as {} > 0", node.text));
    check_is_condition(node, resolved);
    return resolved;
  }

  // One that comes up again, in a Let or as a group's key, is answered once.
  Expression exists_slot(const Node& node, std::size_t depth) {
    const bool is_outermost = !variables()[in_scope_.back()].exists_slot;
    for (const Answered& known : answered_) {
      if (known.node == &node || (is_outermost && known.is_outermost && known.node->text == node.text))
        return slot_at(known.slot);
    }
    const std::size_t index = add(*node.exists);
    const std::size_t slot = variables()[index].exists_slot.emplace(plan_.slots++);
    for (const Node& where : node.operands) place(condition(where, Level::kRow, depth + 1), index, plan_);
    in_scope_.pop_back();
    place_probe(index, plan_);
    answered_.push_back({&node, is_outermost, slot});
    return slot_at(slot);
  }

  void add(const syntax::Let& let) {
    claim(let.name);
    of_row(let.value);  // So that it names only what stands before it.
    lets_.emplace(let.name, &let.value);
  }

  void add_output(const syntax::Query& query) {
    const auto aggregated = [this](const auto& item) { return has_aggregate(item.value); };
    const bool grouped = !query.group_by.empty() || std::ranges::any_of(query.columns, aggregated) ||
                         (query.having && has_aggregate(query.having.value())) ||
                         std::ranges::any_of(query.order_by, aggregated);
    const Level level = grouped ? Level::kGroup : Level::kRow;
    if (query.columns.empty()) grouped ? show_groups(query) : show_tuples();
    for (const auto& [value, alias] : query.columns) {
      const std::string name =
          alias.value_or(is_subquery_ && value.kind == Node::kField ? value.field : std::string(value.text));
      if (is_subquery_ && std::ranges::count(output().columns, name) > 0)
        throw Diagnostic(value.text, fmt::format("the subquery already has a column {} (name this one with As)", name));
      output().columns.push_back(name);
      output().values.push_back(resolve(value, level, 1));
    }
    for (const syntax::Column& column : query.columns) {
      if (column.alias) aliases_.emplace(*column.alias, &column.value);
    }
    if (query.having && !grouped) throw Diagnostic(query.having->text, "Having is for groups (use Where)");
    if (query.having) output().having = condition(*query.having, level, 1);
    for (const auto& [value, descending] : query.order_by) order_by(ordering_value(query, value, level), descending);
    // Rows that the query leaves unordered come by their groups' keys, or by their From tuples' times.
    for (std::size_t key = 0; key < output().keys.size(); ++key) order_by(slot_at(key), false);
    if (!grouped) order_by(field_slot(plan_, 0, "timestamp"), false);
    output().limit = query.limit;
  }

  // A joined operation may not have ended, so its duration and its error are left for a source to add.
  void show_tuples() {
    plan_.shows_tuples = true;
    for (const std::size_t index : in_scope_) {
      std::vector<std::string> fields{"name", "service", "host"};
      if (index == 0) fields = {"timestamp", "task", "name", "service", "host", "duration", "error"};
      if (const auto& subquery = variables()[index].subquery) fields = subquery->output.columns;
      for (const std::string& field : fields)
        show(variables()[index].name + '.' + field, field_slot(plan_, index, field));
    }
  }

  void show_groups(const syntax::Query& query) {
    for (const Node& key : query.group_by) show(key);
    show("COUNT", aggregate("COUNT", {.constant = Value(true)}));
  }

  // With the columns of RequireColumn.
  void add_requirement(const syntax::Query& query, const Node& requirement) {
    Requirement& slots = plan_.requirement.emplace(Requirement{{}, plan_.slots, plan_.slots + 1, plan_.slots + 2});
    plan_.slots += 3;
    output().columns = {"holds", "doubt", "settled", "unfinished", "rows", "task", "event"};
    if (query.group_by.empty() && !has_aggregate(requirement)) {
      slots.of_row = condition(requirement, Level::kRow, 1);
      add_verdicts_of_rows(slots, requirement);
    } else {
      add_verdicts_of_groups(slots, condition(requirement, Level::kGroup, 1));
      for (const Node& key : query.group_by) show(key);
      show_aggregates_in(requirement);
    }
    // What a link leads to may be in any task.
    if (plan_.crosses_links()) output().values[kSettled] = {.constant = Value(false)};
  }

  void add_verdicts_of_rows(const Requirement& slots, const Node& requirement) {
    const Expression is_met{Op::kAnd, {slot_at(slots.holds_slot), null_test(slot_at(slots.doubt_slot))}};
    output().keys = {is_met, slot_at(slots.doubt_slot), unless(is_met, field_slot(plan_, 0, "task"))};
    // All that is shown of a counterexample comes from one row.
    Expression identity{Op::kConcat};
    for (const std::size_t index : in_scope_) {
      if (!variables()[index].subquery) identity.operands.push_back(field_slot(plan_, index, "id"));
    }
    const auto of_offender = [&](Expression value) {
      return slot_of({find_aggregate("EXAMPLE"), unless(is_met, std::move(value)), 0, unless(is_met, identity)});
    };
    output().values = {slot_at(0),
                       slot_at(1),
                       null_test(slot_at(1)),
                       {},
                       aggregate("COUNT", {.constant = Value(true)}),
                       slot_at(2),
                       of_offender(field_slot(plan_, 0, "id"))};
    for (const char* const field : {"service", "name"})
      show(variables().front().name + '.' + field, of_offender(field_slot(plan_, 0, field)));
    for_each_tested(requirement, [&](const Node& node) {
      if (output().columns.size() == kFirstDetail + kMostDetails || std::ranges::count(output().columns, node.text) > 0)
        return;
      if (Expression value = of_row(node); value.reads(0)) show(node.text, of_offender(std::move(value)));
    });
  }

  // The values that a condition compares.
  void for_each_tested(const Node& node, const std::function<void(const Node&)>& visit) {
    const auto is_test = [](const Node& each) {
      return each.kind == Node::kCall
                 ? equal_ignoring_case(each.name, "InSubnet")
                 : each.kind == Node::kExists || (each.kind >= Node::kOperator && each.op < Op::kAdd);
    };
    const Node& meant = node.kind == Node::kName ? let_named(node.name) : node;
    if (!is_test(meant)) return visit(node);
    if (meant.kind == Node::kExists) return;
    for (const Node& operand : meant.operands) for_each_tested(operand, visit);
  }

  void add_verdicts_of_groups(const Requirement& slots, const Expression& required) {
    const Expression rows{.constant = Value(true)};
    const Expression has_certain_row{Op::kGreater,
                                     {aggregate("COUNT", if_certain(rows)), {.constant = Value(std::int64_t{0})}}};
    output().values = {{Op::kAnd, {required}},
                       aggregate("MAX", slot_at(slots.doubt_slot)),
                       {Op::kAnd, {has_certain_row, is_settled(required, output())}},
                       aggregate("MAX", slot_at(slots.unfinished_slot)),
                       aggregate("COUNT", rows),
                       example_against(required, field_slot(plan_, 0, "task"), output()),
                       {}};
  }

  // A requirement's aggregates leave out the rows that are in doubt.
  Expression if_certain(Expression argument) const {
    if (!plan_.requirement) return argument;
    return {Op::kIf, {null_test(slot_at(plan_.requirement->doubt_slot)), std::move(argument), {}}};
  }

  void show(std::string_view name, Expression value) {
    output().columns.emplace_back(name);
    output().values.push_back(std::move(value));
  }

  void show(const Node& node) { show(node.text, resolve(node, Level::kGroup, 1)); }

  void show_aggregates_in(const Node& node) {
    if (is_aggregate(node)) return show(node);
    for (const Node& operand : node.operands) show_aggregates_in(operand);
  }

  Expression aggregate(std::string_view name, Expression argument) {
    return slot_of({find_aggregate(name), std::move(argument)});
  }

  Expression slot_of(Output::AggregateCall call) {
    return slot_at(output().keys.size() + index_in(output().aggregates, std::move(call)));
  }

  Expression ordering_value(const syntax::Query& query, const Node& value, Level level) {
    if (value.kind == Node::kLiteral && type_of(value.literal.view()) != ValueType::kText) {
      throw Diagnostic(value.text, "expected a column's name or an expression (columns have no numbers)");
    }
    const std::string name = value.kind == Node::kLiteral ? to_text(value.literal.view()) : std::string(value.text);
    const auto named = std::ranges::find(query.columns, std::optional(name), &syntax::Column::alias);
    if (named != query.columns.end()) return output().values[named - query.columns.begin()];
    return resolve(value, level, 1);
  }

  void order_by(Expression value, bool descending) {
    output().order.push_back({index_in(output().values, std::move(value)), descending});
  }

  Expression of_row(const Node& node) { return resolve(node, Level::kRow, 1); }

  Expression resolve(const Node& node, Level level, std::size_t depth) {
    if (depth > max_nesting_) fail_nesting(node.text, max_nesting_);
    if (++nodes_ > kMaxNodes) throw Diagnostic(node.text, "the query is too big once each Let is written out");
    if (node.kind == Node::kLiteral) return {.constant = node.literal};
    if (is_aggregate(node)) return aggregate_slot(node, level, depth);
    if (const Node* const aliased = column_named(node)) return resolve_alias(*aliased, level, depth + 1);
    if (level == Level::kGroup && !has_aggregate(node)) {
      const auto key = std::ranges::find(output().keys, resolve(node, Level::kRow, depth));
      if (key != output().keys.end()) return slot_at(key - output().keys.begin());
    }

    if (node.kind == Node::kName) return resolve(let_named(node.name), level, depth + 1);
    if (node.kind == Node::kField || node.kind == Node::kExists) {
      if (level == Level::kRow) return node.kind == Node::kField ? field_of(node) : exists_slot(node, depth);
      throw Diagnostic(node.text,
                       fmt::format("{} differs within a group (add it to GroupBy, or aggregate it)", node.text));
    }
    std::vector<Expression> operands;
    for (const Node& operand : node.operands) operands.push_back(resolve(operand, level, depth + 1));
    return apply(node, std::move(operands));
  }

  // Having and OrderBy may use the columns' names.
  const Node* column_named(const Node& node) const {
    const auto alias =
        node.kind == Node::kName && !lets_.contains(node.name) ? aliases_.find(node.name) : aliases_.end();
    return alias != aliases_.end() ? alias->second : nullptr;
  }

  Expression resolve_alias(const Node& value, Level level, std::size_t depth) {
    auto aliases = std::exchange(aliases_, {});
    Expression resolved = resolve(value, level, depth);
    aliases_ = std::move(aliases);
    return resolved;
  }

  Expression field_of(const Node& node) {
    const std::size_t variable = variable_named(node.name);
    if (const auto& subquery = variables()[variable].subquery;
        subquery && std::ranges::count(subquery->output.columns, node.field) == 0) {
      throw Diagnostic(node.text, fmt::format("the subquery of {} has no column {} (it has {})", node.name, node.field,
                                              fmt::join(subquery->output.columns, ", ")));
    }
    return field_slot(plan_, variable, node.field);
  }

  bool is_aggregate(const Node& node) const {
    return (node.kind == Node::kCall && find_aggregate(node.name) != nullptr) ||
           (node.kind == Node::kName && !lets_.contains(node.name) && column_named(node) == nullptr &&
            equal_ignoring_case(node.name, "COUNT"));
  }

  bool has_aggregate(const Node& node) const {
    // A column's name is resolved by itself, as an aggregate is.
    return is_aggregate(node) || column_named(node) != nullptr ||
           std::ranges::any_of(node.operands, [this](const Node& each) { return has_aggregate(each); });
  }

  Expression aggregate_slot(const Node& node, Level level, std::size_t depth) {
    const AggregateKind* const kind = find_aggregate(node.name);
    if (level == Level::kRow)
      throw Diagnostic(node.text,
                       "an aggregate can stand only in Select, Having, OrderBy or Require, and not within another");

    Output::AggregateCall call{kind, {.constant = Value(true)}, kind->percent};
    const bool counts_rows =
        kind->name == "COUNT" &&
        (node.operands.empty() || (node.operands.size() == 1 && find_variable(node.operands[0].text)));
    // A left join's row may have no tuple of the variable.
    if (const auto counted =
            counts_rows && !node.operands.empty() ? find_variable(node.operands[0].text) : std::nullopt;
        counted && variables()[*counted].is_left) {
      if (variables()[*counted].subquery)
        throw Diagnostic(node.text, fmt::format("expected one of {}'s columns to count", node.operands[0].text));
      call.argument = field_slot(plan_, *counted, "id");
    }
    const bool is_ranked = kind->name == "EXAMPLE" && node.operands.size() == 2;
    if (is_ranked) call.rank = if_certain(resolve(node.operands[1], Level::kRow, depth + 1));
    if (!counts_rows) {
      if (node.operands.size() != (kind->takes_percent || is_ranked ? 2 : 1)) {
        throw Diagnostic(node.text,
                         fmt::format("expected {}(x.field{})", kind->name, kind->takes_percent ? ", percent" : ""));
      }
      call.argument = resolve(node.operands[0], Level::kRow, depth + 1);
    }
    if (kind->takes_percent) {
      const auto percent = magnitude(node.operands[1].literal.view());
      if (!percent || *percent > 100) throw Diagnostic(node.operands[1].text, "expected a number from 0 to 100");
      call.percent = static_cast<double>(*percent);
    }
    call.argument = if_certain(std::move(call.argument));
    return slot_of(std::move(call));
  }

  std::optional<std::size_t> find_variable(std::string_view name) {
    const auto found = std::ranges::find(
        in_scope_, name, [this](std::size_t index) -> std::string_view { return variables()[index].name; });
    return found != in_scope_.end() ? std::optional(*found) : std::nullopt;
  }

  std::size_t variable_named(std::string_view name) {
    if (const auto index = find_variable(name)) return *index;
    std::vector<std::string_view> names;
    for (const std::size_t index : in_scope_) names.emplace_back(variables()[index].name);
    throw Diagnostic(name,
                     fmt::format("there is no variable {} (did you mean {}?)", name, nearest(name, names).value()));
  }

  const Node& let_named(std::string_view name) {
    if (const auto let = lets_.find(name); let != lets_.end()) return *let->second;
    if (find_variable(name))
      throw Diagnostic(name, fmt::format("expected one of {0}'s fields, such as {0}.name", name));
    std::vector<std::string_view> names{"COUNT"};
    for (const auto& [alias, value] : aliases_) names.push_back(alias);
    for (const auto& [let, value] : lets_) names.push_back(let);
    std::string advice = did_you_mean(name, names);
    if (advice.empty())
      advice = fmt::format(R"( (did you mean the field {0}.{1}, or the text "{1}"?))", variables().front().name, name);
    throw Diagnostic(name, fmt::format("{} is not defined{}", name, advice));
  }

  std::size_t max_nesting_;
  std::size_t& nodes_;
  bool is_subquery_;
  Plan plan_;
  std::vector<std::size_t> in_scope_;
  std::map<std::string_view, const Node*> lets_;
  std::map<std::string_view, const Node*> aliases_;
  std::vector<Answered> answered_;
};

}  // namespace

Plan check(const syntax::Query& query, std::size_t max_nesting) {
  std::size_t nodes = 0;
  return Checker(max_nesting, nodes, false).check(query);
}

}  // namespace crosstrace::query
