#include <cmath>

#include <absl/container/btree_set.h>
#include <xxhash.h>

#include "sketches.hpp"
#include "value_bytes.hpp"

namespace crosstrace::query {
namespace {

// Keeps the lowest hashes. How closely they lie tells how many there were (Bar-Yossef's "k minimum values").
class DistinctCount final : public Aggregate {
 public:
  void add(const Value& value) override {
    std::string key;
    ByteWriter out(key);
    write_value(out, canonical(value));
    include(XXH3_64bits(key.data(), key.size()));
  }

  void merge(const Aggregate& other) override {
    for (const std::uint64_t hash : static_cast<const DistinctCount&>(other).lowest_) include(hash);
  }

  Value result() const override {
    if (lowest_.size() <= kMostExact) return static_cast<std::int64_t>(lowest_.size());
    return std::int64_t{std::llround(kMostExact * 0x1p64 / static_cast<double>(*lowest_.rbegin()))};
  }

  std::size_t bytes() const override { return 8 * lowest_.size(); }

  void save(ByteWriter& out) const override {
    out.varint(lowest_.size());
    for (const std::uint64_t hash : lowest_) out.fixed(hash);
  }

  void merge_saved(ByteReader& in) override {
    for (std::uint64_t count = in.varint(); count > 0 && in.ok(); --count) include(in.fixed<std::uint64_t>());
  }

 private:
  static constexpr std::size_t kMostExact = 65'536;

  void include(std::uint64_t hash) {
    if (lowest_.size() > kMostExact && hash > *lowest_.rbegin()) return;
    lowest_.insert(hash);
    if (lowest_.size() > kMostExact + 1) lowest_.erase(std::prev(lowest_.end()));
  }

  absl::btree_set<std::uint64_t> lowest_;
};

}  // namespace

std::unique_ptr<Aggregate> create_distinct_count(double /*unused*/) { return std::make_unique<DistinctCount>(); }

}  // namespace crosstrace::query
