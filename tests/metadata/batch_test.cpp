#include "crosstrace/internal/batch.hpp"

#include <gmock/gmock.h>

#include "crosstrace/internal/xtr.hpp"
#include "support/events.hpp"
#include "support/programs.hpp"

namespace crosstrace::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::string frame_with(std::uint64_t id) {
  return xtr::frame(encode(make_events({{.id = id, .fields = {{"n", static_cast<std::int64_t>(id)}}}})));
}

// A batch as another language's library would make it, from the published schema.
std::string batch_from_text(const std::string& text) {
  const Finished plain = run_program(
      {{"protoc", "-I../metadata/proto", "--encode=crosstrace.report.Batch", "crosstrace_report.proto"}, {}, text});
  EXPECT_EQ(plain.err, "");
  return run_program({{"zstd", "-c"}, {}, plain.out}).out;
}

const std::string kOneEvent =
    R"(strings: "hello" processes {service: "go"} shapes {name: "greet" keys: "text"} task_ids: [0, 9]
  task: 0 process: 0 id: 5 operation: 0 time_step: 1000 edge_count: 0 value_type: 4 )";

TEST(Batch, KeepsEveryPartOfAnEvent) {
  List list;
  list.push_back("a");
  list.push_back("");
  const std::vector<Value> values{Null(), true, std::int64_t{-5}, 0.1, "text", list, Duration(-3ms), Timestamp(2s)};
  const std::vector<Edge> edges{{{1}, EdgeKind::kUp}, {{2}, EdgeKind::kDown, "a rule"}};
  const Shape shape{"name", Layer::kDb, EventKind::kEnd, {"a", "b", "c", "d", "e", "f", "g", "h"}};
  const Process process{"host", "service", "program", 42};
  BatchEncoder encoder;
  encoder.add({{3, 4}, {5}, {6}, Timestamp(7s), &shape, &process, edges, values});
  encoder.set_dropped(process, 8);

  EventBatch decoded;
  must(decode_batch(encoder.finish(), decoded));
  const Event& event = decoded.events.at(0);
  EXPECT_EQ(std::tie(event.task, event.id, event.operation, event.time),
            std::tuple(TaskId{3, 4}, EventId{5}, EventId{6}, Timestamp(7s)));
  EXPECT_EQ(*event.shape, shape);
  EXPECT_EQ(*event.process, process);
  EXPECT_TRUE(std::ranges::equal(event.edges, edges));
  EXPECT_TRUE(std::ranges::equal(event.values, values));
  EXPECT_THAT(std::get<ListView>(event.field("f")).items(), ElementsAre("a", ""));
  EXPECT_EQ(decoded.dropped.at(process), 8U);
}

TEST(Batch, CanBeWrittenFromTheSchemaAlone) {
  EventBatch decoded;
  must(decode_batch(batch_from_text(kOneEvent + "version: 1 shape: 0 value: 0"), decoded));
  EXPECT_EQ(Traces(std::move(decoded)).rows("From g In greet Select g.service, g.text, g.timestamp"),
            R"([["go", "hello", 1000]])");
}

const std::string kThreePoints = R"(version: 1 processes {} shapes {name: "p"} task_ids: [0, 9] task: [0, 0, 0]
  process: [0, 0, 0] shape: [0, 0, 0] time_step: [1, 1, 1] operation: [0, 0, 0] edge_count: [0, 1, 1]
  edge_kind: [0, 0] edge_rule: [0, 0] )";

TEST(Batch, MayGiveItsIdsAsStrides) {
  EventBatch decoded;
  must(decode_batch(batch_from_text(kThreePoints + "id: 1 id_code: [1, 6, 3] edge_from: 1 edge_from_code: [1, 4]"),
                    decoded));
  EXPECT_EQ(Traces(std::move(decoded)).rows("From b In p Join a In MostRecent(p) On a -> b Select a.id, b.id"),
            R"([["0000000000000001", "3c6ef372fe94f82b"], ["3c6ef372fe94f82b", "9e3779b97f4a7c16"]])");
}

