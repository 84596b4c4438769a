// Captured operations that carry no context, with spans and logs that may have caused them.

#include <set>
#include <thread>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "backend/formats/json.hpp"
#include "crosstrace/internal/batch.hpp"
#include "crosstrace/internal/xtr.hpp"
#include "support/captures.hpp"
#include "support/events.hpp"
#include "support/live_backend.hpp"

namespace crosstrace::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr Duration kStart = 1'700'000'000s;
constexpr const char* kPairs =
    "From c In http.client, http.server, log.http Join x In wire.http On c Contains x Select c.path, x.localPort "
    "OrderBy x.localPort";

class Stitch : public testing::Test {
 protected:
  // A lookup, a connection and one exchange, whose response comes `wait` after its request.
  void capture(int port, Duration at, Duration wait, const std::string& path = "/") {
    pcap.step = 50us;
    pcap.time = kStart + at;
    const Endpoint stub = test::at(fmt::format("10.0.0.2:{}", port + 1000));
    pcap.add(udp_packet(stub, test::at(kResolver), dns_query(static_cast<std::uint16_t>(port), "a.test")));
    pcap.add(
        udp_packet(test::at(kResolver), stub, dns_response(static_cast<std::uint16_t>(port), "a.test", "10.0.0.9")));
    TcpFlow flow(fmt::format("10.0.0.2:{}", port), kServer, 1000 * port);
    flow.open(pcap);
    pcap.add(flow.from_client(get_request(path)));
    pcap.time += wait;
    pcap.add(flow.from_server(response_with(200, "ok")));
    flow.close(pcap);
  }

  void span(const std::string& kind, Duration at, Duration length, const std::string& tags,
            const std::string& service = "shop") {
    spans.push_back(fmt::format(
        R"({{"traceId": "{0:x}", "id": "{0:x}", "name": "GET", "kind": "{1}", "timestamp": {2}, "duration": {3},
            "localEndpoint": {{"serviceName": "{4}"}}, "tags": {{"http.request.method": "GET", {5}}}}})",
        spans.size() + 1, kind, (kStart + at) / 1us, length / 1us, service, tags));
  }

  void client(Duration at, Duration length, const std::string& path = "/") {
    span("CLIENT", at, length, fmt::format(R"("url.full": "http://a.test:8080{}")", path));
  }

  void server(int port, Duration at, Duration length, const std::string& service = "pricing") {
    span("SERVER", at, length,
         fmt::format(R"("url.path": "/", "network.peer.address": "10.0.0.2", "network.peer.port": "{}",
         "network.local.address": "10.0.0.9", "network.local.port": "8080")",
                     port),
         service);
  }

  std::string spans_json() const { return fmt::format("[{}]", fmt::join(spans, ",")); }

  Words files() const {
    write_file(scratch / "spans.json", spans_json());
    write_file(scratch / "wire.pcap", pcap.bytes);
    return {scratch / "spans.json", scratch / "wire.pcap"};
  }

  static std::string rows(const std::string& query, const Words& sources) {
    const Finished asked = run_crosstrace(Words{"query", query, "--format", "json"} + sources);
    return asked.status == 0 ? backend::to_json_text(must(backend::parse_json(asked.out)).at("rows")) : asked.err;
  }
  std::string rows(const std::string& query) const { return rows(query, files()); }

  ScratchDirectory scratch;
  Pcap pcap;
  Words spans;
};

TEST_F(Stitch, PutsTheLookupTheConnectionAndTheExchangeIntoTheSpanOnce) {
  capture(40001, 1ms, 20ms);
  client(0ms, 22ms);
  EXPECT_EQ(rows("From c In http.client Join w In wire.* On c Contains w Select w.name OrderBy w.name"),
            R"([["wire.dns"], ["wire.http"], ["wire.lookup"], ["wire.tcp"]])");
  EXPECT_EQ(rows("From e In * Select COUNT, COUNT_DISTINCT(e.task)"), "[[5, 1]]");
  EXPECT_THAT(run_crosstrace(Words{"show"} + files()).out,
              AllOf(HasSubstr("same-time"), HasSubstr("→ a.test port 8080"), Not(HasSubstr("missing"))));
}

