#include <algorithm>
#include <map>
#include <set>

#include "analysis/parties.hpp"
#include "crosstrace/backend/summaries.hpp"
#include "summaries/facts.hpp"

namespace crosstrace::backend {
namespace {

constexpr std::string_view kServices = R"(
    From f In fact
    GroupBy f.service, f.layer
    Select f.service As service, f.layer As layer, COUNT(f.request) As requests, COUNT(f.error) As errors,
      P50(f.duration) As p50, P99(f.duration) As p99, SUM(f.own) As own, SUM(f.waiting) As waiting)";

struct Activity {
  bool waits = false;
  const Part* part = nullptr;

  auto operator<=>(const Activity&) const = default;  // NOLINT(readability-implicit-bool-conversion)
};

// A stay in one service: the part by which a task enters it, and then those within that, up to the next service.
using Visit = std::vector<Activity>;

std::vector<Visit> visits_of(const Nesting& nesting) {
  constexpr std::size_t kNone = -1;
  std::vector<Visit> visits;
  std::vector<std::size_t> visit_of(nesting.parts().size(), kNone);
  for (const Part& part : nesting.parts()) {
    if (part.parent == nullptr) continue;
    std::size_t& visit = visit_of[nesting.index_of(part)] = visit_of[nesting.index_of(*part.parent)];
    if (!is_work(part)) continue;
    const bool enters = visit == kNone || (party_of(part) != party_of(*visits[visit].front().part));
    if (visit != kNone) visits[visit].push_back({enters || is_request(part), &part});
    if (!enters) continue;
    visit = visits.size();
    visits.push_back({{is_request(part), &part}});
  }
  return visits;
}

// Each moment counts once: as waiting if any request is out, and for the latest of the parts that are under way.
void tell_visit(const Visit& visit, const Tell& tell) {
  const Part& entry = *visit.front().part;
  const std::string service = party_of(entry);
  const std::optional<Duration> duration = entry.tuple ? entry.tuple->duration() : std::nullopt;
  tell({{"service", service},
        {"layer", to_string(entry.layer())},
        {"request", true},
        {"error", text_or_null(entry.error())},
        {"duration", duration ? Value(*duration) : Value()},
        {"own", Duration()},
        {"waiting", Duration()}});

  std::multimap<Timestamp, Activity> changes;
  for (const Activity& activity : visit) {
    for (const Timestamp time : {activity.part->start, activity.part->end})
      changes.emplace(std::clamp(time, entry.start, entry.end), activity);
  }
  std::set<Activity> under_way;
  for (Timestamp since = entry.start; const auto& [time, activity] : changes) {
    if (time > since) {
      const auto& [waits, part] = *under_way.rbegin();
      tell({{"service", service},
            {"layer", to_string(part->layer())},
            {waits ? "waiting" : "own", time - since},
            {waits ? "own" : "waiting", Duration()}});
    }
    since = time;
    if (under_way.erase(activity) == 0) under_way.insert(activity);
  }
}

}  // namespace

Result<query::Table> summarize_services(const TaskSource& source, const TaskFilter& filter, const Budget& budget) {
  return query_facts(kServices, source, filter, budget, [](const Nesting& nesting, const Tell& tell) {
    for (const Visit& visit : visits_of(nesting)) tell_visit(visit, tell);
  });
}

}  // namespace crosstrace::backend
