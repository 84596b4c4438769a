// Live queries through a real backend, in our own programs.

#include <csignal>
#include <map>

#include <absl/strings/escaping.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "backend/formats/json.hpp"
#include "base/text.hpp"
#include "support/block_store.hpp"
#include "support/events.hpp"
#include "support/live_backend.hpp"

namespace crosstrace::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kByPath = "From s In http.server GroupBy s.path Select s.path, COUNT";

struct CaseStudy {
  Answer files;
  Answer choices;
  Answer bytes;
};

// Nothing is recorded, and the readers start after the queries.
CaseStudy run_case_study(const Words& name_node_flags) {
  const LiveBackend backend;
  const BlockStore store({"--to", backend.url(), "--sample", "off"}, name_node_flags);
  Words names;
  for (const char* const query : {kFilesByClient, kReplicaChoices, kBytesByProgram})
    names.push_back(backend.install(query).name());
  EXPECT_EQ(run_program({store.reader({"--host", "c-1", "--as", "small", "--reads", "1200", "--size", "1000"})}).err,
            "");
  EXPECT_EQ(
      run_program({store.reader({"--host", "c-2", "--as", "big", "--reads", "300", "--size", "200000", "--seed", "2"})})
          .err,
      "");
  EXPECT_EQ(backend.stored("From e In * Select COUNT").rows(), "[[0]]");
  return {backend.remove(names[0]), backend.remove(names[1]), backend.remove(names[2])};
}

// For each set of replicas, the share of its reads that its most chosen host served.
std::vector<double> shares_of_favourites(const Answer& choices) {
  std::map<std::string, std::pair<double, double>> most_and_all;
  for (const auto& row : choices.json.at("rows").as_array()) {
    auto& [most, all] = most_and_all[backend::to_json_text(row.at(0))];
    most = std::max(most, row.at(2).to_number<double>());
    all += row.at(2).to_number<double>();
  }
  std::vector<double> shares;
  shares.reserve(most_and_all.size());
  for (const auto& [replicas, counts] : most_and_all) shares.push_back(counts.first / counts.second);
  return shares;
}

void expect_fair_clients(const CaseStudy& study) {
  std::map<std::string, std::int64_t> reads;
  for (const auto& row : study.files.json.at("rows").as_array()) {
    reads[std::string(row.at(0).as_string())] += row.at(2).as_int64();
    if (row.at(0) == "c-1") {
      EXPECT_NEAR(row.at(2).to_number<double>(), 60, 30) << row;
    }
  }
  EXPECT_EQ(reads, (decltype(reads){{"c-1", 1200}, {"c-2", 300}}));
  EXPECT_EQ(study.bytes.rows(), R"([["big", 60000000], ["small", 1200000]])");
  for (const Answer& answer : {study.files, study.choices, study.bytes}) {
    EXPECT_EQ(answer.warnings(), "[]");
    EXPECT_THAT(answer.figure("mostBaggageBytes"), AllOf(testing::Gt(0), testing::Le(100)));
  }
}

TEST(BlockStoreLive, ShowsThatClientsAreFairButAlwaysChooseTheSameReplica) {
  const CaseStudy study = run_case_study({});
  expect_fair_clients(study);
  EXPECT_THAT(shares_of_favourites(study.choices), AllOf(testing::SizeIs(5), testing::Each(1.0)));
  EXPECT_THAT(study.choices.rows(), AllOf(Not(HasSubstr(R"(], "dn-4")")), Not(HasSubstr(R"(], "dn-5")"))));
}

TEST(BlockStoreLive, ShowsNoSkewOnceTheBugIsOff) {
  const CaseStudy study = run_case_study({"--shuffle-replicas"});
  expect_fair_clients(study);
  EXPECT_THAT(shares_of_favourites(study.choices), AllOf(testing::SizeIs(5), testing::Each(testing::Lt(0.45))));
}

