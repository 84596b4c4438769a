// Links between tasks, as a program makes them.

#include <thread>

#include <gmock/gmock.h>

#include "crosstrace/crosstrace.h"
#include "crosstrace/traced_mutex.hpp"
#include "crosstrace/traced_queue.hpp"
#include "crosstrace/tracepoint.hpp"
#include "support/events.hpp"

namespace crosstrace::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

CROSSTRACE_OPERATION(kRequest, "request", (user, std::string_view));
CROSSTRACE_POINT(kWrite, "write", (bytes, int));

void write_each(std::vector<int>& sizes) {
  for (const int bytes : sizes) kWrite.emit(bytes);
}

// Whom each batch's links of this kind lead back to.
std::string users_who(const std::string& kind) {
  return "From b In queue.batch Join l In task.link On b Contains l Join r In request On r ~> l Where l.kind == '" +
         kind + "' Select b.items, r.user OrderBy b.timestamp, r.user";
}

TEST(TracedQueue, ChargesABatchToThoseWhoSubmittedItOrToTheOneWhoSetItOff) {
  const Recording recording;
  TracedQueue<int> queue("journal");
  for (const char* const user : {"ann", "bob", "cy", "di"}) {
    const auto request = kRequest.begin(user);
    queue.push(100);
  }
  EXPECT_TRUE(queue.consume(3, 1h, write_each));
  {
    const auto request = kRequest.begin("eve");
    queue.flush();
  }
  EXPECT_TRUE(queue.consume(3, 1h, write_each));

  const Traces traces = recording.finish();
  EXPECT_EQ(traces.rows(users_who("submitted")), R"([[3, "ann"], [3, "bob"], [3, "cy"], [1, "di"]])");
  EXPECT_EQ(traces.rows(users_who("triggered")), R"([[3, "cy"], [1, "eve"]])");
  EXPECT_EQ(traces.rows("From r In request Join w In write On r ~> w GroupBy r.user Select r.user, SUM(w.bytes)"),
            R"([["ann", 300], ["bob", 300], ["cy", 300], ["di", 100], ["eve", 100]])");
  EXPECT_EQ(traces.rows("From w In write Join r In request On r -> w Select COUNT"), "[[0]]");
}

TEST(TracedQueue, ABatchThatOnlyTimeSetsOffHasNoTrigger) {
  const Recording recording;
  TracedQueue<int> queue("journal");
  {
    const auto request = kRequest.begin("ann");
    queue.push(1);
  }
  EXPECT_TRUE(queue.consume(3, 0s, write_each));
  EXPECT_EQ(recording.finish().rows("From l In task.link Select l.kind"), R"([["submitted"]])");
}

TEST(TracedQueue, PassesEveryItemInOrderThroughASmallCapacityAndThenEnds) {
  TracedQueue<std::unique_ptr<int>> queue("small", 2);
  std::vector<int> taken;
  std::thread consumer([&] {
    while (queue.consume(64, 1h, [&](auto& items) {
      EXPECT_LE(items.size(), 2U);
      for (const auto& item : items) taken.push_back(*item);
    })) {
    }
  });
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(queue.push(std::make_unique<int>(i)));
  queue.close();
  consumer.join();
  EXPECT_FALSE(queue.push(nullptr));
  EXPECT_THAT(taken, ElementsAre(0, 1, 2, 3, 4));
}

TEST(TracedMutex, LinksAWaitToTheTaskThatHeldIt) {
  const Recording recording;
  TracedMutex mutex("accounts");
  std::thread waiter;
  {
    const auto request = kRequest.begin("holder");
    const std::lock_guard lock(mutex);
    waiter = std::thread([&] {
      const auto other = kRequest.begin("waiter");
      const std::lock_guard second(mutex);
    });
    // The two requests' begins, and the wait's.
    while (flush_reports() && reporter_stats().delivered < 3) std::this_thread::yield();
  }
  waiter.join();
  EXPECT_EQ(recording.finish().rows("From w In mutex.wait.end Join r In request On r ~> w Where r.task != w.task "
                                    "Select w.mutex, r.user"),
            R"([["accounts", "holder"]])");
}

TEST(Origin, SurvivesAsTextAndWorksFromC) {
  const Recording recording;
  std::string stored;
  crosstrace_origin from_c{};
  {
    const auto request = kRequest.begin("writer");
    stored = to_string(Origin::here());
    from_c = crosstrace_here();
  }
  {
    const auto request = kRequest.begin("reader");
    link_from(parse_origin(stored).value(), LinkKind::kRead);
    crosstrace_link_from(from_c, CROSSTRACE_FILLED);
    link_from({}, LinkKind::kReused);
  }
  EXPECT_EQ(recording.finish().rows("From l In task.link Join r In request On r ~> l Where r.task != l.task "
                                    "Select l.kind, r.user OrderBy l.kind"),
            R"([["filled", "writer"], ["read", "writer"]])");
  for (const char* const bad : {"", "a1", "a1:", "a1:b2:c3", "x:y"}) EXPECT_FALSE(parse_origin(bad)) << bad;
}

TEST(Origin, IsEmptyInATaskThatIsNotRecorded) {
  const Recording recording({.sampling = Sampling{0}});
  const auto request = kRequest.begin("unseen");
  EXPECT_FALSE(Origin::here());
}

}  // namespace
}  // namespace crosstrace::test
