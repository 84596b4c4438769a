// Summaries of many tasks, over spans whose times are chosen so that the sums can be done by hand.

#include "backend/summaries/summaries.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "backend/analysis/comparison.hpp"
#include "backend/analysis/critical_path.hpp"
#include "backend/tree/describe.hpp"
#include "base/text.hpp"
#include "crosstrace/query/operators.hpp"
#include "support/events.hpp"
#include "support/programs.hpp"
#include "support/random_run.hpp"

namespace crosstrace::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;
using testing::UnorderedElementsAre;

struct Span {
  int id = 0;
  int parent = 0;
  std::string service;
  std::string name;
  int start_ms = 0;
  int end_ms = 0;
  std::string more{};  // Further members, each after a comma.
};

// The task's ID is also the second at which it starts.
std::string zipkin(int task, const std::vector<Span>& spans) {
  Words objects;
  for (const Span& span : spans) {
    objects.push_back(fmt::format(
        R"({{"traceId": "{}", "id": "{}", "parentId": {}, "name": "{}", "timestamp": {}, "duration": {},
             "localEndpoint": {{"serviceName": "{}"}} {}}})",
        task, span.id, span.parent == 0 ? "null" : fmt::format("\"{}\"", span.parent), span.name,
        1000 * (1000 * task + span.start_ms), 1000 * (span.end_ms - span.start_ms), span.service, span.more));
  }
  return '[' + absl::StrJoin(objects, ",") + ']';
}

std::string order(int task, bool fails = false) {
  return zipkin(task, {{1, 0, "web", "get", 0, 100},
                       {2, 1, "web", "call", 10, 70, R"(, "kind": "CLIENT")"},
                       {3, 2, "api", "serve", 20, 60, fails ? R"(, "tags": {"error": "no stock"})" : ""},
                       {4, 3, "api", "sql", 30, 45, R"(, "kind": "CLIENT", "remoteEndpoint": {"serviceName": "db"})"}});
}

Words cells(const Result<query::Table>& answer, const Words& columns) {
  const query::Table table = must(answer);
  Words rows;
  for (const query::Row& row : table.rows) {
    Words texts;
    for (const std::string& name : columns) {
      const Value cell = row.at(std::ranges::find(table.columns, name) - table.columns.begin()).view();
      texts.push_back(is_null(cell) ? "-" : backend::human_text(cell));
    }
    rows.push_back(absl::StrJoin(texts, " "));
  }
  return rows;
}

class Summaries : public testing::Test {
 protected:
  Traces traces = Traces::parse({order(1), order(2), order(3, true), zipkin(4, {{1, 0, "cron", "job", 0, 5}})});
};

TEST_F(Summaries, DependenciesAreTimedByTheCallerAndIncludePeersThatReportNothing) {
  const auto table = backend::find_dependencies(traces.source(), {});
  EXPECT_THAT(
      cells(table, {"from", "to", "reports", "calls", "errors", "p50", "failedExample"}),
      UnorderedElementsAre("web api true 3 1 60.0ms 00000000000000000000000000000003", "api db false 3 0 15.0ms -"));
  EXPECT_DOUBLE_EQ(std::get<double>(table->rows.at(0).at(5).view()), 3 / 2.02);
}

TEST_F(Summaries, CallsWithinOneSecondHaveNoRate) {
  EXPECT_THAT(cells(backend::find_dependencies(traces.source(), {.errors = true}), {"calls", "perSecond"}),
              ElementsAre("1 -", "1 -"));
}

TEST_F(Summaries, TheCallTreeAddsUpOwnTime) {
  EXPECT_THAT(
      cells(backend::merge_call_trees(traces.source(), {}), {"name", "count", "errors", "own", "waiting", "critical"}),
      UnorderedElementsAre("get 3 0 120ms 0ns 120ms", "call 3 0 0ns 60.0ms 60.0ms", "serve 3 1 75.0ms 0ns 75.0ms",
                           "sql 3 0 0ns 45.0ms 45.0ms", "job 1 0 5.00ms 0ns 5.00ms"));
}

