#include <cmath>
#include <map>

#include "crosstrace/query/operators.hpp"
#include "sketches.hpp"

namespace crosstrace::query {
namespace {

// Counts values in buckets whose bounds grow by a constant factor, as DDSketch does, and keeps each bucket's largest.
class Percentile final : public Aggregate {
 public:
  explicit Percentile(double percent) : percent_(percent) {}

  void add(const Value& value) override {
    const Value number = as_number(value);
    const auto size = magnitude(number);
    if (size && std::isfinite(*size)) include(bucket_of(static_cast<double>(*size)), {1, number});
  }

  void merge(const Aggregate& other) override {
    for (const auto& [index, bucket] : static_cast<const Percentile&>(other).buckets_) include(index, bucket);
  }

  Value result() const override {
    const double rank = std::ceil(static_cast<double>(count_) * percent_ / 100);
    std::uint64_t seen = 0;
    for (const auto& [index, bucket] : buckets_) {
      seen += bucket.count;
      if (static_cast<double>(seen) >= rank) return bucket.largest;
    }
    return {};
  }

 private:
  struct Bucket {
    std::uint64_t count = 0;
    Value largest;
  };

  // Buckets are in the order of their values, with zero alone in the middle.
  static int bucket_of(double number) {
    constexpr double kGrowth = 1.0099;
    constexpr int kAboveEveryLogarithm = 100'000;
    if (number == 0) return 0;
    const int index =
        kAboveEveryLogarithm + static_cast<int>(std::floor(std::log(std::abs(number)) / std::log(kGrowth)));
    return number > 0 ? index : -index;
  }

  void include(int index, const Bucket& more) {
    Bucket& bucket = buckets_[index];
    if (sort_order(more.largest, bucket.largest) > 0) bucket.largest = more.largest;
    bucket.count += more.count;
    count_ += more.count;
  }

  double percent_;
  std::uint64_t count_ = 0;
  std::map<int, Bucket> buckets_;
};

}  // namespace

std::unique_ptr<Aggregate> create_percentile(double percent) { return std::make_unique<Percentile>(percent); }

}  // namespace crosstrace::query
