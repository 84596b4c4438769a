// One task that has all that a format can hold. The files in backend/versions/ have it too.
#pragma once

#include <algorithm>

#include "support/events.hpp"

namespace crosstrace::test {

inline EventBatch every_part_of_an_event() {
  static const std::vector<Edge> kEdges{{{1}, EdgeKind::kUp}, {{99}, EdgeKind::kDown, "a rule"}};
  List list;
  list.push_back("x");
  const decltype(EventSpec::fields) fields{{"a", Null()}, {"b", true}, {"c", std::int64_t{-1}}, {"d", 0.1},
                                           {"e", "text"}, {"f", list}, {"g", Duration(2)}};
  EventBatch batch = make_events({{1, "op", {}, 5, EventKind::kBegin}, {2, "op", {1}, 3, EventKind::kEnd, 1, fields}});
  batch.events[1].edges = kEdges;
  batch.dropped[*batch.events[0].process] = 4;
  return batch;
}

// As encode() gives it, in the order of the events' IDs.
inline std::string stored_task(const backend::TaskSource& source, ShortTaskId task) {
  std::string stored;
  must(source.fetch(task, Limits().task_events, [&](std::size_t /*worker*/, std::span<const Event> events) {
    EventBatch view;
    view.events.assign(events.begin(), events.end());
    std::ranges::sort(view.events, {}, [](const Event& event) { return event.id.value; });
    stored = encode(view);
    return Result<void>();
  }));
  return stored;
}

}  // namespace crosstrace::test
