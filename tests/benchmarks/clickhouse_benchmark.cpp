// What an event costs a backend and two shards of ClickHouse, from which docs/clickhouse.md sizes a cluster.

#include <thread>

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include "benchmarks/programs.hpp"
#include "support/clickhouse.hpp"
#include "support/live_backend.hpp"
#include "support/load.hpp"

namespace crosstrace::test {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kEvents = 6'000'000;
constexpr std::size_t kSenders = 8;

// Each figure is CPU time for one stored event, in microseconds. That of ingest includes the merges that follow it.
void clickhouse(benchmark::State& state) {
  const std::vector<std::string> batches = proxy_batches(kEvents);
  ClickHouse shards;
  LiveBackend backend({"--store", shards.url(), "--max-query-time", "10m"});
  const auto sum = [&](const std::string& sql) {
    return std::stod(shards.run(0, sql)) + std::stod(shards.run(1, sql));
  };
  const auto measure = [&](const std::string& name, const std::function<void()>& work) {
    const auto used = [&] {
      return std::pair(cpu_seconds(backend.process().pid()),
                       cpu_seconds(shards.process(0).pid()) + cpu_seconds(shards.process(1).pid()));
    };
    const auto before = used();
    work();
    state.counters[name + "_backend"] = (used().first - before.first) * 1e6 / kEvents;
    state.counters[name + "_shards"] = (used().second - before.second) * 1e6 / kEvents;
  };
  const auto expect = [&](const char* query, std::int64_t count) {
    if (backend.stored(query).json.at("rows").at(0).at(0) != count) state.SkipWithError("events are missing");
  };

  for ([[maybe_unused]] auto each : state) {
    measure("ingest", [&] {
      std::vector<std::jthread> senders;
      for (std::size_t sender = 0; sender < kSenders; ++sender) {
        senders.emplace_back([&, sender] {
          for (std::size_t i = sender; i < batches.size(); i += kSenders)
            fetch("POST", backend.url() + "/v1/reports", batches[i]);
        });
      }
      senders.clear();
      do std::this_thread::sleep_for(1s);
      while (sum("SELECT count() FROM system.merges") > 0);
    });
  }
  state.SetItemsProcessed(kEvents);
  state.counters["bytes"] =
      sum("SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'events_local'") / kEvents;
  measure("aggregate",
          [&] { expect("From s In http.server GroupBy s.status Select COUNT, P99(s.duration)", kEvents / 8); });
  measure("join", [&] {
    expect("From t In tcp.transfer Join s In http.server On s -> t GroupBy s.status Select COUNT, P99(t.rtt)",
           kEvents / 4);
  });
}

BENCHMARK(clickhouse)->Iterations(1)->UseRealTime()->Unit(benchmark::kSecond);

}  // namespace
}  // namespace crosstrace::test
