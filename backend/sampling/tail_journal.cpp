#include "backend/sampling/tail_journal.hpp"

#include <fcntl.h>

#include <algorithm>

#include <fmt/core.h>
#include <rocksdb/env.h>

#include "base/error_code.hpp"
#include "crosstrace/internal/xtr.hpp"

namespace crosstrace::backend {
namespace {

constexpr auto kSpanOfAFile = std::chrono::seconds(2);
constexpr std::string_view kPrefix = "waiting-";

Error failure() {
  return make_error("cannot keep reports for tail sampling on disk: " + errno_text(), ErrorCode::kStore);
}

}  // namespace

std::vector<TailJournal::File> TailJournal::files_in(const std::filesystem::path& directory) {
  std::vector<File> files;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(directory, ignored)) {
    if (!entry.path().filename().string().starts_with(kPrefix)) continue;
    const auto now = std::filesystem::file_time_type::clock::now();
    files.push_back({entry.path(), Clock::now() - (now - std::min(now, entry.last_write_time(ignored)))});
  }
  std::ranges::sort(files, {}, &File::path);
  return files;
}

Result<void> TailJournal::replay(const File& file, const std::function<Result<void>(std::string_view batch)>& take) {
  std::string contents;
  if (const auto read = rocksdb::ReadFileToString(rocksdb::Env::Default(), file.path, &contents); !read.ok())
    return Error{read.ToString()};
  // A batch that a crash cut short was never acknowledged, so it is skipped.
  for (xtr::Reader reader(contents); const auto piece = reader.next();) {
    if (auto taken = piece->batch ? take(*piece->batch) : Result<void>(); !taken) return taken;
  }
  return {};
}

void TailJournal::adopt(File file) {
  files_.push_back(std::move(file));
  last_.reset();
}

Result<TailJournal::Sync> TailJournal::append(std::string_view batch) {
  if (!last_ || Clock::now() - last_begun_ > kSpanOfAFile) {
    const auto name = fmt::format("{}{}.xtr", kPrefix, std::chrono::system_clock::now().time_since_epoch().count());
    const File& next = files_.emplace_back(File{directory_ / name, Clock::now()});
    last_.reset();
    auto file = std::make_shared<Descriptor>(::open(next.path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    const Descriptor folder(*file ? ::open(directory_.c_str(), O_RDONLY | O_CLOEXEC) : -1);
    if (!folder || !write_all(file->get(), xtr::header()) || ::fsync(folder.get()) != 0) return failure();
    last_ = std::move(file);
    last_begun_ = next.written;
  }
  files_.back().written = Clock::now();
  if (!write_all(last_->get(), xtr::frame(batch))) return failure();
  return Sync([file = last_] { return ::fdatasync(file->get()) == 0 ? Result<void>() : failure(); });
}

void TailJournal::forget_before(Clock::time_point time) {
  std::error_code ignored;
  for (; !files_.empty() && files_.front().written < time; files_.pop_front())
    std::filesystem::remove(files_.front().path, ignored);
  if (files_.empty()) last_.reset();
}

}  // namespace crosstrace::backend
