// The names of tasks and events. In each type, zero means "none".
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace crosstrace {

// An operation's ID is that of its begin event, and is also its W3C span ID.
struct EventId {
  std::uint64_t value = 0;

  explicit operator bool() const { return value != 0; }
  auto operator<=>(const EventId&) const = default;
};

// The low half of a task's ID: all that a TCP option has room for, and what stores key on.
struct ShortTaskId {
  std::uint64_t value = 0;

  auto operator<=>(const ShortTaskId&) const = default;
};

// The W3C trace ID. One whose high half is zero stands for the task that has its low half.
struct TaskId {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  explicit operator bool() const { return (high | low) != 0; }
  auto operator<=>(const TaskId&) const = default;

  ShortTaskId low_half() const { return {low}; }
};

// Lower-case hex, 16 and 32 digits.
std::string to_string(EventId id);
std::string to_string(TaskId id);

// Hex of any length and letter case. A short ID is padded on the left and a long one keeps its right end.
std::optional<EventId> parse_event_id(std::string_view hex);
std::optional<TaskId> parse_task_id(std::string_view hex);

}  // namespace crosstrace
