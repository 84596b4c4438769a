#include "backend/store/embedded/task_locator.hpp"

#include <algorithm>
#include <numeric>

#include "backend/store/embedded/store_view.hpp"
#include "base/temporary_file.hpp"

namespace crosstrace::backend {
namespace {

// An entry is the top of a task's key, and then the segment's place in its run. Other tasks seldom share those 40 bits,
// and then a scan only reads a record more.
using Entry = std::uint64_t;
constexpr Entry kPlaceMask = (1 << 24) - 1;
constexpr Entry kGone = ~Entry{0};
constexpr std::uint64_t kRoomLeft = 64 << 20;

// Keys are spread evenly, so interpolation comes close. Galloping from there bounds the cost if they are not.
std::size_t first_at_least(std::span<const Entry> entries, Entry wanted) {
  if (entries.empty()) return 0;
  const auto last = static_cast<double>(entries.size() - 1);
  const double density = last / 0x1p64;
  double guess = density * static_cast<double>(wanted);
  for (int round = 0; round < 2; ++round) {
    const Entry found = entries[static_cast<std::size_t>(guess)];
    guess = std::clamp(guess + density * (static_cast<double>(wanted) - static_cast<double>(found)), 0.0, last);
  }
  auto low = static_cast<std::size_t>(guess);
  std::size_t high = low;
  for (std::size_t step = 1; low > 0 && entries[low - 1] >= wanted; step *= 2) low -= std::min(step, low);
  for (std::size_t step = 1; high < entries.size() && entries[high] < wanted; step *= 2)
    high += std::min(step, entries.size() - high);
  return std::lower_bound(entries.data() + low, entries.data() + high, wanted) - entries.data();
}

std::uint64_t fragments_from(const Segments& segments, std::size_t first) {
  std::uint64_t fragments = 0;
  for (const auto& segment : std::span(segments).subspan(first)) fragments += segment->metadata().fragments;
  return fragments;
}

}  // namespace

// The sorted entries of some segments, mapped from a file.
class TaskLocator::Run {
 public:
  Run(std::vector<std::uint64_t> numbers, MappedFile file)
      : numbers_(std::move(numbers)),
        file_(std::move(file)),
        entries_(reinterpret_cast<const Entry*>(file_.bytes().data()), file_.bytes().size() / sizeof(Entry)) {}

  // Of the view's segments from `first` on. `older` have those before `first_new`.
  static Result<std::shared_ptr<const Run>> merge(const StoreView& view,
                                                  std::span<const std::shared_ptr<const Run>> older, std::size_t first,
                                                  std::size_t first_new, const std::filesystem::path& directory,
                                                  const std::stop_token& stop);

  std::span<const std::uint64_t> numbers() const { return numbers_; }
  std::size_t size() const { return entries_.size(); }

  void find(TaskKey task, const StoreView& view, std::vector<std::size_t>& places) const {
    for (const Entry entry : between(task.value & ~kPlaceMask, task.value | kPlaceMask)) {
      if (const auto place = view.place_of(numbers_[entry & kPlaceMask])) places.push_back(*place);
    }
  }

 private:
  std::span<const Entry> between(Entry least, Entry most) const {
    const std::span<const Entry> rest = entries_.subspan(first_at_least(entries_, least));
    return {rest.begin(), std::ranges::find_if(rest, [&](Entry entry) { return entry > most; })};
  }

  // Merges its entries of one bucket into `entries`, with their places in the new run.
  void merge_into(std::vector<Entry>& entries, std::uint8_t bucket, std::span<const Entry> new_places) const {
    const std::ptrdiff_t middle = std::ssize(entries);
    for (const Entry entry : between(Entry{bucket} << 56, (Entry{bucket} << 56) | (~Entry{0} >> 8))) {
      if (const Entry place = new_places[entry & kPlaceMask]; place != kGone)
        entries.push_back((entry & ~kPlaceMask) | place);
    }
    std::inplace_merge(entries.begin(), entries.begin() + middle, entries.end());
  }

