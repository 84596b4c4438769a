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
#include "crosstrace/value.hpp"

namespace crosstrace {

// Opaque tuples in numbered bags. A tuple is known by its bag and the event that packed it, so merging is a set union:
// the order of merges does not matter, and a tuple that arrives by two branches counts once. Of two versions of a
// tuple, the one with the lesser bytes stays.
//
// Copies share their tuples until one changes, so a fork costs a reference count.
class Baggage {
 public:
  static constexpr std::size_t kDefaultLimit = 4096;           // Encoded bytes that a request may carry.
  static constexpr std::size_t kHighestLimit = 64 << 10;       // What merging may add up to.
  static constexpr std::uint64_t kEveryBag = 0;                // For a loss.
  static constexpr std::uint64_t kFirstQueryBag = 1ULL << 32;  // Those below are the program's own.

  // Which of a bag's tuples stay.
  enum class Keeps : std::uint8_t {
    kAll,
    kFirst,       // Those that end the shortest chains, and then the earliest.
    kMostRecent,  // Those that end the longest chains, and then the latest.
    kOwn,         // Those of this branch: a merge brings none.
  };

  struct Rank {
    Keeps keeps = Keeps::kAll;
    std::uint8_t most = 1;    // Of the first, or the most recent.
    std::uint32_t chain = 0;  // How many of the bag's tuples lead to this one, itself included.
    Timestamp time{};

    auto operator<=>(const Rank&) const = default;
  };

  struct Tuple {
    std::uint64_t bag = 0;
    EventId packed_by;  // None in the mark that a loss leaves.
    std::string bytes;
    Rank rank{};

    std::size_t encoded_size() const;
    // Whether it stays rather than `other`, in a bag that keeps the first or the most recent.
    bool outranks(const Tuple& other, Keeps order) const;
    auto operator<=>(const Tuple&) const = default;
  };

  bool empty() const { return !tuples_; }
  // With the marks of losses.
  std::span<const Tuple> tuples() const;
  std::span<const Tuple> unpack(std::uint64_t bag) const;

  void pack(Tuple tuple);
  void remove(std::uint64_t bag, EventId packed_by);
  void clear(std::uint64_t bag);

  // Leaves a mark that travels on, so that later tracepoints know that the bag lacks something.
  void mark_lost(std::uint64_t bag) { pack({bag}); }
  bool is_marked(std::uint64_t bag) const { return in_bag(bag).size() != unpack(bag).size(); }
  // Gives up the biggest bags, live queries' first, and marks them, until it encodes within `limit` or is one mark.
  // False if it fitted.
  bool shed_to(std::size_t limit);

  Baggage split() const { return *this; }
  void merge(const Baggage& other);
  // All that merging this would add to `known`.
  Baggage beyond(const Baggage& known) const;

  std::size_t encoded_size() const;
  std::string encode() const;
  // Nothing if `bytes` is corrupt or of an unknown version.
  static std::optional<Baggage> decode(std::string_view bytes);

  bool operator==(const Baggage& other) const;

 private:
  std::span<const Tuple> in_bag(std::uint64_t bag) const;
  void assign(std::vector<Tuple> tuples);

  std::shared_ptr<const std::vector<Tuple>> tuples_;  // Sorted. Null when there are none.
};

}  // namespace crosstrace
