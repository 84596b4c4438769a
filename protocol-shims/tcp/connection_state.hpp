// The inside of a tcp::Connection.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <boost/beast/core/flat_buffer.hpp>

#include "crosstrace/link.hpp"
#include "crosstrace/tcp.hpp"
#include "polled_socket.hpp"
#include "tcp/received_options.hpp"
#include "tcp/sent_options.hpp"
#include "tls/session.hpp"
#include "waiting.hpp"

namespace crosstrace::tcp {

// Shared by a connection's handles and its server. Timers hold it weakly.
struct Connection::State : std::enable_shared_from_this<State> {
  struct Counts {
    std::uint64_t retransmits = 0;
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
  };

  explicit State(const asio::any_io_executor& executor) : socket(executor), watchdog(executor) {}
  ~State();

  asio::awaitable<boost::system::error_code> connect(const Endpoint& remote);
  // Takes note of the addresses of a socket that has just been connected.
  void established(const Endpoint& remote);

  // Around each wait. The watchdog is moved only if it would wake too late, so most waits cost no timer operation.
  void begin_wait();
  Result<void> end_wait(std::string_view action, boost::system::error_code code);
  void watch();
  void watch_for_close();

  // The socket's own bytes.
  boost::system::error_code receive_now(boost::beast::flat_buffer& into);
  boost::system::error_code send_now(std::string_view& bytes, std::size_t most);  // Leaves what was not sent.
  asio::awaitable<Result<void>> receive(boost::beast::flat_buffer& into);
  asio::awaitable<Result<void>> send(std::string_view bytes);

  enum class Peek { kNothing, kInput, kClosed };
  Peek peek();

  // With a TLS session.
  void pass_input_to_tls();
  asio::awaitable<Result<void>> receive_for_tls();
  asio::awaitable<Result<void>> receive_and_decrypt();
  asio::awaitable<Result<void>> encrypt_and_send(std::string_view bytes);
  Peek peek_through_tls();
  Error tls_error(tls::Session::Step step);
  // Sends a close_notify, if that can be done without waiting.
  void notify_close();

  // Of the first buffered byte in the stream, or of its TLS record.
  std::uint64_t position() const {
    if (tls) return input.size() == 0 ? tls->next_record() : tls->last_record();
    return total.received - input.size();
  }
  bool has_lent_socket() const {
    return (sent && sent->has_lent_socket()) || (received && received->has_lent_socket());
  }

  PolledSocket socket;
  Endpoint peer;
  Endpoint local;
  std::string peer_text;
  std::string local_text;
  boost::beast::flat_buffer input;
  std::size_t read_size = 4096;
  bool may_send_at_once = true;  // Once after each read, so that a loop of writes leaves the thread to others too.

  asio::steady_timer watchdog;
  std::optional<Duration> timeout;  // Without one, `deadline` stays where it is.
  SteadyClock::time_point deadline = SteadyClock::time_point::max();
  SteadyClock::time_point watchdog_wakes = SteadyClock::time_point::max();
  int waits = 0;
  bool timed_out = false;
  std::function<void()> on_close;

  std::optional<SentOptions> sent;          // If it was made by connect().
  std::optional<ReceivedOptions> received;  // If it was accepted.
  std::uint64_t request_position = 0;
  std::uint64_t requests = 0;

  std::shared_ptr<void> tls_owner;  // What the session's callbacks use.
  std::optional<tls::Session> tls;
  boost::beast::flat_buffer encrypted_input;
  bool may_notify_close = true;            // Not within a record, nor where what was relayed may have been cut.
  std::function<void()> report_handshake;  // A server's, which waits for the accept's report.

  Origin opener;                         // The end of its tcp.connect.
  std::optional<Timestamp> accepted_at;  // Until the accept has been reported.
  Counts total;
  Counts reported;
  std::string failure;  // The cause of the first fault since the last transfer.

  bool idle = false;      // Waiting for a request to start, so a shutdown may close it at once.
  bool draining = false;  // Its server is shutting down.
  std::function<void()> on_drain;
};

inline Connection::State& state_of(Connection& connection) { return *connection.state_; }

}  // namespace crosstrace::tcp