TEST(Batch, IsRefusedIfItsCodesDoNotFitItsIds) {
  for (const char* const ids : {"id: 1 id_code: [1, 4]", "id: 1 id_code: [1, 1, 4]", "id: [1, 2] id_code: [1, 4, 4]",
                                "id: 1 id_code: [1, 0, 4]", "id_code: [4, 3, 4]"}) {
    EventBatch decoded;
    EXPECT_THAT(decode_batch(batch_from_text(kThreePoints + "edge_from: [1, 1] " + ids), decoded).error().message,
                HasSubstr("corrupt"))
        << ids;
  }
}

TEST(Batch, IsRefusedWholeIfItsPartsDoNotFitOrItsVersionIsLater) {
  for (const char* const rest :
       {"shape: 0 value: 0", "version: 1 shape: 1 value: 0", "version: 1 shape: 0 value: 1",
        "version: 1 shape: 0 value: -1", "version: 1 shape: 0", "version: 1 shape: 0 value: 0 edge_from: 1"}) {
    EventBatch decoded;
    EXPECT_THAT(decode_batch(batch_from_text(kOneEvent + rest), decoded).error().message, HasSubstr("corrupt")) << rest;
    EXPECT_TRUE(decoded.events.empty());
  }
  EventBatch decoded;
  EXPECT_THAT(decode_batch(batch_from_text("version: 2"), decoded).error().message, HasSubstr("upgrade"));
}

TEST(Batch, CutsALongValueBetweenCharactersAndMarksIt) {
  EventBatch decoded;
  must(decode_batch(
      encode(make_events({{.id = 1, .fields = {{"long", "aéééééé"}, {"fits", "123456789012"}}}}), {.field_bytes = 12}),
      decoded));
  EXPECT_EQ(decoded.events.at(0).field("long"), Value("aé…[cut]"));
  EXPECT_EQ(decoded.events.at(0).field("fits"), Value("123456789012"));
}

TEST(Batch, IsRefusedIfItUnpacksToMoreThanTheLimit) {
  const std::string text(10'000, 'x');
  const std::vector<EventSpec> repeats(200, {.id = 1, .fields = {{"text", text}}});
  EventBatch decoded;
  for (const std::string& batch :
       {encode(make_events(repeats)), run_program({{"zstd", "-c"}, {}, std::string(2'000'000, '\0')}).out}) {
    ASSERT_LT(batch.size(), 1000U);
    EXPECT_THAT(decode_batch(batch, decoded, {.batch_bytes = 1'000'000}).error().message,
                HasSubstr("--max-batch-size"));
  }
}

TEST(XtrFile, GivesItsWholeBatchesAndTheOffsetWhereverItIsCut) {
  const std::string first = xtr::header() + frame_with(1);
  const std::string file = first + frame_with(2);
  for (std::size_t size = first.size() + 1; size < file.size(); ++size) {
    const Traces traces = Traces::parse({file.substr(0, size)});
    EXPECT_EQ(traces.rows("From e In * Select e.n"), "[[1]]");
    EXPECT_THAT(traces.warnings, ElementsAre(HasSubstr("at byte " + std::to_string(first.size()))));
  }
}

TEST(XtrFile, LosesOnlyTheDamagedBatchWhicheverByteIsWrong) {
  const std::string first = xtr::header() + frame_with(1);
  for (std::size_t i = 0; i < frame_with(2).size(); ++i) {
    std::string file = first + frame_with(2) + frame_with(3);
    file[first.size() + i] ^= 0x10;
    const Traces traces = Traces::parse({file});
    EXPECT_EQ(traces.rows("From e In * Select e.n"), "[[1], [3]]");
    EXPECT_EQ(traces.warnings.size(), 1U);
  }
}

TEST(XtrFile, MayBeJoinedToAnother) {
  const Traces traces = Traces::parse({xtr::header() + frame_with(1) + xtr::header() + frame_with(2)});
  EXPECT_EQ(traces.rows("From e In * Select e.n"), "[[1], [2]]");
  EXPECT_TRUE(traces.warnings.empty());
}

TEST(XtrFile, OfALaterVersionOrWithConvertedLineEndsIsRefusedByName) {
  std::string later = xtr::header();
  later.back() = 2;
  EXPECT_THAT(xtr::check_header(later).error().message, HasSubstr("version 2"));
  EXPECT_THAT(xtr::check_header(xtr::header().erase(4, 1) + frame_with(1)).error().message, HasSubstr("line ends"));
}

}  // namespace
}  // namespace crosstrace::test
