#include "collector.hpp"

#include <utility>

#include "background_thread.hpp"
#include "ring.hpp"

namespace crosstrace {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(10);
constexpr auto kBusyPollInterval = std::chrono::microseconds(200);

}  // namespace

Collector::Collector(Sender& sender, const ReporterOptions& options, Process process)
    : sender_(sender),
      batch_age_(options.batch_age),
      process_(std::move(process)),
      encoder_(Limits{.field_bytes = options.max_field_bytes}),
      thread_(start_background_thread("xt-collector", [this] { run(); })) {}

void Collector::flush() {
  const std::lock_guard lock(mutex_);
  if (stopping_) return;
  drain();
  seal();
}

void Collector::stop() {
  flush();
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(stopping_, true)) return;
  }
  wake_.notify_one();
  thread_.join();
}

void Collector::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const bool busy = drain();
    if (Clock::now() - sealed_at_ >= batch_age_) seal();
    wake_.wait_for(lock, busy ? kBusyPollInterval : kPollInterval);
  }
}

// Says whether a ring is filling fast.
bool Collector::drain() {
  bool busy = false;
  for (Ring* const ring : RingPool::instance().rings()) {
    const std::size_t freed = ring->drain([this](const std::byte* record) { encode(record); });
    busy |= freed > ring->capacity() / 8;
    if (const std::uint64_t dropped = ring->take_dropped(); dropped != 0) sender_.count_dropped(dropped);
  }
  return busy;
}

void Collector::encode(const std::byte* record) {
  const auto header = read_part<RecordHeader>(record);
  edges_.resize(header.edges);
  for (Edge& edge : edges_) {
    const auto part = read_part<RecordEdge>(record);
    edge = {part.from, part.kind, part.rule != nullptr ? part.rule : ""};
  }
  values_.resize(header.values);
  for (Value& value : values_) {
    const auto part = read_part<RecordValue>(record);
    FlatValue flat{part.type, part.number};
    if (flat.has_bytes()) flat.bytes = {reinterpret_cast<const char*>(record), static_cast<std::size_t>(part.number)};
    record += flat.bytes.size();
    value = unflatten(flat);
  }
  encoder_.add({header.task, header.id, header.operation, header.time, shape_of(header), &process_, edges_, values_});
  if (encoder_.full()) seal();
}

const Shape* Collector::shape_of(const RecordHeader& header) {
  std::unique_ptr<Shape>& shape = shapes_[{header.schema, header.kind, header.values}];
  if (!shape) {
    const std::vector<std::string>& keys = header.schema->keys;
    shape = std::make_unique<Shape>(Shape{header.schema->name, header.schema->layer, header.kind, {}});
    if (header.kind == EventKind::kEnd) {
      shape->keys.assign(keys.end() - (header.values - 1), keys.end());
      shape->keys.emplace_back(kErrorKey);
    } else {
      shape->keys.assign(keys.begin(), keys.begin() + header.values);
    }
  }
  return shape.get();
}

void Collector::seal() {
  sealed_at_ = Clock::now();
  const std::uint64_t events = encoder_.events();
  const std::uint64_t dropped = sender_.stats().dropped;
  // Every batch has the count of drops. If no event follows a drop, an empty batch tells of it once the way is clear.
  if (events == 0 && (dropped == announced_drops_ || !sender_.idle())) return;
  encoder_.set_dropped(process_, dropped);
  announced_drops_ = dropped;
  sender_.enqueue(encoder_.finish(), events);
}

}  // namespace crosstrace
