// The walk goes back from the end. What a part waited for last is the latest direct cause of where the walk stands.
// Where no edge says, as for spans and for a response that never came, it is the child that ended last.

#include "crosstrace/backend/critical_path.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "crosstrace/backend/describe.hpp"

namespace crosstrace::backend {
namespace {

constexpr int kFarthestCause = 64;  // In levels of nesting.

class Walk {
 public:
  explicit Walk(const Nesting& nesting) : nesting_(nesting), is_taken_(nesting.parts().size()) {}

  std::vector<Stretch> through(const Part& within) {
    enter(within, within.start, within.end);
    while (!frames_.empty()) step();
    std::ranges::reverse(path_);
    return std::move(path_);
  }

 private:
  struct Frame {
    const Part* part;
    Timestamp floor;
    Timestamp cursor;
    NodeIndex at;                     // The event at the cursor, if it is known.
    std::vector<const Part*> untied;  // Children that no edge may lead on from, by their ends.
    const Part* following = nullptr;  // The child that starts at the cursor.
  };

  std::vector<bool>::reference is_taken(const Part& part) { return is_taken_[nesting_.index_of(part)]; }

  void enter(const Part& part, Timestamp floor, Timestamp cursor) {
    const NodeIndex end = part.node != kNoNode ? nesting_.tree()[part.node].partner : kNoNode;
    Frame frame{&part, floor, cursor, end, {}};
    std::ranges::copy_if(part.children, std::back_inserter(frame.untied), [&](const Part* child) {
      const bool is_span = child->tuple && child->tuple->main->process->pid == 0;
      return !child->is_echo() &&
             (end == kNoNode || is_span || child->is_unfinished() || !child->is_in_process_of(part));
    });
    std::ranges::stable_sort(frame.untied, {}, &Part::end);
    frames_.push_back(std::move(frame));
  }

  const Part* by_edges(const Frame& frame) {
    const Part* latest = nullptr;
    if (frame.at == kNoNode) return nullptr;
    nesting_.tree().for_each_cause(frame.at, [&](NodeIndex cause) {
      const Part* child = &nesting_.part_of(cause);
      for (int level = 0; child != nullptr && child->parent != frame.part; ++level)
        child = level < kFarthestCause ? child->parent : nullptr;
      if (child != nullptr && !child->is_echo() && !is_taken(*child) && (latest == nullptr || child->end > latest->end))
        latest = child;
    });
    return latest;
  }

  const Part* by_times(Frame& frame) {
    for (; !frame.untied.empty(); frame.untied.pop_back()) {
      const Part& child = *frame.untied.back();
      const bool may_overlap =
          frame.following == nullptr || frame.following->duration() == Duration() || child.is_unfinished();
      if (!is_taken(child) && child.start <= frame.cursor && (child.end <= frame.cursor || may_overlap)) return &child;
    }
    return nullptr;
  }

  void step() {
    Frame& frame = frames_.back();
    const Part* child = by_edges(frame);
    if (child == nullptr) child = by_times(frame);
    const Timestamp since = child != nullptr ? std::clamp(child->end, frame.floor, frame.cursor) : frame.floor;
    add(owner_of(frame), since, frame.cursor);
    if (child == nullptr) return frames_.pop_back();

    is_taken(*child) = true;
    frame.following = child;
    frame.at = child->node;
    frame.cursor = std::clamp(child->start, frame.floor, since);
    enter(*child, frame.cursor, since);
  }

  // Time that lies in no reported part goes to what follows it, or else to what ends last.
  const Part& owner_of(const Frame& frame) const {
    if (frame.part->tuple) return *frame.part;
    if (frame.following != nullptr && frame.following->tuple) return *frame.following;
    if (frame.part != &nesting_.whole()) return *frame.part;
    return *std::ranges::max_element(nesting_.parts(), {},
                                     [](const Part& each) { return std::pair(each.tuple.has_value(), each.end); });
  }

  void add(const Part& part, Timestamp from, Timestamp to) {
    if (from == to) return;
    if (path_.empty() || path_.back().part != &part) path_.push_back({&part});
    path_.back().start = from;
    path_.back().length += to - from;
  }

  const Nesting& nesting_;
  std::vector<bool> is_taken_;
  std::vector<Frame> frames_;
  std::vector<Stretch> path_;
};

Value percent(Duration part, Duration whole) {
  return std::round(1000.0 * static_cast<double>(part.count()) / static_cast<double>(whole.count())) / 10;
}

}  // namespace

std::string_view Stretch::layer() const { return is_in_transit() ? "network" : to_string(part->layer()); }

std::vector<Stretch> critical_path(const Nesting& nesting, const Part& within) { return Walk(nesting).through(within); }

query::Table critical_path_table(const TaskTree& tree, PathView view) {
  const Nesting nesting(tree);
  const Part& whole = nesting.whole();
  const std::vector<Stretch> path = critical_path(nesting, whole);
  query::Table table;
  if (!nesting.offsets().empty())
    table.warnings.emplace_back("the hosts' clocks differ, so these times are corrected ones");
  if (view == PathView::kSteps) {
    table.columns = {"at", "time", "percent", "layer", "host", "service", "name", "detail"};
    for (const auto& stretch : path) {
      const Part& part = *stretch.part;
      table.rows.push_back(
          {Value(stretch.start - whole.start), Value(stretch.length), percent(stretch.length, whole.duration()),
           Value(stretch.layer()), text_or_null(part.host()), text_or_null(part.service()),
           Value(part.tuple ? part.name() : "(missing)"), text_or_null(part.tuple ? headline(*part.tuple) : "")});
    }
    return table;
  }

  std::map<std::string_view, Duration> totals;
  for (const Stretch& stretch : path)
    totals[view == PathView::kByLayer ? stretch.layer() : stretch.part->host()] += stretch.length;
  table.columns = {view == PathView::kByLayer ? "layer" : "host", "time", "percent"};
  for (const auto& [key, time] : totals)
    table.rows.push_back({text_or_null(key), Value(time), percent(time, whole.duration())});
  std::ranges::stable_sort(table.rows, std::greater(),
                           [](const query::Row& row) { return std::get<Duration>(row[1].view()); });
  return table;
}

}  // namespace crosstrace::backend
