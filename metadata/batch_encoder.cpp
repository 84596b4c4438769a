#include <algorithm>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <xxhash.h>

#include "compression.hpp"
#include "crosstrace/internal/batch.hpp"
#include "crosstrace/internal/flat_value.hpp"
#include "crosstrace/internal/id_code.hpp"
#include "crosstrace_report.pb.h"

namespace crosstrace {
namespace {

constexpr std::size_t kFullEvents = 8192;
constexpr std::size_t kFullBytes = 4 << 20;

struct TextHash {
  std::size_t operator()(std::string_view text) const { return XXH3_64bits(text.data(), text.size()); }
};

void add_id(EventId id, EventId near, google::protobuf::RepeatedField<std::uint32_t>& codes,
            google::protobuf::RepeatedField<std::uint64_t>& written) {
  const std::uint32_t code = id_code(id, near);
  codes.Add(code);
  if (code == kWrittenIdCode) written.Add(id.value);
}

}  // namespace

class BatchEncoder::Builder {
 public:
  Builder(const Limits& limits, bool is_wanted) : limits_(limits), is_wanted_(is_wanted) {}

  void add(const Event& event) {
    batch_.add_task(index_of(event.task));
    batch_.add_process(index_of(*event.process));
    batch_.add_shape(index_of(*event.shape));
    add_id(event.id, std::exchange(last_id_, event.id), *batch_.mutable_id_code(), *batch_.mutable_id());
    add_id(event.operation, event.id, *batch_.mutable_operation_code(), *batch_.mutable_operation());
    batch_.add_time_step((event.time - std::exchange(last_time_, event.time)).count());
    batch_.add_edge_count(static_cast<std::uint32_t>(event.edges.size()));
    for (const Edge& edge : event.edges) {
      add_id(edge.from, event.id, *batch_.mutable_edge_from_code(), *batch_.mutable_edge_from());
      batch_.add_edge_kind(static_cast<std::uint32_t>(edge.kind));
      batch_.add_edge_rule(edge.rule.empty() ? 0 : 1 + index_of(edge.rule));
    }
    for (const Value& value : event.values) {
      const FlatValue flat = flatten(value);
      batch_.add_value_type(static_cast<std::uint32_t>(flat.type));
      batch_.add_value(flat.has_bytes() ? index_of(flat.bytes) : flat.number);
    }
    unpacked_bytes_ += sizeof event + event.edges.size_bytes() + event.values.size_bytes();
  }

  void set_dropped(const Process& process, std::uint64_t count) {
    batch_.mutable_processes(static_cast<int>(index_of(process)))->set_dropped(count);
  }

  std::size_t events() const { return batch_.id_code_size(); }
  bool full() const {
    return events() >= kFullEvents || unpacked_bytes_ >= std::min(kFullBytes, limits_.batch_bytes / 2);
  }

  std::string finish() {
    batch_.set_version(kBatchVersion);
    batch_.set_is_wanted(is_wanted_);
    batch_.SerializeToString(&plain_);
    std::string compressed = compressor_.compress(plain_);
    batch_.Clear();
    strings_.clear();
    tasks_.clear();
    shapes_.clear();
    processes_.clear();
    last_id_ = {};
    last_time_ = {};
    unpacked_bytes_ = 0;
    return compressed;
  }

 private:
  template <typename Key>
  using Table = absl::flat_hash_map<Key, std::uint32_t>;

  std::uint32_t index_of(std::string_view text) {
    if (text.size() <= limits_.field_bytes) return intern(text);
    return intern(cut_and_mark(text, limits_.field_bytes));
  }

  std::uint32_t intern(std::string_view text) {
    unpacked_bytes_ += text.size();
    if (const auto known = strings_.find(text); known != strings_.end()) return known->second;
    const std::string& copy = batch_.add_strings()->assign(text);
    return strings_.emplace(copy, strings_.size()).first->second;
  }

  std::uint32_t index_of(TaskId task) {
    const auto [entry, added] = tasks_.try_emplace({task.high, task.low}, tasks_.size());
    if (added) {
      batch_.add_task_ids(task.high);
      batch_.add_task_ids(task.low);
    }
    return entry->second;
  }

  std::uint32_t index_of(const Process& process) {
    const auto [entry, added] = processes_.try_emplace(&process, processes_.size());
    if (added) {
      report::Process& out = *batch_.add_processes();
      out.set_host(process.host);
      out.set_service(process.service);
      out.set_name(process.name);
      out.set_pid(process.pid);
      unpacked_bytes_ += out.ByteSizeLong() + sizeof process;
    }
    return entry->second;
  }

  std::uint32_t index_of(const Shape& shape) {
    const auto [entry, added] = shapes_.try_emplace(&shape, shapes_.size());
    if (added) {
      report::Shape& out = *batch_.add_shapes();
      out.set_name(shape.name);
      out.set_layer(static_cast<std::uint32_t>(shape.layer));
      out.set_kind(static_cast<std::uint32_t>(shape.kind));
      for (const std::string& key : shape.keys) out.add_keys(key);
      unpacked_bytes_ += out.ByteSizeLong() + sizeof shape + std::span(shape.keys).size_bytes();
    }
    return entry->second;
  }

  Limits limits_;
  bool is_wanted_;
  report::Batch batch_;
  std::string plain_;
  Compressor compressor_;
  absl::flat_hash_map<std::string_view, std::uint32_t, TextHash> strings_;  // The keys point into `batch_`.
  Table<std::pair<std::uint64_t, std::uint64_t>> tasks_;
  Table<const Shape*> shapes_;
  Table<const Process*> processes_;
  EventId last_id_;
  Timestamp last_time_;
  std::size_t unpacked_bytes_ = 0;
};

BatchEncoder::BatchEncoder(const Limits& limits, bool is_wanted)
    : builder_(std::make_unique<Builder>(limits, is_wanted)) {}
BatchEncoder::~BatchEncoder() = default;

void BatchEncoder::add(const Event& event) { builder_->add(event); }
void BatchEncoder::set_dropped(const Process& process, std::uint64_t count) { builder_->set_dropped(process, count); }
std::size_t BatchEncoder::events() const { return builder_->events(); }
bool BatchEncoder::full() const { return builder_->full(); }
std::string BatchEncoder::finish() { return builder_->finish(); }

}  // namespace crosstrace
