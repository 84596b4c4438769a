#include "tcp/relay.hpp"

#include "waiting.hpp"

namespace crosstrace::tcp {
namespace {

constexpr auto kIdleLimit = std::chrono::hours(1);

asio::awaitable<void> copy(Connection& from, Connection& to) {
  Result<void> moved;
  while (moved) {
    moved = co_await to.write(from.buffered());
    from.consume(from.buffered().size());
    if (moved) moved = co_await from.fill();
  }
  if (moved.error().cause == "closed") {
    to.shutdown_send();
  } else {
    from.abort();
    to.abort();
  }
}

}  // namespace

asio::awaitable<void> relay(Connection& client, Connection& upstream) {
  const Transfer transfer(upstream);
  client.set_timeout(kIdleLimit);
  upstream.set_timeout(kIdleLimit);
  co_await run_both(copy(client, upstream), copy(upstream, client));
}

}  // namespace crosstrace::tcp
