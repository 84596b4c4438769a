#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "crosstrace/internal/event.hpp"
#include "crosstrace/internal/text.hpp"
#include "crosstrace/query/operators.hpp"
#include "crosstrace/query/quantity.hpp"
#include "crosstrace/query/suggestion.hpp"
#include "diagnostic.hpp"
#include "expression_parser.hpp"
#include "passes.hpp"

namespace crosstrace::query {
namespace {

using syntax::Node;

// A Let is written out wherever it is used, so a few lines of them could otherwise fill the memory.
constexpr std::size_t kMaxNodes = 100'000;

Expression slot_at(std::size_t slot) { return {.op = Op::kSlot, .slot = slot}; }

bool is_null_literal(const Expression& expression) {
  return expression.op == Op::kConstant && is_null(expression.constant.view());
}

template <typename Item>
std::size_t index_in(std::vector<Item>& items, Item item) {
  const std::size_t index = std::ranges::find(items, item) - items.begin();
  if (index == items.size()) items.push_back(std::move(item));
  return index;
}

const AggregateKind* find_aggregate(std::string_view name) {
  const auto kinds = aggregate_kinds();
  const auto found =
      std::ranges::find_if(kinds, [name](const AggregateKind& kind) { return equal_ignoring_case(kind.name, name); });
  return found != kinds.end() ? &*found : nullptr;
}

Pattern pattern_of(const Node& node, const Expression& right) {
  const Value text = right.constant.view();
  if (right.op != Op::kConstant || type_of(text) != ValueType::kText)
    throw Diagnostic(node.operands[1].text, "expected a pattern in quotes");
  const auto pattern = node.kind == Node::kLike ? Pattern::like(to_text(text)) : Pattern::regex(to_text(text));
  if (!pattern) throw Diagnostic(node.operands[1].text, "this pattern is not valid: " + pattern.error().message);
  return *pattern;
}

// A standard field's type is known, so what could only ever be false is caught here.
void check_is_condition(const Node& node) {
  if (node.kind != Node::kField || !find_standard_field(node.field)) return;
  throw Diagnostic(node.text, fmt::format("expected a condition, such as {} != null", node.text));
}

void read_as_type_of(const Node& field, const Node& other, Expression& resolved) {
  if (field.kind != Node::kField || type_of(as_number(other.literal.view())) != ValueType::kText) return;
  if (field.field == "duration") throw Diagnostic(other.text, "expected a duration without quotes, such as 50ms");
  if (field.field != "timestamp") return;
  const auto time = parse_time(to_text(other.literal.view()));
  if (!time) throw Diagnostic(other.text, R"(expected a time, such as "2026-01-31T09:30:00Z")");
  resolved.constant = Value(*time);
}

// An operator over resolved operands. Comparing with the literal null tests for it.
Expression apply(const Node& node, std::vector<Expression> operands) {
  if (node.op >= Op::kAnd && node.op <= Op::kNot) std::ranges::for_each(node.operands, check_is_condition);
  if (node.op >= Op::kEqual && node.op <= Op::kGreaterOrEqual) {
    for (const std::size_t side : {0, 1}) read_as_type_of(node.operands[1 - side], node.operands[side], operands[side]);
  }
  if (node.op == Op::kMatches)
    return {
        .op = node.op, .operands = {operands[0]}, .pattern = pattern_of(node, operands[1]), .negated = node.negated};
  if ((node.op == Op::kEqual || node.op == Op::kNotEqual) && std::ranges::any_of(operands, is_null_literal)) {
    const Expression test{Op::kIsNull, {operands[is_null_literal(operands[0]) ? 1 : 0]}};
    return node.op == Op::kEqual ? test : Expression{Op::kNot, {test}};
  }
  return {.op = node.op, .operands = std::move(operands), .negated = node.negated};
}

class Checker {
 public:
  explicit Checker(std::size_t max_nesting) : max_nesting_(max_nesting) {}