TEST_F(Stitch, ExportsAKeptConnectionAsItsHandshakeWithoutItsLaterReset) {
  pcap.step = 50us;
  pcap.time = kStart + 1ms;
  TcpFlow flow("10.0.0.2:40001", kServer, 1000);
  flow.open(pcap);
  pcap.add(flow.from_client(get_request("/")));
  pcap.time += 20ms;
  pcap.add(flow.from_server(response_with(200, "ok")));
  pcap.time += 300s;
  pcap.add(flow.from_server("", {.flags = kRst}));
  client(0ms, 22ms);
  ASSERT_EQ(rows("From c In http.client Join t In wire.tcp On c Contains t Select t.error"), R"([["reset"]])");
  write_file(scratch / "out.json", run_crosstrace(Words{"export", "--as", "zipkin"} + files()).out);
  EXPECT_EQ(rows("From t In wire.tcp Select t.duration < 1ms, t.error", {scratch / "out.json"}), "[[true, null]]");
}

TEST_F(Stitch, LeavesOutWhatTwoSpansFitAlike) {
  capture(40001, 1ms, 20ms);
  client(0ms, 22ms);
  client(0ms, 22ms);
  EXPECT_EQ(rows(kPairs), "[]");
  EXPECT_EQ(rows("From x In wire.http Select COUNT"), "[[1]]");
}

TEST_F(Stitch, LeavesOutWhatHasAnotherPath) {
  capture(40001, 1ms, 20ms, "/other");
  client(0ms, 22ms);
  EXPECT_EQ(rows(kPairs), "[]");
}

// By the times alone, each exchange would fit the span after its own.
TEST_F(Stitch, AttachesNothingByTimeWhereTheCaptureHasAnotherClock) {
  for (int i = 0; i < 30; ++i) {
    const Duration wait = 10ms + (i * 37 % 23) * 1ms;
    capture(40001 + i, i * 50ms + 51ms, wait);
    client(i * 50ms, wait + 2ms);
  }
  EXPECT_EQ(rows(kPairs), "[]");
}

TEST_F(Stitch, AttachesByPortsWhereTheCaptureHasAnotherClock) {
  for (int i = 0; i < 3; ++i) {
    capture(40001 + i, i * 50ms + 7s, 20ms);
    server(40001 + i, i * 50ms, 19ms);
  }
  EXPECT_EQ(rows("From s In http.server Join x In wire.http On s Contains x Select s.peerPort - x.localPort"),
            "[[0], [0], [0]]");
}

TEST_F(Stitch, CorrectsTheClockOfACaptureAgainstSpansThatNameNoHost) {
  capture(40001, 2s, 20ms);
  server(40001, 0ms, 19ms);
  EXPECT_THAT(run_crosstrace(Words{"show"} + files()).out, testing::ContainsRegex("Z  2[0-9.]+ms "));
}

TEST_F(Stitch, TellsApartQueriesThatFollowEachOtherWithinAMillisecond) {
  pcap.step = 20us;
  pcap.time = kStart;
  TcpFlow flow("10.0.0.2:40001", "10.0.0.9:6379", 1000);
  flow.open(pcap);
  for (int i = 0; i < 6; ++i) {
    const Duration start = 5050us + i * 200us;
    pcap.time = kStart + start + 50us;
    pcap.add(flow.from_client("*2\r\n$3\r\nGET\r\n$1\r\nk\r\n"));
    pcap.add(flow.from_server("$-1\r\n"));
    spans.push_back(fmt::format(R"({{"traceId": "{0}", "id": "{0}", "name": "GET", "kind": "CLIENT", "timestamp": {1},
        "duration": 150, "tags": {{"db.system": "redis", "db.statement": "GET k", "server.address": "10.0.0.9"}}}})",
                                i + 1, (kStart + start) / 1us));
  }
  EXPECT_EQ(rows("From q In db.query Join w In wire.db On q Contains w Where w.timestamp - q.timestamp < 100us And "
                 "w.timestamp > q.timestamp Select COUNT"),
            "[[6]]");
}