TEST(BlockStoreLive, CarriesLessBaggageForTheSameAnswerWithTheOptimizer) {
  const LiveBackend backend;
  const BlockStore store({"--to", backend.url(), "--sample", "off"});
  const auto read = [&] { run_program({store.reader({"--reads", "10"})}); };
  const Answer optimized = backend.during(kBytesByProgram, read);
  const Answer plain = backend.during(kBytesByProgram, read, false);
  EXPECT_EQ(optimized.rows(), R"([["crosstrace", 81920]])");
  EXPECT_EQ(plain.rows(), optimized.rows());
  // A version, and then one tuple in place of two.
  EXPECT_EQ(plain.figure("mostBaggageBytes") - 1, 2 * (optimized.figure("mostBaggageBytes") - 1));
}

class Live : public testing::Test {
 protected:
  static Words quiet(const std::string& service) { return {"--sample", "0", "--service", service}; }
  Finished crosstrace(const Words& arguments) const { return run_crosstrace(arguments + Words{backend.url()}); }

  LiveBackend backend;
  Server origin = backend.start_service(Words{"sample", "web"} + quiet("origin"));
};

TEST_F(Live, GroupsTheOriginsBytesByTheDnsServerThatAnsweredTheClientWithSamplingAtZero) {
  const Server dnsmasq = start_dnsmasq();
  const Server east = backend.start_service(Words{"proxy", "dns", "--upstream", dnsmasq.address} + quiet("east"));
  const Server west = backend.start_service(Words{"proxy", "dns", "--upstream", dnsmasq.address} + quiet("west"));
  const Server sidecar =
      backend.start_service(Words{"proxy", "http", "--upstream", origin.address, "--http2"} + quiet("sidecar"));
  const auto client_of = [&](const Server& resolver) {
    return backend.start_service(
        Words{"proxy", "http", "--upstream", fmt::format("app.test:{}", sidecar.port()), "--dns", resolver.address} +
        quiet("client"));
  };
  const Answer answer =
      backend.during(R"(
      From s In http.server
      Join d In MostRecent(dns.server) On d -> s
      Where s.service == "origin"
      GroupBy d.service
      Select d.service, COUNT, SUM(s.responseBytes))",
                     [&] {
                       for (const Server* const resolver : {&east, &west, &east})
                         curl({client_of(*resolver).address + (resolver == &east ? "/four" : "/seventeen")});
                     });
  EXPECT_EQ(answer.rows(), R"([["east", 2, 12], ["west", 1, 11]])");
  EXPECT_EQ(answer.warnings(), "[]");
  EXPECT_EQ(backend.stored("From e In * Select COUNT").rows(), "[[0]]");
}

TEST_F(Live, MeasuresTheBaggageThatIsOnTheWireAndSeesGetsFirstRequest) {
  const ScratchDirectory scratch;
  const Server echo = start_nginx(scratch, "return 200 $http_baggage;");
  const Answer answer = backend.during("From c In http.client Join f In http.fetch On f -> c Select f.service", [&] {
    run_crosstrace({"get", echo.address, "-o", scratch / "header", "--to", backend.url()});
  });
  EXPECT_EQ(answer.rows(), R"([["get"]])");
  std::string bytes;
  ASSERT_TRUE(absl::WebSafeBase64Unescape(read_file(scratch / "header").substr(std::size("xt")), &bytes));
  EXPECT_EQ(answer.figure("mostBaggageBytes"), bytes.size());
}