  Checked check(const syntax::Query& query) {
    declare(query.from, Pick::kAll, 0);
    for (const auto& clause : query.clauses) std::visit([this](const auto& each) { add(each); }, clause);
    for (const Node& key : query.group_by) output().keys.push_back(of_row(key));
    add_output(query);
    return std::move(checked_);
  }

 private:
  // Where a value is computed: for each joined row, or for each group.
  enum class Level { kRow, kGroup };

  Output& output() { return checked_.plan.output; }
  std::vector<Variable>& variables() { return checked_.plan.variables; }

  void claim(std::string_view name) {
    if (lets_.contains(name) || find_variable(name)) throw Diagnostic(name, fmt::format("{} is already defined", name));
  }

  void declare(const syntax::From& from, Pick pick, std::size_t before) {
    claim(from.variable);
    if (variables().size() == max_nesting_) fail_nesting(from.variable, max_nesting_);
    variables().push_back({std::string(from.variable), from.sources, pick, before});
  }

  void add(const syntax::Join& join) {
    claim(join.variable);
    if (join.earlier == join.later)
      throw Diagnostic(join.later, "nothing happened before itself: name two different variables");
    if (join.later == join.variable) {
      variable_named(join.earlier);
      throw Diagnostic(
          join.later, fmt::format("a join to later events is not supported yet (start From {} and Join {})", join.later,
                                  join.earlier));
    }
    if (join.earlier != join.variable)
      throw Diagnostic(join.earlier, fmt::format("expected {}, which this Join adds", join.variable));
    declare(join, join.pick, variable_named(join.later));
  }

  void add(const syntax::Where& where) {
    Expression condition = of_row(where.condition);
    check_is_condition(where.condition);
    if (condition.op >= Op::kAdd ||
        (condition.op == Op::kConstant && type_of(condition.constant.view()) != ValueType::kBool)) {
      throw Diagnostic(where.condition.text, "expected a condition, such as x.status == 200");
    }
    checked_.conditions.push_back(std::move(condition));
  }

  void add(const syntax::Let& let) {
    claim(let.name);
    of_row(let.value);  // So that it names only what stands before it.
    lets_.emplace(let.name, &let.value);
  }

  void add_output(const syntax::Query& query) {
    const auto aggregated = [this](const auto& item) { return has_aggregate(item.value); };
    const bool grouped = !query.group_by.empty() || std::ranges::any_of(query.columns, aggregated) ||
                         std::ranges::any_of(query.order_by, aggregated);
    const Level level = grouped ? Level::kGroup : Level::kRow;
    for (const auto& [value, alias] : query.columns) {
      output().columns.push_back(alias.value_or(std::string(value.text)));
      output().values.push_back(resolve(value, level, 1));
    }
    for (const auto& [value, descending] : query.order_by) order_by(ordering_value(query, value, level), descending);
    // Rows that the query leaves unordered come by their groups' keys, or by their From tuples' times.
    for (std::size_t key = 0; key < output().keys.size(); ++key) order_by(slot_at(key), false);
    if (!grouped) order_by(field_slot(0, "timestamp"), false);
    output().limit = query.limit;
  }

  Expression ordering_value(const syntax::Query& query, const Node& value, Level level) {
    if (value.kind == Node::kLiteral && type_of(value.literal.view()) != ValueType::kText) {
      throw Diagnostic(value.text, "expected a column's name or an expression (columns have no numbers)");
    }
    const std::string name = value.kind == Node::kLiteral ? to_text(value.literal.view()) : std::string(value.text);
    const auto named = std::ranges::find(query.columns, std::optional(name), &syntax::Column::alias);
    if (named != query.columns.end()) return output().values[named - query.columns.begin()];
    for (const syntax::Column& column : query.columns) {
      if (column.alias) aliases_.emplace_back(*column.alias);
    }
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
    if (level == Level::kGroup && !has_aggregate(node)) {
      const auto key = std::ranges::find(output().keys, resolve(node, Level::kRow, depth));
      if (key != output().keys.end()) return slot_at(key - output().keys.begin());
    }

    if (node.kind == Node::kName) return resolve(let_named(node.name), level, depth + 1);
    if (node.kind == Node::kField) {
      if (level == Level::kRow) return field_slot(variable_named(node.name), node.field);
      throw Diagnostic(node.text,
                       fmt::format("{} differs within a group (add it to GroupBy, or aggregate it)", node.text));
    }
    std::vector<Expression> operands;
    for (const Node& operand : node.operands) operands.push_back(resolve(operand, level, depth + 1));
    return apply(node, std::move(operands));
  }

