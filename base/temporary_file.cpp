#include "base/temporary_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstdlib>

#include <fmt/core.h>

namespace crosstrace {
namespace {

std::string usual_directory() {
  const char* const named = std::getenv("TMPDIR");
  return named != nullptr ? named : "/tmp";
}

}  // namespace

void MappedFile::Unmap::operator()(char* start) const { ::munmap(start, size); }

void MappedFile::release_pages() const {
  if (start_) ::madvise(start_.get(), bytes().size(), MADV_DONTNEED);
}

Result<TemporaryFile> TemporaryFile::create(std::string directory) {
  TemporaryFile made(directory.empty() ? usual_directory() : std::move(directory));
  std::string path = made.directory_ + "/crosstrace-XXXXXX";
  made.file_ = Descriptor(::mkostemp(path.data(), O_CLOEXEC));
  if (!made.file_) return made.cannot("make");
  ::unlink(path.c_str());
  return made;
}

Error TemporaryFile::cannot(std::string_view action) const {
  const std::string why = errno_text();
  return {fmt::format("cannot {} a temporary file in {}: {}{}", action, directory_, why,
                      directory_ == usual_directory() ? " (name another directory in TMPDIR)" : "")};
}

Result<void> TemporaryFile::append(std::string_view bytes) {
  if (!write_all(file_.get(), bytes)) return cannot("write to");
  size_ += bytes.size();
  return {};
}

Result<std::string> TemporaryFile::read(std::size_t offset, std::size_t size) const {
  std::string bytes(size, '\0');
  if (::pread(file_.get(), bytes.data(), size, static_cast<off_t>(offset)) != static_cast<ssize_t>(size))
    return cannot("read");
  return bytes;
}

Result<MappedFile> TemporaryFile::map() const {
  void* const memory = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, file_.get(), 0);
  if (memory == MAP_FAILED) return cannot("map");
  return MappedFile(static_cast<char*>(memory), size_);
}

}  // namespace crosstrace
