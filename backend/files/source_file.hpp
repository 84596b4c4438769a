// One file among a command's sources, unpacked: as a stream for a capture, or whole for the other formats.
#pragma once

#include <optional>
#include <string>

#include "backend/formats/unpacker.hpp"
#include "base/temporary_file.hpp"
#include "capture/capture.hpp"

namespace crosstrace::backend {

class SourceFile {
 public:
  // What unpacks to more than `most_bytes` is refused.
  SourceFile(std::string name, capture::Stream stream, const Limits& limits, std::size_t most_bytes);
  SourceFile(const SourceFile&) = delete;
  SourceFile& operator=(const SourceFile&) = delete;

  const std::string& name() const { return name_; }
  // Its first few kilobytes.
  std::string_view start() const { return start_; }
  const std::optional<Error>& failure() const { return failure_ ? failure_ : unpacker_.failure(); }
  std::size_t packed_bytes() const { return unpacker_.packed_bytes(); }

  // Call one of these two, once. What they give lasts as long as this does.
  capture::File as_stream();
  // As far as it can be unpacked. A big file is mapped from a temporary one.
  Result<std::string_view> as_whole();
  // Gives back the memory of what has been read of that. It can still be read again.
  void release_pages() const { mapped_.release_pages(); }

 private:
  std::size_t read(char* into, std::size_t size);

  std::string name_;
  capture::Stream stream_;
  Unpacker unpacker_;
  std::size_t most_bytes_;
  std::optional<Error> failure_;
  std::string start_;
  std::size_t position_ = 0;
  std::string in_memory_;
  MappedFile mapped_;
};

}  // namespace crosstrace::backend