TEST_F(Summaries, AServiceWorksOrWaits) {
  EXPECT_THAT(
      cells(backend::summarize_services(traces.source(), {}), {"service", "requests", "errors", "own", "waiting"}),
      UnorderedElementsAre("web 3 0 120ms 180ms", "api 3 1 75.0ms 45.0ms", "cron 1 0 5.00ms 0ns"));
}

TEST_F(Summaries, AFlowHasTheStepsAndEdgesOfOneShape) {
  const auto shapes = backend::list_shapes(traces.source(), {});
  ASSERT_THAT(cells(shapes, {"name", "steps", "tasks", "errors"}), ElementsAre("get 4 3 1", "job 1 1 0"));
  const auto flow = backend::merge_flows(traces.source(), {}, cells(shapes, {"shape"}).front());
  EXPECT_THAT(cells(flow, {"name", "tasks", "p50"}),
              UnorderedElementsAre("get 3 100ms", "call 3 60.0ms", "serve 3 40.0ms", "sql 3 15.0ms", "- 3 -", "- 3 -",
                                   "- 3 -"));
  EXPECT_THAT(must(backend::merge_flows(traces.source(), {}, "none")).rows, IsEmpty());
}

TEST(SummariesOfForks, CountEachMomentOnceForTheCallerAndOnlyTheLongerBranchAsCritical) {
  const Traces traces = Traces::parse(
      {zipkin(1, {{1, 0, "web", "get", 0, 100}, {2, 1, "a", "short", 10, 50}, {3, 1, "b", "long", 10, 90}})});
  EXPECT_THAT(cells(backend::merge_call_trees(traces.source(), {}), {"name", "own", "critical"}),
              UnorderedElementsAre("get 20.0ms 20.0ms", "short 40.0ms 0ns", "long 80.0ms 80.0ms"));
  EXPECT_THAT(cells(backend::summarize_services(traces.source(), {}), {"service", "own", "waiting"}),
              Contains("web 20.0ms 80.0ms"));
}

Words critical_steps(const Traces& traces, const Words& columns) {
  Words steps;
  must(backend::with_task(traces.source(), {0, 1}, {}, [&](const backend::TaskTree& tree) {
    steps = cells(backend::critical_path_table(tree, backend::PathView::kSteps), columns);
  }));
  return steps;
}

TEST(TimeAccount, AChildSpanInItsParentsProcessHasItsOwnTime) {
  const Traces traces = Traces::parse({R"({"resourceSpans": [{
    "resource": {"attributes": [{"key": "process.pid", "value": {"intValue": "7"}}]}, "scopeSpans": [{"spans": [
    {"traceId": "1", "spanId": "a", "name": "parent", "startTimeUnixNano": "100", "endTimeUnixNano": "1100"},
    {"traceId": "1", "spanId": "b", "parentSpanId": "a", "name": "child", "startTimeUnixNano": "101", "endTimeUnixNano": "1099"}
    ]}]}]})"});
  EXPECT_THAT(critical_steps(traces, {"name", "time"}), ElementsAre("parent 1ns", "child 998ns", "parent 1ns"));
}

TEST(TimeAccount, WorkThatOutlivesItsParentCountsAndTheTimeBeforeItIsAWait) {
  const Traces traces = Traces::parse({zipkin(1, {{1, 0, "a", "poll", 0, 2},
                                                  {2, 1, "a", "handle", 1, 500},
                                                  {3, 2, "a", "send", 400, 401},
                                                  {4, 3, "b", "consume", 900, 903}})});
  EXPECT_THAT(cells(backend::summarize_services(traces.source(), {}), {"service", "own"}),
              ElementsAre("a 500ms", "b 3.00ms"));
  EXPECT_THAT(critical_steps(traces, {"name", "time", "state"}),
              ElementsAre("poll 1.00ms own", "handle 399ms own", "send 1.00ms own", "consume 499ms queued",
                          "consume 3.00ms own"));
}

TEST(TimeAccount, AParentIsNotBlamedForAChildThatOverlapsTheNext) {
  const Traces traces =
      Traces::parse({zipkin(1, {{1, 0, "s", "root", 0, 100}, {2, 1, "s", "a", 0, 60}, {3, 1, "s", "b", 50, 100}})});
  EXPECT_THAT(critical_steps(traces, {"name", "time"}), ElementsAre("a 50.0ms", "b 50.0ms"));
}

