// What a tracepoint costs the thread that passes it, beside the least that the same job could cost.

#include <array>
#include <chrono>

#include <benchmark/benchmark.h>

#include "crosstrace/current_context.hpp"
#include "crosstrace/reporter.hpp"
#include "crosstrace/tracepoint.hpp"
#include "support/live_backend.hpp"

namespace crosstrace {
namespace {

CROSSTRACE_POINT(kRead, "Disk.Read", (file, std::string_view), (device, std::string_view), (offset, std::int64_t),
                 (bytes, std::int64_t));

CROSSTRACE_OPERATION(kRequest, "Request");

constexpr std::int64_t kBurst = 10'000;
constexpr std::array<std::string_view, 4> kFiles{"/data/blocks/000017.blk", "/data/index",
                                                 "/var/log/service/access.log", "/tmp/a"};

void emit(std::int64_t i) { CROSSTRACE_EMIT(kRead, kFiles[i % kFiles.size()], "nvme0n1", i * 4096, i % 65536); }

void clock_read(benchmark::State& state) {
  for ([[maybe_unused]] auto each : state) benchmark::DoNotOptimize(std::chrono::system_clock::now());
}

// In bursts that the thread's buffer holds, since a dropped event would be cheaper than a recorded one. With
// `whole_process`, the time to encode, compress and write them counts too.
void record(benchmark::State& state, bool whole_process) {
  if (!start_reporting({.to = "/dev/null"})) return state.SkipWithError("cannot start reporting");
  Context context = new_task();
  const ContextScope scope(context);
  std::int64_t recorded = 0;
  while (state.KeepRunningBatch(kBurst)) {
    for (std::int64_t i = 0; i < kBurst; ++i) emit(recorded++);
    if (!whole_process) state.PauseTiming();
    flush_reports();
    if (!whole_process) state.ResumeTiming();
  }
  if (std::cmp_not_equal(stop_reporting().delivered, recorded)) state.SkipWithError("not every event was delivered");
}

// In tasks that are not sampled, of a process whose backend has these settings. A last burst fails, which shows
// whether its events were held.
void unsampled(benchmark::State& state, bool holds, bool whole_process) {
  const test::LiveBackend backend({"--sampling", holds ? R"({"head": 0, "retroactive": "10s"})" : R"({"head": 0})"});
  if (!start_reporting({.to = backend.url(), .live_wait = std::chrono::minutes(1)}))
    return state.SkipWithError("cannot start reporting");
  const auto burst = [](bool fails) {
    auto request = kRequest.begin();
    for (std::int64_t i = 0; i < kBurst; ++i) emit(i);
    if (fails) request.fail("failed");
  };
  while (state.KeepRunningBatch(kBurst)) {
    burst(false);
    if (!whole_process) state.PauseTiming();
    flush_reports();
    if (!whole_process) state.ResumeTiming();
  }
  burst(true);
  const ReporterStats stats = stop_reporting();
  if (stats.dropped > 0 || stats.delivered != (holds ? kBurst + 2 : 0))
    state.SkipWithError("other events were sent than the failed task's");
}

BENCHMARK(clock_read);
BENCHMARK_CAPTURE(record, calling_thread, false);
BENCHMARK_CAPTURE(record, whole_process, true)->MeasureProcessCPUTime();
BENCHMARK_CAPTURE(unsampled, ring_off, false, false)->Iterations(2000 * kBurst);
BENCHMARK_CAPTURE(unsampled, ring_on_calling_thread, true, false)->Iterations(1000 * kBurst);
BENCHMARK_CAPTURE(unsampled, ring_on_whole_process, true, true)->Iterations(1000 * kBurst)->MeasureProcessCPUTime();

}  // namespace
}  // namespace crosstrace
