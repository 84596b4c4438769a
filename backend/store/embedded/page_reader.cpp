#include "backend/store/embedded/page_reader.hpp"

#include <utility>

#include "crosstrace/internal/id_code.hpp"

namespace crosstrace::backend {

PageReader::PageReader(const Projection& projection)
    : projection_(projection),
      page_(projection.names),
      ordered_(projection, page_),
      next_values_(projection.names.keys.size()),
      skipped_(projection.names.shapes.size()) {}

bool PageReader::open(std::string_view bytes) {
  ordered_.reset();
  next_ = {};
  has_fields_ = false;
  next_event_ = next_edge_ = next_written_id_ = 0;
  return page_.open(bytes);
}

bool PageReader::skip() {
  const std::uint64_t events = page_[page::kEvents][next_.fragment];
  if (events == 0 || events > page_[page::kShape].size() - next_.event) return false;
  next_ = {next_.fragment + 1, next_.event + events};
  return true;
}

[[gnu::flatten]] bool PageReader::read(bool is_whole_task) {
  const FragmentStart start = next_;
  if ((!has_fields_ && !decode_fields()) || !catch_up()) return false;
  const std::size_t first_edge = next_edge_;
  if (!skip() || !read_steps()) return false;
  const bool is_contracted = is_whole_task && !projection_.roles.empty() && !projection_.needs_nesting &&
                             page_[page::kGraph][start.fragment] == page::kPlain &&
                             steps_.all.size() <= projection_.max_events &&
                             contractor_.contract(steps_, projection_.roles);
  const OpenPage::Head head = page_.head_of(start.fragment);

  events_.resize(std::max(events_.size(), steps_.all.size()));
  events_read_ = 0;
  edges_.clear();
  values_.clear();
  edges_.reserve(steps_.causes.size() + steps_.all.size());
  values_.reserve(most_values_);
  for (StepIndex i = 0; i < steps_.all.size(); ++i) {
    const Step& step = steps_.all[i];
    if (is_contracted && !contractor_.stays(i)) {
      skip_values(step.shape->number, 1);
      continue;
    }
    const bool has_lost_operation =
        is_contracted && step.operation.step != kNoStep && !contractor_.stays(step.operation.step);
    Event& event = events_[events_read_++];
    if (!page_.read_event(head, start.event + i, *step.shape, event)) return false;
    event.id = step.id;
    event.operation = has_lost_operation ? EventId() : step.operation.id;
    event.edges = is_contracted ? edges_as_contracted(i) : edges_as_reported(step, first_edge);
    event.values = read_values(*step.shape);
  }
  return true;
}

bool PageReader::decode_fields() {
  for (const std::uint32_t key : page_.keys()) {
    if (projection_.fields.has_key[key] && !page_.decode(key)) return false;
    next_values_[key] = 0;
  }
  has_fields_ = true;
  return true;
}

// Counts what the skipped fragments have in each column.
bool PageReader::catch_up() {
  const std::size_t first = std::exchange(next_event_, next_.event);
  const std::size_t first_edge = next_edge_;
  const Packed shapes = page_[page::kShape];  // Copies, which stay in registers.
  const Packed causes = page_[page::kCauses];
  const std::span<std::uint32_t> skipped = skipped_;
  std::size_t edges = 0;
  for (std::size_t event = first; event < next_event_; ++event) {
    const std::uint64_t shape = shapes[event];
    if (shape >= skipped.size()) return false;
    if (skipped[shape]++ == 0) [[unlikely]]
      skipped_shapes_.push_back(shape);
    edges += causes[event];
  }
  next_edge_ += edges;
  for (const std::size_t shape : skipped_shapes_) skip_values(shape, std::exchange(skipped_[shape], 0));
  skipped_shapes_.clear();
  if (next_edge_ > page_[page::kCause].size()) return false;
  next_written_id_ += page_[page::kIdCode].count(kWrittenIdCode, first, next_event_) +
                      page_[page::kOperation].count(page::kIdIsWritten, first, next_event_) +
                      page_[page::kCause].count(page::kIdIsWritten, first_edge, next_edge_);
  return true;
}

// Those before the next fragment.
[[gnu::flatten]] bool PageReader::read_steps() {
  steps_.all.clear();
  steps_.causes.clear();
  most_values_ = 0;
  const std::span<const NumberedShape* const> shapes = projection_.names.shapes;
  EventId id;
  for (StepIndex place = 0; next_event_ < next_.event; ++place, ++next_event_) {
    const std::uint64_t shape = page_[page::kShape][next_event_];
    const std::uint64_t causes = page_[page::kCauses][next_event_];
    if (shape >= shapes.size() || causes > page_[page::kCause].size() - next_edge_) return false;
    const std::uint64_t code = page_[page::kIdCode][next_event_];
    id = code == kWrittenIdCode ? EventId{page_[page::kWrittenId][next_written_id_++]} : id_from_code(code, id);
    Step& step = steps_.all.emplace_back();
    step.id = id;
    step.shape = shapes[shape];
    read_reference(page_[page::kOperation][next_event_], place, step.operation);
    step.first_cause = static_cast<std::uint32_t>(steps_.causes.size());
    step.end_cause = static_cast<std::uint32_t>(step.first_cause + causes);
    for (std::uint64_t i = 0; i < causes; ++i)
      read_reference(page_[page::kCause][next_edge_++], place, steps_.causes.emplace_back());
    most_values_ += shapes[shape]->keys.size();
  }
  return true;
}

void PageReader::read_reference(std::uint64_t code, StepIndex place, Reference& into) {
  if (code == page::kIdIsWritten) {
    into.id.value = page_[page::kWrittenId][next_written_id_++];
  } else if (code - 1 <= place) {
    into.step = static_cast<StepIndex>(place - (code - 1));
    into.id = steps_.all[into.step].id;
  }
}

std::span<const Value> PageReader::read_values(const NumberedShape& shape) {
  const std::span<const WantedFields::Field> wanted = projection_.fields.of_shape[shape.number];
  if (wanted.empty()) return std::span(projection_.nulls).first(shape.keys.size());
  const std::size_t first = values_.size();
  values_.resize(first + shape.keys.size());
  for (const auto [position, key] : wanted) page_.field(key).read_into(values_[first + position], next_values_[key]++);
  return std::span(values_).subspan(first);
}

void PageReader::skip_values(std::size_t shape, std::size_t events) {
  for (const WantedFields::Field& wanted : projection_.fields.of_shape[shape]) next_values_[wanted.key] += events;
}

// What sealing has inferred is left out. The tree builder infers it again, with the task's other fragments.
std::span<const Edge> PageReader::edges_as_reported(const Step& step, std::size_t first_edge) {
  const std::size_t first = edges_.size();
  for (std::size_t i = step.first_cause; i < step.end_cause; ++i) {
    if (const std::uint64_t kind = page_[page::kEdgeKind][first_edge + i]; kind < page::kInferredCause) {
      edges_.push_back(
          {steps_.causes[i].id, static_cast<EdgeKind>(kind), page_.rules()[page_[page::kRule][first_edge + i] - 1]});
    }
  }
  return std::span(edges_).subspan(first);
}

std::span<const Edge> PageReader::edges_as_contracted(StepIndex step) {
  const std::size_t first = edges_.size();
  for (const EventId cause : contractor_.causes_of(step)) edges_.emplace_back().from = cause;
  return std::span(edges_).subspan(first);
}

}  // namespace crosstrace::backend
