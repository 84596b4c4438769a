// HTTP/2's error codes, as the short causes that events carry.
#pragma once

#include <cstdint>

#include <fmt/core.h>
#include <nghttp2/nghttp2.h>

#include "http/stream.hpp"

namespace crosstrace::http2 {

// For a stream that RST_STREAM has ended early, or that a GOAWAY has left out.
inline Error reset_error(std::uint32_t code) {
  if (code == NGHTTP2_REFUSED_STREAM)
    return {"the server refused the request, or was going away", std::string(http::kRefusedStream)};
  return {fmt::format("the HTTP/2 stream was reset ({})", nghttp2_http2_strerror(code)),
          code == NGHTTP2_CANCEL ? "cancelled" : "stream reset"};
}

// For the streams that a GOAWAY with an error cuts off.
inline Error goaway_error(std::uint32_t code) {
  return {fmt::format("the peer ended the HTTP/2 connection ({})", nghttp2_http2_strerror(code)), "goaway"};
}

}  // namespace crosstrace::http2
