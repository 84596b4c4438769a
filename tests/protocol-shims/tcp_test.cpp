// How connections wait.

#include "crosstrace/tcp.hpp"

#include <sys/socket.h>

#include <atomic>
#include <thread>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <gmock/gmock.h>

#include "support/event_loop.hpp"
#include "support/events.hpp"
#include "support/sockets.hpp"

namespace crosstrace::test {
namespace {

using namespace std::chrono_literals;

Endpoint loopback(std::uint16_t port) { return must(parse_endpoint("127.0.0.1:" + std::to_string(port))); }

// All that comes, and why no more does.
asio::awaitable<std::string> read_all(tcp::Connection& connection) {
  Result<void> filled;
  while (filled) filled = co_await connection.fill();
  co_return std::string(connection.buffered()) + ' ' + filled.error().cause;
}

class Connected : public testing::Test {
 protected:
  asio::io_context io;
  Socket listener = Socket::listen();
  tcp::Connection connection =
      must(run_until_done(io, tcp::connect(io.get_executor(), loopback(listener.port()), 60s)));
  Socket peer = listener.accept();
};

TEST_F(Connected, ReadsAnEndThatCameWithTheLastBytes) {
  peer.send("last");
  peer.close();
  EXPECT_EQ(run_until_done(io, read_all(connection)), "last closed");
}

TEST_F(Connected, ReadsOnPastUrgentData) {
  peer.send("before");
  peer.send("!", MSG_OOB);
  peer.send("after");
  while (connection.buffered().size() < 11) must(run_until_done(io, connection.fill()));
  EXPECT_EQ(connection.buffered(), "beforeafter");
}

TEST_F(Connected, ReadsAllOfMoreThanOneReadTakes) {
  const std::string bytes(30'000, 'x');
  peer.send(bytes);
  while (connection.buffered().size() < bytes.size()) must(run_until_done(io, connection.fill()));
  EXPECT_TRUE(connection.buffered() == bytes);
}

TEST_F(Connected, EndsAReadThatIsCancelledAndThenLetsTheLoopEnd) {
  asio::cancellation_signal signal;
  std::string cause;
  asio::co_spawn(io, connection.fill(),
                 asio::bind_cancellation_slot(signal.slot(), [&](const std::exception_ptr&, const Result<void>& read) {
                   cause = read.error().cause;
                   connection.cancel();
                 }));
  io.poll();
  EXPECT_EQ(cause, "");
  signal.emit(asio::cancellation_type::terminal);
  io.run();
  EXPECT_EQ(cause, "cancelled");

  peer.send("later");
  must(run_until_done(io, connection.fill()));
  EXPECT_EQ(connection.buffered(), "later");
}

TEST_F(Connected, KeepsNoLoopRunningOnceItIsAborted) {
  connection.cancel();
  connection.abort();
  connection.on_close([] { ADD_FAILURE(); });
  io.restart();
  io.poll();
  EXPECT_TRUE(io.stopped());
}

TEST_F(Connected, RefusesASecondReadAndGoesOnWithTheFirst) {
  std::string first;
  asio::co_spawn(io, read_all(connection), [&](const std::exception_ptr&, const std::string& all) { first = all; });
  io.poll();
  EXPECT_EQ(run_until_done(io, read_all(connection)), " cancelled");
  peer.close();
  while (first.empty()) io.run_one();
  EXPECT_EQ(first, " closed");
}

asio::awaitable<int> write_until_other_work_has_run(asio::io_context& io, tcp::Connection& connection, bool& has_run) {
  asio::post(io, [&has_run] { has_run = true; });
  int writes = 0;
  for (; !has_run && writes < 1000; ++writes) must(co_await connection.write("x"));
  co_return writes;
}

TEST_F(Connected, LeavesTheThreadToOthersInALoopOfWrites) {
  bool has_run = false;
  EXPECT_LE(run_until_done(io, write_until_other_work_has_run(io, connection, has_run)), 2);
}

asio::awaitable<void> echo(tcp::Connection& connection) {
  while (true) {
    const Result<void> filled = co_await connection.fill();
    if (!filled) co_return;
    const std::string bytes(connection.buffered());
    connection.consume(bytes.size());
    if (const auto written = co_await connection.write(bytes); !written) co_return;
  }
}

TEST(Connections, CloseWhenTheirLoopIsDestroyedWhileTheyWait) {
  auto io = std::make_unique<asio::io_context>();
  bool is_served = false;
  const auto serve = [&](tcp::Connection& connection) {
    is_served = true;
    return echo(connection);
  };
  Socket client = Socket::connect(must(tcp::listen(io->get_executor(), loopback(0), serve))->local().port);
  while (!is_served) io->run_one();
  io.reset();
  EXPECT_EQ(client.read_to_end(), "");
}

asio::awaitable<void> ask_often(Endpoint server, std::atomic<int>& answers) {
  tcp::Connection connection = must(co_await tcp::connect(co_await asio::this_coro::executor, server, 60s));
  for (int i = 0; i < 200; ++i) {
    must(co_await connection.write("a"));
    must(co_await connection.fill());
    answers += connection.buffered() == "a" ? 1 : 0;
    connection.consume(1);
  }
}

TEST(Connections, OnStrandsShareALoopWithSeveralThreads) {
  asio::io_context servers;
  const ServicePtr service = must(tcp::listen(servers.get_executor(), loopback(0), echo));
  const std::jthread serving([&] { servers.run(); });

  asio::io_context io;
  std::atomic<int> answers = 0;
  for (int i = 0; i < 16; ++i) spawn(asio::make_strand(io), ask_often(service->local(), answers));
  {
    const std::jthread second([&] { io.run(); });
    const std::jthread third([&] { io.run(); });
    io.run();
  }
  servers.stop();
  EXPECT_EQ(answers, 16 * 200);
}

}  // namespace
}  // namespace crosstrace::test