TEST_F(Stitch, ServesAnAccessLog) {
  capture(40001, 1ms, 20ms);
  write_file(
      scratch / "access.log",
      "crosstrace=\"nginx\" end=1700000000.021 unit=s duration=0.020 status=200 peer=10.0.0.2 peerPort=40001 root=1 "
      "traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01 method=GET path=/\n");
  EXPECT_EQ(rows(kPairs, {scratch / "access.log", files().back()}), R"([["/", 40001]])");
}

TEST_F(Stitch, InABackendTakesEitherSideFirstWithOrWithoutTailSamplingAndSurvivesAKill) {
  capture(40001, 1ms, 20ms);
  client(0ms, 22ms);
  const Words both = files();
  const Words tail{"--sampling", R"({"tail": 1, "wait": "1ms"})"};
  std::array backends{LiveBackend(), LiveBackend(), LiveBackend(tail), LiveBackend(tail)};
  for (std::size_t i = 0; i < backends.size(); ++i) {
    for (const std::size_t side : {i % 2, 1 - i % 2}) {
      if (side == 0) exchange("POST", backends.at(i).url() + "/api/v2/spans", spans_json());
      if (side == 1) run_crosstrace({"import", both.back(), "--to", backends.at(i).url()});
    }
  }
  for (LiveBackend& backend : backends) {
    EXPECT_TRUE(eventually([&] { return backend.stored(kPairs).rows() == R"([["/", 40001]])"; }));
    backend.kill();
    backend.start();
    const char* const counts = "From e In * Select COUNT, COUNT_DISTINCT(e.task)";
    EXPECT_TRUE(eventually([&] { return backend.stored(counts).rows() == "[[5, 1]]"; }));
  }
}

TEST_F(Stitch, InABackendMatchesByOrderOnceAKeptConnectionHasClosed) {
  pcap.time = kStart + 7s;
  TcpFlow flow("10.0.0.2:40001", kServer, 1000);
  flow.open(pcap);
  pcap.add(flow.from_client(get_request("/")));
  pcap.time += 20ms;
  pcap.add(flow.from_server(response_with(200, "ok")));
  flow.close(pcap);
  server(40001, 0ms, 19ms);
  const LiveBackend backend;
  exchange("POST", backend.url() + "/api/v2/spans", spans_json());
  run_crosstrace({"import", files().back(), "--to", scratch / "wire.xtr"});
  const std::string reports = read_file(scratch / "wire.xtr");
  const auto take = [&](bool closes) {
    EventBatch events;
    xtr::Reader reader(reports);
    while (const auto piece = reader.next()) {
      if (piece->batch) must(decode_batch(*piece->batch, events));
    }
    std::erase_if(events.events, [&](const Event& event) {
      return closes != (event.shape->name == "wire.tcp" && event.shape->kind == EventKind::kEnd);
    });
    backend.take(events);
  };
  take(false);
  std::this_thread::sleep_for(9s);  // Until the first attempt is over.
  ASSERT_EQ(backend.stored(kPairs).rows(), "[]");
  take(true);
  EXPECT_TRUE(eventually([&] { return backend.stored(kPairs).rows() == R"([["/", 40001]])"; }));
}