  bool is_aggregate(const Node& node) const {
    return node.kind == Node::kCall ||
           (node.kind == Node::kName && !lets_.contains(node.name) && equal_ignoring_case(node.name, "COUNT"));
  }

  bool has_aggregate(const Node& node) const {
    return is_aggregate(node) ||
           std::ranges::any_of(node.operands, [this](const Node& each) { return has_aggregate(each); });
  }

  Expression aggregate_slot(const Node& node, Level level, std::size_t depth) {
    const AggregateKind* const kind = find_aggregate(node.name);
    if (kind == nullptr) {
      std::vector<std::string_view> names;
      for (const AggregateKind& each : aggregate_kinds()) names.push_back(each.name);
      const std::string advice = did_you_mean(node.name, names);
      throw Diagnostic(node.name,
                       fmt::format("there is no function {}{}", node.name,
                                   advice.empty() ? fmt::format(" (there are {})", fmt::join(names, ", ")) : advice));
    }
    if (level == Level::kRow)
      throw Diagnostic(node.text, "an aggregate can stand only in Select or OrderBy, and not within another");

    Output::AggregateCall call{kind, {.constant = Value(true)}, kind->percent};
    const bool counts_rows =
        kind->name == "COUNT" &&
        (node.operands.empty() || (node.operands.size() == 1 && find_variable(node.operands[0].text)));
    if (!counts_rows) {
      if (node.operands.size() != (kind->takes_percent ? 2 : 1)) {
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
    return slot_at(output().keys.size() + index_in(output().aggregates, std::move(call)));
  }

  Expression field_slot(std::size_t variable, const std::string& name) {
    auto& fields = variables()[variable].fields;
    const auto known = std::ranges::find(fields, name, &Variable::Field::name);
    return slot_at(known != fields.end() ? known->slot
                                         : fields.emplace_back(Variable::Field{name, checked_.plan.slots++}).slot);
  }

  std::optional<std::size_t> find_variable(std::string_view name) {
    const auto found = std::ranges::find(variables(), name, &Variable::name);
    if (found == variables().end()) return std::nullopt;
    return found - variables().begin();
  }

  std::size_t variable_named(std::string_view name) {
    if (const auto index = find_variable(name)) return *index;
    std::vector<std::string_view> names;
    for (const Variable& variable : variables()) names.emplace_back(variable.name);
    throw Diagnostic(name,
                     fmt::format("there is no variable {} (did you mean {}?)", name, nearest(name, names).value()));
  }

  const Node& let_named(std::string_view name) {
    if (const auto let = lets_.find(name); let != lets_.end()) return *let->second;
    if (find_variable(name))
      throw Diagnostic(name, fmt::format("expected one of {0}'s fields, such as {0}.name", name));
    std::vector<std::string_view> names = aliases_;
    names.emplace_back("COUNT");
    for (const auto& [let, value] : lets_) names.push_back(let);
    std::string advice = did_you_mean(name, names);
    if (advice.empty())
      advice = fmt::format(R"( (did you mean the field {0}.{1}, or the text "{1}"?))", variables().front().name, name);
    throw Diagnostic(name, fmt::format("{} is not defined{}", name, advice));
  }

  std::size_t max_nesting_;
  std::size_t nodes_ = 0;
  Checked checked_;
  std::map<std::string_view, const Node*> lets_;
  std::vector<std::string_view> aliases_;  // Only to suggest.
};

}  // namespace

Checked check(const syntax::Query& query, std::size_t max_nesting) { return Checker(max_nesting).check(query); }

}  // namespace crosstrace::query
