// Summaries of many tasks, over spans whose times are chosen so that the sums can be done by hand.

#include "crosstrace/backend/summaries.hpp"

#include <algorithm>

#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "crosstrace/backend/describe.hpp"
#include "crosstrace/query/operators.hpp"
#include "support/events.hpp"
#include "support/programs.hpp"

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
  EXPECT_THAT(cells(backend::merge_call_trees(traces.source(), {}), {"name", "count", "errors", "own", "critical"}),
              UnorderedElementsAre("get 3 0 120ms 120ms", "call 3 0 60.0ms 60.0ms", "serve 3 1 75.0ms 75.0ms",
                                   "sql 3 0 45.0ms 45.0ms", "job 1 0 5.00ms 5.00ms"));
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

}  // namespace
}  // namespace crosstrace::test
