// What a connection does in place of reading and writing its socket, once it has a TLS session.

#include <fmt/core.h>

#include "socket_error.hpp"
#include "tcp/connection_state.hpp"

namespace crosstrace::tcp {
namespace {

using tls::Session;

constexpr std::size_t kEncryptedAtOnce = 64 << 10;

}  // namespace

Error Connection::State::tls_error(Session::Step step) {
  if (step == Session::kClosed) return socket_error("read from", peer, boost::system::error_code(asio::error::eof));
  if (failure.empty()) failure = tls->failure();
  return {fmt::format("TLS with {} failed: {}", to_string(peer), tls->failure()), tls->failure()};
}

void Connection::State::pass_input_to_tls() {
  tls->add_input({static_cast<const char*>(encrypted_input.data().data()), encrypted_input.size()});
  encrypted_input.clear();
}

asio::awaitable<Result<void>> Connection::State::receive_for_tls() {
  Result<void> read = co_await receive(encrypted_input);
  pass_input_to_tls();
  co_return read;
}

asio::awaitable<Result<void>> Connection::State::receive_and_decrypt() {
  while (true) {
    const Session::Step step = tls->read(input);
    if (step == Session::kDone) co_return Result<void>();
    if (step != Session::kNeedsInput) co_return tls_error(step);
    if (auto read = co_await receive_for_tls(); !read) co_return read;
  }
}

asio::awaitable<Result<void>> Connection::State::encrypt_and_send(std::string_view bytes) {
  Result<void> written;
  while (written && !bytes.empty()) {
    const std::string_view piece = bytes.substr(0, kEncryptedAtOnce);
    bytes.remove_prefix(piece.size());
    if (const Session::Step step = tls->write(piece); step != Session::kDone) co_return tls_error(step);
    const std::string records = tls->take_output();
    may_notify_close = false;
    written = co_await send(records);
    may_notify_close = static_cast<bool>(written);
  }
  co_return written;
}

Connection::State::Peek Connection::State::peek_through_tls() {
  for (; true; pass_input_to_tls()) {
    if (const Session::Step step = tls->peek(); step != Session::kNeedsInput)
      return step == Session::kDone ? Peek::kInput : Peek::kClosed;
    if (const auto code = receive_now(encrypted_input))
      return code == asio::error::would_block ? Peek::kNothing : Peek::kClosed;
  }
}

void Connection::State::notify_close() {
  if (!tls || !may_notify_close || !socket.is_open()) return;
  tls->close();
  if (const std::string alert = tls->take_output(); !alert.empty())
    ::send(socket.descriptor(), alert.data(), alert.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace crosstrace::tcp
