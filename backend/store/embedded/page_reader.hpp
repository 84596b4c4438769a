// Decodes a segment's pages into events. SegmentReader calls it.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "backend/store/embedded/open_page.hpp"
#include "backend/store/embedded/ordered_reader.hpp"
#include "backend/store/embedded/projection.hpp"
#include "backend/store/embedded/steps.hpp"

namespace crosstrace::backend {

// Goes through one page after another, fragment by fragment. After a call has failed, only open() may follow.
class PageReader {
 public:
  explicit PageReader(const Projection& projection);

  // As OpenPage's.
  [[nodiscard]] bool open(std::string_view bytes);
  const Packed& task_keys() const { return page_[page::kTaskKey]; }
  bool is_at_end() const { return next_.fragment >= page_[page::kTaskKey].size(); }
  bool is_at(TaskKey task) const { return !is_at_end() && page_[page::kTaskKey][next_.fragment] == task.value; }

  [[nodiscard]] bool skip();
  // Reads the next fragment. Its graph is contracted only if `is_whole_task`.
  [[nodiscard]] bool read(bool is_whole_task);
  // Those that were last read.
  std::span<const Event> events() const { return std::span(events_).first(events_read_); }

  // The next fragment, which must be a whole task. Null if it cannot take the fast path. skip() or read() must follow.
  const OrderedTask* peek_ordered() { return ordered_.read(next_); }

 private:
  bool decode_fields();
  bool catch_up();
  bool read_steps();
  void read_reference(std::uint64_t code, StepIndex place, Reference& into);
  std::span<const Value> read_values(const NumberedShape& shape);
  void skip_values(std::size_t shape, std::size_t events);
  std::span<const Edge> edges_as_reported(const Step& step, std::size_t first_edge);
  std::span<const Edge> edges_as_contracted(StepIndex step);

  const Projection& projection_;
  OpenPage page_;
  OrderedReader ordered_;
  FragmentStart next_;

  // Where read() is in the columns. Skipping leaves these behind.
  bool has_fields_ = false;
  std::size_t next_event_ = 0;
  std::size_t next_edge_ = 0;
  std::size_t next_written_id_ = 0;
  std::vector<std::size_t> next_values_;     // By key.
  std::vector<std::uint32_t> skipped_;       // By shape, while it catches up,
  std::vector<std::size_t> skipped_shapes_;  // and those that are not zero.

  std::size_t most_values_ = 0;
  Steps steps_;
  GraphContractor contractor_;

  std::vector<Event> events_;  // And then room for more.
  std::size_t events_read_ = 0;
  std::vector<Edge> edges_;
  std::vector<Value> values_;
};

}  // namespace crosstrace::backend
