#include "store/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace crosstrace::backend {

Result<void> for_each_part(std::size_t parts, std::size_t workers,
                           const std::function<Result<void>(std::size_t worker, std::size_t part)>& work) {
  std::atomic<std::size_t> next = 0;
  const auto run = [&](std::size_t worker) -> Result<void> {
    for (std::size_t part = next++; part < parts; part = next++) {
      if (auto done = work(worker, part); !done) {
        next = parts;
        return done;
      }
    }
    return {};
  };

  std::vector<std::future<Result<void>>> others;
  for (std::size_t worker = 1; worker < std::min(workers, parts); ++worker)
    others.push_back(std::async(std::launch::async, run, worker));
  Result<void> outcome = run(0);
  for (auto& other : others) {
    if (auto done = other.get(); outcome && !done) outcome = done;
  }
  return outcome;
}

}  // namespace crosstrace::backend
