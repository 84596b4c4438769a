#include "backend/files/source_file.hpp"

#include <stdio_ext.h>

#include <fmt/core.h>

#include "base/error_code.hpp"

namespace crosstrace::backend {
namespace {

constexpr std::size_t kStartSize = 4096;
constexpr std::size_t kPieceSize = 64 << 10;
constexpr std::size_t kMostInMemory = 32 << 20;

}  // namespace

SourceFile::SourceFile(std::string name, capture::Stream stream, const Limits& limits, std::size_t most_bytes)
    : name_(std::move(name)),
      stream_(std::move(stream)),
      unpacker_(stream_.get(), limits.batch_bytes),
      most_bytes_(most_bytes),
      start_(kStartSize, '\0') {
  start_.resize(unpacker_.read(start_.data(), start_.size()));
}

std::size_t SourceFile::read(char* into, std::size_t size) {
  const std::size_t count = position_ < start_.size() ? start_.copy(into, size, position_) : unpacker_.read(into, size);
  if ((position_ += count) <= most_bytes_) return count;
  failure_ = make_error(
      fmt::format("unpacked, it is over the limit of {} bytes (raise it with --max-batch-size)", most_bytes_),
      ErrorCode::kOverLimit);
  return 0;
}

capture::File SourceFile::as_stream() {
  const auto read_more = [](void* self, char* into, std::size_t size) {
    return static_cast<ssize_t>(static_cast<SourceFile*>(self)->read(into, size));
  };
  capture::File file{
      name_, std::vector<char>(kPieceSize), {::fopencookie(this, "r", {.read = read_more}), std::fclose}};
  if (!file.stream) throw std::bad_alloc();
  ::__fsetlocking(file.stream.get(), FSETLOCKING_BYCALLER);
  std::setvbuf(file.stream.get(), file.buffer.data(), _IOFBF, file.buffer.size());
  return file;
}

Result<std::string_view> SourceFile::as_whole() {
  std::string piece(kPieceSize, '\0');
  const auto next = [&] { return std::string_view(piece).substr(0, read(piece.data(), piece.size())); };
  for (std::string_view bytes; in_memory_.size() < kMostInMemory; in_memory_ += bytes) {
    if (bytes = next(); bytes.empty()) return std::string_view(in_memory_);
  }

  // Not from the file itself, even if that is not packed: a Collector may shorten it meanwhile.
  Result<TemporaryFile> file = TemporaryFile::create();
  Result<void> written = file ? file->append(std::exchange(in_memory_, {})) : file.error();
  for (std::string_view bytes; written && !(bytes = next()).empty();) written = file->append(bytes);
  auto mapped = written ? file->map() : written.error();
  if (!mapped) return mapped.error();
  mapped_ = std::move(*mapped);
  return mapped_.bytes();
}

}  // namespace crosstrace::backend
