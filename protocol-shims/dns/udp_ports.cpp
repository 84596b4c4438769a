#include "dns/udp_ports.hpp"

#include <array>

#include <absl/container/flat_hash_set.h>
#include <boost/asio/as_tuple.hpp>
#include <boost/asio/ip/udp.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "socket_error.hpp"

namespace crosstrace::dns {
namespace {

constexpr Duration kUsableFor = std::chrono::seconds(1);

}  // namespace

// Between queries only its watchdog keeps it alive.
class UdpPorts::Port : public std::enable_shared_from_this<Port> {
 public:
  Port(const Route& route, PollableSocket socket)
      : socket_(route.executor, asio::ip::udp::endpoint(route.server.address, 0).protocol(), socket.release()),
        watchdog_(route.executor, std::min(kUsableFor, route.timeout)),
        retires_(watchdog_.expiry()) {}

  Result<void> start(const Route& route) {
    boost::system::error_code code;
    socket_.connect({route.server.address, route.server.port}, code);
    if (code) return socket_error("ask", route.server, code);
    watch();
    return {};
  }

  bool is_usable() const { return SteadyClock::now() < retires_; }
  // False if something that is not the answer to this query could be taken for it.
  bool can_carry(const Message& query) {
    return is_usable() && !carried_ids_.contains(query.id()) &&
           ::recv(socket_.native_handle(), nullptr, 0, MSG_DONTWAIT) < 0 && errno == EAGAIN;
  }

  void retire() { watchdog_.cancel(); }

  asio::awaitable<Result<Message>> exchange(const Route& route, const Message& query) {
    if (::send(socket_.native_handle(), query.bytes().data(), query.bytes().size(), 0) < 0)
      co_return socket_error("ask", route.server, errno);
    carried_ids_.insert(query.id());
    deadline_ = SteadyClock::now() + route.timeout;
    // Strays are passed over.
    while (socket_.is_open()) {
      const auto [code, size] =
          co_await socket_.async_receive(asio::buffer(*buffer_), asio::as_tuple(asio::use_awaitable));
      if (code == asio::error::operation_aborted) break;
      if (code) co_return socket_error("ask", route.server, code);
      auto response = Message::parse(std::string(buffer_->data(), size));
      if (!response || !response->answers_query(query)) continue;
      deadline_ = {};
      co_return *std::move(response);
    }
    co_return socket_error("ask", route.server, ETIMEDOUT);
  }

 private:
  using Buffer = std::array<char, Message::kMaxSize>;

  // It first wakes when the port retires, and no query's deadline is earlier than that.
  void watch() {
    watchdog_.async_wait([self = shared_from_this()](boost::system::error_code code) {
      if (code || SteadyClock::now() >= self->deadline_) return void(self->socket_.close(code));
      self->watchdog_.expires_at(self->deadline_);
      self->watch();
    });
  }

  asio::ip::udp::socket socket_;
  asio::steady_timer watchdog_;
  SteadyClock::time_point retires_;
  SteadyClock::time_point deadline_;  // In the past unless a query waits.
  absl::flat_hash_set<std::uint16_t> carried_ids_;
  std::unique_ptr<Buffer> buffer_ = std::make_unique_for_overwrite<Buffer>();
};

asio::awaitable<Result<Message>> UdpPorts::exchange(const Route& route, const Message& query) {
  // The IP option is a socket's.
  std::shared_ptr<Port> port = route.ip_option ? nullptr : take_idle(query);
  if (!port) {
    auto socket = co_await open_udp_socket(route);
    if (!socket) co_return socket.error();
    port = std::make_shared<Port>(route, *std::move(socket));
    if (const auto started = port->start(route); !started) co_return started.error();
  }
  Result<Message> response = co_await port->exchange(route, query);
  if (response && !route.ip_option && port->is_usable()) {
    idle_.push_back(port);
  } else {
    port->retire();
  }
  co_return response;
}

// Only one is tried, so that a client which repeats its ID does not empty the pool.
std::shared_ptr<UdpPorts::Port> UdpPorts::take_idle(const Message& query) {
  std::shared_ptr<Port> port;
  for (; !port && !idle_.empty(); idle_.pop_back()) port = idle_.back().lock();
  if (!port || port->can_carry(query)) return port;
  port->retire();
  return nullptr;
}

}  // namespace crosstrace::dns
