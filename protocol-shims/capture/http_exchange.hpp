// `wire.http`: a request and its response, in any version.
#pragma once

#include <array>
#include <optional>

#include "capture/stream_protocol.hpp"
#include "http/message.hpp"

namespace crosstrace::capture {

struct HttpExchange {
  void record_begin(Conversation& conversation, const http::Head& request, const Start& start);
  // Without a cause, the statuses decide the error.
  void record_end(Conversation& conversation, Timestamp time, std::string_view cause) const;

  std::optional<Recorded> begin{};  // Nothing if the capture missed the request.
  Start response_start{};
  bool is_partial = false;
  std::optional<int> status{};
  std::optional<int> grpc_status{};
  std::array<std::uint64_t, 2> body_bytes{};
};

}  // namespace crosstrace::capture
