// The work that each tracer's probe records. A probe is a program of its own, since the tracers' libraries clash.
#pragma once

#include <cstdint>
#include <cstdio>
#include <ctime>
#include <random>
#include <span>
#include <string>
#include <vector>

namespace crosstrace::test {

struct Read {
  std::string file;
  std::string device;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

// The first encloses the others.
inline constexpr std::size_t kReadsInTask = 8;
// Every tracer's buffer holds so many. A dropped operation would be cheaper than a recorded one.
inline constexpr std::size_t kReadsInBurst = 4000;

inline double cpu_nanoseconds(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return 1e9 * static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec);
}

// Prints the CPU time for an operation on this thread, and then that of the whole process. A first burst warms up.
template <typename RecordTask, typename Flush>
void record_bursts(long bursts, RecordTask record_task, Flush flush) {
  std::mt19937_64 random(7831);
  const auto below = [&](std::uint64_t bound) { return static_cast<std::int64_t>(random() % bound); };
  std::vector<Read> reads(kReadsInBurst);
  double thread = 0;
  double process = 0;
  for (long burst = 0; burst <= bursts; ++burst) {
    for (Read& read : reads) {
      read = {"/data/blocks/" + std::to_string(below(1 + below(2000))) + ".blk",
              "nvme" + std::to_string(below(4)) + "n1", 4096 * below(1 << 18), 512 * (1 + below(128))};
    }
    if (burst == 1) thread = process = 0;
    process -= cpu_nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
    thread -= cpu_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    for (std::size_t first = 0; first < reads.size(); first += kReadsInTask)
      record_task(std::span<const Read>(reads).subspan(first, kReadsInTask));
    thread += cpu_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    flush();
    process += cpu_nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
  }
  const double operations = static_cast<double>(bursts) * kReadsInBurst;
  std::printf("%f %f\n", thread / operations, process / operations);
}

}  // namespace crosstrace::test
