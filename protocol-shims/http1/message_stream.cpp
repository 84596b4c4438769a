#include "http1/message_stream.hpp"

#include <iterator>

#include <fmt/format.h>

namespace crosstrace::http1 {

asio::awaitable<Result<void>> MessageReader::read_head() {
  std::string no_body;
  while (true) {
    received_anything_ |= !connection_->buffered().empty();
    if (auto taken = take_body(no_body); !taken || message().head_complete) co_return taken;
    if (auto filled = co_await connection_->fill(); !filled) co_return filled;
  }
}

Result<void> MessageReader::take_body(std::string& body) {
  const std::size_t before = body.size();
  const Result<std::size_t> used = decoder_->feed(connection_->buffered(), body);
  if (!used) return used.error();
  connection_->consume(*used);
  body_bytes_ += body.size() - before;
  return {};
}

asio::awaitable<Result<void>> MessageReader::read_body(std::string& body) {
  const Result<void> filled = co_await connection_->fill();
  if (filled) co_return take_body(body);
  co_return filled.error().cause == "closed" ? decoder_->feed_end() : filled;
}

void MessageWriter::put_head(Head& head, Framing framing) {
  framing_ = framing;
  head.headers.remove("transfer-encoding");
  if (framing.kind != Framing::kNoBody) head.headers.remove("content-length");
  if (framing.kind == Framing::kLength) head.headers.add("Content-Length", std::to_string(framing.length));
  if (framing.kind == Framing::kChunked) head.headers.add("Transfer-Encoding", "chunked");

  if (head.method.empty()) {
    fmt::format_to(std::back_inserter(pending_), "HTTP/1.1 {:03} {}\r\n", head.status, head.reason);
  } else {
    fmt::format_to(std::back_inserter(pending_), "{} {} HTTP/1.1\r\n", head.method, head.target);
  }
  put_fields(head.headers);
}

void MessageWriter::put_body(std::string_view piece) {
  if (piece.empty() || framing_.kind == Framing::kNoBody) return;
  body_bytes_ += piece.size();
  if (framing_.kind == Framing::kChunked) {
    fmt::format_to(std::back_inserter(pending_), "{:x}\r\n", piece.size());
    pending_.append(piece).append("\r\n");
  } else {
    pending_.append(piece);
  }
}

void MessageWriter::put_end(const http::Headers& trailers) {
  ended_ = true;
  if (framing_.kind != Framing::kChunked) return;
  pending_.append("0\r\n");
  put_fields(trailers);
}

void MessageWriter::put_fields(const http::Headers& headers) {
  for (const auto& [name, value] : headers.fields()) pending_.append(name).append(": ").append(value).append("\r\n");
  pending_.append("\r\n");
}

asio::awaitable<Result<void>> MessageWriter::flush() {
  Result<void> written = co_await connection_.write(pending_);
  if (written) pending_.clear();
  co_return written;
}

}  // namespace crosstrace::http1
