// A backend that is killed under load. $CROSSTRACE_KILLS says how often.

#include <atomic>
#include <map>
#include <random>
#include <thread>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/clickhouse.hpp"
#include "support/events.hpp"
#include "support/live_backend.hpp"
#include "support/load.hpp"

namespace crosstrace::test {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kTasksInABatch = 25;

// Each has tasks of one `work`, whose field `batch` is `number`.
struct Route {
  const char* path;
  std::string (*batch)(std::int64_t number);
};

std::string spans(const char* span, std::int64_t number) {
  Words all;
  for (std::int64_t i = 1; i <= kTasksInABatch; ++i)
    all.push_back(fmt::format(fmt::runtime(span), number * 100 + i, number));
  return fmt::format("[{}]", fmt::join(all, ","));
}

std::string native_batch(std::int64_t number) {
  std::vector<EventSpec> events;
  for (std::uint64_t i = 1; i <= kTasksInABatch; ++i)
    events.push_back({.id = 1, .name = "work", .fields = {{"batch", number}}, .task = {1, number * 100 + i}});
  return encode(make_events(events));
}

std::string otlp_batch(std::int64_t number) {
  return R"({"resourceSpans": [{"scopeSpans": [{"spans": )" +
         spans(R"({{"traceId": "{:x}", "spanId": "1", "name": "work", "startTimeUnixNano": "1", "endTimeUnixNano": "2",
                    "attributes": [{{"key": "batch", "value": {{"intValue": "{}"}}}}]}})",
               number) +
         "}]}]}";
}

std::string zipkin_batch(std::int64_t number) {
  return spans(
      R"({{"traceId": "{:x}", "id": "1", "name": "work", "timestamp": 1, "duration": 1, "tags": {{"batch": "{}"}}}})",
      number);
}

bool is_taken(const std::string& url, const std::string& batch) {
  try {
    return exchange("POST", url, batch, {{"Content-Type", "application/json"}}).status < 300;
  } catch (const std::runtime_error&) {
    return false;
  }
}

// Sends batches with the numbers `first`, `first` + 3 and so on. After a failure it sends the last two again, as if the
// answer to the earlier one had been lost too, but only every other time: that must not make up for a loss.
class Client {
 public:
  Client(const std::string& url, Route route, std::int64_t first)
      : thread_([=, this](const std::stop_token& stop) {
          for (std::int64_t number = first; !stop.stop_requested() && number < 3'000'000; number += 3) {
            bool has_failed = false;
            for (; !send(url, route, number); has_failed = true) {
              if (stop.stop_requested()) return;
              std::this_thread::sleep_for(5ms);
            }
            if (has_failed && number > first && number % 2 == 0) send(url, route, number - 3);
            acknowledged_.push_back(number);
            ++count_;
          }
        }) {}

  std::size_t count() const { return count_; }
  std::vector<std::int64_t> finish() {
    thread_ = {};
    return acknowledged_;
  }

 private:
  static bool send(const std::string& url, Route route, std::int64_t number) {
    return is_taken(url + route.path, route.batch(number));
  }

  std::vector<std::int64_t> acknowledged_;
  std::atomic<std::size_t> count_ = 0;
  std::jthread thread_;
};

// Gives the batches that were acknowledged. It ends on a kill.
std::vector<std::int64_t> kill_under_load(LiveBackend& backend) {
  const char* const wanted = std::getenv("CROSSTRACE_KILLS");
  std::array clients{Client(backend.url(), {"/v1/reports", native_batch}, 0),
                     Client(backend.url(), {"/v1/traces", otlp_batch}, 1),
                     Client(backend.url(), {"/api/v2/spans", zipkin_batch}, 2)};
  std::mt19937 random(7831);
  for (int left = wanted != nullptr ? std::stoi(wanted) : 8; left > 0; --left) {
    for (const Client& client : clients) {
      const std::size_t before = client.count();
      EXPECT_TRUE(eventually([&] { return client.count() > before; }));
    }
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 200'000));
    backend.kill();
    if (left > 1) backend.start();
  }
  std::vector<std::int64_t> acknowledged;
  for (Client& client : clients) std::ranges::copy(client.finish(), std::back_inserter(acknowledged));
  return acknowledged;
}