TEST_F(Live, TooMuchBaggageFailsNoRequestThroughNginxAndIsCounted) {
  const ScratchDirectory scratch;
  const Server nginx = start_nginx(scratch, fmt::format("location / {{ proxy_pass http://{}; }}", origin.address));
  const Server front =
      backend.start_service(Words{"sample", "web", "--call", "http://" + nginx.address} + quiet("front"));
  const std::string modest =
      backend.install("From e In http.client.end Join w In Sample.Work On w -> e Select COUNT").name();
  const Answer greedy =
      backend.during("From e In http.client.end Join w In Sample.Work On w -> e Select COUNT(w.path)", [&] {
        for (const std::size_t size : {10, 900, 3000, 6000})
          EXPECT_EQ(curl({"-o", "/dev/null", "-w", "%{http_code}", front.address + '/' + std::string(size, 'x')}),
                    "200");
      });
  EXPECT_EQ(greedy.rows(), "[[2]]");
  EXPECT_THAT(greedy.warnings(), HasSubstr("because baggage was too big, was corrupt or had no carrier: 2"));
  EXPECT_EQ(backend.remove(modest).rows(), "[[4]]");
}

TEST_F(Live, IgnoresAndCountsBaggageThatIsCorruptOrOfAQueryThatHasEnded) {
  const std::string query = "From w In Sample.Work Left Join s In http.server On s -> w Select COUNT, COUNT(s)";
  const std::string parent = "traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00";
  std::string expired;
  backend.during(query, [&] {
    expired = curl({"-o", "/dev/null", "-w", "%header{xt-return}", "-H", parent, origin.address});
  });
  ASSERT_THAT(expired, HasSubstr("baggage="));

  const Answer answer = backend.during(query, [&] {
    for (const std::string& baggage :
         {expired.substr(expired.find("baggage=") + 8), std::string("!!"), std::string("AQID")})
      EXPECT_EQ(curl({"-H", parent, "-H", "baggage: xt=" + baggage, origin.address}), "/\n");
  });
  EXPECT_EQ(answer.rows(), "[[3, 3]]");
  EXPECT_EQ(answer.figure("baggageUnknown"), 1);
  EXPECT_EQ(answer.figure("baggageLost"), 2);
  EXPECT_EQ(answer.figure("baggageDrops"), 2);
}

TEST_F(Live, SaysThatAJoinedOperationHadNotEndedAndNamesWhatDoesNotExist) {
  const Answer answer = backend.during("From w In Sample.Work Join s In http.server On s -> w Select s.status, s.paht",
                                       [&] { curl({origin.address}); });
  EXPECT_EQ(answer.rows(), "[[null, null]]");
  EXPECT_THAT(answer.warnings(),
              AllOf(HasSubstr("as null: 1 (join NAME.end)"), HasSubstr("paht (the nearest is path)")));
}

TEST_F(Live, PrintsJsonLinesWhenPipedUntilItIsInterrupted) {
  Child query = must(Child::start({{program_path(), "query", "--live", kByPath, backend.url()}}));
  ASSERT_TRUE(eventually([&] { return !query.output().empty(); }));
  curl({origin.address + "/a"});
  ASSERT_TRUE(eventually([&] { return query.output().find(R"([["/a", 1]])") != std::string::npos; }));
  curl({origin.address + "/a"});
  query.signal(SIGINT);
  EXPECT_EQ(query.wait(), 0);

  const std::string output = query.output();
  const auto lines = split(output, '\n');
  EXPECT_EQ(Answer{must(backend::parse_json(lines.front()))}.rows(), "[]");
  EXPECT_EQ(Answer{must(backend::parse_json(lines[lines.size() - 2]))}.rows(), R"([["/a", 2]])");
  EXPECT_THAT(query.errors(), HasSubstr("1 process, 2 tuples"));
  EXPECT_EQ(crosstrace({"live", "--format", "csv"}).out, "name,kept,age,processes,tuples,query\n");
}

TEST_F(Live, RedrawsItsTableInPlaceOnATerminalAndEscapesText) {
  backend.install(R"(From s In http.server Let k = "\n)"
                  "\x1b"
                  R"([2J" GroupBy k Select k, COUNT)",
                  true, "seen");
  curl({origin.address});
  const std::string command = fmt::format("'{}' live --watch seen --for 2500ms {}", program_path(), backend.url());
  const std::string screen = run_program({{"script", "-qec", command, "/dev/null"}, {"TERM=xterm"}}).out;
  EXPECT_THAT(screen, AllOf(HasSubstr("\r\x1b[3A"), HasSubstr(R"(\n\x1b[2J      1)"), Not(HasSubstr("\x1b[2J"))));
}

