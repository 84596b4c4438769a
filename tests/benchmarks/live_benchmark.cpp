// Live queries on the sample block store: how soon they are active, their baggage, and what they cost.

#include <sys/resource.h>

#include <ctime>

#include <benchmark/benchmark.h>

#include "benchmarks/programs.hpp"
#include "support/block_store.hpp"
#include "support/live_backend.hpp"

namespace crosstrace::test {
namespace {

constexpr const char* kOneClientsBytes = R"(
  From incr In DataNodeMetrics.incrBytesRead
  Join cl In ClientProtocols On cl -> incr
  Where cl.method == "readBlock" And cl.service == "reader"
  GroupBy cl.procName
  Select cl.procName, SUM(incr.delta))";

Words live_only(const LiveBackend& backend) { return {"--to", backend.url(), "--sample", "off"}; }

// From asking for it until every process has said that it runs it.
void live_activation(benchmark::State& state) {
  constexpr std::int64_t kProcesses = 50;
  const LiveBackend backend;
  std::vector<Server> nodes;
  while (std::ssize(nodes) < kProcesses)
    nodes.push_back(start_crosstrace(Words{"sample", "datanode"} + live_only(backend)));
  double slowest = 0;
  for ([[maybe_unused]] auto each : state) {
    const auto start = std::chrono::steady_clock::now();
    const Answer answer = backend.install(kBytesByProgram);
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    state.SetIterationTime(seconds);
    slowest = std::max(slowest, seconds);
    if (answer.figure("processes") != kProcesses) return state.SkipWithError("it is not active in every process");
    backend.remove(answer.name());
  }
  state.counters["slowest_ms"] = slowest * 1e3;
}

void live_baggage(benchmark::State& state, const char* query) {
  const LiveBackend backend;
  const BlockStore store(live_only(backend));
  const auto read = [&] { run_program({store.reader({"--host", "client-1"})}); };
  for ([[maybe_unused]] auto each : state) {
    const Answer optimized = backend.during(query, read);
    const Answer plain = backend.during(query, read, false);
    if (optimized.figure("tuples") != 100 || optimized.rows() != plain.rows())
      return state.SkipWithError("the answers differ");
    state.counters["bytes"] = static_cast<double>(optimized.figure("mostBaggageBytes"));
    state.counters["unoptimized"] = static_cast<double>(plain.figure("mostBaggageBytes"));
  }
}

double cpu_seconds(const BlockStore& store) {
  rusage readers{};
  ::getrusage(RUSAGE_CHILDREN, &readers);
  double seconds = 0;
  for (const timeval& part : {readers.ru_utime, readers.ru_stime})
    seconds += static_cast<double>(part.tv_sec) + static_cast<double>(part.tv_usec) / 1e6;
  for (const Server& server : store.servers) seconds += test::cpu_seconds(server.child.pid());
  return seconds;
}

// The CPU time of the reader and of all six servers, in turns with no reporter, with no query and with one.
void live_cost(benchmark::State& state) {
  const std::int64_t reads = state.range(1);
  const LiveBackend idle_backend;
  const LiveBackend backend;
  const std::array stores{BlockStore({"--sample", "off", "--live", "off"}), BlockStore(live_only(idle_backend)),
                          BlockStore(live_only(backend))};
  backend.install(kReplicaChoices, true, "choices");
  std::array<std::vector<double>, 3> seconds;
  for ([[maybe_unused]] auto each : state) {
    for (std::size_t turn = 0, round = seconds[0].size(); turn < stores.size(); ++turn) {
      const std::size_t which = (turn + round) % stores.size();
      const double before = cpu_seconds(stores.at(which));
      const Words flags{"--reads", std::to_string(reads), "--size", std::to_string(state.range(0))};
      if (run_program({stores.at(which).reader(flags)}).status != 0) return state.SkipWithError("a read failed");
      seconds.at(which).push_back(cpu_seconds(stores.at(which)) - before);
    }
  }
  if (backend.remove("choices").figure("tuples") != reads * state.iterations())
    return state.SkipWithError("the query missed reads");

  const auto median = [](std::vector<double> values) {
    std::ranges::sort(values);
    return values[values.size() / 2];
  };
  const auto percent_over_untraced = [&](std::vector<double> own) {
    std::ranges::transform(own, seconds[0], own.begin(), std::divides());
    return 100 * (median(own) - 1);
  };
  state.counters["untraced_us"] = median(seconds[0]) / static_cast<double>(reads) * 1e6;
  state.counters["idle_percent"] = percent_over_untraced(seconds[1]);
  state.counters["query_percent"] = percent_over_untraced(seconds[2]);
}

BENCHMARK(live_activation)->UseManualTime()->Iterations(20)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(live_baggage, files_by_client, kFilesByClient)->Iterations(1);
BENCHMARK_CAPTURE(live_baggage, replica_choices, kReplicaChoices)->Iterations(1);
BENCHMARK_CAPTURE(live_baggage, bytes_by_program, kBytesByProgram)->Iterations(1);
BENCHMARK_CAPTURE(live_baggage, filtered, kOneClientsBytes)->Iterations(1);
BENCHMARK(live_cost)->Args({8 << 10, 4000})->Args({1 << 20, 400})->Iterations(15);

}  // namespace
}  // namespace crosstrace::test
