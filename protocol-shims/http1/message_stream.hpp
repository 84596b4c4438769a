// One HTTP/1.x message on its way into or out of a connection, piece by piece.
#pragma once

#include "crosstrace/tcp.hpp"
#include "http1/decoder.hpp"

namespace crosstrace::http1 {

class MessageReader {
 public:
  MessageReader(tcp::Connection& connection, Decoder::Kind kind)
      : connection_(&connection), decoder_(Decoder::create(kind)) {}

  asio::awaitable<Result<void>> read_head();

  // Adds to `body` what has already arrived of it.
  Result<void> take_body(std::string& body);
  // Waits for more to arrive first.
  asio::awaitable<Result<void>> read_body(std::string& body);

  Decoder::Message& message() { return decoder_->message; }
  Head& head() { return decoder_->message.head; }
  bool complete() const { return decoder_->message.complete; }
  bool received_anything() const { return received_anything_; }
  std::uint64_t body_bytes() const { return body_bytes_; }

 private:
  tcp::Connection* connection_;
  std::unique_ptr<Decoder> decoder_;
  bool received_anything_ = false;
  std::uint64_t body_bytes_ = 0;
};

// Gathers output until flush(), so that a small message leaves in one segment.
class MessageWriter {
 public:
  explicit MessageWriter(tcp::Connection& connection) : connection_(connection) {}

  // Sets the headers that `framing` implies.
  void put_head(Head& head, Framing framing);
  void put_body(std::string_view piece);
  void put_end(const http::Headers& trailers = {});
  asio::awaitable<Result<void>> flush();

  // Whether the whole message has been written.
  bool complete() const { return ended_ && pending_.empty(); }
  std::uint64_t body_bytes() const { return body_bytes_; }

 private:
  void put_fields(const http::Headers& headers);

  tcp::Connection& connection_;
  std::string pending_;
  Framing framing_;
  bool ended_ = false;
  std::uint64_t body_bytes_ = 0;
};

}  // namespace crosstrace::http1
