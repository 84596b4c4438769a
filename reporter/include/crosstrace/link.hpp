// Links: causes that lie in another task. Queries follow them with `~>`.
//
//   cache[key] = {value, Origin::here()};            // One request fills the cache,
//   link_from(cache[key].origin, LinkKind::kFilled);  // and a later one finds the value there.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "crosstrace/ids.hpp"

namespace crosstrace {

// What the other task did.
enum class LinkKind {
  kFilled,     // It put into a cache what this one takes out.
  kReused,     // It opened the connection, or made whatever else, that this one takes from a pool.
  kSubmitted,  // It asked for the deferred work that this one does.
  kTriggered,  // It set that work off.
  kWaited,     // It held what this one waited for.
  kRead,       // It wrote what this one reads.
};

std::string_view to_string(LinkKind kind);

// A place in a task, to keep beside whatever that task leaves behind.
struct Origin {
  TaskId task;
  EventId event;

  // The current context's latest event. Empty if that was not recorded.
  static Origin here();

  explicit operator bool() const { return task && event; }
  bool operator==(const Origin&) const = default;
};

// `TASK:EVENT` in hex, for storing or sending one.
std::string to_string(const Origin& origin);
std::optional<Origin> parse_origin(std::string_view text);

// Records a `task.link`, which the current context's next event follows. Links in a row are unrelated to each other.
// An empty origin records nothing.
void link_from(const Origin& origin, LinkKind kind);

}  // namespace crosstrace