TEST_F(Live, EndsAQueryWhoseClientWasKilled) {
  Child query = must(Child::start({{program_path(), "query", "--live", kByPath, backend.url()}}));
  ASSERT_TRUE(eventually([&] { return !query.output().empty(); }));
  query.signal(SIGKILL);
  EXPECT_THAT(crosstrace({"live"}).out, HasSubstr(kByPath));
  EXPECT_TRUE(eventually([&] { return fetch("GET", backend.url() + "/v1/live").find("q-") == std::string::npos; }));
}

TEST_F(Live, KeepsANamedQueryAcrossARestartAndCountsWhatHappenedMeanwhile) {
  const char* const query = R"(From s In http.server GroupBy s.path
                               Select s.path, COUNT, SUM(s.responseBytes) As sent, MAX(s.duration))";
  EXPECT_EQ(crosstrace({"query", "--live", "--keep", "requests", query}).status, 0);
  backend.kill();
  curl({origin.address + "/meanwhile"});
  backend.start();
  curl({"--globoff", "--path-as-is", "--request-target", "/a\"b\\\xff", origin.address});
  ASSERT_TRUE(eventually([&] { return backend.read("requests").figure("tuples") == 2; }));

  const std::string metrics = fetch("GET", backend.url() + "/metrics");
  EXPECT_THAT(metrics, AllOf(HasSubstr("crosstrace_query_requests_total{path=\"/meanwhile\"} 1\n"),
                             HasSubstr("crosstrace_query_requests_sent_total{path=\"/meanwhile\"} 11\n"),
                             HasSubstr("crosstrace_query_requests_total{path=\"/a\\\"b\\\\\uFFFD\"} 1\n"),
                             HasSubstr("crosstrace_query_requests_max_duration_seconds{path=\"/meanwhile\"} "),
                             HasSubstr("crosstrace_live_processes{query=\"requests\"} 1\n")));
  const Finished checked = run_program({{find_server("promtool"), "check", "metrics"}, {}, metrics});
  EXPECT_EQ(checked.status, 0) << checked.out << checked.err;

  EXPECT_THAT(crosstrace({"live", "--remove", "requests"}).out, HasSubstr("/meanwhile"));
  backend.kill();
  backend.start();
  EXPECT_THAT(fetch("GET", backend.url() + "/metrics"), Not(HasSubstr("requests_total{path")));
}

TEST_F(Live, ReachesAProcessThatStartedBeforeItsBackend) {
  backend.kill();
  const Server early = backend.start_service(Words{"sample", "web", "--sample", "off", "--service", "early"});
  backend.start();
  const std::string name = backend.install(kByPath).name();
  ASSERT_TRUE(eventually([&] { return backend.read(name).figure("processes") == 2; }));
  curl({early.address + "/late"});
  EXPECT_EQ(backend.remove(name).rows(), R"([["/late", 1]])");
  EXPECT_THAT(crosstrace({"tracepoints", "--live", "--format", "csv"}).out,
              AllOf(HasSubstr("Sample.Work,operation,app,,,2,\"early,origin\"\n"),
                    HasSubstr("Sample.Work,operation,app,inputs,integer,2,\n"),
                    HasSubstr("dns.query,operation,dns,answers,list,2,\n"), Not(HasSubstr("NameNode"))));
}

