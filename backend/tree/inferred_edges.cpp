#include "backend/tree/inferred_edges.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <string>

#include "backend/formats/span_fields.hpp"
#include "backend/tree/captured.hpp"
#include "crosstrace/internal/flat_value.hpp"
#include "crosstrace/internal/retry_rules.hpp"
#include "crosstrace/query/operators.hpp"

namespace crosstrace::backend {
namespace {

// A lost report would cut the graph in two. But the event after it lies in an operation, which began before it.
void bridge_lost_reports(std::span<Node> nodes, std::vector<Arc>& arcs) {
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

const InferenceRule kEnclosure{nullptr, {}, bridge_lost_reports};

constexpr std::array<std::string_view, 4> kFromClient{"local", "localPort", "peer", "peerPort"};
constexpr std::array<std::string_view, 4> kFromServer{"peer", "peerPort", "local", "localPort"};

// Empty unless all four parts are known.
std::string connection_of(std::span<const Node> nodes, const Node& begin, const std::array<std::string_view, 4>& keys) {
  std::string connection;
  for (const std::string_view key : keys) {
    const Value value = tuple_of(nodes, begin).field(key);
    if (is_null(value)) return {};
    connection += query::to_text(value) + ' ';
  }
  return connection;
}

// An accept or a captured connection that no context led to follows the task's one connect that has the same addresses
// and ports.
void match_connections(std::span<Node> nodes, std::vector<Arc>& arcs) {
  const auto begins = [](const Node& node, std::string_view name) {
    return backend::begins(node, name) && node.event->shape->layer == Layer::kTcp;
  };
  if (std::ranges::none_of(nodes, [&](const Node& node) { return begins(node, "tcp.connect"); })) return;
  std::multimap<std::string, NodeIndex> far_ends;
  for (NodeIndex i = 0; i < nodes.size(); ++i) {
    const bool is_accept = begins(nodes[i], "tcp.accept");
    if ((is_accept || begins(nodes[i], "wire.tcp")) &&
        std::ranges::none_of(nodes[i].event->edges, &std::string_view::empty, &Edge::rule)) {
      far_ends.emplace(connection_of(nodes, nodes[i], is_accept ? kFromServer : kFromClient), i);
    }
  }
  if (far_ends.empty()) return;
  std::multimap<std::string, NodeIndex> connects;
  for (NodeIndex i = 0; i < nodes.size(); ++i) {
    if (begins(nodes[i], "tcp.connect")) connects.emplace(connection_of(nodes, nodes[i], kFromClient), i);
  }
  for (const auto& [connection, far_end] : far_ends) {
    if (connection.empty() || connects.count(connection) != 1) continue;
    const NodeIndex connect = connects.find(connection)->second;
    arcs.push_back({connect, far_end, EdgeKind::kNext, "same-connection"});
    if (is_captured(*nodes[far_end].event) && nodes[far_end].enclosing == kNoNode) nodes[far_end].enclosing = connect;
  }
}

const InferenceRule kSameConnection{
    [](const Shape& shape) { return shape.name == "tcp.accept" || shape.name == "wire.tcp"; },
    {kFromClient.begin(), kFromClient.end()},
    match_connections};

// One packet at one vantage.
struct Sighting {
  std::string_view tracepoint;
  std::int64_t fingerprint = 0;
  // What orders the sightings without comparing clocks: the TTL falls along the path, and so does the wait for the
  // answer. Both are negated.
  std::int64_t hops = 0;
  std::int64_t nearness = 0;
  NodeIndex node = kNoNode;

  auto operator<=>(const Sighting&) const = default;
};

Sighting sighting_at(std::span<const Node> nodes, NodeIndex index) {
  const Node& node = nodes[index];
  const auto number = [&](std::string_view key) { return flatten(tuple_of(nodes, node).field(key)).number; };
  Sighting sighting{node.event->shape->name, number("fingerprint"),
                    ~number(node.is(EventKind::kPoint) ? "ttl" : "ipTtl"), INT64_MIN, index};
  const Event* const end = node.partner != kNoNode ? nodes[node.partner].event : nullptr;
  if (const std::int64_t rtt = number("rtt"); rtt > 0) {
    sighting.nearness = -rtt;
  } else if (end != nullptr) {
    sighting.nearness = (node.event->time - end->time).count();
  }
  return sighting;
}

// Each sighting of a packet follows the one before it on the packet's way.
void match_sightings(std::span<Node> nodes, std::vector<Arc>& arcs) {
  const auto is_sighting = [](const Node& node) {
    return node.event != nullptr && !node.is(EventKind::kEnd) && is_captured(*node.event);
  };
  std::vector<Sighting> sightings;
  for (NodeIndex i = 0; i < nodes.size(); ++i) {
    if (is_sighting(nodes[i]) && !is_null(nodes[i].event->field("fingerprint")))
      sightings.push_back(sighting_at(nodes, i));
  }
  std::sort(sightings.begin(), sightings.end());
  for (std::size_t i = 1; i < sightings.size(); ++i) {
    const Sighting& before = sightings[i - 1];
    const Sighting& after = sightings[i];
    if (before.tracepoint != after.tracepoint || before.fingerprint != after.fingerprint) continue;
    // With no hop between them, only the wait can tell which is first. A point event has none.
    const Node& node = nodes[after.node];
    if (before.hops != after.hops || (before.nearness != after.nearness &&
                                      node.event->field("vantage") != nodes[before.node].event->field("vantage"))) {
      arcs.push_back({before.node, after.node, EdgeKind::kNext, "same-packet"});
    }
  }
}

bool is_of_capture(const Shape& shape) { return shape.name.starts_with("wire."); }

const InferenceRule kSamePacket{is_of_capture, {"vantage", "fingerprint", "ttl", "ipTtl", "rtt"}, match_sightings};

// That a client followed a redirect shows only in its next request. The lookup before that came of it too.
void lead_redirects_to_lookups(std::span<Node> nodes, std::vector<Arc>& arcs) {
  std::map<NodeIndex, NodeIndex> redirects;  // By the connection that each led to.
  for (const Arc& arc : arcs) {
    if (arc.rule == "redirect" && nodes[arc.from].event != nullptr) redirects[arc.to] = arc.from;
  }
  for (std::size_t i = 0, known = redirects.empty() ? 0 : arcs.size(); i < known; ++i) {
    const auto redirect = arcs[i].rule == "dns-answer" ? redirects.find(arcs[i].to) : redirects.end();
    const NodeIndex query = nodes[arcs[i].from].partner;
    const NodeIndex lookup = redirect != redirects.end() && query != kNoNode ? nodes[query].enclosing : kNoNode;
    if (lookup != kNoNode && begins(nodes[lookup], "wire.lookup") &&
        nodes[lookup].event->time >= nodes[redirect->second].event->time)
      arcs.push_back({redirect->second, lookup, EdgeKind::kNext, "redirect"});
  }
}

const InferenceRule kRedirect{
    [](const Shape& shape) { return shape.name == "wire.lookup"; }, {}, lead_redirects_to_lookups};

constexpr auto kRulesOfSetUp = std::to_array<std::string_view>({"connection", "dns-answer", kNextAddressRule});

// A capture puts a request that carries a context into its sender. What only prepared for that request lies there too:
// the connection, the tries before it, and the lookup.
void nest_set_up(std::span<Node> nodes, std::vector<Arc>& arcs) {
  const auto is_loose = [&](NodeIndex node) {
    return node != kNoNode && nodes[node].is(EventKind::kBegin) && is_captured(*nodes[node].event) &&
           nodes[node].enclosing == kNoNode;
  };
  const auto begin_of = [&](NodeIndex node) { return nodes[node].is_paired_end() ? nodes[node].partner : node; };
  std::multimap<NodeIndex, NodeIndex> led_to;  // From an operation to the loose ones that led to it.
  for (const Arc& arc : arcs) {
    if (std::ranges::count(kRulesOfSetUp, arc.rule) == 0) continue;
    const NodeIndex cause = begin_of(arc.from);
    const NodeIndex around = nodes[cause].enclosing;
    const NodeIndex top = around != kNoNode && begins(nodes[around], "wire.lookup") ? around : cause;
    if (is_loose(top)) led_to.emplace(arc.to, top);
  }
  std::vector<NodeIndex> waiting;
  for (const auto& [effect, cause] : led_to) waiting.push_back(effect);
  for (std::size_t i = 0; i < waiting.size(); ++i) {
    NodeIndex request = nodes[waiting[i]].enclosing;
    if (request != kNoNode && begins(nodes[request], "tcp.connect")) request = nodes[request].enclosing;
    if (request == kNoNode || !nodes[request].is(EventKind::kBegin) || is_captured(*nodes[request].event)) continue;
    for (auto [each, last] = led_to.equal_range(waiting[i]); each != last; ++each) {
      // On the capture's own clock, it began no longer before its effect than the whole request took.
      const std::optional<Duration> length = tuple_of(nodes, nodes[request]).duration();
      if (!is_loose(each->second) || nodes[waiting[i]].event->time - nodes[each->second].event->time > length) continue;
      nodes[each->second].enclosing = request;
      arcs.push_back({request, each->second, EdgeKind::kDown, "set-up"});
      waiting.push_back(each->second);
    }
  }
}

const InferenceRule kSetUp{is_of_capture, {}, nest_set_up};

// A child of a shared span names the ID that the client keeps. Only in one batch with the server is it told apart.
void move_under_shared_spans(std::span<Node> nodes, std::vector<Arc>& arcs) {
  std::map<std::pair<EventId, std::string_view>, NodeIndex> servers;
  const auto shared_id = [](const Node& node) {
    return node.is(EventKind::kBegin) ? flatten(node.event->field(kSharedKey)).bytes : "";
  };
  for (NodeIndex i = 0; i < nodes.size(); ++i) {
    if (const std::string_view id = shared_id(nodes[i]); !id.empty())
      servers.try_emplace({parse_event_id(id).value_or(EventId()), nodes[i].event->process->service}, i);
  }
  for (NodeIndex i = 0; i < nodes.size() && !servers.empty(); ++i) {
    Node& child = nodes[i];
    if (!child.is(EventKind::kBegin) || child.enclosing == kNoNode) continue;
    const EventId named = nodes[child.enclosing].id;
    const auto server = servers.find({named, child.event->process->service});
    if (server == servers.end() || parse_event_id(shared_id(child)) == named) continue;
    child.enclosing = server->second;
    arcs.push_back({server->second, i, EdgeKind::kNext, "shared-span"});
  }
}

const InferenceRule kSharedSpan{
    [](const Shape& shape) { return shape.position(kSharedKey).has_value(); }, {kSharedKey}, move_under_shared_spans};

bool has_kind(const Tuple& tuple, std::string_view kind, std::string_view tracepoint) {
  return tuple.end != nullptr &&
         (tuple.is_span() ? SpanView(*tuple.begin).kind() == kind : tuple.main->shape->name == tracepoint);
}

bool got_whole_response(const Tuple& client) {
  TextPool texts;
  const SpanView span(*client.begin);
  const Value error = span ? span.error(nullptr, texts) : client.field(kErrorKey);
  // A client makes up the other statuses of gRPC by itself, when its server does not answer.
  return is_null(error) || flatten(error).bytes.starts_with("status ") || error == Value("grpc unimplemented") ||
         error == Value("grpc unknown");
}

// A span's response carries no context. But a client's one server that took no longer than it has answered it.
void match_responses(std::span<Node> nodes, std::vector<Arc>& arcs) {
  std::map<NodeIndex, NodeIndex> servers;  // By their clients. kNoNode for several.
  for (NodeIndex i = 0; i < nodes.size(); ++i) {
    const Node& node = nodes[i];
    if (!node.is(EventKind::kBegin) || node.enclosing == kNoNode ||
        !has_kind(tuple_of(nodes, node), "server", "http.server"))
      continue;
    if (const auto [entry, is_first] = servers.try_emplace(node.enclosing, i); !is_first) entry->second = kNoNode;
  }
  for (const auto& [asking, answering] : servers) {
    if (answering == kNoNode || !nodes[asking].is(EventKind::kBegin)) continue;
    const Tuple client = tuple_of(nodes, nodes[asking]);
    const Tuple server = tuple_of(nodes, nodes[answering]);
    if ((client.is_span() || server.is_span()) && has_kind(client, "client", "http.client") &&
        server.duration() <= client.duration() && got_whole_response(client))
      arcs.push_back({nodes[answering].partner, nodes[asking].partner, EdgeKind::kNext, "span-response"});
  }
}

// A scan that needs its edges to a client span's end also keeps all that SpanView reads. Unlike a span's end, that of
// our own client has events after it, which a server span's response then leads to.
const InferenceRule kSpanResponse{
    [](const Shape& shape) { return shape.position(kSpanKindKey).has_value(); },
    {kErrorKey, kSpanKindKey},
    match_responses,
    [](const Shape& shape) { return shape.name == "http.client" && shape.kind == EventKind::kBegin; }};

// In the order that they are applied.
constexpr std::array kRules{&kEnclosure, &kSameConnection, &kSamePacket,    &kRedirect,
                            &kSetUp,     &kSharedSpan,     &kForwardedRule, &kSpanResponse};

bool triggers(const Shape& shape, const InferenceRule& rule) {
  return rule.is_triggered_by != nullptr && rule.is_triggered_by(shape);
}

}  // namespace

RuleSet rules_triggered_by(const Shape& shape) {
  RuleSet rules = 0;
  for (std::size_t i = 0; i < kRules.size(); ++i) rules |= triggers(shape, *kRules[i]) ? RuleSet{1} << i : 0;
  return rules;
}

void infer_edges(RuleSet rules, std::span<Node> nodes, std::vector<Arc>& arcs) {
  for (std::size_t i = 0; i < kRules.size(); ++i) {
    if (kRules[i]->is_triggered_by == nullptr || (rules >> i & 1) != 0) kRules[i]->apply(nodes, arcs);
  }
}

std::vector<std::string_view> fields_for_inference() {
  std::vector<std::string_view> fields;
  for (const InferenceRule* const rule : kRules) fields.insert(fields.end(), rule->fields.begin(), rule->fields.end());
  return fields;
}

bool triggers_inference_at_ends(const Shape& shape) {
  return std::ranges::any_of(
      kRules, [&](const InferenceRule* rule) { return rule->is_exposed_by != nullptr && triggers(shape, *rule); });
}

Triggers triggers_of(const Shape& shape) {
  unsigned bits = 0;
  for (const InferenceRule* const rule : kRules) {
    if (triggers(shape, *rule)) bits |= rule->is_exposed_by != nullptr ? kTriggers : kTriggered;
    if (rule->is_exposed_by != nullptr && rule->is_exposed_by(shape)) bits |= kExposes;
  }
  return static_cast<Triggers>(bits);
}

}  // namespace crosstrace::backend
