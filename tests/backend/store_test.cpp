#include "crosstrace/backend/store.hpp"

#include <thread>

#include <gmock/gmock.h>

#include "support/events.hpp"

namespace crosstrace::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class EmbeddedStore : public testing::Test {
 protected:
  void append(const std::vector<EventSpec>& specs, Duration arrival = 1s) {
    must(store->append(make_events(specs), Timestamp(arrival)));
  }
  std::string rows(const std::string& query, const backend::TimeRange& time = {}) const {
    return rows_of(*store, query, time);
  }

  void reopen() {
    store.reset();
    store = must(backend::open_rocks_store(scratch / "store"));
  }

  testbed::ScratchDirectory scratch;
  std::unique_ptr<backend::Store> store = must(backend::open_rocks_store(scratch / "store"));
};

TEST_F(EmbeddedStore, GivesBackEveryPartOfAnEventAfterARestart) {
  List list;
  list.push_back("x");
  EventBatch batch = make_events({{1, "op", {}, 5, EventKind::kBegin},
                                  {2,
                                   "op",
                                   {1},
                                   3,
                                   EventKind::kEnd,
                                   1,
                                   {{"a", Null()},
                                    {"b", true},
                                    {"c", std::int64_t{-1}},
                                    {"d", 0.1},
                                    {"e", "text"},
                                    {"f", list},
                                    {"g", Duration(2)}}}});
  const std::vector<Edge> edges{{{1}, EdgeKind::kUp}, {{99}, EdgeKind::kDown, "a rule"}};
  batch.events[1].edges = edges;
  batch.dropped[*batch.events[0].process] = 4;
  must(store->append(batch, {}));
  reopen();

  std::string stored;
  must(store->fetch({1}, [&](std::size_t /*worker*/, std::span<const Event> events) {
    EventBatch view;
    view.events.assign(events.begin(), events.end());
    stored = encode(view);
    return Result<void>();
  }));
  EXPECT_EQ(stored, encode(batch));
  EXPECT_EQ(store->catalog().losses.at(0).dropped, 4U);
  append({{.id = 3, .name = "new", .causes = {2}, .host = "other"}});
  EXPECT_EQ(rows("From n In new Join o In op On o -> n Select n.host, o.e"), R"([["other", "text"]])");
}

TEST_F(EmbeddedStore, JoinsEventsThatComeLateTwiceOrWithHalfAnId) {
  append({{.id = 3, .name = "c", .causes = {2}, .task = {0, 1}}});
  for (int i = 0; i < 2; ++i) append({{2, "b", {1}}});
  append({{1, "a"}, {2, "b", {1}}});
  EXPECT_EQ(rows("From y In * Join x In * On x -> y Select x.name, y.name"), R"([["a", "b"], ["a", "c"], ["b", "c"]])");
}

TEST_F(EmbeddedStore, KeepsTheFullerCopyOfAnEventAndCountsNoRepeatTowardsTheLimit) {
  append({{1, "a"}, {2, "b"}});
  append({{.id = 1, .name = "a", .fields = {{"x", true}}}, {2, "b"}});
  append({{1, "a"}, {2, "b"}, {3, "c"}});
  const auto rows_within = [&](std::size_t limit) {
    return rows_of(*store, "From e In * Select e.name, e.x", {}, {.limits = {.task_events = limit}});
  };
  EXPECT_EQ(rows_within(3), R"([["a", true], ["b", null], ["c", null]])");
  EXPECT_EQ(rows_within(2), "[]");
}

TEST_F(EmbeddedStore, ScansEveryTaskOnceWhileOthersWrite) {
  std::vector<std::jthread> writers;
  for (std::uint64_t writer = 0; writer < 4; ++writer) {
    writers.emplace_back([this, writer] {
      for (std::uint64_t batch = 0; batch < 4; ++batch) {
        std::vector<EventSpec> specs;
        // With the first and the last key of every part of a scan.
        for (std::uint64_t top = 0; top < 256; ++top) {
          specs.push_back({.id = 1,
                           .name = "w" + std::to_string(writer),
                           .time = 10,
                           .task = {1 + writer * 4 + batch, (top << 56) - batch % 2}});
        }
        append(specs);
        EXPECT_EQ(rows("From e In * Select COUNT % 256"), "[[0]]");
      }
    });
  }
  writers.clear();
  EXPECT_EQ(rows("From e In * Select COUNT"), "[[4096]]");
  EXPECT_EQ(rows("From e In * Select COUNT", {.since = Timestamp(10ns)}), "[[4096]]");
}

TEST_F(EmbeddedStore, FindsTasksByTimeAndReadsThemWhole) {
  append({{1, "old", {}, 10}});
  append({{2, "new", {1}, 20}, {.id = 1, .name = "new", .time = 30, .task = {2, 2}}});
  EXPECT_EQ(rows("From n In new Join o In old On o -> n Select COUNT", {Timestamp(20ns), Timestamp(20ns)}), "[[1]]");
  EXPECT_EQ(rows("From e In * Select e.timestamp", {.since = Timestamp(21ns)}), "[[30]]");
  EXPECT_EQ(rows("From e In * Select e.timestamp", {.until = Timestamp(19ns)}), "[[10]]");
}

TEST_F(EmbeddedStore, ExpiresByArrivalAndNotByTheEventsTimes) {
  append({{1, "arrived first", {}, 900}}, 1s);
  append({{2, "sent again", {}, 500}}, 1s);
  append({{2, "sent again", {}, 500}}, 3s);
  append({{3, "ancient import", {}, 100}}, 2s);
  must(store->expire(Timestamp(2s)));
  EXPECT_EQ(rows("From e In * Select e.name"), R"([["ancient import"], ["sent again"]])");
}

TEST_F(EmbeddedStore, StopsAQueryThatRunsOutOfTime) {
  append({{1}});
  EXPECT_THAT(rows_of(*store, "From e In * Select COUNT", {}, {.limits = {.query_time = 0s}, .timed = true}),
              HasSubstr("--max-query-time"));
}

TEST_F(EmbeddedStore, RefusesADirectoryThatIsInUseForeignOrOfALaterFormat) {
  EXPECT_THAT(backend::open_rocks_store(scratch / "store").error().message, HasSubstr("another backend"));
  EXPECT_THAT(backend::open_rocks_store(scratch.path()).error().message, HasSubstr("holds other files"));
  store.reset();
  write_file(scratch / "store/CROSSTRACE_FORMAT", "2\n");
  EXPECT_THAT(backend::open_rocks_store(scratch / "store").error().message, HasSubstr("version 2"));
}

}  // namespace
}  // namespace crosstrace::test
