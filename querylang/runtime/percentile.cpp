#include <cmath>
#include <map>

#include "crosstrace/query/operators.hpp"
#include "sketches.hpp"
#include "value_bytes.hpp"

namespace crosstrace::query {
namespace {

// Counts values in buckets whose bounds grow by a constant factor, as DDSketch does, and keeps each bucket's largest.
class Percentile final : public Aggregate {
 public:
  explicit Percentile(double percent) : percent_(percent) {}

  void add(const Value& value) override { add_times(as_number(value), 1); }
  void add_weighted(const Value& value, const Weight& weight) override { add_times(as_number(value), weight.times); }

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

  std::size_t bytes() const override { return 16 * buckets_.size(); }

  void save(ByteWriter& out) const override {
    out.varint(buckets_.size());
    for (const auto& [index, bucket] : buckets_) write_value(out.varint(bucket.count), bucket.largest);
  }

  void merge_saved(ByteReader& in) override {
    for (std::uint64_t left = in.varint(); left > 0 && in.ok(); --left) {
      const std::uint64_t count = in.varint();
      add_times(read_value(in), count);
    }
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

  void add_times(const Value& number, std::uint64_t count) {
    const auto size = magnitude(number);
    if (size && std::isfinite(*size)) include(bucket_of(static_cast<double>(*size)), {count, number});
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
