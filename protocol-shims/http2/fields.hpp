// Between a head and HTTP/2's list of fields (RFC 9113, 8.2 and 8.3).
#pragma once

#include <string_view>
#include <vector>

#include "http/message.hpp"

namespace crosstrace::http2 {

// They point into the head that they were made from, and into `scratch`.
using Fields = std::vector<std::pair<std::string_view, std::string_view>>;

// Without what only an HTTP/1.x connection can mean. A head with neither method nor status is one of trailers.
Fields fields_of(const http::Head& head, std::string_view scheme, std::string& scratch);

// Builds a head, as HTTP/1.1 would have it, from the fields of one block.
class HeadBuilder {
 public:
  // Past the limit on a head's size it keeps nothing more.
  void add(std::string_view name, std::string_view value);
  bool is_oversized() const { return size_ > http::kMaxHeadBytes; }
  // And starts afresh.
  http::Head take();

 private:
  http::Head head_{.version = http::kVersion2};
  std::string cookies_;
  std::size_t size_ = 0;
};

}  // namespace crosstrace::http2