TEST_F(Live, GivesTheSameAnswersAtEverySampling) {
  for (const char* const query :
       {"From c In http.client.end Join t In tcp.transfer On t -> c GroupBy t.service Select t.service, COUNT",
        "From a In tcp.accept Join c In http.client On c Contains a Select COUNT",
        "From w In Sample.Work Select COUNT, COUNT_DISTINCT(w.task)"}) {
    std::map<std::string, std::string> rows;
    for (const char* const sampling : {"1", "0", "off"}) {
      const Timestamp since = std::chrono::system_clock::now();
      rows[sampling] = backend
                           .during(query,
                                   [&] {
                                     const Server back = backend.start_service(
                                         {"sample", "web", "--sample", sampling, "--service", "back"});
                                     const Server front = backend.start_service(
                                         {"sample", "web", "--sample", sampling, "--call", "http://" + back.address});
                                     curl({front.address + "/[1-3]"});
                                   })
                           .rows();
      if (rows.size() == 1) rows["stored"] = backend.stored(query, since).rows();
    }
    EXPECT_THAT(rows, testing::Each(testing::Pair(testing::_, rows["stored"]))) << query;
  }
}

TEST_F(Live, LeavesTheSamplingOfATaskToTheFirstProcessThatRecords) {
  Server back = backend.start_service({"sample", "web", "--service", "back"});
  const Server front = backend.start_service({"sample", "web", "--sample", "off", "--call", "http://" + back.address});
  const Answer answer = backend.during("From w In Sample.Work Join c In http.client On c Contains w Select COUNT",
                                       [&] { curl({front.address + "/[1-3]"}); });
  back.child.stop();
  EXPECT_EQ(answer.rows(), "[[3]]");
  EXPECT_THAT(crosstrace({"tasks", "--format", "csv"}).out, Not(testing::ContainsRegex(",[1-9],back")));
  EXPECT_EQ(backend.stored("From s In http.server GroupBy s.service Select s.service, COUNT").rows(),
            R"([["back", 3]])");
}

TEST_F(Live, CountsNothingAgainAfterARestartAndPrintsTheLastAnswerOfAQueryThatItEnded) {
  backend.install(kByPath, true, "requests");
  Child query = must(Child::start({{program_path(), "query", "--live", kByPath, "--format", "json", backend.url()}}));
  ASSERT_TRUE(eventually([&] { return !query.output().empty(); }));
  curl({origin.address + "/before"});
  ASSERT_TRUE(eventually([&] { return query.output().find("/before") != std::string::npos; }));
  backend.kill();
  backend.start();
  EXPECT_EQ(query.wait(), 2);
  EXPECT_THAT(query.errors(), HasSubstr("this is the last answer that could be read"));
  curl({origin.address + "/after"});
  ASSERT_TRUE(eventually([&] { return backend.read("requests").figure("tuples") > 0; }));
  EXPECT_EQ(backend.remove("requests").rows(), R"([["/after", 1]])");
}