TEST(TimeAccount, ThePathSaysWhenALostSpanMayHaveTakenTheTime) {
  const auto warnings = [](const Traces& traces) {
    Words all;
    must(backend::with_task(traces.source(), {0, 1}, {}, [&](const backend::TaskTree& tree) {
      all = backend::critical_path_table(tree, backend::PathView::kSteps).warnings;
    }));
    return all;
  };
  EXPECT_THAT(warnings(Traces::parse({zipkin(1, {{1, 0, "s", "root", 0, 100}, {3, 2, "s", "leaf", 10, 90}})})),
              ElementsAre(testing::HasSubstr("missing")));
  EXPECT_THAT(warnings(Traces::parse({zipkin(1, {{3, 2, "s", "leaf", 10, 90}})})), ElementsAre());
}

TEST(TaskList, GivesDurationsByCorrectedClocks) {
  const Traces traces(make_events({{.id = 1, .time = 0, .host = "a"},
                                   {.id = 2, .causes = {1}, .time = 5010, .host = "b"},
                                   {.id = 3, .causes = {2}, .time = 100, .host = "a"}}));
  EXPECT_THAT(cells(backend::list_tasks(traces.source(), {}), {"duration"}), ElementsAre("100ns"));
  EXPECT_THAT(cells(backend::list_tasks(traces.source(), {.min_duration = Duration(101)}), {"duration"}),
              ElementsAre());
}

std::int64_t total_of(const Result<query::Table>& answer, const std::string& column) {
  const query::Table table = must(answer);
  std::int64_t total = 0;
  for (const query::Row& row : table.rows)
    total += flatten(row.at(std::ranges::find(table.columns, column) - table.columns.begin()).view()).number;
  return total;
}

