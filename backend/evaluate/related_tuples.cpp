#include "backend/evaluate/related_tuples.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>

namespace crosstrace::backend {
namespace {

using Set = RelatedTuples::Set;
using query::Relation;

constexpr std::size_t kMostTuples = std::numeric_limits<Set>::digits;

// A distance that a damaged page has made too long stops at the first event.
std::size_t back_from(std::size_t place, std::uint32_t distance) {
  return place - std::min<std::size_t>(distance, place);
}

// In nesting, an end stands where its begin does.
std::size_t place_of(const OrderedTask& task, OrderedTask::Index step, bool by_nesting) {
  const std::size_t place = task.steps[step].place;
  return by_nesting ? back_from(place, task.begins[place]) : place;
}

void spread_to_effects(const OrderedTask& task, std::span<Set> sets) {
  const std::uint32_t* cause = task.causes.data();
  for (std::size_t place = 0; place < sets.size(); ++place) {
    Set set = sets[place] | sets[back_from(place, task.begins[place])];
    for (std::uint32_t left = task.cause_counts[place]; left > 0; --left) set |= sets[back_from(place, *cause++)];
    sets[place] = set;
  }
}

void spread_to_causes(const OrderedTask& task, std::span<Set> sets) {
  const std::uint32_t* cause = task.causes.data() + task.causes.size();
  for (std::size_t place = sets.size(); place-- > 0;) {
    sets[back_from(place, task.begins[place])] |= sets[place];
    for (std::uint32_t left = task.cause_counts[place]; left > 0; --left)
      sets[back_from(place, *--cause)] |= sets[place];
  }
}

void spread_inwards(const OrderedTask& task, std::span<Set> sets) {
  for (std::size_t place = 0; place < sets.size(); ++place)
    sets[place] |= sets[back_from(place, task.operations[place])];
}

void spread_outwards(const OrderedTask& task, std::span<Set> sets) {
  for (std::size_t place = sets.size(); place-- > 0;) sets[back_from(place, task.operations[place])] |= sets[place];
}

}  // namespace

bool RelatedTuples::build(const OrderedTask& task, std::span<const Index> steps) {
  if (steps.size() > kMostTuples) return false;
  steps_.assign(steps.begin(), steps.end());
  if (steps.empty()) return true;
  if (variable_.pick != query::Pick::kAll && steps.size() > 1 && !rank(task)) return false;
  mark(task, is_nesting(variable_.relation));
  switch (variable_.relation) {
    case Relation::kBefore: spread_to_effects(task, sets_); break;
    case Relation::kAfter: spread_to_causes(task, sets_); break;
    case Relation::kAround: spread_inwards(task, sets_); break;
    case Relation::kWithin: spread_outwards(task, sets_); break;
  }
  return true;
}

Set RelatedTuples::to(const OrderedTask& task, Index step) const {
  if (steps_.empty()) return 0;
  const std::size_t place = place_of(task, step, is_nesting(variable_.relation));
  const Set all = sets_[place] & ~own_[place];
  if (variable_.pick == query::Pick::kAll) return all;
  Set rest = all;
  for (std::size_t picked = 0; picked < variable_.count && rest != 0; ++picked) rest &= rest - 1;
  return all & ~rest;
}

void RelatedTuples::mark(const OrderedTask& task, bool by_nesting) {
  sets_.assign(task.events(), 0);
  for (std::size_t bit = 0; bit < steps_.size(); ++bit) sets_[place_of(task, steps_[bit], by_nesting)] |= Set{1} << bit;
  own_ = sets_;
}

// Picks go by the longest chain of tuples that ends with each, and then by time.
bool RelatedTuples::rank(const OrderedTask& task) {
  mark(task, false);
  spread_to_effects(task, sets_);
  std::array<std::tuple<std::uint32_t, Timestamp, Index>, kMostTuples> room;
  const auto ranks = std::span(room).first(steps_.size());
  for (std::size_t bit = 0; bit < ranks.size(); ++bit) {
    const OrderedTask::Step& step = task.steps[steps_[bit]];
    std::uint32_t longest = 0;
    for (Set earlier = sets_[step.place] & ~own_[step.place]; earlier != 0; earlier &= earlier - 1)
      longest = std::max(longest, std::get<0>(ranks[std::countr_zero(earlier)]));
    ranks[bit] = {longest + 1, step.event.time, steps_[bit]};
  }
  std::ranges::sort(ranks);
  if (variable_.pick != query::Pick::kFirst) std::ranges::reverse(ranks);
  std::ranges::transform(ranks, steps_.begin(), [](const auto& rank) { return std::get<2>(rank); });
  const auto without_step = [](const auto& rank) { return std::pair(std::get<0>(rank), std::get<1>(rank)); };
  return std::ranges::adjacent_find(ranks, {}, without_step) == ranks.end();
}

}  // namespace crosstrace::backend
