#include "crosstrace/query/result_builder.hpp"

#include <algorithm>
#include <iterator>

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include "crosstrace/internal/limits.hpp"
#include "crosstrace/query/operators.hpp"
#include "key.hpp"

namespace crosstrace::query {
namespace {

// Under a Limit, rows are sorted and cut once this many more than twice the limit have gathered.
constexpr std::size_t kSlackRows = 1024;

// Of a key's spellings, the group shows the same one whichever came first.
void prefer_plainer(OwnedValue& shown, const Value& other) {
  if (other.index() < shown.view().index()) shown = other;
}

Row evaluate_all(const std::vector<Expression>& expressions, std::span<const Value> slots) {
  Row row;
  row.reserve(expressions.size());
  for (const Expression& expression : expressions) row.emplace_back(expression.evaluate(slots));
  return row;
}

}  // namespace

class ResultBuilder::State {
 public:
  State(const Output& output, std::size_t max_rows) : output_(output), max_rows_(max_rows) {
    if (output.grouped() && output.keys.empty()) group_of({});  // Aggregates over nothing still give their row.
  }

  Result<void> add(std::span<const Value> slots) {
    if (!output_.grouped()) {
      rows_.push_back(evaluate_all(output_.values, slots));
      return keep_within_limits();
    }
    Group& group = group_of(slots);
    for (std::size_t i = 0; i < output_.aggregates.size(); ++i) {
      if (const Value value = output_.aggregates[i].argument.evaluate(slots); !is_null(value))
        group.aggregates[i]->add(value);
    }
    return keep_within_limits();
  }

  Result<void> merge(State& other) {
    std::ranges::move(other.rows_, std::back_inserter(rows_));
    for (auto& [key, part] : other.groups_) {
      if (const auto known = groups_.find(key); known == groups_.end()) {
        groups_.emplace(key, std::move(part));
      } else {
        for (std::size_t i = 0; i < part.keys.size(); ++i) prefer_plainer(known->second.keys[i], part.keys[i].view());
        for (std::size_t i = 0; i < part.aggregates.size(); ++i)
          known->second.aggregates[i]->merge(*part.aggregates[i]);
      }
    }
    return keep_within_limits();
  }

  Table finish() {
    std::vector<Value> slots;
    for (const auto& [key, group] : groups_) {
      slots.clear();
      for (const OwnedValue& value : group.keys) slots.push_back(value.view());
      for (const auto& aggregate : group.aggregates) slots.push_back(aggregate->result());
      if (!output_.having || output_.having->holds(slots)) rows_.push_back(evaluate_all(output_.values, slots));
    }
    sort_and_cut();
    for (Row& row : rows_) row.resize(output_.columns.size());
    return {output_.columns, std::move(rows_)};
  }

 private:
  struct Group {
    Row keys;
    std::vector<std::unique_ptr<Aggregate>> aggregates;
  };

  Group& group_of(std::span<const Value> slots) {
    key_.clear();
    key_values_.clear();
    for (const Expression& key : output_.keys) append_key(key_values_.emplace_back(key.evaluate(slots)), key_);
    const auto [entry, added] = groups_.try_emplace(key_);
    if (added) {
      entry->second.keys.assign(key_values_.begin(), key_values_.end());
      for (const auto& call : output_.aggregates) entry->second.aggregates.push_back(call.kind->create(call.percent));
    }
    for (std::size_t i = 0; i < key_values_.size(); ++i) prefer_plainer(entry->second.keys[i], key_values_[i]);
    return entry->second;
  }

  Result<void> keep_within_limits() {
    if (output_.limit && *output_.limit < rows_.size() &&
        rows_.size() > std::min(2 * *output_.limit + kSlackRows, max_rows_))
      sort_and_cut();
    if (rows_.size() + groups_.size() <= max_rows_) return {};
    return Error{fmt::format("the answer has more than {} {} (narrow it with Where{}, or raise --max-groups)",
                             max_rows_, output_.grouped() ? "groups" : "rows", output_.grouped() ? "" : " or Limit"),
                 kOverLimit};
  }

  bool comes_before(const Row& a, const Row& b) const {
    for (const auto& [index, descending] : output_.order) {
      const auto order = sort_order(a[index].view(), b[index].view());
      if (order != 0) return descending ? order > 0 : order < 0;
    }
    return std::ranges::lexicographical_compare(
        a, b, [](const OwnedValue& x, const OwnedValue& y) { return sort_order(x.view(), y.view()) < 0; });
  }

  void sort_and_cut() {
    std::sort(rows_.begin(), rows_.end(), [this](const Row& a, const Row& b) { return comes_before(a, b); });
    if (output_.limit && rows_.size() > *output_.limit) rows_.resize(*output_.limit);
  }

  const Output& output_;
  std::size_t max_rows_;
  std::vector<Row> rows_;
  absl::flat_hash_map<std::string, Group> groups_;
  std::string key_;
  std::vector<Value> key_values_;
};

ResultBuilder::ResultBuilder(const Output& output, std::size_t max_rows)
    : state_(std::make_unique<State>(output, max_rows)) {}
ResultBuilder::ResultBuilder(ResultBuilder&& other) noexcept = default;
ResultBuilder::~ResultBuilder() = default;

Result<void> ResultBuilder::add(std::span<const Value> slots) { return state_->add(slots); }
Result<void> ResultBuilder::merge(ResultBuilder other) { return state_->merge(*other.state_); }
Table ResultBuilder::finish() { return state_->finish(); }

}  // namespace crosstrace::query
