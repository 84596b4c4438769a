// A client's connection to the backend, with TLS or without.
#pragma once

#include <memory>
#include <string_view>

#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>

#include "crosstrace/backend/access.hpp"
#include "crosstrace/value.hpp"

namespace boost::asio::ssl {
class context;  // NOLINT(readability-identifier-naming)
}

namespace crosstrace::backend {

namespace asio = boost::asio;

// Null if `access` has no certificate.
Result<std::shared_ptr<asio::ssl::context>> load_identity(const Access& access);

// Its coroutines throw when the client leaves or the time is up.
class Channel {
 public:
  explicit Channel(asio::ip::tcp::socket socket);
  ~Channel();

  asio::awaitable<void> handshake(asio::ssl::context& identity);
  // For all that follows, together.
  void set_deadline(Duration from_now);

  std::string_view buffered() const;
  void consume(std::size_t bytes);
  asio::awaitable<void> read_more();
  asio::awaitable<void> write(std::string_view head, std::string_view body = {});

  asio::ip::tcp::socket& socket();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace crosstrace::backend