  std::vector<std::uint64_t> numbers_;  // Of the segments, some of which may have expired.
  MappedFile file_;
  std::span<const Entry> entries_;
};

auto TaskLocator::Run::merge(const StoreView& view, std::span<const std::shared_ptr<const Run>> older,
                             std::size_t first, std::size_t first_new, const std::filesystem::path& directory,
                             const std::stop_token& stop) -> Result<std::shared_ptr<const Run>> {
  std::vector<std::uint64_t> numbers;
  for (const auto& segment : std::span(*view.segments).subspan(first)) numbers.push_back(segment->extent().number);
  std::vector<std::size_t> added(view.segments->size() - first_new);
  std::iota(added.begin(), added.end(), first_new);
  std::vector<std::vector<Entry>> new_places(older.size());
  for (std::size_t i = 0; i < older.size(); ++i) {
    for (const std::uint64_t number : older[i]->numbers_) {
      const auto place = view.place_of(number);
      new_places[i].push_back(place ? *place - first : kGone);
    }
  }

  auto file = TemporaryFile::create(directory);
  if (!file) return file.error();
  std::vector<Entry> entries;
  const auto add = [&](std::size_t place, std::string_view tasks) {
    for (ByteReader in(tasks); !in.empty();) entries.push_back((in.fixed<Entry>() & ~kPlaceMask) | (place - first));
  };
  for (std::size_t share = 0; share < keys::kShares; ++share) {
    if (stop.stop_requested()) return Error{"the backend is stopping"};
    const auto bucket = static_cast<std::uint8_t>(share);
    entries.clear();
    if (auto read = view.read_index(keys::kTasks, bucket, added, add); !read) return read.error();
    std::ranges::sort(entries);
    for (std::size_t i = older.size(); i-- > 0;) older[i]->merge_into(entries, bucket, new_places[i]);
    if (auto written = file->append({reinterpret_cast<const char*>(entries.data()), std::span(entries).size_bytes()});
        !written)
      return written.error();
  }
  auto mapped = file->map();
  if (!mapped) return mapped.error();
  return std::make_shared<const Run>(std::move(numbers), std::move(*mapped));
}

std::size_t TaskLocator::first_uncovered(const StoreView& view) const {
  return runs_.empty() ? 0 : view.first_from(runs_.back()->numbers().back() + 1);
}

std::vector<std::size_t> TaskLocator::find(std::span<const TaskKey> tasks, const StoreView& view) const {
  std::vector<std::size_t> places;
  for (const auto& run : runs_) {
    for (const TaskKey task : tasks) run->find(task, view, places);
  }
  std::ranges::sort(places);
  places.erase(std::ranges::unique(places).begin(), places.end());
  for (std::size_t place = first_uncovered(view); place < view.segments->size(); ++place) places.push_back(place);
  return places;
}

// The new run takes in the runs before it until one is over twice its size, so each entry is rewritten a logarithmic
// number of times. It takes in all once a quarter of their entries have expired.
Result<TaskLocator> TaskLocator::updated(const StoreView& view, const std::filesystem::path& directory,
                                         const std::stop_token& stop) const {
  const Segments& segments = *view.segments;
  const std::size_t first_new = first_uncovered(view);
  const std::uint64_t covered = fragments_from(segments, 0) - fragments_from(segments, first_new);
  const bool is_stale = 4 * kBytesForFragment * covered < 3 * disk_bytes();
  if (segments.empty()) return TaskLocator();
  if (first_new == segments.size() && !is_stale) return *this;

  std::size_t kept = runs_.size();
  std::size_t first = first_new;
  for (; kept > 0 && (is_stale || runs_[kept - 1]->size() <= 2 * fragments_from(segments, first)); --kept)
    first = view.first_from(runs_[kept - 1]->numbers().front());
  if (segments.size() - first > kPlaceMask ||
      view.db.free_bytes() < kRoomLeft + kBytesForFragment * fragments_from(segments, first))
    return *this;
  auto run = Run::merge(view, std::span(runs_).subspan(kept), first, first_new, directory, stop);
  if (!run) return run.error();
  TaskLocator next = *this;
  next.runs_.resize(kept);
  next.runs_.push_back(*std::move(run));
  return next;
}

std::uint64_t TaskLocator::disk_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& run : runs_) bytes += kBytesForFragment * run->size();
  return bytes;
}

}  // namespace crosstrace::backend
