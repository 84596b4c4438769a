#include "store/text_index.hpp"

#include <algorithm>
#include <set>

#include <absl/container/flat_hash_map.h>
#include <xxhash.h>

#include "crosstrace/internal/bytes.hpp"
#include "crosstrace/internal/flat_value.hpp"

namespace crosstrace::backend {
namespace {

constexpr std::uint8_t kShards = 32;
constexpr std::size_t kFewestToShard = 256;
constexpr std::uint32_t kLowByte = 0xff;  // Of a hash, it picks the shard. Of an entry, it is the part.

std::uint64_t hash_of_key(std::string_view key) { return XXH3_64bits(key.data(), key.size()); }

std::uint32_t hash_of_text(std::uint64_t key, std::string_view text) {
  return static_cast<std::uint32_t>(XXH3_64bits_withSeed(text.data(), text.size(), key));
}

std::uint8_t shard_of(std::uint32_t hash) { return static_cast<std::uint8_t>(hash % kShards); }

class Indexer {
 public:
  void add(const Event& event, TaskPart part) {
    const auto [entry, added] = columns_.try_emplace(event.shape);
    std::vector<Column>& columns = entry->second;
    for (const std::string& key : added ? std::span(event.shape->keys) : std::span<const std::string>())
      columns.push_back({hash_of_key(key)});
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (const auto* const text = std::get_if<std::string_view>(&event.values[i])) {
        add(columns[i], *text, part);
      } else {
        columns[i].has_other_values |= !is_null(event.values[i]);
      }
    }
  }

  std::map<std::uint8_t, std::string> finish() const {
    std::map<std::uint8_t, std::string> shards;
    const bool is_whole = texts_.size() < kFewestToShard;
    for (const auto& [hash, part] : texts_) write(shards[is_whole ? kWholeIndex : shard_of(hash)], hash, part);

    std::set<std::uint32_t> others;
    for (const auto& [shape, columns] : columns_) {
      for (const Column& column : columns) {
        if (column.has_other_values) others.insert(static_cast<std::uint32_t>(column.key));
      }
    }
    const std::uint8_t count = is_whole ? 1 : kShards;
    for (std::uint8_t shard = 0; shard < count; ++shard) {
      for (const std::uint32_t key : others) write(shards[is_whole ? kWholeIndex : shard], key, {});
    }
    return shards;
  }

 private:
  struct Column {
    std::uint64_t key = 0;
    bool has_other_values = false;
    std::optional<std::string_view> common{};  // The last text that was seen to be in several parts.
  };

  void add(Column& column, std::string_view text, TaskPart part) {
    if (column.common == text) return;
    TaskPart& known = texts_.try_emplace(hash_of_text(column.key, text), part).first->second;
    if (known.number == part.number) return;
    known = {};
    column.common = text;
  }

  static void write(std::string& shard, std::uint32_t hash, TaskPart part) {
    ByteWriter(shard).fixed((hash & ~kLowByte) | part.number);
  }

  absl::flat_hash_map<const Shape*, std::vector<Column>> columns_;
  absl::flat_hash_map<std::uint32_t, TaskPart> texts_;
};

}  // namespace

std::map<std::uint8_t, std::string> index_texts(std::span<const std::span<const NumberedEvent>> tasks) {
  Indexer indexer;
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    const TaskPart part = TaskPart::of(task, tasks.size());
    for (const NumberedEvent& each : tasks[task]) indexer.add(*each.event, part);
  }
  return indexer.finish();
}

TextProbe::TextProbe(const FieldText& wanted)
    : text_(hash_of_text(hash_of_key(wanted.key), wanted.text)),
      other_value_(static_cast<std::uint32_t>(hash_of_key(wanted.key))) {}

std::uint8_t TextProbe::shard() const { return shard_of(text_); }

std::optional<TaskPart> TextProbe::find_in(std::string_view shard) const {
  std::optional<TaskPart> found;
  for (ByteReader in(shard); !in.empty();) {
    const auto entry = in.fixed<std::uint32_t>();
    if ((entry ^ text_) <= kLowByte || (entry ^ other_value_) <= kLowByte)
      found = found ? TaskPart() : TaskPart{static_cast<std::uint8_t>(entry)};
  }
  return found;
}

}  // namespace crosstrace::backend
