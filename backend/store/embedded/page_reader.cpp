#include "store/embedded/page_reader.hpp"

#include <lz4.h>

#include "crosstrace/internal/id_code.hpp"
#include "store/embedded/keys.hpp"

namespace crosstrace::backend {

Projection::Projection(const Names& all_names, const Scan& scan) : names(all_names), max_events(scan.max_events) {
  for (const std::string_view key : names.keys)
    wants_key.push_back(!scan.fields || scan.fields->contains(std::string(key)));
  fields.reserve(names.shapes.size());
  for (const NumberedShape* const shape : names.shapes) {
    std::vector<Field>& wanted = fields.emplace_back();
    for (std::uint32_t i = 0; i < shape->keys.size(); ++i) {
      if (wants_key[shape->keys[i]]) wanted.push_back({i, shape->keys[i]});
    }
    if (scan.need) needs.push_back(scan.need(*shape->shape));
    nulls.resize(std::max(nulls.size(), shape->keys.size()));
  }
}

void PageReader::Texts::read(ByteReader& in) {
  views_.clear();
  const Packed sizes(in);
  if (sizes.size() == 0) return;
  const std::string_view compressed = in.counted();
  const std::size_t most = std::min<std::size_t>(255 * compressed.size(), LZ4_MAX_INPUT_SIZE);
  std::size_t size = 0;
  for (std::size_t i = 0; i < sizes.size() && size <= most; ++i) size += std::min(sizes[i], most + 1);
  if (size > most || sizes.size() > size + 1) return in.fail();

  bytes_.resize(size);
  if (std::cmp_not_equal(LZ4_decompress_safe(compressed.data(), bytes_.data(), static_cast<int>(compressed.size()),
                                             static_cast<int>(size)),
                         size))
    return in.fail();
  for (std::size_t i = 0, start = 0; i < sizes.size(); start += sizes[i++])
    views_.emplace_back(&bytes_[start], sizes[i]);
}

PageReader::PageReader(const Projection& projection) : projection_(projection), fields_(projection.wants_key.size()) {}

bool PageReader::open(std::string_view bytes) {
  ByteReader in(bytes);
  if (const auto checksum = in.fixed<std::uint64_t>(); checksum != keys::hash_of(in.rest())) return false;
  for (Packed& column : columns_) column = Packed(in);
  rules_.read(in);

  for (const std::uint32_t key : keys_in_use_) fields_[key].types = fields_[key].numbers = {};
  keys_in_use_.clear();
  while (!in.empty()) {
    const std::uint64_t key = in.varint();
    ByteReader section(in.counted());
    if (key >= fields_.size()) return false;
    if (!projection_.wants_key[key]) continue;
    keys_in_use_.push_back(static_cast<std::uint32_t>(key));
    Field& field = fields_[key];
    field.types = Packed(section);
    field.numbers = Packed(section);
    field.texts.read(section);
    field.next = 0;
    if (!section.ok()) return false;
  }
  next_piece_ = first_event_ = first_edge_ = 0;
  steps_.all.clear();
  steps_.causes.clear();
  return in.ok();
}

bool PageReader::skip() {
  if (!read_steps()) return false;
  for (const Step& step : steps_.all) skip_values(*step.shape);
  return true;
}

[[gnu::flatten]] bool PageReader::read(bool is_whole_task) {
  const std::size_t piece = next_piece_;
  if (!read_steps()) return false;
  const TaskId task{columns_[page::kTaskHigh][piece], TaskKey{columns_[page::kTaskKey][piece]}.task().value};
  const std::uint64_t start = columns_[page::kStart][piece];
  const bool is_thinned = is_whole_task && !projection_.needs.empty() && columns_[page::kIsPlain][piece] != 0 &&
                          steps_.all.size() <= projection_.max_events && thinner_.thin(steps_, projection_.needs);

  events_.resize(std::max(events_.size(), steps_.all.size()));
  events_read_ = 0;
  edges_.clear();
  values_.clear();
  edges_.reserve(steps_.causes.size() + steps_.all.size());
  values_.reserve(most_values_);
  for (StepIndex i = 0; i < steps_.all.size(); ++i) {
    const Step& step = steps_.all[i];
    if (is_thinned && !thinner_.stays(i)) {
      skip_values(*step.shape);
      continue;
    }
    const std::uint64_t process = columns_[page::kProcess][first_event_ + i];
    if (process >= projection_.names.processes.size()) return false;
    const bool has_lost_operation =
        is_thinned && step.operation.step != kNoStep && !thinner_.stays(step.operation.step);
    Event& event = events_[events_read_++];
    event.task = task;
    event.id = step.id;
    event.operation = has_lost_operation ? EventId() : step.operation.id;
    event.time = clamp_time(static_cast<std::int64_t>(start + columns_[page::kTime][first_event_ + i]));
    event.shape = step.shape->shape;
    event.process = projection_.names.processes[process];
    event.edges = is_thinned ? edges_as_thinned(i) : edges_as_reported(step);
    event.values = read_values(*step.shape);
  }
  return true;
}

[[gnu::flatten]] bool PageReader::read_steps() {
  first_event_ += steps_.all.size();
  first_edge_ += steps_.causes.size();
  steps_.all.clear();
  steps_.causes.clear();
  most_values_ = 0;
  const std::span<const NumberedShape* const> shapes = projection_.names.shapes;
  const std::uint64_t events = columns_[page::kEvents][next_piece_++];
  if (events == 0 || events > columns_[page::kShape].left()) return false;

  EventId id;
  for (StepIndex place = 0; place < events; ++place) {
    const std::uint64_t shape = columns_[page::kShape].next();
    const std::uint64_t causes = columns_[page::kCauses].next();
    if (shape >= shapes.size() || causes > columns_[page::kCause].left()) return false;
    const std::uint64_t code = columns_[page::kIdCode].next();
    id = code == kWrittenIdCode ? EventId{columns_[page::kWrittenId].next()} : id_from_code(code, id);
    Step& step = steps_.all.emplace_back();
    step.id = id;
    step.shape = shapes[shape];
    read_reference(page::kOperation, place, step.operation);
    step.first_cause = static_cast<std::uint32_t>(steps_.causes.size());
    step.end_cause = static_cast<std::uint32_t>(step.first_cause + causes);
    for (std::uint64_t i = 0; i < causes; ++i) read_reference(page::kCause, place, steps_.causes.emplace_back());
    most_values_ += shapes[shape]->keys.size();
  }
  return true;
}

void PageReader::read_reference(page::Column column, StepIndex place, Reference& into) {
  const std::uint64_t code = columns_[column].next();
  if (code == page::kIdIsWritten) {
    into.id.value = columns_[page::kWrittenId].next();
  } else if (code - 1 <= place) {
    into.step = static_cast<StepIndex>(place - (code - 1));
    into.id = steps_.all[into.step].id;
  }
}

std::span<const Value> PageReader::read_values(const NumberedShape& shape) {
  const std::span<const Projection::Field> wanted = projection_.fields[shape.number];
  if (wanted.empty()) return std::span(projection_.nulls).first(shape.keys.size());
  const std::size_t first = values_.size();
  values_.resize(first + shape.keys.size());
  for (const auto [position, key] : wanted) {
    Field& field = fields_[key];
    FlatValue flat{static_cast<ValueType>(field.types[field.next]),
                   static_cast<std::int64_t>(field.numbers[field.next])};
    if (flat.has_bytes()) flat.bytes = field.texts[flat.number];
    unflatten_into(values_[first + position], flat);
    ++field.next;
  }
  return std::span(values_).subspan(first);
}

void PageReader::skip_values(const NumberedShape& shape) {
  for (const Projection::Field& wanted : projection_.fields[shape.number]) ++fields_[wanted.key].next;
}

std::span<const Edge> PageReader::edges_as_reported(const Step& step) {
  const std::size_t first = edges_.size();
  for (std::size_t i = step.first_cause; i < step.end_cause; ++i) {
    const std::uint64_t kind = columns_[page::kEdgeKind][first_edge_ + i];
    edges_.push_back({steps_.causes[i].id,
                      static_cast<EdgeKind>(std::min(kind, static_cast<std::uint64_t>(EdgeKind::kUp))),
                      rules_[columns_[page::kRule][first_edge_ + i] - 1]});
  }
  return std::span(edges_).subspan(first);
}

std::span<const Edge> PageReader::edges_as_thinned(StepIndex step) {
  const std::size_t first = edges_.size();
  for (const EventId cause : thinner_.causes_of(step)) edges_.emplace_back().from = cause;
  return std::span(edges_).subspan(first);
}

}  // namespace crosstrace::backend
