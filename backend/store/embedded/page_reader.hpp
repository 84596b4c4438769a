// From pages to events.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "store/embedded/packed.hpp"
#include "store/embedded/page.hpp"
#include "store/embedded/steps.hpp"
#include "store/embedded/task_key.hpp"

namespace crosstrace::backend {

// What a scan wants of each shape. Threads may share one. The names must outlive it.
struct Projection {
  struct Field {
    std::uint32_t position;  // Among the shape's keys.
    std::uint32_t key;
  };

  Projection(const Names& all_names, const Scan& scan);

  const Names& names;
  std::size_t max_events;
  std::vector<bool> wants_key;
  std::vector<std::vector<Field>> fields;  // These two by shape.
  std::vector<Need> needs;                 // None if tasks may not be thinned.
  std::vector<Value> nulls;                // Enough for any shape.
};

// Goes through one page after another, piece by piece. After a call has failed, only open() may follow.
class PageReader {
 public:
  explicit PageReader(const Projection& projection);

  // `bytes` must last until the next page is opened, and have kPackedSlack readable bytes after them.
  [[nodiscard]] bool open(std::string_view bytes);
  bool is_at_end() const { return next_piece_ >= columns_[page::kTaskKey].size(); }
  bool is_at(TaskKey task) const { return !is_at_end() && columns_[page::kTaskKey][next_piece_] == task.value; }

  [[nodiscard]] bool skip();
  // It thins only a piece that is said to be all of its task.
  [[nodiscard]] bool read(bool is_whole_task);
  // Those that were last read.
  std::span<const Event> events() const { return std::span(events_).first(events_read_); }

 private:
  class Texts {
   public:
    void read(ByteReader& in);
    std::string_view operator[](std::size_t number) const { return number < views_.size() ? views_[number] : ""; }

   private:
    std::string bytes_;
    std::vector<std::string_view> views_;
  };

  struct Field {
    Packed types;
    Packed numbers;
    Texts texts;
    std::size_t next = 0;
  };

  bool read_steps();
  void read_reference(page::Column column, StepIndex place, Reference& into);
  std::span<const Value> read_values(const NumberedShape& shape);
  void skip_values(const NumberedShape& shape);
  std::span<const Edge> edges_as_reported(const Step& step);
  std::span<const Edge> edges_as_thinned(StepIndex step);

  const Projection& projection_;
  std::array<Packed, page::kColumns> columns_;
  Texts rules_;
  std::vector<Field> fields_;  // By key.
  std::vector<std::uint32_t> keys_in_use_;

  // Where the piece of `steps_` stands in the columns, and how much it has.
  std::size_t next_piece_ = 0;
  std::size_t first_event_ = 0;
  std::size_t first_edge_ = 0;
  std::size_t most_values_ = 0;
  Steps steps_;
  StepThinner thinner_;

  std::vector<Event> events_;  // And then room for more.
  std::size_t events_read_ = 0;
  std::vector<Edge> edges_;
  std::vector<Value> values_;
};

}  // namespace crosstrace::backend
