#include "backend/tree/describe.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "backend/tree/address_names.hpp"
#include "backend/tree/captured.hpp"
#include "backend/tree/conventions.hpp"
#include "backend/tree/outline.hpp"
#include "backend/tree/tries.hpp"
#include "base/text.hpp"
#include "crosstrace/internal/sampling_fields.hpp"
#include "crosstrace/query/operators.hpp"

namespace crosstrace::backend {
namespace {

constexpr std::size_t kFieldsInHeadline = 3;
constexpr auto kLongestSilence = std::chrono::minutes(1);  // Of a task that counts as running.

// `{key}` stands for a field. The parts between bars are left out if a field in them is null, empty, zero or false, and
// a field that is true shows as its key. A closing "(s)" is the plural of the field before it.
struct Template {
  std::string_view tracepoint;
  std::string_view text;
};

constexpr std::string_view kHttp = "{method} |{authority}|{path}| ({route})| → {status}|, gRPC status {grpcStatus}";
constexpr std::string_view kDb = "{system}: |{statement}| → {rows} row(s)";
constexpr std::string_view kDns = "{qtype} {qname}| → {cname}| → {answers}| → referral to {referral}| ({truncated})";

constexpr auto kTemplates = std::to_array<Template>({
    {"http.fetch", "{url}| → {status}"},
    {"http.client", kHttp},
    {"http.server", kHttp},
    {"log.http",
     "{method} |{authority}|{path}| → {status}|, from {upstream}|, cache {cache}|, {retries} retried|, queued "
     "{queueTime}|, connected in {connectTime}| ({outcome})"},
    {"dns.lookup", "{qname}| → {answers}| ({cached})"},
    {"dns.query", kDns},
    {"dns.server", kDns},
    {"dns.recursion", "{qtype} {qname}| ({cached})"},
    {"task.link", "{kind}: |task {fromTask}"},
    {"tcp.connect", "to {peer}| port {peerPort}|, rtt {rtt}|, {retransmits} retransmitted"},
    {"tcp.accept", "from {peer}| port {peerPort}"},
    {"tcp.transfer", "{bytesSent} B out |{bytesReceived} B in|, {retransmits} retransmitted"},
    {"tls.handshake", "{sni} |TLS {version}| {alpn}| ({resumed})"},
    {"db.query", kDb},
    {"wire.db", kDb},
    {"run.command", "{program}"},
    {kStoppedName, "{reason}"},
    {"tcp.untagged", "to {peer}|: {reason}"},
    {"wire.http", "{method} |{authority}|{path}| → {status}|, gRPC status {grpcStatus}| ({partial})"},
    {"wire.lookup", "{qname}| → {answers}|, {retransmits} sent again"},
    {"wire.dns",
     "{qtype} {qname}| → {cname}| → {answers}| → referral to {referral}| ({truncated})|, {retransmits} retransmitted"},
    {"wire.exchange", "{requestBytes} B out |{responseBytes} B in|, first byte after {firstByte}| ({multiplexed})"},
    {"wire.quic", "{local} → {peer}| port {peerPort}|, QUIC {version}|, {retransmits} retransmitted"},
    {"wire.tls", "{sni} |TLS {version}| {alpn}| for {upgrades}| ({resumed})|, alert from the {alertFrom}"},
    {"wire.tcp",
     "{local} → {peer}| port {peerPort}|, handshake {handshake}|, {retransmits} retransmitted"
     "|, {zeroWindows} zero window(s)|, reset by the {resetBy}| ({open})"},
    {"wire.packet", "{icmp} from {icmpFrom}: |{local} → {peer}|, {size} B|, mtu {mtu}|, ttl {ttl}| ({syn})"},
    {"annotation", "{text}"},
    {"xtrace.report", "{Agent}: |{Label}|{Operation}| {File}"},
});

// By its name, as far as its task tells that.
std::string end_text(const Tuple& tuple, const std::string& key) {
  std::string address = human_text(tuple.field(key));
  if (tuple.tree == nullptr) return address;
  const AddressNames& names = tuple.tree->names();
  const bool is_server = key == "peer" && tuple.tracepoint() != "tcp.accept";
  const std::string_view name =
      is_server ? names.server_at(address, query::to_text(tuple.field("peerPort")), tuple.main->time)
                : names.client_at(address, tuple.main->time);
  if (name.empty()) return address;
  return names.has_several_addresses(name) ? fmt::format("{} ({})", name, address) : std::string(name);
}

std::string field_text(const Tuple& tuple, std::string_view key, const Value& value) {
  if (key == "peer" || key == "local") return end_text(tuple, std::string(key));
  return value == Value(true) ? std::string(key) : human_text(value);
}

std::string fill(std::string_view part, const Tuple& tuple) {
  constexpr std::string_view kPlural = "(s)";
  std::string text;
  bool is_one = false;
  for (std::size_t open = 0; (open = part.find('{')) != std::string_view::npos;) {
    const std::size_t close = part.find('}');
    const std::string_view key = part.substr(open + 1, close - open - 1);
    const Value value = tuple.field(key);
    if (const FlatValue flat = flatten(value); flat.number == 0 && flat.bytes.empty()) return {};
    text.append(part.substr(0, open)).append(field_text(tuple, key, value));
    part.remove_prefix(close + 1);
    is_one = value == Value(std::int64_t{1});
  }
  if (!part.ends_with(kPlural)) return text.append(part);
  part.remove_suffix(kPlural.size());
  return text.append(part).append(is_one ? "" : "s");
}

constexpr auto kSetUp = std::to_array<std::string_view>({"tcp.accept", "tls.handshake"});

// Ranks candidates for the root, lowest first. A nested operation covers only part of the task, and an accept or a
// handshake only precedes the request.
int root_rank(const TaskTree& tree, NodeIndex index) {
  const Node& node = tree[index];
  const bool nested = node.enclosing != kNoNode && tree[node.enclosing].event != nullptr;
  const bool is_set_up = node.event != nullptr && std::ranges::count(kSetUp, node.event->shape->name) > 0;
  return (nested ? 2 : 0) + (is_set_up ? 1 : 0);
}

// Many clients end a connection so once they have their response. An exchange that was cut short has its own error.
bool is_hard_close(const Tuple& tuple) {
  return tuple.main->shape->name == "wire.tcp" && tuple.field("resetBy") == Value("client") &&
         tuple.field("bytesReceived") != Value(std::int64_t{0});
}

// `tries` are worked out only if they are needed.
bool counts_as_error(const Tuple& tuple, std::optional<Tries>& tries) {
  if (is_null(tuple.error()) || is_hard_close(tuple) || outlives_request(*tuple.tree, tuple.node)) return false;
  return !(tries ? *tries : tries.emplace(*tuple.tree)).was_made_good(tuple.node);
}

}  // namespace

std::string_view queue_of(const Tuple& tuple) {
  const Value kind = tuple.reported_field(kSpanKindKey);
  if (tuple.begin == nullptr || (kind != Value("producer") && kind != Value("consumer"))) return {};
  const std::string_view named = conventions::text_in(*tuple.begin, conventions::kDestination);
  return named.empty() ? conventions::text_in(*tuple.begin, conventions::kPeerService) : named;
}

std::string headline(const Tuple& tuple) {
  std::string text;
  const auto* const known = std::ranges::find(kTemplates, tuple.tracepoint(), &Template::tracepoint);
  if (known != kTemplates.end()) {
    for (const std::string_view part : split(known->text, '|')) {
      const std::string filled = fill(part, tuple);
      text.append(filled, text.ends_with(' ') && filled.starts_with(' ') ? 1 : 0);
    }
  }
  if (const std::string_view queue = queue_of(tuple); text.empty() && !queue.empty())
    text = fmt::format("{} {}", tuple.field(kSpanKindKey) == Value("producer") ? "sends to" : "receives from", queue);
  if (text.empty()) {
    auto fields = tuple.fields();
    std::erase_if(fields, [](const auto& field) {
      return field.first == "span.kind" || field.first == kFlawKey || field.first == kResourceKeysKey ||
             field.first == kScopeKeysKey || is_sampling_key(field.first) || field.first.starts_with("k8s.");
    });
    fields.resize(std::min(fields.size(), kFieldsInHeadline));
    for (const auto& [key, value] : fields) text += fmt::format("{}={} ", key, human_text(value));
  }
  if (const Value flaw = tuple.field(kFlawKey); !is_null(flaw)) text = fmt::format("({}) {}", human_text(flaw), text);
  return std::string(trim(text));
}

bool TaskSummary::is_running() const {
  return unfinished > 0 && errors == 0 && !was_stopped && end > std::chrono::system_clock::now() - kLongestSilence;
}

std::string_view TaskSummary::state() const {
  if (unfinished == 0) return "ended";
  return is_running() ? "running" : "unfinished";
}

TaskSummary summarize(const TaskTree& tree) {
  TaskSummary summary;
  std::pair<int, Timestamp> best_root;
  const std::string* first_host = nullptr;
  bool has_one_host = true;
  std::optional<Tries> tries;
  for (NodeIndex i = 0; i < tree.size(); ++i) {
    if (const Event* const event = tree[i].event) {
      ++summary.events;
      summary.start = std::min(summary.start, event->time);
      if (!tree[i].is_paired_end() || !outlives_request(tree, i)) summary.end = std::max(summary.end, event->time);
      if (first_host == nullptr) first_host = &event->process->host;
      has_one_host = has_one_host && event->process->host == *first_host;
    } else {
      ++summary.missing;
    }
    const auto tuple = Tuple::at(tree, i);
    if (!tuple) continue;
    if (counts_as_error(*tuple, tries)) ++(tuple->unfinished ? summary.unfinished : summary.errors);
    summary.was_stopped |= tuple->main->shape->name == kStoppedName;
    if (const std::pair rank(root_rank(tree, i), tuple->main->time); !summary.root || rank < best_root) {
      summary.root = tuple;
      best_root = rank;
    }
  }
  const auto [start, end] =
      has_one_host ? std::pair(summary.start, summary.end) : corrected_bounds(tree, estimate_clock_offsets(tree));
  if (summary.events > 0) summary.duration = end - start;
  return summary;
}

}  // namespace crosstrace::backend