void expect_each_once(const LiveBackend& backend, const std::vector<std::int64_t>& acknowledged) {
  std::map<std::int64_t, std::int64_t> stored;
  const Answer answer = backend.stored("From w In work GroupBy w.batch + 0 Select w.batch + 0, COUNT");
  for (const auto& row : answer.json.at("rows").as_array())
    stored[row.at(0).to_number<std::int64_t>()] += row.at(1).as_int64();
  EXPECT_LE(stored.size(), acknowledged.size() + 3);
  for (const std::int64_t number : acknowledged) ASSERT_EQ(stored[number], kTasksInABatch) << "batch " << number;
  fmt::print("{} batches were acknowledged\n", acknowledged.size());
}

TEST(Kills, LoseNoAcknowledgedEventAndCountNoneTwice) {
  LiveBackend backend;
  const auto acknowledged = kill_under_load(backend);
  backend.start();
  expect_each_once(backend, acknowledged);
}

// Under this load the store spends half of its time sealing.
TEST(Kills, WhileBatchesAreSealedLoseNothing) {
  constexpr std::int64_t kTasks = 250'000;
  const std::vector<std::string> batches = proxy_batches(8 * kTasks);
  LiveBackend backend;
  std::atomic<std::size_t> acknowledged = 0;
  std::jthread client([&, url = backend.url()](const std::stop_token& stop) {
    while (acknowledged < batches.size() && !stop.stop_requested()) {
      if (is_taken(url + "/v1/reports", batches[acknowledged])) ++acknowledged;
    }
  });
  std::mt19937 random(7831);
  for (std::size_t due = 20; due < batches.size(); due += 5 + random() % 20) {
    ASSERT_TRUE(eventually([&] { return acknowledged >= due; }));
    backend.kill();
    backend.start();
  }
  ASSERT_TRUE(eventually([&] { return acknowledged == batches.size(); }));
  const Answer answer = backend.stored("From e In * Select COUNT(e.duration)");
  EXPECT_EQ(answer.json.at("rows").at(0).at(0).as_int64(), 4 * kTasks);
}

TEST(Kills, LoseNothingThatWaitsForTailSampling) {
  LiveBackend backend({"--sampling", R"({"tail": "1%", "keep": "From w In work Select w.id"})"});
  const auto acknowledged = kill_under_load(backend);
  backend.start();
  EXPECT_EQ(backend.process().stop(), 0);  // It judges what waits.
  backend.start();
  expect_each_once(backend, acknowledged);
}

// Otherwise each start would wait for the disk once for every batch.
TEST(Kills, LeaveAJournalThatIsReplayedInPlaceAndRemovedOnceJudged) {
  LiveBackend backend({"--sampling", R"({"tail": "100%", "wait": "10m"})"});
  const auto journal = [&] {
    std::map<std::filesystem::path, std::uintmax_t> sizes;
    for (const auto& entry : std::filesystem::directory_iterator(backend.data())) {
      if (entry.path().extension() == ".xtr") sizes[entry.path()] = entry.file_size();
    }
    return sizes;
  };
  ASSERT_TRUE(is_taken(backend.url() + "/v1/reports", native_batch(1)));
  const auto written = journal();
  ASSERT_EQ(written.size(), 1);
  backend.kill();
  backend.start();
  EXPECT_EQ(journal(), written);

  ASSERT_TRUE(is_taken(backend.url() + "/v1/reports", native_batch(2)));
  EXPECT_EQ(backend.process().stop(), 0);
  EXPECT_THAT(journal(), testing::IsEmpty());
  backend.start();
  expect_each_once(backend, {1, 2});
}

TEST(Kills, OfOneBackendOfAClusterLoseNothing) {
  const ClickHouse cluster;
  LiveBackend killed({"--store", cluster.url()});
  const LiveBackend other({"--store", cluster.url()});
  expect_each_once(other, kill_under_load(killed));
}

}  // namespace
}  // namespace crosstrace::test
