#include "live/roster.hpp"

#include <algorithm>
#include <array>

#include "crosstrace/backend/describe.hpp"

namespace crosstrace::backend {
namespace {

using query::DeclaredTracepoint;

constexpr auto kGrace = std::chrono::seconds(2);
// For as long as a poll of theirs could come again.
constexpr auto kRememberSilent = std::chrono::minutes(15);
constexpr auto kRememberLeft = std::chrono::minutes(1);

Shape shape_of(const DeclaredTracepoint& tracepoint) {
  const bool is_point = tracepoint.kind == DeclaredTracepoint::Kind::kPoint;
  Shape shape{tracepoint.name, tracepoint.layer, is_point ? EventKind::kPoint : EventKind::kBegin, {}};
  for (const auto& key : tracepoint.keys) shape.keys.push_back(key.name);
  return shape;
}

}  // namespace

Roster::Arrival Roster::hear(const query::AdvicePoll& poll, Duration hold) {
  const auto now = LiveClock::now();
  forget_the_gone(now);
  Member& member = members_[poll.instance];
  const Arrival arrival{.is_repeat = poll.sequence <= member.sequence,
                        .has_progressed = poll.is_last || Edition{poll.edition} != member.edition,
                        .lacks_tracepoints = !poll.tracepoints && !member.tracepoints};
  if (poll.sequence < member.sequence) return arrival;
  member = {poll.process,        poll.sequence, {poll.edition},
            now + hold + kGrace, poll.is_last,  std::move(member.tracepoints)};
  if (!poll.tracepoints) return arrival;
  member.tracepoints.emplace();
  for (const DeclaredTracepoint& each : *poll.tracepoints)
    member.tracepoints->push_back(&declared_.try_emplace(each, shape_of(each)).first->first);
  return arrival;
}

void Roster::hear_hang_up(std::uint64_t instance, std::uint64_t sequence) {
  constexpr auto kTimeForGoodbye = std::chrono::milliseconds(200);
  const auto member = members_.find(instance);
  if (member != members_.end() && member->second.sequence == sequence)
    member->second.due = LiveClock::now() + kTimeForGoodbye;
}

void Roster::forget_the_gone(LiveClock::time_point now) {
  if (now < next_sweep_) return;
  next_sweep_ = now + kGrace;
  std::erase_if(members_, [now](const auto& entry) {
    return now > entry.second.due + (entry.second.has_left ? kRememberLeft : kRememberSilent);
  });
}

std::size_t Roster::behind(Edition edition) const {
  return std::ranges::count_if(members_, [edition, now = LiveClock::now()](const auto& entry) {
    return entry.second.is_present(now) && !entry.second.edition.includes(edition);
  });
}

Roster::Attendance Roster::attendance(Edition edition) const {
  const auto now = LiveClock::now();
  Attendance attendance;
  for (const auto& [instance, member] : members_) {
    if (member.edition.includes(edition) && !member.has_left)
      ++(member.is_present(now) ? attendance.present : attendance.silent);
  }
  return attendance;
}

query::Table Roster::tracepoints() const {
  std::map<const DeclaredTracepoint*, std::multiset<std::string_view>> services;
  for (const auto now = LiveClock::now(); const auto& [instance, member] : members_) {
    if (!member.is_present(now) || !member.tracepoints) continue;
    for (const DeclaredTracepoint* const each : std::set(member.tracepoints->begin(), member.tracepoints->end()))
      services[each].insert(member.process.service);
  }

  query::Table table{{"tracepoint", "kind", "layer", "field", "type", "processes", "services"}};
  for (const auto& [tracepoint, shape] : declared_) {
    const auto found = services.find(&tracepoint);
    if (found == services.end()) continue;
    constexpr std::array<std::string_view, 3> kKinds{"point", "operation", "any"};
    List names;
    for (const std::string_view name : std::set(found->second.begin(), found->second.end())) names.push_back(name);
    query::Row row{Value(tracepoint.name),
                   Value(kKinds.at(static_cast<std::size_t>(tracepoint.kind))),
                   Value(to_string(tracepoint.layer)),
                   {},
                   {},
                   Value(std::ssize(found->second)),
                   Value(names)};
    table.rows.push_back(row);
    row.back() = {};
    for (const auto& [key, type] : tracepoint.keys) {
      row[3] = Value(key);
      row[4] = Value(type_name(type));
      table.rows.push_back(row);
    }
  }
  return table;
}

Catalog Roster::catalog() const {
  Catalog catalog;
  for (const auto& [tracepoint, shape] : declared_) catalog.shapes.push_back(&shape);
  return catalog;
}

}  // namespace crosstrace::backend
