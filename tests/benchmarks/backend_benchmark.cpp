// The memory that tail sampling and a very long task take.

#include <thread>

#include <benchmark/benchmark.h>

#include "backend/analysis/task_list.hpp"
#include "backend/ingest/ingest.hpp"
#include "base/scratch_directory.hpp"
#include "crosstrace/query/plan.hpp"
#include "programs.hpp"
#include "support/live_backend.hpp"
#include "support/load.hpp"

namespace crosstrace::test {
namespace {

constexpr std::int64_t kChainLength = 1'000'000;

// Of the one row that a query gives.
Value first_cell(const backend::TaskSource& source, const char* query) {
  return backend::evaluate(*query::compile(query), source, {})->rows.at(0).at(0).view();
}

std::unique_ptr<backend::Store> ingest_all(const std::vector<std::string>& batches, const ScratchDirectory& scratch) {
  auto store = *backend::open_rocks_store(scratch.path());
  for (const std::string& batch : batches) std::ignore = *backend::ingest(*store, batch, {});
  return store;
}

// The peak is the whole process's, so scripts/bench runs this one on its own.
void most_recent_join_over_one_chain(benchmark::State& state) {
  const ScratchDirectory scratch;
  const auto store = ingest_all(chain_batches(kChainLength), scratch);
  for ([[maybe_unused]] auto each : state) {
    const Value rows = first_cell(
        *store, "From b In step Join a In MostRecent(step) On a -> b Where b.number == a.number + 1 Select COUNT");
    if (rows != Value(kChainLength - 1)) state.SkipWithError("the answer is wrong");
  }
  state.counters["peak_MiB"] = memory_mib(getpid(), "VmHWM");
}

// The usual load is 24,000 events a second, whose 5 s of waiting fit in 64 MiB. The arguments are a multiple of that
// load, and the cap in MiB.
void tail_sampling(benchmark::State& state) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kLength = std::chrono::seconds(15);
  const std::int64_t events = 24'000 * state.range(0) * kLength.count();
  const std::int64_t cap_mib = state.range(1);
  const std::vector<std::string> batches = proxy_batches(events);
  LiveBackend backend({"--sampling", R"({"tail": "1%", "wait": "5s", "memory": ")" + std::to_string(cap_mib) + R"(MiB",
      "keep": "From t In tcp.transfer Where t.retransmits > 0 And t.rtt > 800us Select t.id"})"});
  const double idle = memory_mib(backend.process().pid(), "VmHWM");
  for ([[maybe_unused]] auto each : state) {
    auto due = Clock::now();
    for (const std::string& batch : batches) {
      std::this_thread::sleep_until(due += Duration(kLength) / std::ssize(batches));
      fetch("POST", backend.url() + "/v1/reports", batch);
    }
  }
  state.SetItemsProcessed(events);
  state.counters["growth_MiB"] = memory_mib(backend.process().pid(), "VmHWM") - idle;
  state.counters["growth_over_cap"] = state.counters["growth_MiB"] / static_cast<double>(cap_mib);
  state.counters["judged_early"] =
      metric(backend.url(), "backend_tail_hurried_batches_total") / static_cast<double>(batches.size());

  backend.process().stop();
  backend.start();
  const auto count = [&](const char* query) { return backend.stored(query).json.at("rows").at(0).at(0).as_int64(); };
  const char* const wanted = "From t In tcp.transfer Where t.retransmits > 0 And t.rtt > 800us Select COUNT";
  const ScratchDirectory scratch;
  if (Value(count(wanted)) != first_cell(*ingest_all(batches, scratch), wanted))
    state.SkipWithError("wanted tasks are missing");
}

BENCHMARK(tail_sampling)
    ->Args({1, 64})
    ->Args({10, 64})
    ->Args({10, 256})
    ->Iterations(1)
    ->UseRealTime()
    ->Unit(benchmark::kSecond);
BENCHMARK(most_recent_join_over_one_chain)->Iterations(1)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace crosstrace::test
