// What follows a protocol in the two streams of a TCP connection without taking part, for a capture or for a relay.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "crosstrace/tcp_option.hpp"
#include "crosstrace/value.hpp"

namespace crosstrace::stream {

enum Side : std::uint8_t { kClient, kServer };

// Where some bytes stand in their stream, and what the packet that starts with them carried.
struct Start {
  Timestamp time;
  std::uint32_t sequence = 0;
  std::optional<TcpOption> ids{};
};

struct Segment {
  Start start;
  std::string_view bytes;
};

class Observer {
 public:
  virtual ~Observer() = default;

  virtual void on_bytes(Side side, const Segment& segment) = 0;
  virtual void on_gap(Side side, std::uint64_t size, Timestamp time) = 0;
  // `cause` is "closed" if the server has finished sending, a failure such as "reset", or empty if the capture sees no
  // more. After "closed" the client may still send, and then it is called again.
  virtual void on_end(std::string_view cause, Timestamp time) = 0;

  // Whether another protocol follows, as after an upgrade.
  virtual bool has_handed_over() const { return false; }
};

// Keeps the bytes that a decoder could not use yet.
class Backlog {
 public:
  // Calls `read(bytes, start)` for as long as it gives a number of bytes that it has used.
  template <typename Reader>
  void feed(const Segment& segment, Reader read) {
    const bool was_empty = held_.empty();
    if (was_empty) start_ = segment.start;
    std::string_view bytes = was_empty ? segment.bytes : held_.append(segment.bytes);
    for (std::size_t used = 0; !bytes.empty() && (used = read(bytes, start_)) > 0;) {
      bytes.remove_prefix(used);
      start_ = bytes.size() == segment.bytes.size()
                   ? segment.start
                   : Start{segment.start.time, start_.sequence + static_cast<std::uint32_t>(used)};
    }
    if (was_empty || bytes.size() < held_.size()) std::string(bytes).swap(held_);
  }

  // All that is held.
  std::string take() { return std::exchange(held_, {}); }
  const Start& start() const { return start_; }

 private:
  std::string held_;
  Start start_;
};

}  // namespace crosstrace::stream
