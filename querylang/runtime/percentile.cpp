#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "crosstrace/query/operators.hpp"
#include "sketches.hpp"
#include "value_bytes.hpp"

namespace crosstrace::query {
namespace {

// Counts values in buckets whose bounds grow by a constant factor, as DDSketch does, and keeps each bucket's largest.
// Times are all far from zero, so their buckets are of one width instead, which doubles whenever there are too many.
class Percentile final : public Aggregate {
 public:
  explicit Percentile(double percent) : percent_(percent) {}

  void add(const Value& value) override {
    // Nearly every percentile is of durations, which need neither a conversion nor the order of mixed types.
    if (const auto* const duration = std::get_if<Duration>(&value)) {
      const auto found = buckets_.find({false, bucket_of(static_cast<double>(duration->count()))});
      if (auto* const largest = found != buckets_.end() ? std::get_if<Duration>(&found->second.largest) : nullptr) {
        *largest = std::max(*largest, *duration);
        ++found->second.count;
        ++count_;
        return;
      }
    }
    add_repeated(as_number(value), 1);
  }
  void add_weighted(const Value& value, const Weight& weight) override { add_repeated(as_number(value), weight.times); }

  void merge(const Aggregate& other) override {
    const auto& part = static_cast<const Percentile&>(other);
    while (time_shift_ < part.time_shift_) widen_times();
    for (const auto& [index, bucket] : part.buckets_) add_repeated(bucket.largest, bucket.count);
  }

  Value result() const override {
    const double rank = std::ceil(static_cast<double>(count_) * percent_ / 100);
    std::vector<std::pair<Index, const Bucket*>> in_order;
    for (const auto& [index, bucket] : buckets_) in_order.emplace_back(index, &bucket);
    std::ranges::sort(in_order);
    std::uint64_t seen = 0;
    for (const auto& [index, bucket] : in_order) {
      seen += bucket->count;
      if (static_cast<double>(seen) >= rank) return bucket->largest;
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
      add_repeated(read_value(in), count);
    }
  }

 private:
  using Index = std::pair<bool, std::int64_t>;  // Whether it is of times, and its number.

  static constexpr std::size_t kMostTimeBuckets = 2048;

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

  void add_repeated(const Value& number, std::uint64_t count) {
    const auto size = magnitude(number);
    if (!size || !std::isfinite(*size)) return;
    count_ += count;
    include({count, number});
    while (time_buckets_ > kMostTimeBuckets) widen_times();
  }

  void include(const Bucket& more) {
    const bool is_time = type_of(more.largest) == ValueType::kTimestamp;
    const Index index{is_time, is_time ? flatten(more.largest).number >> time_shift_
                                       : bucket_of(static_cast<double>(magnitude(more.largest).value_or(0)))};
    const auto [entry, is_new] = buckets_.try_emplace(index);
    if (is_new && is_time) ++time_buckets_;
    Bucket& bucket = entry->second;
    if (sort_order(more.largest, bucket.largest) > 0) bucket.largest = more.largest;
    bucket.count += more.count;
  }

  void widen_times() {
    ++time_shift_;
    time_buckets_ = 0;
    for (const auto& [index, bucket] : std::exchange(buckets_, {})) include(bucket);
  }

  double percent_;
  std::uint64_t count_ = 0;
  absl::flat_hash_map<Index, Bucket> buckets_;
  std::size_t time_buckets_ = 0;
  int time_shift_ = 0;  // Such a bucket is 2 to this power nanoseconds wide.
};

}  // namespace

std::unique_ptr<Aggregate> create_percentile(double percent) { return std::make_unique<Percentile>(percent); }

}  // namespace crosstrace::query