TEST_F(Stitch, AKeptQueryCountsSpansAndCapturedEventsOnceAndForwardingSendsThemOnce) {
  const LiveBackend far;
  const LiveBackend backend({"--forward", far.url()});
  backend.install("From e In http.client, wire.http GroupBy e.name Select e.name, COUNT", true, "all");
  capture(40001, 1ms, 20ms);
  client(0ms, 22ms);
  run_crosstrace({"import", files().back(), "--to", backend.url()});
  for (int again = 0; again < 2; ++again) exchange("POST", backend.url() + "/api/v2/spans", spans_json());
  EXPECT_TRUE(eventually([&] { return far.stored(kPairs).rows() == R"([["/", 40001]])"; }));
  EXPECT_EQ(far.stored("From e In * Select COUNT").rows(), "[[5]]");
  EXPECT_EQ(backend.read("all").rows(), R"([["GET", 1], ["wire.http", 1]])");
}

class Names : public Stitch {
 protected:
  std::string calls() const {
    const LiveBackend backend;
    run_crosstrace(Words{"import", "--to", backend.url()} + files());
    const auto table = must(backend::parse_json(fetch("GET", backend.url() + "/v1/dependencies")));
    std::set<std::string> calls;
    for (const auto& row : table.at("rows").as_array()) {
      if (row.at(2) == "http")
        calls.insert(fmt::format("{}>{}", row.at(0).as_string().c_str(), row.at(1).as_string().c_str()));
    }
    return fmt::to_string(fmt::join(calls, " "));
  }
};

TEST_F(Names, ACapturedServerHasTheNameThatWasLookedUp) {
  capture(40001, 1ms, 20ms);
  EXPECT_EQ(calls(), "10.0.0.2>a.test");
}

TEST_F(Names, AnAddressIsTheServiceThatHadItAtThatTime) {
  server(50001, 0s, 5ms, "pricing");
  server(50002, 600s, 5ms, "stock");
  span("CLIENT", 10s, 1ms, R"("url.full": "http://10.0.0.9:8080/")", "early");
  span("CLIENT", 590s, 1ms, R"("url.full": "http://10.0.0.9:8080/")", "late");
  EXPECT_EQ(calls(), "early>pricing late>stock");
}

TEST_F(Names, LoopbackIsAServiceOnlyOnItsOwnHost) {
  span("SERVER", 0s, 5ms,
       R"("url.path": "/", "network.local.address": "127.0.0.1", "network.local.port": "8080", "host.name": "a")",
       "pricing");
  span("CLIENT", 1s, 1ms, R"("url.full": "http://127.0.0.1:8080/", "host.name": "a")", "orders");
  span("CLIENT", 1s, 1ms, R"("url.full": "http://127.0.0.1:8080/", "host.name": "b")", "billing");
  EXPECT_EQ(calls(), "billing>127.0.0.1:8080 orders>pricing");
}

TEST_F(Names, AServerSpanWithNoAddressDoesNotStandForEveryServerOnItsPort) {
  span("SERVER", 0s, 5ms, R"("url.path": "/", "server.port": "443", "http.response.status_code": "200")", "pricing");
  span("CLIENT", 1s, 1ms, R"("url.full": "https://other.test/", "http.response.status_code": "200")");
  EXPECT_THAT(run_crosstrace({"diagnose", files().front()}).out, HasSubstr("No findings"));
}

TEST_F(Names, AFindingHasTheServiceAndTheAddress) {
  server(50001, 0s, 5ms);
  span("CLIENT", 1s, 1ms, R"("url.full": "http://10.0.0.9:8080/", "error": "connect ECONNREFUSED")");
  EXPECT_THAT(run_crosstrace({"diagnose", files().front(), "--format", "json"}).out,
              AllOf(HasSubstr(R"("layer": "tcp", "host": "pricing", "address": "10.0.0.9")"),
                    HasSubstr(R"("cause": "refused")")));
  span("SERVER", 0s, 5ms, R"("url.path": "/", "network.local.address": "10.0.0.8", "network.local.port": "8080")",
       "pricing");
  EXPECT_THAT(run_crosstrace({"diagnose", files().front()}).out, HasSubstr("refused (tcp) at pricing (10.0.0.9)"));
}

}  // namespace
}  // namespace crosstrace::test
