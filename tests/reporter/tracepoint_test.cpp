#include "crosstrace/tracepoint.hpp"

#include <thread>

#include <gmock/gmock.h>

#include "crosstrace/crosstrace.h"
#include "crosstrace/current_context.hpp"
#include "support/events.hpp"

namespace crosstrace::test {
namespace {

using namespace std::chrono_literals;
using testing::UnorderedElementsAre;

CROSSTRACE_OPERATION(kOuter, "outer");
CROSSTRACE_OPERATION(kRead, "read", (file, std::string_view), (offset, int), (bytes, std::optional<std::int64_t>));
CROSSTRACE_OPERATION_IN(Layer::kTcp, kLow, "low");
CROSSTRACE_POINT(kA, "a");
CROSSTRACE_POINT(kB, "b");
CROSSTRACE_POINT(kTyped, "typed", (flag, bool), (count, std::uint16_t), (share, float), (host, std::string_view),
                 (items, ListView), (wait, Duration));

Timestamp ticking_clock() {
  static std::atomic<int> ticks = 0;
  return Timestamp(1ms * ++ticks);
}

TEST(Tracepoint, EvaluatesItsArgumentsOnlyWhileSomethingListens) {
  int evaluated = 0;
  const auto pass = [&] {
    CROSSTRACE_EMIT(kTyped, ++evaluated > 0);
    const auto read = CROSSTRACE_BEGIN(kRead, "file", ++evaluated);
  };
  pass();
  EXPECT_EQ(evaluated, 0);
  const Recording recording;
  pass();
  EXPECT_EQ(evaluated, 2);
  EXPECT_EQ(recording.finish().rows("From e In * Select COUNT"), "[[2]]");
  pass();
  EXPECT_EQ(evaluated, 2);
}

TEST(Tracepoint, RecordsEachTypeAndWhoRecordedIt) {
  const Recording recording({.service = "shop", .host = "web-1"});
  List items;
  items.push_back("x");
  kTyped.emit(true, 7, 0.5, std::string("own"), items, 2us);
  EXPECT_EQ(
      recording.finish().rows("From t In typed Select t.flag, t.count, t.share, t.tag.host, t.items, t.wait, t.host, "
                              "t.service, t.procName, t.pid"),
      R"([[true, 7, 0.5, "own", ["x"], 2000, "web-1", "shop", "reporter_test", )" + std::to_string(::getpid()) + "]]");
}

TEST(Tracepoint, CutsAndMarksALongValue) {
  const Recording recording({.max_field_bytes = 12});
  kRead.begin(std::string(1 << 24, 'x')).end();
  EXPECT_EQ(recording.finish().rows("From r In read Select r.file"), R"([["xxxx…[cut]"]])");
}

TEST(Tracepoint, SpendsFewBytesOnAnEventsIds) {
  const Recording recording({.batch_age = 1h, .clock = ticking_clock});
  {
    const auto outer = kOuter.begin();
    for (int i = 0; i < 10'000; ++i) kA.emit();
  }
  EXPECT_EQ(recording.finish().rows("From a In a Select COUNT_DISTINCT(a.id)"), "[[10000]]");
  EXPECT_LT(read_file(recording.path()).size(), 4 * 10'000U);
}

TEST(Operation, TakesItsFirstFieldsAtItsBeginAndItsLastAtItsEnd) {
  const Recording recording({.clock = ticking_clock});
  kRead.begin("a", 1).end(10);
  kRead.begin("b").end(2, std::nullopt);
  EXPECT_EQ(recording.finish().rows("From r In read Select r.file, r.offset, r.bytes, r.duration"),
            R"([["a", 1, 10, 1000000], ["b", 2, null, 1000000]])");
}

TEST(Operation, ShowsHowItFailed) {
  const Recording recording;
  auto failed = kRead.begin("failed");
  failed.fail("timeout");
  failed.fail("later");
  failed.end();
  try {
    const auto thrown = kRead.begin("thrown");
    throw std::runtime_error("no");
  } catch (const std::runtime_error&) {
    kRead.begin("fine").end();
  }
  const auto hung = kRead.begin("hung");
  EXPECT_EQ(recording.finish().rows("From r In read Select r.file, r.error"),
            R"([["failed", "timeout"], ["thrown", "exception"], ["fine", null], ["hung", "unfinished"]])");
}

TEST(Operation, StartsATaskThatLastsUntilItEnds) {
  const Recording recording;
  for (int i = 0; i < 2; ++i) {
    const auto outer = kOuter.begin();
    kA.emit();
  }
  EXPECT_FALSE(current_context());
  EXPECT_EQ(recording.finish().tasks(), 2U);
}

TEST(Operation, ThatEndsWhileAnotherTaskIsCurrentLeavesThatTaskAlone) {
  const Recording recording;
  Context first = new_task();
  auto outer = (ContextScope(first), kOuter.begin());
  Context second = new_task();
  const ContextScope scope(second);
  kA.emit();
  outer.end();
  kB.emit();
  EXPECT_THAT(recording.finish().edges(), UnorderedElementsAre("outer( -next-> outer)", "a -next-> b"));
}

TEST(Edges, GoDownAndUpWithTheLayers) {
  const Recording recording;
  {
    const auto outer = kOuter.begin();
    kLow.begin().end();
    kA.emit();
  }
  EXPECT_THAT(recording.finish().edges(),
              UnorderedElementsAre("outer( -down-> low(", "low( -next-> low)", "low) -up-> a", "a -next-> outer)"));
}

TEST(Edges, AreOfThePushedKindWhateverTheLayers) {
  const Recording recording;
  {
    const auto outer = kOuter.begin();
    Context below = current_context().push_down();
    Context beyond = current_context().push_next();
    (ContextScope(below), kA.emit());
    (ContextScope(beyond), kLow.begin().end());
  }
  EXPECT_THAT(recording.finish().edges(), UnorderedElementsAre("outer( -down-> a", "outer( -next-> low(",
                                                               "low( -next-> low)", "outer( -next-> outer)"));
}

TEST(Threads, ForkAndJoinWithTheirBaggage) {
  const Recording recording;
  {
    const auto outer = kOuter.begin();
    Context branch = current_context().fork();
    const Context idle = current_context().fork();
    std::thread worker([&] {
      const ContextScope scope(branch);
      kA.emit();
      current_context().baggage.pack({1, current_context().latest.event, "from the worker"});
    });
    kB.emit();
    worker.join();
    for (const Context& each : {branch, idle, branch}) current_context().join(each);
    EXPECT_EQ(current_context().baggage.unpack(1).size(), 1U);
  }
  EXPECT_THAT(recording.finish().edges(),
              UnorderedElementsAre("outer( -next-> a", "outer( -next-> b", "a -next-> outer)", "b -next-> outer)"));
}

TEST(Threads, ForkAndJoinFromC) {
  const Recording recording;
  {
    const auto outer = kOuter.begin();
    crosstrace_context* const branch = crosstrace_fork();
    std::jthread([branch] {
      crosstrace_swap(branch);
      kA.emit();
      crosstrace_swap(branch);
    }).join();
    kB.emit();
    crosstrace_join(branch);
  }
  EXPECT_THAT(recording.finish().edges(),
              UnorderedElementsAre("outer( -next-> a", "outer( -next-> b", "a -next-> outer)", "b -next-> outer)"));
}

TEST(Threads, RunABoundFunctionInTheContextThatBoundIt) {
  const Recording recording;
  auto outer = kOuter.begin();
  const auto work = bind_context([] { kA.emit(); });
  outer.end();
  std::thread(work).join();
  EXPECT_THAT(recording.finish().edges(), UnorderedElementsAre("outer( -next-> a", "outer( -next-> outer)"));
}

TEST(Sampling, RecordsNothingOfATaskThatIsNotSampled) {
  const Recording recording;
  Context unsampled = Context::received({1, 2}, {3}, false);
  const ContextScope scope(unsampled);
  kOuter.begin().end();
  kA.emit();
  EXPECT_EQ(unsampled.latest.event, EventId{3});
  EXPECT_EQ(recording.finish().tasks(), 0U);
}

}  // namespace
}  // namespace crosstrace::test