TEST(LiveLimits, SayThatRowsWereLostWhereTheBackendRefusesThem) {
  const LiveBackend backend({"--max-batch-size", "20KiB"});
  const Server origin = backend.start_service({"sample", "web", "--sample", "off"});
  const std::string name = backend.install("From s In http.server Select s.path, s.path As b, s.path As c").name();
  curl({"-o", "/dev/null", origin.address + '/' + std::string(10'000, 'x')});
  // The server may end its operation after curl has its response.
  ASSERT_TRUE(eventually([&] { return backend.read(name).figure("tuples") > 0; }));
  const Answer answer = backend.remove(name);
  EXPECT_EQ(answer.figure("tuples"), 1);
  EXPECT_THAT(answer.warnings(), HasSubstr("lost some of its rows"));
}

TEST_F(Live, SaysThatAProcessFellSilent) {
  const Answer answer = backend.during(kByPath, [&] { origin.child.signal(SIGKILL); });
  EXPECT_THAT(answer.warnings(), HasSubstr("fell silent, perhaps before they had sent all: 1"));
}

TEST_F(Live, RefusesWhatCannotWorkAndNamesTheWayOut) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{"query", "--live", "From a In A Join b In B On a -> b Select COUNT"}, "put b in From"},
      {{"query", "--live", kByPath, "--since", "5m"}, "neither --since nor --until"},
      {{"query", "--live", kByPath, "trace.json"}, "one backend"},
      {{"query", kByPath, "--for", "1s"}, "go with --live"},
      {{"query", "--live", "--keep", "Bad Name", kByPath}, "such as bytes_by_host"},
      {{"query", "--live", "--keep", "rows", "From s In http.server Select s.path"}, "needs an aggregate"},
      {{"query", "--live", "--keep", "keys", "From s In http.server GroupBy s.path Select COUNT"},
       "select all that it groups by"},
      {{"query", "--live", "--keep", "twice", "From s In * Select SUM(s.a), SUM(s.A)"}, "give it one with As"},
      {{"query", "--live", "--keep", "clash", "From s In * Select COUNT, MAX(s.a) As total"}, "give it one with As"},
      {{"query", "--live", "--keep", "shape", "From s In * Select EXAMPLE(s.a)"}, "gives no number"},
      {{"query", "--live", "--keep", "rate", "From s In * Let t = Bucket(s.timestamp, 1s) GroupBy t Select t, COUNT"},
       "series for ever"},
      {{"live", "--remove", "../nothing"}, "there is no live query"},
      {{"live", "--watch", "nothing"}, "there is no live query"}};
  for (const auto& [arguments, message] : cases) {
    const Finished refused = crosstrace(arguments);
    EXPECT_EQ(refused.status, 2) << message;
    EXPECT_THAT(refused.err, HasSubstr(message));
  }
  EXPECT_THAT(curl({"--data-binary", "junk", backend.url() + "/v1/advice"}), HasSubstr("corrupt"));
}

TEST(LiveLimits, CutGroupsAndRefuseQueriesAndSaySo) {
  const LiveBackend backend({"--max-live-groups", "3", "--max-live-queries", "1"});
  const Server origin = backend.start_service({"sample", "web"});
  const Answer answer = backend.during(kByPath, [&] {
    curl({origin.address + "/{a,b,c,d,a,e}"});
    EXPECT_THAT(run_crosstrace({"query", "--live", kByPath, backend.url()}).err, HasSubstr("--max-live-queries"));
  });
  EXPECT_EQ(answer.rows(), R"([["/a", 2], ["/b", 1], ["/c", 1]])");
  EXPECT_THAT(answer.warnings(), HasSubstr("rows left out of a full answer: 2"));
}

TEST(KeptQueries, ThatCannotBeReadStopTheBackendAndStayUntouched) {
  LiveBackend backend;
  backend.kill();
  const std::string file = backend.data() + "/live-queries.json";
  for (const char* const text :
       {R"({"version": 1, "queries": [)", R"({"version": 2})", R"({"version": 1, "querys": []})"}) {
    write_file(file, text);
    EXPECT_THAT(run_crosstrace({"serve", "--data", backend.data(), "--listen", "127.0.0.1:0"}).err,
                HasSubstr("cannot read " + file));
    EXPECT_EQ(read_file(file), text);
  }
}

TEST(LiveQuery, HasThePodAndTheNodeAsStoredEventsDo) {
  const LiveBackend backend;
  const BlockStore store({"--to", backend.url()});
  const std::string query = "From r In Client.DoRandomRead Select r.k8s.pod.name, r.k8s.node.name";
  const Answer live = backend.during(query, [&] {
    run_program({store.reader({"--reads", "1"}),
                 {"OTEL_RESOURCE_ATTRIBUTES=k8s.pod.name=old,team=a=b,, k8s.node.name = n-1 ,k8s.pod.name=p-1"}});
  });
  EXPECT_EQ(live.rows(), R"([["p-1", "n-1"]])");
  EXPECT_EQ(backend.stored(query).rows(), live.rows());
}

}  // namespace
}  // namespace crosstrace::test
