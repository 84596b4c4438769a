#include <fcntl.h>
#include <sys/file.h>

#include <fmt/core.h>

#include "crosstrace/internal/descriptor.hpp"
#include "crosstrace/internal/sink.hpp"
#include "crosstrace/internal/xtr.hpp"

namespace crosstrace {
namespace {

// Appends each batch with one write, so that several processes can share a file.
class FileSink final : public Sink {
 public:
  FileSink(std::string path, Descriptor file) : path_(std::move(path)), file_(std::move(file)) {}

  // Writes the header of a new file, or checks that of an old one.
  Result<void> prepare() {
    ::flock(file_.get(), LOCK_EX);
    std::string start(xtr::kHeaderSize, '\0');
    start.resize(std::max<ssize_t>(0, ::pread(file_.get(), start.data(), start.size(), 0)));
    Result<void> ready = start.empty() ? append(xtr::header()) : xtr::check_header(start);
    ::flock(file_.get(), LOCK_UN);
    if (ready || start.empty()) return ready;
    return Error{fmt::format("cannot add reports to {}: {} (name another file)", path_, ready.error().message)};
  }

  Result<void> send(std::string_view batch) override {
    // Log rotation may have emptied the file.
    if (auto ready = ::lseek(file_.get(), 0, SEEK_END) == 0 ? prepare() : Result<void>(); !ready) return ready;
    return append(xtr::frame(batch));
  }

 private:
  Result<void> append(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t written = TEMP_FAILURE_RETRY(::write(file_.get(), bytes.data(), bytes.size()));
      if (written < 0) return Error{fmt::format("cannot write to {}: {}", path_, errno_text())};
      bytes.remove_prefix(written);
    }
    return {};
  }

  std::string path_;
  Descriptor file_;
};

}  // namespace

Result<std::unique_ptr<Sink>> open_file_sink(const std::string& path) {
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file) return Error{fmt::format("cannot open {}: {}", path, errno_text())};
  auto sink = std::make_unique<FileSink>(path, std::move(file));
  if (auto ready = sink->prepare(); !ready) return ready.error();
  return std::unique_ptr<Sink>(std::move(sink));
}

}  // namespace crosstrace