void expect_views_agree(const Traces& traces) {
  const auto flame = backend::merge_call_trees(traces.source(), {});
  EXPECT_EQ(total_of(flame, "own"), total_of(backend::summarize_services(traces.source(), {}), "own"));
  Duration on_paths{};
  for (const query::Row& task : must(backend::list_tasks(traces.source(), {.limit = 100'000})).rows) {
    must(backend::with_task(traces.source(), std::get<TaskId>(task.front().view()), {},
                            [&](const backend::TaskTree& tree) {
                              const backend::Nesting nesting(tree);
                              const backend::TimeAccount account(nesting);
                              std::map<const backend::Part*, Duration> within;
                              for (const backend::PathInterval& interval : critical_path(nesting, nesting.whole())) {
                                if (interval.is_within_part()) within[interval.part] += interval.length;
                              }
                              for (const auto& [part, time] : within) {
                                EXPECT_LE(time, account.self_time_of(*part));
                                EXPECT_LE(account.self_time_of(*part), part->duration());
                                on_paths += time;
                              }
                            }));
  }
  EXPECT_EQ(total_of(flame, "critical"), on_paths.count());
}

TEST(TimeAccount, TheCriticalPathServicesAndTheFlameGraphAgreeOnRandomTasks) {
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
    Random random(seed);
    std::vector<EventSpec> events = random_run(random);
    for (EventSpec& event : events) event.time = static_cast<std::int64_t>(below(random, 1000));
    SCOPED_TRACE(seed);
    expect_views_agree(Traces(make_events(events)));
  }
}

// $CROSSTRACE_TRACES lists more files, between colons.
TEST(TimeAccount, TheyAgreeOnTraceFiles) {
  const char* const more = std::getenv("CROSSTRACE_TRACES");
  const std::string files = std::string("backend/versions/reports-1.xtr:") + (more != nullptr ? more : "");
  for (const std::string_view file : split(files, ':')) {
    SCOPED_TRACE(file);
    if (!file.empty()) expect_views_agree(Traces::load(std::string(file)));
  }
}

TEST(Services, CountRequestsAndNotTheConnectionsThatBringThem) {
  using enum EventKind;
  const Traces traces(make_events({{1, "tcp.accept", {}, 0, kBegin},
                                   {2, "tcp.accept", {1}, 1, kEnd, 1},
                                   {3, "http.server", {2}, 1, kBegin},
                                   {4, "http.server", {3}, 9, kEnd, 3}}));
  EXPECT_EQ(total_of(backend::summarize_services(traces.source(), {}), "requests"), 1);
}

TEST(Aggregates, SumConditionsAndTakePercentilesOfTimes) {
  constexpr std::int64_t kStart = 1'790'000'000'000'000'000;
  std::vector<EventSpec> events;
  for (std::int64_t i = 0; i <= 100; ++i)
    events.push_back({static_cast<std::uint64_t>(1 + i),
                      "s",
                      {},
                      kStart + i * 1'000'000'000,
                      EventKind::kPoint,
                      0,
                      {{"status", 390 + i}}});
  const Traces traces(make_events(events));
  EXPECT_EQ(traces.rows("From s In s Select SUM(s.status >= 400), AVG(s.status < 0)"), "[[91, 0]]");
  EXPECT_EQ(
      traces.rows(
          "From s In s Select P50(s.timestamp) - MIN(s.timestamp) > 48s, MAX(s.timestamp) - P50(s.timestamp) > 48s"),
      "[[true, true]]");
}

TEST(Comparison, LeavesOutIdsHoweverFewThereAre) {
  const auto profile = [](int first, const std::string& zone) {
    Words files;
    for (int task = first; task < first + 60; ++task) {
      files.push_back(zipkin(
          task,
          {{1, 0, "s", "get", 0, 5,
            fmt::format(
                R"(, "tags": {{"instance": "{0:08x}-aaaa-bbbb-cccc-0123456789ab", "order.id": "{0}", "zone": "{1}"}})",
                first, zone)}}));
    }
    return must(backend::profile_tasks(Traces::parse(files).source(), {}, false, {}));
  };
  EXPECT_THAT(
      cells(backend::compare(profile(1, "east"), profile(100, "west"), 10), {"what"}),
      UnorderedElementsAre("tasks", "share with an error", "mean duration", "s get zone = east", "s get zone = west"));
}

TEST(Dependencies, TellAServiceFromASilentPeerOfTheSameName) {
  const Traces traces = Traces::parse(
      {zipkin(1, {{1, 0, "auth", "cql", 0, 1, R"(, "kind": "CLIENT", "remoteEndpoint": {"serviceName": "auth"})"}})});
  EXPECT_THAT(cells(backend::find_dependencies(traces.source(), {}), {"from", "to"}), ElementsAre("auth auth (peer)"));
}

TEST(Shapes, IgnoreTheOrderOfSiblingsButNotTheirNumberOrNesting) {
  const Span root{1, 0, "s", "root", 0, 9};
  const Traces traces = Traces::parse({zipkin(1, {root, {2, 1, "s", "a", 1, 2}, {3, 1, "s", "b", 3, 4}}),
                                       zipkin(2, {root, {2, 1, "s", "b", 1, 2}, {3, 1, "s", "a", 3, 4}}),
                                       zipkin(3, {root, {2, 1, "s", "a", 1, 5}, {3, 2, "s", "b", 3, 4}}),
                                       zipkin(4, {root, {2, 1, "s", "a", 1, 2}})});
  EXPECT_THAT(cells(backend::list_shapes(traces.source(), {}), {"tasks", "steps"}), ElementsAre("2 3", "1 3", "1 2"));
}

TEST(CallTree, MergesAllThatIsDeeperThan64IntoOneFrame) {
  std::vector<Span> spans;
  for (int id = 1; id <= 100; ++id) spans.push_back({id, id - 1, "s", "recurse", id, 300 - id});
  const Words frames =
      cells(backend::merge_call_trees(Traces::parse({zipkin(1, spans)}).source(), {}), {"name", "count", "own"});
  EXPECT_THAT(frames, SizeIs(65));
  EXPECT_THAT(frames, Contains("(deeper) 36 170ms"));
}

TEST(Headline, CountsInTheSingularAndThePlural) {
  const auto of_rows = [](std::int64_t rows) {
    const EventBatch batch = make_events({{.id = 1, .name = "db.query", .fields = {{"rows", rows}}}});
    return backend::headline({.main = batch.events.data(), .begin = batch.events.data()});
  };
  EXPECT_THAT(of_rows(1), testing::EndsWith("1 row"));
  EXPECT_THAT(of_rows(2), testing::EndsWith("2 rows"));
}

}  // namespace
}  // namespace crosstrace::test
