#include "dns/datagram_socket.hpp"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "crosstrace/dns_message.hpp"
#include "socket_error.hpp"

namespace crosstrace::dns {
namespace {

constexpr int kReceiveBufferBytes = 4 << 20;  // For bursts. The kernel grants as much of it as it may.

msghdr describe(DatagramSocket::ReturnPath& path, std::size_t name_size, iovec& data) {
  return {.msg_name = path.client.data(),
          .msg_namelen = static_cast<socklen_t>(name_size),
          .msg_iov = &data,
          .msg_iovlen = 1,
          .msg_control = path.destination.data(),
          .msg_controllen = path.destination_size};
}

}  // namespace

Result<void> DatagramSocket::bind(const Endpoint& local) {
  const asio::ip::udp::endpoint endpoint(local.address, local.port);
  boost::system::error_code code;
  socket_.close(code);
  socket_.open(endpoint.protocol(), code);
  if (!code) socket_.set_option(asio::socket_base::receive_buffer_size(kReceiveBufferBytes), code);
  if (!code) socket_.bind(endpoint, code);
  if (code) return socket_error("listen on", local, code);

  const int on = 1;
  const bool v4 = local.address.is_v4();
  if (local.address.is_unspecified() && ::setsockopt(socket_.native_handle(), v4 ? IPPROTO_IP : int{IPPROTO_IPV6},
                                                     v4 ? IP_PKTINFO : IPV6_RECVPKTINFO, &on, sizeof on) != 0) {
    return socket_error("listen on", local, errno);
  }
  return {};
}

void DatagramSocket::stop_waiting() { socket_.cancel(); }

asio::awaitable<void> DatagramSocket::wait() {
  co_await socket_.async_wait(asio::socket_base::wait_read, asio::as_tuple(asio::use_awaitable));
}

std::optional<DatagramSocket::Datagram> DatagramSocket::receive() {
  std::array<char, Message::kMaxSize> buffer;
  iovec data{buffer.data(), buffer.size()};
  ReturnPath path;
  path.destination_size = path.destination.size();
  msghdr header = describe(path, path.client.capacity(), data);
  const ssize_t size = ::recvmsg(socket_.native_handle(), &header, MSG_DONTWAIT);
  if (size < 0) return std::nullopt;
  path.destination_size = header.msg_controllen;
  return Datagram{std::string(buffer.data(), size), path};
}

void DatagramSocket::send(std::string_view bytes, ReturnPath path) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  const msghdr header = describe(path, path.client.size(), data);
  ::sendmsg(socket_.native_handle(), &header, MSG_DONTWAIT);
}

}  // namespace crosstrace::dns
