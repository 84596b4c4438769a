#include "crosstrace/query/aggregate.hpp"

#include <algorithm>
#include <array>

#include "crosstrace/internal/text.hpp"
#include "crosstrace/query/operators.hpp"
#include "crosstrace/query/table.hpp"
#include "sketches.hpp"

namespace crosstrace::query {
namespace {

class Count final : public Aggregate {
 public:
  void add(const Value& /*value*/) override { ++count_; }
  void merge(const Aggregate& other) override { count_ += static_cast<const Count&>(other).count_; }
  Value result() const override { return count_; }

 private:
  std::int64_t count_ = 0;
};

// The result has the widest of its values' types: integer, real, duration, time.
class Sum : public Aggregate {
 public:
  void add(const Value& value) override {
    const Value number = as_number(value);
    if (const auto size = magnitude(number)) include(type_of(number), *size, 1);
  }

  void merge(const Aggregate& other) override {
    const auto& part = static_cast<const Sum&>(other);
    include(part.type_, part.total_, part.count_);
  }

  Value result() const override { return with_magnitude(type_, total_); }

 protected:
  Value mean() const {
    if (count_ == 0) return {};
    return with_magnitude(std::max(type_, ValueType::kReal), total_ / static_cast<Magnitude>(count_));
  }

 private:
  void include(ValueType type, Magnitude total, std::uint64_t count) {
    type_ = std::max(type_, type);
    total_ += total;
    count_ += count;
  }

  ValueType type_ = ValueType::kNull;
  Magnitude total_ = 0;
  std::uint64_t count_ = 0;
};

class Average final : public Sum {
 public:
  Value result() const override { return mean(); }
};

// An example is the least value as it was written, so that it is the same whatever the order of the rows.
template <bool Largest, bool AsWritten = false>
class Extreme final : public Aggregate {
 public:
  void add(const Value& value) override {
    const Value candidate = AsWritten ? value : as_number(value);
    const auto order = sort_order(candidate, best_.view());
    if (is_null(best_.view()) || (Largest ? order > 0 : order < 0)) best_ = candidate;
  }

  void merge(const Aggregate& other) override {
    if (const Value best = other.result(); !is_null(best)) add(best);
  }

  Value result() const override { return best_.view(); }

 private:
  OwnedValue best_;
};

template <typename Kind>
std::unique_ptr<Aggregate> create(double /*percent*/) {
  return std::make_unique<Kind>();
}

constexpr auto kKinds = std::to_array<AggregateKind>({
    {"COUNT", create<Count>},
    {"SUM", create<Sum>},
    {"MIN", create<Extreme<false>>},
    {"MAX", create<Extreme<true>>},
    {"AVERAGE", create<Average>},
    {"AVG", create<Average>},
    {"P50", create_percentile, false, 50},
    {"P90", create_percentile, false, 90},
    {"P99", create_percentile, false, 99},
    {"PERCENTILE", create_percentile, true},
    {"COUNT_DISTINCT", create_distinct_count},
    {"HISTOGRAM", create_histogram},
    {"EXAMPLE", create<Extreme<false, true>>},
});

}  // namespace

std::span<const AggregateKind> aggregate_kinds() { return kKinds; }

const AggregateKind* find_aggregate(std::string_view name) {
  const auto kinds = aggregate_kinds();
  const auto found =
      std::ranges::find_if(kinds, [name](const AggregateKind& kind) { return equal_ignoring_case(kind.name, name); });
  return found != kinds.end() ? &*found : nullptr;
}

}  // namespace crosstrace::query
