#include "tree/inferred_edges.hpp"

#include <array>
#include <map>
#include <string>

#include "crosstrace/internal/flat_value.hpp"
#include "crosstrace/query/operators.hpp"

namespace crosstrace::backend {
namespace {

// A lost report would cut the graph in two. But the event after it lies in an operation, which began before it.
void bridge_lost_reports(std::span<const Node> nodes, std::vector<Arc>& arcs) {
  NodeIndex bridged = kNoNode;
  for (std::size_t i = 0, carried = arcs.size(); i < carried; ++i) {
    const Arc arc = arcs[i];
    const NodeIndex enclosing = nodes[arc.to].enclosing;
    if (nodes[arc.from].event != nullptr || enclosing == kNoNode || enclosing == arc.from || arc.to == bridged)
      continue;
    arcs.push_back({enclosing, arc.to, EdgeKind::kNext, "enclosure"});
    bridged = arc.to;
  }
}

constexpr std::array<std::string_view, 4> kFromClient{"local", "localPort", "peer", "peerPort"};
constexpr std::array<std::string_view, 4> kFromServer{"peer", "peerPort", "local", "localPort"};

// Empty unless all four parts are known.
std::string connection_of(std::span<const Node> nodes, const Node& begin, const std::array<std::string_view, 4>& keys) {
  const Event* const end = begin.partner != kNoNode ? nodes[begin.partner].event : nullptr;
  std::string connection;
  for (const std::string_view key : keys) {
    Value value = begin.event->field(key);
    if (is_null(value) && end != nullptr) value = end->field(key);
    if (is_null(value)) return {};
    connection += query::to_text(value) + ' ';
  }
  return connection;
}

// An accept that nothing leads to follows the task's one connect that has the same addresses and ports.
void match_connections(std::span<const Node> nodes, std::vector<Arc>& arcs) {
  const auto begins = [](const Node& node, std::string_view name) {
    return node.is(EventKind::kBegin) && node.event->shape->layer == Layer::kTcp && node.event->shape->name == name;
  };
  std::multimap<std::string, NodeIndex> accepts;
  for (NodeIndex i = 0; i < nodes.size(); ++i) {
    if (begins(nodes[i], "tcp.accept") && nodes[i].event->edges.empty())
      accepts.emplace(connection_of(nodes, nodes[i], kFromServer), i);
  }
  if (accepts.empty()) return;
  std::multimap<std::string, NodeIndex> connects;
  for (NodeIndex i = 0; i < nodes.size(); ++i) {
    if (begins(nodes[i], "tcp.connect")) connects.emplace(connection_of(nodes, nodes[i], kFromClient), i);
  }
  for (const auto& [connection, accept] : accepts) {
    if (connection.empty() || connects.count(connection) != 1) continue;
    arcs.push_back({connects.find(connection)->second, accept, EdgeKind::kNext, "same-connection"});
  }
}

}  // namespace

void infer_edges(std::span<const Node> nodes, std::vector<Arc>& arcs) {
  for (const auto rule : {bridge_lost_reports, match_connections}) rule(nodes, arcs);
}

std::span<const std::string_view> fields_for_inference() { return kFromClient; }

}  // namespace crosstrace::backend
