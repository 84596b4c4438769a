// Tuples that travel with a request, for later tracepoints to read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "crosstrace/ids.hpp"

namespace crosstrace {

// Opaque tuples in numbered bags. A tuple is known by its bag and the event that packed it, so merging is a set union:
// the order of merges does not matter, and a tuple that arrives by two branches counts once.
//
// Copies share their tuples until one changes, so a fork costs a reference count.
class Baggage {
 public:
  static constexpr std::size_t kDefaultLimit = 4096;  // Encoded bytes that a request may carry.

  struct Tuple {
    std::uint64_t bag = 0;
    EventId packed_by;
    std::string bytes;

    auto operator<=>(const Tuple&) const = default;
  };

  bool empty() const { return !tuples_; }
  std::span<const Tuple> tuples() const;
  std::span<const Tuple> unpack(std::uint64_t bag) const;

  void pack(Tuple tuple);
  void clear(std::uint64_t bag);

  Baggage split() const { return *this; }
  void merge(const Baggage& other);

  std::string encode() const;
  // Nothing if `bytes` is corrupt or of an unknown version.
  static std::optional<Baggage> decode(std::string_view bytes);

  bool operator==(const Baggage& other) const;

 private:
  void assign(std::vector<Tuple> tuples);

  std::shared_ptr<const std::vector<Tuple>> tuples_;  // Sorted. Null when there are none.
};

}  // namespace crosstrace
