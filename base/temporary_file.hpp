// A file with no name, for what does not fit in memory. The readers of big trace files and the store use it.
#pragma once

#include <memory>
#include <string>

#include "base/descriptor.hpp"
#include "crosstrace/result.hpp"

namespace crosstrace {

// A file's bytes in memory, read-only. They outlast the file.
class MappedFile {
 public:
  MappedFile() = default;

  std::string_view bytes() const { return {start_.get(), start_.get_deleter().size}; }
  // Gives back the memory of what has been read. It can still be read again.
  void release_pages() const;

 private:
  friend class TemporaryFile;

  struct Unmap {
    std::size_t size;
    void operator()(char* start) const;
  };

  MappedFile(char* start, std::size_t size) : start_(start, Unmap{size}) {}

  std::unique_ptr<char, Unmap> start_;
};

class TemporaryFile {
 public:
  // With no directory, in $TMPDIR.
  static Result<TemporaryFile> create(std::string directory = {});

  std::size_t size() const { return size_; }
  Result<void> append(std::string_view bytes);
  Result<std::string> read(std::size_t offset, std::size_t size) const;
  // It must not be empty.
  Result<MappedFile> map() const;

 private:
  explicit TemporaryFile(std::string directory) : directory_(std::move(directory)) {}

  Error cannot(std::string_view action) const;

  std::string directory_;
  Descriptor file_;
  std::size_t size_ = 0;
};

}  // namespace crosstrace
