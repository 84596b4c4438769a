// HTTP/1.x messages from bytes, with Beast's parser. It does no I/O.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "crosstrace/http.hpp"

namespace crosstrace::http1 {

inline constexpr std::size_t kMaxHeadBytes = 64 << 10;

// Of a request or of a response. What only the other has is empty.
struct Head {
  std::string method{};
  std::string target{};
  int status = 0;
  std::string reason{};
  int version = 11;
  http::Headers headers{};
};

// How a message's body is delimited.
struct Framing {
  enum Kind { kNoBody, kLength, kChunked, kUntilClose };

  Kind kind = kNoBody;
  std::uint64_t length = 0;
};

// Reads one message. A failure's cause is "malformed", "oversized", "unsupported" or "closed".
class Decoder {
 public:
  enum Kind { kRequest, kResponse, kResponseToHead };

  struct Message {
    Head head;
    Framing framing;
    bool keep_alive = false;
    http::Headers trailers;
    bool head_complete = false;
    bool complete = false;
  };

  static std::unique_ptr<Decoder> create(Kind kind);
  virtual ~Decoder() = default;

  // Says how many bytes it used: the rest must be given again, with more behind them. Adds what there is of the body to
  // `body`. It stops after the head, so that the caller can look at that first.
  virtual Result<std::size_t> feed(std::string_view bytes, std::string& body) = 0;
  // The peer has closed, which may be how the body ends.
  Result<void> feed_end();

  Message message;
};

}  // namespace crosstrace::http1
