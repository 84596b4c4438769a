#include "ring.hpp"

#include <algorithm>
#include <bit>

namespace crosstrace {
namespace {

std::size_t rounded(std::size_t capacity) { return std::bit_ceil(std::max<std::size_t>(capacity, 4096)); }

}  // namespace

Ring::Ring(std::size_t capacity)
    : capacity_(rounded(capacity)), bytes_(static_cast<std::byte*>(::operator new(capacity_))) {}

RingPool& RingPool::instance() {
  static auto* const pool = new RingPool;  // Never destroyed: threads may record while the program exits.
  return *pool;
}

Ring* RingPool::acquire(std::size_t capacity) {
  const std::lock_guard lock(mutex_);
  const auto fitting = std::ranges::find(unused_, rounded(capacity), &Ring::capacity);
  if (fitting == unused_.end()) return rings_.emplace_back(std::make_unique<Ring>(capacity)).get();
  Ring* const ring = *fitting;
  unused_.erase(fitting);
  return ring;
}

void RingPool::release(Ring* ring) {
  const std::lock_guard lock(mutex_);
  unused_.push_back(ring);
}

std::vector<Ring*> RingPool::rings() {
  const std::lock_guard lock(mutex_);
  std::vector<Ring*> all(rings_.size());
  std::ranges::transform(rings_, all.begin(), [](const auto& ring) { return ring.get(); });
  return all;
}

void RingPool::clear_while_locked() {
  rings_.clear();
  unused_.clear();
}

}  // namespace crosstrace
