#include "files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include <fmt/core.h>

#include "crosstrace/backend/trace_reader.hpp"
#include "crosstrace/internal/descriptor.hpp"
#include "terminal.hpp"

namespace crosstrace::cli {
namespace {

std::string name_of(const std::string& path) { return path == "-" ? "standard input" : path; }

}  // namespace

Result<std::string> read_file(const std::string& path) {
  const Descriptor file(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string contents;
  if (struct stat status{}; file && ::fstat(file.get(), &status) == 0) contents.reserve(status.st_size);
  for (std::array<char, 1 << 16> piece{}; file;) {
    const ssize_t size = TEMP_FAILURE_RETRY(::read(file.get(), piece.data(), piece.size()));
    if (size == 0) return contents;
    if (size < 0) break;
    contents.append(piece.data(), size);
  }
  return Error{fmt::format("cannot read {}: {}", name_of(path), errno_text())};
}

Result<void> read_trace_files(const std::vector<std::string>& paths, const Limits& limits, EventBatch& into,
                              const std::function<void()>& on_events) {
  ProgressBar bar("Reading");
  std::size_t files_done = 0;
  std::size_t size = 0;
  const auto progress = [&](std::size_t bytes) {
    bar.update(files_done * size + bytes, paths.size() * size);
    if (on_events) on_events();
  };
  backend::TraceReader reader(into, limits, {print_warning, progress});
  for (const std::string& path : paths) {
    const auto contents = read_file(path);
    if (!contents) return contents.error();
    size = contents->size();
    if (auto read = reader.read(name_of(path), *contents); !read) return read;
    ++files_done;
  }
  reader.finish();
  return {};
}

}  // namespace crosstrace::cli
