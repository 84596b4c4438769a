#include "crosstrace/baggage.hpp"

#include <algorithm>
#include <atomic>
#include <tuple>

#include "crosstrace/http_context.hpp"
#include "crosstrace/internal/bytes.hpp"
#include "crosstrace/internal/carried_baggage.hpp"

namespace crosstrace {
namespace {

constexpr std::uint8_t kVersion = 1;

std::atomic<std::uint64_t> dropped_count = 0;

bool same_identity(const Baggage::Tuple& a, const Baggage::Tuple& b) {
  return std::tie(a.bag, a.packed_by) == std::tie(b.bag, b.packed_by);
}

}  // namespace

std::span<const Baggage::Tuple> Baggage::tuples() const {
  if (!tuples_) return {};
  return *tuples_;
}

std::span<const Baggage::Tuple> Baggage::unpack(std::uint64_t bag) const {
  const auto all = tuples();
  return {std::ranges::lower_bound(all, bag, {}, &Tuple::bag), std::ranges::upper_bound(all, bag, {}, &Tuple::bag)};
}

void Baggage::pack(Tuple tuple) {
  std::vector<Tuple> all(tuples().begin(), tuples().end());
  all.push_back(std::move(tuple));
  assign(std::move(all));
}

void Baggage::clear(std::uint64_t bag) {
  std::vector<Tuple> all(tuples().begin(), tuples().end());
  std::erase_if(all, [bag](const Tuple& tuple) { return tuple.bag == bag; });
  assign(std::move(all));
}

void Baggage::merge(const Baggage& other) {
  if (other.empty() || tuples_ == other.tuples_) return;
  std::vector<Tuple> all(tuples().begin(), tuples().end());
  all.insert(all.end(), other.tuples_->begin(), other.tuples_->end());
  assign(std::move(all));
}

void Baggage::assign(std::vector<Tuple> tuples) {
  std::sort(tuples.begin(), tuples.end());
  tuples.erase(std::unique(tuples.begin(), tuples.end(), same_identity), tuples.end());
  tuples_ = tuples.empty() ? nullptr : std::make_shared<const std::vector<Tuple>>(std::move(tuples));
}

std::string Baggage::encode() const {
  std::string bytes;
  ByteWriter out(bytes);
  out.fixed(kVersion);
  for (const Tuple& tuple : tuples()) out.varint(tuple.bag).fixed(tuple.packed_by.value).counted(tuple.bytes);
  return bytes;
}

std::optional<Baggage> Baggage::decode(std::string_view bytes) {
  ByteReader in(bytes);
  if (in.fixed<std::uint8_t>() != kVersion) return std::nullopt;
  std::vector<Tuple> tuples;
  while (!in.empty()) tuples.push_back({in.varint(), {in.fixed<std::uint64_t>()}, std::string(in.counted())});
  if (!in.ok()) return std::nullopt;
  Baggage baggage;
  baggage.assign(std::move(tuples));
  return baggage;
}

bool Baggage::operator==(const Baggage& other) const { return std::ranges::equal(tuples(), other.tuples()); }

std::string encode_baggage_within(const Baggage& baggage, std::size_t room) {
  if (baggage.empty()) return {};
  if (std::string bytes = baggage.encode(); bytes.size() <= room) return bytes;
  ++dropped_count;
  return {};
}

Baggage decode_baggage_within(std::string_view bytes, std::size_t limit) {
  if (bytes.size() <= limit) {
    if (auto baggage = Baggage::decode(bytes)) return *baggage;
  }
  ++dropped_count;
  return {};
}

std::uint64_t dropped_baggage_count() { return dropped_count; }

}  // namespace crosstrace
