#include "crosstrace/context.hpp"

#include <algorithm>
#include <array>

namespace crosstrace {
namespace {

struct LayerFacts {
  std::string_view name;
  int depth;
};

constexpr std::array<LayerFacts, 8> kLayers{
    {{"app", 0}, {"http", 1}, {"tls", 2}, {"dns", 2}, {"tcp", 3}, {"udp", 3}, {"ip", 4}, {"db", 1}}};

const LayerFacts& facts(Layer layer) { return kLayers[static_cast<std::size_t>(layer)]; }

Context pushed(Context branch, EdgeKind kind) {
  branch.latest.pushed = kind;
  for (Cause& cause : branch.joined) cause.pushed = kind;
  return branch;
}

}  // namespace

std::string_view to_string(Layer layer) { return facts(layer).name; }

std::string_view to_string(EdgeKind kind) {
  constexpr std::array<std::string_view, 3> kNames{"next", "down", "up"};
  return kNames[static_cast<std::size_t>(kind)];
}

EdgeKind Cause::edge_to(Layer next) const {
  if (pushed) return *pushed;
  if (facts(next).depth == facts(layer).depth) return EdgeKind::kNext;
  return facts(next).depth > facts(layer).depth ? EdgeKind::kDown : EdgeKind::kUp;
}

Context Context::received(TaskId task, EventId parent, bool sampled) {
  return {
      .task = task, .operation = parent, .latest = {.event = parent, .pushed = EdgeKind::kNext}, .sampled = sampled};
}

Context Context::fork() const {
  Context branch = *this;
  branch.forked_at = latest.event;
  return branch;
}

Context Context::push_next() const { return pushed(fork(), EdgeKind::kNext); }

Context Context::push_down() const { return pushed(fork(), EdgeKind::kDown); }

void Context::join(const Context& branch) {
  if (branch.task != task) return;
  baggage.merge(branch.baggage);
  is_held |= branch.is_held;
  if (!sampled && !is_held && latest.event) return;  // No event will have these edges.
  branch.for_each_cause([&](const Cause& cause) {
    const auto same_event = [&](const Cause& known) { return known.event == cause.event; };
    if (cause.event == branch.forked_at || same_event(latest) || std::ranges::any_of(joined, same_event)) return;
    // The path through the branch already leads back to where it forked, so that event needs no edge of its own.
    const bool supersedes_latest = latest.event == branch.forked_at && branch.latest.event != branch.forked_at;
    if (supersedes_latest || !latest.event) {
      latest = cause;
    } else {
      joined.push_back(cause);
    }
  });
}

}  // namespace crosstrace
