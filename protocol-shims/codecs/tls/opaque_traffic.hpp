// Finds the exchanges of a TLS connection without its keys. By their sizes and order it leaves out the records that are
// no application data, which version 1.3 disguises as that, and gives the rest to Turns.
#pragma once

#include <vector>

#include "codecs/tls/handshake_observer.hpp"
#include "codecs/turns.hpp"

namespace crosstrace::tls {

class OpaqueTraffic {
 public:
  // The hellos are those that were seen, if any.
  OpaqueTraffic(codecs::Listener& listener, const Hello* client, const Hello* server);

  // For each that is encrypted, from the server's hello on.
  void on_record(codecs::Side side, const Record& record);
  void on_end(std::string_view cause, Timestamp time);

 private:
  enum class Stage { kHandshake, kBeforeTickets, kAfterOneTicket, kAfterTwoTickets, kData };

  bool shows_http2(codecs::Side side, const Record& record);
  void release_first_records();
  void classify(codecs::Side side, const Record& record);
  void take_from_client(const Record& record);
  void take_from_server(const Record& record);
  void follow_handshake(codecs::Side side, const Record& record);
  bool is_rest_of_handshake(const Record& record);
  bool is_ticket(const Record& record);
  void release_held();
  void pass(codecs::Side side, const Record& record);

  codecs::Turns turns_;
  Stage stage_ = Stage::kData;
  bool may_be_http2_ = true;
  std::array<bool, 2> has_sent_control_frame_{};
  codecs::Side last_sender_ = codecs::kClient;
  bool holds_first_records_ = false;  // Until they have shown whether it is.
  std::vector<std::pair<codecs::Side, Record>> first_records_;

  int records_since_finished_ = -1;   // Of the server's handshake. Negative until one has had that message's size.
  int client_records_to_finish_ = 0;  // At most so many more are of its handshake.
  std::optional<Record> held_;        // One of the server's that may be a ticket, without its body.
  std::optional<Record> alert_;       // The server's last, if it has the size of one.
  std::uint64_t ticket_size_ = 0;
  Timestamp tickets_end_;
  bool is_uploading_ = false;
};

}  // namespace crosstrace::tls
