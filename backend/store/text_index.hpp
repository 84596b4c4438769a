// Which of a batch's tasks have some text in a field, so that a search reads only those.
//
// The index is cut into shards by hash, and a search reads one shard of each batch. An entry has 24 more bits of the
// hash, and a byte that says in which part of the batch's tasks the text is. Other values than text are not entered,
// since most are measurements that nobody looks for. Every shard says only that their key occurs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "store/chunk.hpp"

namespace crosstrace::backend {

// Some of a batch's tasks, in the order in which it lists them.
struct TaskPart {
  static constexpr std::uint8_t kAll = 0xff;

  static TaskPart of(std::size_t task, std::size_t tasks) { return {static_cast<std::uint8_t>(task * kAll / tasks)}; }
  bool has(std::size_t task, std::size_t tasks) const { return number == kAll || number == of(task, tasks).number; }

  std::uint8_t number = kAll;
};

// A small batch has this shard alone.
inline constexpr std::uint8_t kWholeIndex = 0xff;

// Takes each task's events. Gives the shards by their numbers.
std::map<std::uint8_t, std::string> index_texts(std::span<const std::span<const NumberedEvent>> tasks);

class TextProbe {
 public:
  explicit TextProbe(const FieldText& wanted);

  std::uint8_t shard() const;
  // Nothing if no task of the batch has it.
  std::optional<TaskPart> find_in(std::string_view shard) const;

 private:
  std::uint32_t text_;
  std::uint32_t other_value_;
};

}  // namespace crosstrace::backend
