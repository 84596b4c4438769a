#include "backend/store/embedded/ordered_reader.hpp"

#include <numeric>

namespace crosstrace::backend {
namespace {

template <typename Item>
void make_room(std::vector<Item>& items, std::size_t size) {
  if (items.size() < size) items.resize(size);
}

// From the page's codes to an OrderedTask's distances. False if one names an event of another fragment.
bool decode_references(std::span<std::uint32_t> references) {
  std::uint32_t foreign = 0;
  for (std::uint32_t& reference : references) {
    foreign += reference == page::kIdIsWritten ? 1 : 0;
    reference -= reference != page::kNoEvent ? 1 : 0;
  }
  return foreign == 0;
}

}  // namespace

OrderedReader::OrderedReader(const Projection& projection, OpenPage& page)
    : projection_(projection), page_(page), next_values_(projection.names.keys.size()) {
  for (std::size_t shape = 0; shape < projection.roles.size(); ++shape) {
    const Role role = projection.roles[shape];
    std::uint32_t& traits = traits_.emplace_back(role.triggers);
    if (role.need == Need::kEvent || !projection.shortcut_fields.of_shape[shape].empty()) traits |= kMentioned;
    if (projection.names.shapes[shape]->kind == EventKind::kEnd) traits |= kEnd;
    if (role.need == Need::kWholeTask) traits |= kTakesTree;
  }
}

const OrderedTask* OrderedReader::read(const FragmentStart& start) {
  const std::uint64_t events = page_[page::kEvents][start.fragment];
  const std::uint64_t graph = page_[page::kGraph][start.fragment];
  if ((graph != page::kPlain && graph != page::kWithInference) || events > projection_.max_events) return nullptr;
  if (!is_page_sound_) is_page_sound_ = unpack_page();
  if (!*is_page_sound_ || events > shapes_.size() - start.event || !find_graph(start.event, events)) return nullptr;

  const std::uint32_t traits = survey(start.event, events);
  if ((traits & kTakesTree) != 0 || (graph == page::kPlain && (traits & kTriggered) == kTriggered)) return nullptr;
  pass_over(start.event);
  next_event_ += events;
  if (!read_steps(start)) {
    is_page_sound_ = false;
    return nullptr;
  }
  if (graph == page::kWithInference && has_inferred_nesting_) nest_as_inferred(start.event, events);
  return &task_;
}

bool OrderedReader::unpack_page() {
  page_[page::kShape].unpack(shapes_);
  page_[page::kOperation].unpack(operations_);
  has_inferred_nesting_ =
      projection_.needs_nesting && page_[page::kEdgeKind].highest_possible() >= page::kInferredEnclosing;
  if (reads_causes()) {
    page_[page::kCauses].unpack(cause_counts_);
    page_[page::kCause].unpack(causes_);
    if (cause_counts_.size() != shapes_.size()) return false;
  }
  next_event_ = edges_counted_to_ = next_edge_ = 0;
  task_.texts_last = true;
  for (const std::uint32_t key : page_.keys()) {
    if (!projection_.shortcut_fields.has_key[key]) continue;
    if (!page_.decode(key)) return false;
    task_.texts_last &= page_.field(key).texts.move_to(texts_);
    next_values_[key] = 0;
  }
  const auto known = static_cast<std::uint32_t>(traits_.size());
  std::uint32_t unknown = 0;
  for (const std::uint32_t shape : shapes_) unknown += shape >= known ? 1 : 0;
  return operations_.size() == shapes_.size() && unknown == 0;
}

// Up to that event.
void OrderedReader::pass_over(std::size_t event) {
  for (; next_event_ < event; ++next_event_) {
    for (const WantedFields::Field& field : projection_.shortcut_fields.of_shape[shapes_[next_event_]])
      ++next_values_[field.key];
  }
}

bool OrderedReader::find_graph(std::size_t first, std::size_t events) {
  const auto operations = std::span(operations_).subspan(first, events);
  task_.operations = operations;
  if (!decode_references(operations)) return false;
  if (!reads_causes()) return true;

  const auto count_edges = [this](std::size_t to) {
    const auto counts = std::span(cause_counts_).first(to).subspan(std::exchange(edges_counted_to_, to));
    return next_edge_ += std::reduce(counts.begin(), counts.end(), std::size_t{0});
  };
  const std::size_t first_edge = count_edges(first);
  if (count_edges(first + events) > causes_.size()) return false;
  const auto causes = std::span(causes_).subspan(first_edge, next_edge_ - first_edge);
  task_.cause_counts = std::span(cause_counts_).subspan(first, events);
  task_.causes = causes;
  return decode_references(causes);
}

std::uint32_t OrderedReader::survey(std::size_t first, std::size_t events) {
  make_room(mentioned_, events);
  make_room(begins_, events);
  std::uint32_t all = 0;
  std::size_t mentions = 0;
  for (std::uint32_t place = 0; place < events; ++place) {
    const std::uint32_t traits = traits_[shapes_[first + place]];
    const std::uint32_t operation = operations_[first + place];
    const std::uint32_t end_mask = 0 - (traits & kEnd) / kEnd;
    mentioned_[mentions] = place;
    mentions += (traits & kMentioned) / kMentioned;
    begins_[place] = operation & end_mask;
    // An end with no begin is all that there is of its operation, and only a tree gives it a tuple.
    all |= traits | (operation == 0 ? kTakesTree & end_mask : 0);
  }
  mentions_ = mentions;
  task_.begins = std::span(begins_).first(events);
  return all;
}

// False if the page is damaged.
bool OrderedReader::read_steps(const FragmentStart& start) {
  const std::span<const NumberedShape* const> shapes = projection_.names.shapes;
  const std::span<const std::uint32_t> mentioned = std::span(mentioned_).first(mentions_);
  std::size_t values = 0;
  for (const std::uint32_t place : mentioned) values += shapes[shapes_[start.event + place]]->keys.size();
  make_room(values_, values);
  make_room(steps_, mentions_);
  make_room(step_at_, task_.events());

  const OpenPage::Head head = page_.head_of(start.fragment);
  Value* room = values_.data();
  OrderedTask::Index steps = 0;
  for (const std::uint32_t place : mentioned) {
    const std::uint32_t shape = shapes_[start.event + place];
    const bool is_needed = projection_.roles[shape].need == Need::kEvent;
    for (const auto [position, key] : projection_.shortcut_fields.of_shape[shape]) {
      if (is_needed) page_.field(key).read_into(room[position], next_values_[key]);
      ++next_values_[key];
    }
    if (!is_needed) continue;
    OrderedTask::Step& step = steps_[step_at_[place] = steps];
    if (!page_.read_event(head, start.event + place, *shapes[shape], step.event) || begins_[place] > place)
      return false;
    step.event.values = {room, shapes[shape]->keys.size()};
    room += step.event.values.size();
    step.place = place;
    step.partner = OrderedTask::kNone;
    const std::uint32_t begin = place - begins_[place];
    if (begin != place && projection_.roles[shapes_[start.event + begin]].need == Need::kEvent) {
      step.partner = step_at_[begin];
      steps_[step.partner].partner = steps;
    }
    ++steps;
  }
  task_.steps = std::span(steps_).first(steps);
  return true;
}

void OrderedReader::nest_as_inferred(std::size_t first, std::size_t events) {
  const Packed& kinds = page_[page::kEdgeKind];
  for (std::size_t event = first, edge = next_edge_ - task_.causes.size(); event < first + events; ++event) {
    for (const std::size_t end = edge + cause_counts_[event]; edge < end; ++edge) {
      if (kinds[edge] == page::kInferredEnclosing) operations_[event] = causes_[edge];
    }
  }
}

}  // namespace crosstrace::backend
