#include "codecs/tls/opaque_traffic.hpp"

#include <algorithm>

namespace crosstrace::tls {
namespace {

using namespace codecs;

constexpr std::uint64_t kOverhead13 = 17;
constexpr std::uint64_t kOverheadOfGcm12 = 24;
constexpr std::uint64_t kKeyUpdateSize = kOverhead13 + kMessageHeaderSize + 1;
constexpr std::uint64_t kFullRecord = 16 << 10;
constexpr std::uint64_t kSmallestTicket = 50;
constexpr std::uint64_t kLargestTicket = 4000;

// With a hash of 32 or 48 bytes.
bool has_size_of_finished(const Record& record) {
  return record.size == kOverhead13 + kMessageHeaderSize + 32 || record.size == kOverhead13 + kMessageHeaderSize + 48;
}

// An acknowledgement of SETTINGS, which each side of HTTP/2 soon sends, or a WINDOW_UPDATE.
bool has_size_of_control_frame(const Record& record) {
  return record.type == Record::kApplicationData &&
         (record.size == kOverhead13 + 9 || record.size == kOverhead13 + 13 || record.size == kOverheadOfGcm12 + 9);
}

bool offers_http(const Hello* client) {
  const auto is_http = [](const std::string& name) { return name == "h2" || name.starts_with("http/"); };
  return client != nullptr && std::ranges::any_of(client->protocols, is_http);
}

}  // namespace

OpaqueTraffic::OpaqueTraffic(Listener& listener, const Hello* client, const Hello* server)
    : turns_(listener, offers_http(client) ? Turns::kIsReported : Turns::kIsReportedAfterOthers) {
  const bool hides_protocol = server == nullptr || server->version >= kVersion13;
  holds_first_records_ = may_be_http2_ =
      hides_protocol && (client == nullptr || std::ranges::count(client->protocols, "h2") > 0);
  turns_.set_multiplexed(may_be_http2_ ? std::nullopt : std::optional(server != nullptr && server->protocol() == "h2"));
  if (server == nullptr || server->version < kVersion13) return;
  stage_ = Stage::kHandshake;
}

void OpaqueTraffic::on_record(Side side, const Record& record) {
  constexpr std::size_t kEnoughToTell = 24;
  const bool is_http2 = may_be_http2_ && shows_http2(side, record);
  if (is_http2) turns_.set_multiplexed(true);
  if (!holds_first_records_) return classify(side, record);
  first_records_.emplace_back(side, record).second.body = {};
  if (is_http2 || first_records_.size() == kEnoughToTell) release_first_records();
}

// A body of HTTP/1.1 may have the size of a control frame, but it would follow its head.
bool OpaqueTraffic::shows_http2(Side side, const Record& record) {
  const bool starts_turn = std::exchange(last_sender_, side) != side;
  if (!has_size_of_control_frame(record)) return false;
  has_sent_control_frame_[side] = true;
  return (side == kClient && starts_turn) || (has_sent_control_frame_[kClient] && has_sent_control_frame_[kServer]);
}

void OpaqueTraffic::release_first_records() {
  holds_first_records_ = false;
  for (const auto& [side, record] : std::exchange(first_records_, {})) classify(side, record);
}

void OpaqueTraffic::classify(Side side, const Record& record) {
  if (record.type != Record::kApplicationData && record.type != Record::kUnframed) return;
  if (stage_ == Stage::kHandshake) return follow_handshake(side, record);
  side == kClient ? take_from_client(record) : take_from_server(record);
}

void OpaqueTraffic::take_from_client(const Record& record) {
  if (record.size == kEncryptedAlertSize || record.size == kKeyUpdateSize || is_rest_of_handshake(record)) return;
  if (!std::exchange(is_uploading_, record.size >= kFullRecord)) release_held();
  if (alert_) pass(kServer, *std::exchange(alert_, std::nullopt));
  pass(kClient, record);
}

// What has the size of an alert was two bytes of data if the connection goes on.
void OpaqueTraffic::take_from_server(const Record& record) {
  if (alert_) {
    release_held();
    pass(kServer, *std::exchange(alert_, std::nullopt));
  }
  if (record.size == kEncryptedAlertSize) {
    alert_.emplace(record).body = {};
  } else if ((record.size != kKeyUpdateSize || held_ || turns_.has_response()) && !is_ticket(record)) {
    pass(kServer, record);
  }
}

// It ends with the client's first record. Some servers send their ticket before that, behind their Finished.
void OpaqueTraffic::follow_handshake(Side side, const Record& record) {
  if (side == kServer) {
    if (records_since_finished_ >= 0) ++records_since_finished_;
    if (has_size_of_finished(record)) records_since_finished_ = 0;
    return;
  }
  stage_ = records_since_finished_ > 0 ? Stage::kData : Stage::kBeforeTickets;
  client_records_to_finish_ = has_size_of_finished(record) ? 0 : 2;
}

// A client's certificate and its proof come before its Finished, in one record or in three.
bool OpaqueTraffic::is_rest_of_handshake(const Record& record) {
  if (client_records_to_finish_ == 0) return false;
  client_records_to_finish_ = has_size_of_finished(record) ? 0 : client_records_to_finish_ - 1;
  if (has_size_of_finished(record)) turns_.take_back_request();
  return has_size_of_finished(record);
}

// Tickets are the server's first records, and often cross the first request. There may be several of one size, one, or
// none. So the first record is held: it is a ticket if another of its size follows, or if more follows only later.
// A third of that size that comes by itself is held too, since it may be the whole response.
bool OpaqueTraffic::is_ticket(const Record& record) {
  const bool may_be_one =
      record.type != Record::kUnframed && record.size >= kSmallestTicket && record.size <= kLargestTicket;
  if (stage_ == Stage::kBeforeTickets && may_be_one) {
    if (turns_.has_request()) held_.emplace(record).body = {};
    ticket_size_ = record.size;
    stage_ = Stage::kAfterOneTicket;
    return true;
  }
  if (stage_ != Stage::kData && record.size == ticket_size_) {
    held_.reset();
    if (stage_ == Stage::kAfterTwoTickets && record.start.time > tickets_end_ && turns_.has_request())
      held_.emplace(record).body = {};
    tickets_end_ = record.end;
    stage_ = Stage::kAfterTwoTickets;
    return true;
  }
  if (held_ && record.start.time > held_->end) held_.reset();
  release_held();
  stage_ = Stage::kData;
  return false;
}

void OpaqueTraffic::release_held() {
  if (!held_) return;
  pass(kServer, *std::exchange(held_, std::nullopt));
  stage_ = Stage::kData;
}

void OpaqueTraffic::pass(Side side, const Record& record) {
  turns_.on_bytes(side, record.start, record.size_on_wire(), record.end);
}

void OpaqueTraffic::on_end(std::string_view cause, Timestamp time) {
  release_first_records();
  release_held();
  turns_.on_end(cause, time);
}

}  // namespace crosstrace::tls
