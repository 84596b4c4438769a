// The order in which a proxy tries its upstreams.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

namespace crosstrace::proxy {

// Every order has all the upstreams, by index. Those that failed in the last ten seconds come last.
class Rotation {
 public:
  explicit Rotation(std::size_t upstreams) : resting_until_(upstreams) {}

  std::vector<std::size_t> from_first() const { return from(0); }
  std::vector<std::size_t> from_next() { return from(turn_++); }

  void failed(std::size_t index) { resting_until_[index] = Clock::now() + std::chrono::seconds(10); }

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<std::size_t> from(std::size_t start) const {
    std::vector<std::size_t> order(resting_until_.size());
    if (order.size() == 1) return order;
    for (std::size_t i = 0; i < order.size(); ++i) order[i] = i;
    const auto now = Clock::now();
    const auto resting =
        std::stable_partition(order.begin(), order.end(), [&](std::size_t i) { return resting_until_[i] <= now; });
    if (const auto healthy = resting - order.begin(); healthy > 1) {
      std::rotate(order.begin(), order.begin() + static_cast<std::ptrdiff_t>(start % healthy), resting);
    }
    return order;
  }

  std::vector<Clock::time_point> resting_until_;
  std::size_t turn_ = 0;
};

}  // namespace crosstrace::proxy
