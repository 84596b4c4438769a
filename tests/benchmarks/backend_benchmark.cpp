// Ingest, beside merely decoding the same batches; and the memory that tail sampling and a very long task take.

#include <array>
#include <fstream>
#include <random>
#include <thread>

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include "crosstrace/backend/ingest.hpp"
#include "crosstrace/backend/questions.hpp"
#include "crosstrace/internal/batch.hpp"
#include "crosstrace/testbed/scratch_directory.hpp"
#include "support/live_backend.hpp"

namespace crosstrace {
namespace {

constexpr std::int64_t kIngestedEvents = 6'000'000;
constexpr std::int64_t kChainLength = 1'000'000;

class BatchMaker {
 public:
  void add(const Shape& shape, TaskId task, EventId operation, const std::vector<Value>& values) {
    const Edge edge{last_};
    last_ = {random() | 1};
    time_ += Duration(random() % 50'000);
    encoder_.add({task, last_, operation, time_, &shape, &process_, {&edge, edge.from ? 1U : 0U}, values});
    if (encoder_.full()) batches_.push_back(encoder_.finish());
  }

  EventId last() const { return last_; }
  std::int64_t below(std::uint64_t bound) { return static_cast<std::int64_t>(random() % bound); }

  std::vector<std::string> finish() {
    batches_.push_back(encoder_.finish());
    return std::move(batches_);
  }

  std::mt19937_64 random{1};

 private:
  Process process_{"web-1", "shop", "crosstrace", 4242};
  BatchEncoder encoder_;
  std::vector<std::string> batches_;
  EventId last_;
  Timestamp time_{std::chrono::years(56)};
};

// As a proxy reports them: for each request a task with a random ID, and four operations with varied fields.
std::vector<std::string> proxy_batches(std::int64_t count = kIngestedEvents) {
  using enum EventKind;
  const std::vector<std::string> request{"method", "authority", "path", "version", "peer", "peerPort"};
  const std::vector<std::string> response{"status", "requestBytes", "responseBytes", "error"};
  const std::array<Shape, 4> http{{{"http.server", Layer::kHttp, kBegin, request},
                                   {"http.server", Layer::kHttp, kEnd, response},
                                   {"http.client", Layer::kHttp, kBegin, request},
                                   {"http.client", Layer::kHttp, kEnd, response}}};
  const Shape transfer{"tcp.transfer", Layer::kTcp, kBegin, {"peer", "peerPort", "local", "localPort"}};
  const Shape transferred{
      "tcp.transfer", Layer::kTcp, kEnd, {"rtt", "retransmits", "bytesSent", "bytesReceived", "error"}};

  BatchMaker maker;
  for (std::int64_t events = 0; events < count; events += 8) {
    const TaskId task{maker.random(), maker.random()};
    const std::string path = fmt::format("/shop/{}/items/{}", maker.below(50), maker.below(100'000));
    for (const std::size_t side : {0, 2}) {
      const std::string peer = fmt::format("10.0.{}.{}", maker.below(16), maker.below(256));
      maker.add(http[side], task, {}, {"GET", "shop.example", path, "1.1", peer, maker.below(65536)});
      const EventId exchange = maker.last();
      maker.add(transfer, task, exchange, {peer, maker.below(65536), "10.0.0.1", std::int64_t{8080}});
      maker.add(transferred, task, maker.last(),
                {Duration(maker.below(900'000)), maker.below(50) / 49, maker.below(900), maker.below(90'000), Null()});
      maker.add(http[side + 1], task, exchange, {std::int64_t{200}, maker.below(900), maker.below(90'000), Null()});
    }
  }
  return maker.finish();
}

// Of the one row that a query gives.
Value first_cell(const backend::TaskSource& source, const char* query) {
  return backend::evaluate(*query::compile(query), source, {})->rows.at(0).at(0).view();
}

std::unique_ptr<backend::Store> ingest_all(const std::vector<std::string>& batches,
                                           const testbed::ScratchDirectory& scratch) {
  auto store = *backend::open_rocks_store(scratch.path());
  for (const std::string& batch : batches) std::ignore = *backend::ingest(*store, batch, {});
  return store;
}

void decode_only(benchmark::State& state) {
  const std::vector<std::string> batches = proxy_batches();
  for ([[maybe_unused]] auto each : state) {
    for (const std::string& batch : batches) {
      if (EventBatch events; !decode_batch(batch, events)) state.SkipWithError("a batch did not decode");
    }
  }
  state.SetItemsProcessed(state.iterations() * kIngestedEvents);
}

// Each batch is synced to disk before the next is taken, and the store flushes and compacts meanwhile.
void durable_ingest(benchmark::State& state) {
  const std::vector<std::string> batches = proxy_batches();
  const testbed::ScratchDirectory scratch;
  std::unique_ptr<backend::Store> store;
  for ([[maybe_unused]] auto each : state) store = ingest_all(batches, scratch);
  state.SetItemsProcessed(kIngestedEvents);
  if (first_cell(*store, "From e In * Select 2 * COUNT(e.duration)") != Value(kIngestedEvents))
    state.SkipWithError("events are missing");
}

double peak_memory_mib(pid_t process = getpid()) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  double kib = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kib;
  return kib / 1024;
}

// The peak is the whole process's, so scripts/bench runs this one on its own.
void most_recent_join_over_one_chain(benchmark::State& state) {
  const Shape step{"step", Layer::kApp, EventKind::kPoint, {"number", "file", "offset", "bytes"}};
  BatchMaker maker;
  for (std::int64_t i = 0; i < kChainLength; ++i) {
    maker.add(step, {1, 1}, {},
              {i, fmt::format("/data/blocks/{}.blk", maker.below(10'000)), maker.below(1 << 30), maker.below(65536)});
  }
  const testbed::ScratchDirectory scratch;
  const auto store = ingest_all(maker.finish(), scratch);
  for ([[maybe_unused]] auto each : state) {
    const Value rows = first_cell(
        *store, "From b In step Join a In MostRecent(step) On a -> b Where b.number == a.number + 1 Select COUNT");
    if (rows != Value(kChainLength - 1)) state.SkipWithError("the answer is wrong");
  }
  state.counters["peak_MiB"] = peak_memory_mib();
}

// The usual load is 40,000 events a second, whose 5 s of waiting fit the cap. The argument multiplies it.
void tail_sampling(benchmark::State& state) {
  using Clock = std::chrono::steady_clock;
  constexpr double kCapMib = 64;
  constexpr auto kLength = std::chrono::seconds(15);
  const std::int64_t events = 40'000 * state.range(0) * kLength.count();
  const std::vector<std::string> batches = proxy_batches(events);
  test::LiveBackend backend({"--sampling", R"({"tail": "1%", "memory": "64MiB",
      "keep": "From t In tcp.transfer Where t.retransmits > 0 And t.rtt > 800us Select t.id"})"});
  const double idle = peak_memory_mib(backend.process().pid());
  for ([[maybe_unused]] auto each : state) {
    auto due = Clock::now();
    for (const std::string& batch : batches) {
      std::this_thread::sleep_until(due += Duration(kLength) / std::ssize(batches));
      test::fetch("POST", backend.url() + "/v1/reports", batch);
    }
  }
  state.SetItemsProcessed(events);
  state.counters["growth_MiB"] = peak_memory_mib(backend.process().pid()) - idle;
  state.counters["growth_over_cap"] = state.counters["growth_MiB"] / kCapMib;
  state.counters["judged_early"] =
      test::metric(backend.url(), "backend_tail_hurried_batches_total") / static_cast<double>(batches.size());

  backend.process().stop();
  backend.start();
  const auto count = [&](const char* query) { return backend.stored(query).json.at("rows").at(0).at(0).as_int64(); };
  const char* const wanted = "From t In tcp.transfer Where t.retransmits > 0 And t.rtt > 800us Select COUNT";
  const testbed::ScratchDirectory scratch;
  if (Value(count(wanted)) != first_cell(*ingest_all(batches, scratch), wanted))
    state.SkipWithError("wanted tasks are missing");
}

BENCHMARK(tail_sampling)->Arg(1)->Arg(10)->Iterations(1)->UseRealTime()->Unit(benchmark::kSecond);
BENCHMARK(decode_only)->Iterations(1)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(durable_ingest)->Iterations(1)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(most_recent_join_over_one_chain)->Iterations(1)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace crosstrace
