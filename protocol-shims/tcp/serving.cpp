#include "tcp/serving.hpp"

#include "tcp/connection_state.hpp"

namespace crosstrace::tcp {
namespace {

constexpr auto kLingerLimit = std::chrono::seconds(5);

}  // namespace

Connection second_handle(Connection& connection) { return Connection(state_of(connection).shared_from_this()); }

void on_drain(Connection& connection, std::function<void()> callback) {
  state_of(connection).on_drain = std::move(callback);
}

bool fill_now(Connection& connection) {
  using Peek = Connection::State::Peek;
  Connection::State& state = state_of(connection);
  if (const Peek found = state.peek(); found != Peek::kInput) return found == Peek::kNothing;
  if (state.tls) return state.tls->read(state.input) == tls::Session::kDone;
  boost::system::error_code code;
  const std::size_t size = state.socket.read_some(state.input.prepare(state.read_size), code);
  state.input.commit(size);
  state.total.received += size;
  return !code;
}

asio::awaitable<void> close_gently(Connection& connection) {
  connection.shutdown_send();
  connection.set_deadline(kLingerLimit);
  for (Result<void> filled; filled; filled = co_await connection.fill())
    connection.consume(connection.buffered().size());
}

}  // namespace crosstrace::tcp
