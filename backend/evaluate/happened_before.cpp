#include "evaluate/happened_before.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace crosstrace::backend {
namespace {

constexpr std::uint32_t kNone = kNoNode;

// Hands one pick along the edges. A node passes on what reached it, or its own tuple if that is the better pick.
template <query::Pick Kind>
class Picked final : public Predecessors {
 public:
  void build(const TaskTree& tree, std::span<const Position> tuples) override {
    tuples_ = tuples;
    chain_lengths_.assign(tuples.size(), 0);
    reaching_.assign(tree.size(), kNone);
    leaving_.resize(tree.size());
    TupleIndex next = 0;
    for (NodeIndex node = 0; node < tree.size(); ++node) {
      TupleIndex& best = reaching_[node];
      tree.for_each_cause(node, [&](NodeIndex cause) {
        if (const TupleIndex offer = leaving_[cause]; offer != kNone && (best == kNone || is_better(offer, best)))
          best = offer;
      });
      leaving_[node] = best;
      if (next == tuples.size() || tuples[next].node != node) continue;
      chain_lengths_[next] = 1 + (best == kNone ? 0 : chain_lengths_[best]);
      if (Kind == query::Pick::kMostRecent || best == kNone) leaving_[node] = next;
      ++next;
    }
  }

  std::span<const TupleIndex> before(NodeIndex node) override {
    return {&reaching_[node], reaching_[node] == kNone ? 0U : 1U};
  }

 private:
  bool is_better(TupleIndex a, TupleIndex b) const {
    const Position& x = tuples_[a];
    const Position& y = tuples_[b];
    if (Kind == query::Pick::kFirst) return std::tie(x.time, x.id) < std::tie(y.time, y.id);
    return std::tie(chain_lengths_[a], x.time, y.id) > std::tie(chain_lengths_[b], y.time, x.id);
  }

  std::span<const Position> tuples_;
  std::vector<std::uint32_t> chain_lengths_;  // Of the longest chain of tuples that ends in each.
  std::vector<TupleIndex> reaching_;
  std::vector<TupleIndex> leaving_;
};

// Hands a set of tuples along the edges. A set is some tuples and some earlier sets, so making one copies nothing, and
// a node that adds nothing shares its cause's. Listing a set then costs about as much as the rows that come of it.
class All final : public Predecessors {
 public:
  void build(const TaskTree& tree, std::span<const Position> tuples) override {
    sets_.clear();
    members_.clear();
    listed_ = kNone;
    tuple_marks_.assign(tuples.size(), 0);
    reaching_.resize(tree.size());
    leaving_.resize(tree.size());
    TupleIndex next = 0;
    for (NodeIndex node = 0; node < tree.size(); ++node) {
      leaving_[node] = reaching_[node] = union_of_causes(tree, node);
      if (next == tuples.size() || tuples[next].node != node) continue;
      const std::size_t first = members_.size();
      members_.push_back(next++);
      if (reaching_[node] != kNone) members_.push_back(reaching_[node]);
      leaving_[node] = add_set(first, first + 1);
    }
  }

  std::span<const TupleIndex> before(NodeIndex node) override {
    if (reaching_[node] == kNone) return {};
    if (std::exchange(listed_, reaching_[node]) != reaching_[node]) list(reaching_[node]);
    return listing_;
  }

 private:
  using SetIndex = std::uint32_t;

  // A run of `members_`: tuples, then sets.
  struct Set {
    std::size_t first_tuple;
    std::size_t first_set;
    std::size_t end;
    std::uint64_t mark = 0;
  };

  SetIndex add_set(std::size_t first_tuple, std::size_t first_set) {
    sets_.push_back({first_tuple, first_set, members_.size()});
    return static_cast<SetIndex>(sets_.size() - 1);
  }

  SetIndex union_of_causes(const TaskTree& tree, NodeIndex node) {
    const std::size_t first = members_.size();
    ++mark_;
    tree.for_each_cause(node, [&](NodeIndex cause) {
      const SetIndex set = leaving_[cause];
      if (set != kNone && std::exchange(sets_[set].mark, mark_) != mark_) members_.push_back(set);
    });
    if (members_.size() - first > 1) return add_set(first, first);
    const SetIndex only = members_.size() > first ? members_.back() : kNone;
    members_.resize(first);
    return only;
  }

  void list(SetIndex root) {
    listing_.clear();
    ++mark_;
    std::size_t steps = 0;
    for (pending_.assign(1, root); !pending_.empty();) {
      const Set set = sets_[pending_.back()];
      pending_.pop_back();
      steps += set.end - set.first_tuple;
      for (std::size_t i = set.first_tuple; i < set.first_set; ++i) {
        if (std::exchange(tuple_marks_[members_[i]], mark_) != mark_) listing_.push_back(members_[i]);
      }
      for (std::size_t i = set.first_set; i < set.end; ++i) {
        if (std::exchange(sets_[members_[i]].mark, mark_) != mark_) pending_.push_back(members_[i]);
      }
    }
    // Branches that keep meeting pile up unions of the same few tuples. A set that was that dear to list is replaced
    // by its listing, so that later ones do not walk the pile again.
    if (steps <= 8 * listing_.size() + 32) return;
    const std::size_t first = members_.size();
    members_.insert(members_.end(), listing_.begin(), listing_.end());
    sets_[root] = {first, members_.size(), members_.size()};
  }

  std::vector<Set> sets_;
  std::vector<std::uint32_t> members_;
  std::vector<SetIndex> reaching_;
  std::vector<SetIndex> leaving_;

  std::uint64_t mark_ = 0;  // What carries the current mark has been seen in the current search.
  std::vector<std::uint64_t> tuple_marks_;
  std::vector<SetIndex> pending_;
  SetIndex listed_ = kNone;
  std::vector<TupleIndex> listing_;
};

}  // namespace

std::unique_ptr<Predecessors> Predecessors::create(query::Pick pick) {
  if (pick == query::Pick::kFirst) return std::make_unique<Picked<query::Pick::kFirst>>();
  if (pick == query::Pick::kMostRecent) return std::make_unique<Picked<query::Pick::kMostRecent>>();
  return std::make_unique<All>();
}

}  // namespace crosstrace::backend
