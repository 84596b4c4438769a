// Two backends on two shards of ClickHouse.

#include <csignal>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "backend/formats/json.hpp"
#include "support/block_store.hpp"
#include "support/clickhouse.hpp"
#include "support/events.hpp"
#include "support/live_backend.hpp"
#include "support/load.hpp"

namespace crosstrace::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kCount = "From s In http.server Select COUNT";
constexpr const char* kJoin = "From t In tcp.transfer Join s In http.server On s -> t Select COUNT";

class Cluster : public testing::Test {
 protected:
  void fill() const {
    for (int i = 0; const std::string& batch : proxy_batches(40'000))
      fetch("POST", (i++ % 2 == 0 ? first : second).url() + "/v1/reports", batch);
  }

  ClickHouse shards;
  LiveBackend first{{"--store", shards.url()}};
  LiveBackend second{{"--store", shards.url()}};
};

// To a float's precision, since the last digits of a sum depend on the order of its terms.
boost::json::value profile_of(const LiveBackend& backend) {
  boost::json::value profile = must(crosstrace::backend::parse_json(fetch("GET", backend.url() + "/v1/profile")));
  for (boost::json::value& row : profile.at("rows").as_array()) {
    for (boost::json::value& cell : row.as_array()) {
      if (cell.is_number()) cell = static_cast<float>(cell.to_number<double>());
    }
  }
  return profile;
}

TEST_F(Cluster, AnswersAsTheEmbeddedStoreDoes) {
  const ScratchDirectory scratch;
  {
    BlockStore store({"--to", scratch / "servers.xtr"});
    store.reporting = {"--to", scratch / "reader.xtr"};
    ASSERT_EQ(run_program({store.reader({"--reads", "60"})}).status, 0);
    for (Server& server : store.servers) server.child.stop();
  }
  const LiveBackend embedded;
  run_crosstrace({"import", scratch / "servers.xtr", scratch / "reader.xtr", "--to", embedded.url()});
  run_crosstrace({"import", scratch / "servers.xtr", "--to", first.url()});
  run_crosstrace({"import", scratch / "reader.xtr", "--to", second.url()});
  for (const std::string& batch : proxy_batches(40'000)) fetch("POST", embedded.url() + "/v1/reports", batch);
  fill();

  const char* const by_name =
      "From e In * GroupBy e.service, e.name Select e.service, e.name, COUNT, P99(e.duration), "
      "AVERAGE(e.responseBytes)";
  for (const LiveBackend* const backend : {&first, &second}) {
    for (const char* const query :
         {kFilesByClient, kReplicaChoices, kBytesByProgram, kJoin, by_name,
          "From t In tcp.transfer Where t.retransmits > 0 Select t.task, t.rtt OrderBy t.rtt Desc Limit 10"}) {
      const std::string expected = embedded.stored(query).rows();
      EXPECT_THAT(expected, AllOf(HasSubstr("[["), Not("[[0]]"))) << query;
      EXPECT_EQ(backend->stored(query).rows(), expected) << query;
    }
    for (const std::string path : {"/v1/tasks", "/v1/tasks?service=namenode&limit=5", "/v1/tracepoints",
                                   "/v1/dependencies", "/v1/services", "/api/v2/services"})
      EXPECT_EQ(fetch("GET", backend->url() + path), fetch("GET", embedded.url() + path)) << path;
    EXPECT_EQ(profile_of(*backend), profile_of(embedded));
    EXPECT_EQ(run_crosstrace({"show", backend->url()}).out, run_crosstrace({"show", embedded.url()}).out);
  }
}

// The backends talk to the first shard, which asks the second.
class LostShard : public Cluster, public testing::WithParamInterface<std::size_t> {};

TEST_P(LostShard, FailsEveryQueryAndIsNamedUntilItIsBack) {
  fill();
  shards.kill(GetParam());
  const std::string down = "ClickHouse at http://" + shards.address(GetParam()) + " does not answer";
  for (const char* const query : {kCount, kJoin, "From e In * Select e.id Limit 1"}) {
    const Finished failed = run_crosstrace({"query", query, first.url()});
    EXPECT_NE(failed.status, 0);
    EXPECT_EQ(failed.out, "");
    EXPECT_THAT(failed.err, HasSubstr(down));
  }
  for (const char* const path : {"/v1/tasks", "/v1/tasks/2", "/v1/tasks/3", "/v1/tracepoints", "/v1/diagnosis",
                                 "/v1/backup", "/api/v2/services", "/api/v2/spans?serviceName=shop"}) {
    const http::Response failed = exchange("GET", second.url() + path);
    EXPECT_EQ(failed.status, 503) << path;
    EXPECT_THAT(failed.body, HasSubstr(down)) << path;
  }
  const std::string more = proxy_batches(800, 2).front();
  EXPECT_EQ(exchange("POST", first.url() + "/v1/reports", more).status, 503);

  shards.start(GetParam());
  EXPECT_TRUE(eventually([&] { return exchange("POST", first.url() + "/v1/reports", more).status == 200; }));
  EXPECT_EQ(second.stored(kCount).rows(), "[[5100]]");
}

INSTANTIATE_TEST_SUITE_P(Cluster, LostShard, testing::Values(0, 1));

TEST_F(Cluster, RunsALiveQueryInTheReportersOfBothBackends) {
  const BlockStore servers({"--to", second.url(), "--sample", "off"});
  const Server web = first.start_service({"sample", "web", "--sample", "off"});
  const std::string bytes = first.install(kBytesByProgram).name();
  first.install(
      "From s In http.server Where s.path == '/web' Or s.service == 'namenode' GroupBy s.service Select s.service, "
      "COUNT",
      true, "requests");
  ASSERT_TRUE(eventually([&] { return exchange("GET", second.url() + "/v1/live/requests").status == 200; }));

  curl({"http://" + web.address + "/web"});
  EXPECT_EQ(run_program({{program_path(), "sample", "reader", servers.servers.back().address, "--to", first.url(),
                          "--sample", "off", "--as", "small", "--reads", "30", "--size", "1000"}})
                .err,
            "");
  for (const LiveBackend* const backend : {&first, &second})
    EXPECT_TRUE(eventually([&] {
      return backend->read("requests").rows() == R"([["namenode", 30], ["web-sample", 1]])";
    })) << backend->read("requests").rows();
  EXPECT_EQ(first.remove(bytes).rows(), R"([["small", 30000]])");
  second.remove("requests");
  EXPECT_TRUE(eventually([&] { return exchange("GET", first.url() + "/v1/live/requests").status == 404; }));
}

TEST_F(Cluster, KeepsSamplingAndNamedQueriesForEveryBackend) {
  first.set_sampling(R"({"head": "5%"})");
  first.install(kCount, true, "requests");
  EXPECT_TRUE(eventually([&] { return fetch("GET", second.url() + "/v1/sampling").find("5%") != std::string::npos; }));
  first.kill();
  second.kill();
  const LiveBackend third({"--store", shards.url()});
  EXPECT_THAT(fetch("GET", third.url() + "/v1/sampling"), HasSubstr("5%"));
  EXPECT_EQ(third.read("requests").name(), "requests");
  EXPECT_THAT(exchange("POST", third.url() + "/v1/sampling", R"({"tail": "1%"})").body, HasSubstr("shared store"));
}

TEST_F(Cluster, IsNotOpenedUnderAnotherNameOrNone) {
  for (const char* const rest : {"/crosstrace", "/crosstrace?cluster=al"})
    EXPECT_THAT(
        run_crosstrace({"serve", "--listen", "127.0.0.1:0", "--store", "clickhouse://" + shards.address(0) + rest}).err,
        HasSubstr("another ?cluster="));
}

TEST_F(Cluster, GivesUpOnAShardThatHangs) {
  fill();
  const LiveBackend hasty({"--store", shards.url(), "--max-query-time", "1s"});
  shards.process(1).signal(SIGSTOP);
  EXPECT_THAT(ask(kJoin, hasty.url()), HasSubstr(shards.address(1) + " does not answer"));
  shards.process(1).signal(SIGCONT);
  EXPECT_EQ(first.stored(kJoin).rows(), "[[10000]]");
}

}  // namespace
}  // namespace crosstrace::test
