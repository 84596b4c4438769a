// What clients and servers share: the context in a message, and the event that describes a query and its response.
#pragma once

#include <optional>

#include "crosstrace/dns.hpp"
#include "crosstrace/tracepoint.hpp"

namespace crosstrace::dns {

// Reads the context, and removes our options if the message may be edited.
std::optional<Context> take_context(Message& message);

// False if the message cannot take it within `limit` bytes. Baggage goes along if there is room.
bool put_context(const Context& context, Message& message, std::size_t limit);

// What events say of a response.
struct ResponseSummary {
  ResponseSummary(const Message& response, const std::vector<Answer>& records);

  std::string rcode;
  std::string error;
  List answers;
  std::optional<std::uint32_t> ttl;
  std::string cname;     // Where its aliases lead.
  std::string referral;  // The zone.
};

#define CROSSTRACE_DNS_FIELDS                                                                                         \
  (qname, std::string_view), (qtype, std::string_view), (transport, std::string_view), (peer, std::string_view),      \
      (peerPort, std::uint16_t), (local, std::optional<std::string_view>), (localPort, std::optional<std::uint16_t>), \
      (rcode, std::string_view), (answers, ListView), (ttl, std::optional<std::uint32_t>), (truncated, bool),         \
      (cname, std::optional<std::string_view>), (referral, std::optional<std::string_view>)
CROSSTRACE_OPERATION_IN(Layer::kDns, kQuery, "dns.query", CROSSTRACE_DNS_FIELDS);
CROSSTRACE_OPERATION_IN(Layer::kDns, kServer, "dns.server", CROSSTRACE_DNS_FIELDS);

using PairOperation = decltype(kQuery)::Running;

PairOperation begin_pair(decltype(kQuery)& tracepoint, const Message& query, Transport transport, const Endpoint& peer,
                         const std::optional<Endpoint>& local = std::nullopt);
void end_pair(PairOperation& operation, const Message& response);

// Whether no other server need be asked.
inline bool is_final(const Message& response) {
  return response.rcode() == Rcode::kNoError || response.rcode() == Rcode::kNxDomain;
}

}  // namespace crosstrace::dns
