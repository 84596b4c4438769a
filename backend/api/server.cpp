#include <csignal>
#include <list>
#include <map>
#include <utility>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <fmt/core.h>

#include "api/content_coding.hpp"
#include "api/http2_session.hpp"
#include "api/routes.hpp"
#include "crosstrace/backend/api.hpp"
#include "crosstrace/internal/text.hpp"

namespace crosstrace::backend {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::use_awaitable;
using asio::ip::tcp;

constexpr auto kTimeout = std::chrono::seconds(120);  // For a request to arrive, and for a reply to leave.
constexpr auto kProgressInterval = std::chrono::milliseconds(100);  // A process may stop being waited for at any time.
constexpr auto kLingerLimit = std::chrono::seconds(2);
constexpr std::uint32_t kMaxHeadBytes = 256 << 10;  // Room for a whole query in the URL.
constexpr std::size_t kReadSize = 64 << 10;
// Writers mostly wait for the disk, and share its syncs. A question uses every core by itself.
constexpr std::size_t kWriterThreads = 4;
constexpr std::size_t kQuestionThreads = 4;

asio::awaitable<void> send(beast::tcp_stream& stream, const ApiReply& reply, bool with_body, bool keep_alive) {
  std::string head = fmt::format("HTTP/1.1 {} {}\r\n", reply.status,
                                 std::string_view(http::obsolete_reason(http::int_to_status(reply.status))));
  for (const auto& [name, value] : reply.headers()) head += fmt::format("{}: {}\r\n", name, value);
  head += keep_alive ? "connection: keep-alive\r\n\r\n" : "connection: close\r\n\r\n";
  const std::array<asio::const_buffer, 2> buffers{asio::buffer(head),
                                                  asio::buffer(reply.body, with_body ? reply.body.size() : 0)};
  stream.expires_after(kTimeout);
  co_await asio::async_write(stream, buffers, use_awaitable);
}

std::string_view text_of(const beast::flat_buffer& buffer) {
  return {static_cast<const char*>(buffer.data().data()), buffer.size()};
}

asio::awaitable<void> read_more(beast::tcp_stream& stream, beast::flat_buffer& buffer) {
  const std::size_t size = co_await stream.async_read_some(buffer.prepare(kReadSize), use_awaitable);
  buffer.commit(size);
}

// One thread does the I/O. Requests run on pools, one for writes and one for questions, so neither starves the other.
class Server {
 public:
  Server(Store& store, const ServerOptions& options)
      : options_(options),
        budget_{options.limits, true, &stopping_},
        live_(options.directory / "live-queries.json", options.limits, std::bind_front(&Server::wake, this)),
        intake_(store, options, [this] { wake(LiveChange::kAdvice); }),
        services_{store, live_, intake_, options.read_file, budget_} {}

  Result<void> run() {
    if (auto restored = live_.restore(options_.warn); !restored) return restored;
    if (auto restored = intake_.restore(); !restored) return restored;
    if (auto changed = options_.sampling.empty() ? Result<void>() : intake_.change(options_.sampling); !changed)
      return changed;
    const tcp::endpoint endpoint(options_.address, options_.port);
    beast::error_code error;
    acceptor_.open(endpoint.protocol(), error);
    if (!error) acceptor_.set_option(tcp::acceptor::reuse_address(true), error);
    if (!error) acceptor_.bind(endpoint, error);
    if (!error) acceptor_.listen(tcp::acceptor::max_listen_connections, error);
    if (error) return Error{lower_case(error.message()), kCannotListen};

    asio::signal_set signals(io_, SIGINT, SIGTERM);
    signals.async_wait([this](beast::error_code /*error*/, int /*signal*/) { io_.stop(); });
    asio::co_spawn(io_, accept_all(), asio::detached);
    options_.on_listening(acceptor_.local_endpoint().port());
    io_.run();

    // A batch that is stored now goes unacknowledged, so it is sent again, which changes nothing.
    stopping_ = true;
    for (asio::thread_pool* const pool : {&writers_, &questions_}) {
      pool->stop();
      pool->join();
    }
    return {};
  }

 private:
  asio::awaitable<void> accept_all() {
    asio::steady_timer pause(io_);
    while (true) {
      try {
        tcp::socket socket = co_await acceptor_.async_accept(use_awaitable);
        socket.set_option(tcp::no_delay(true));
        asio::co_spawn(io_, serve_connection(beast::tcp_stream(std::move(socket))), asio::detached);
        continue;
      } catch (const boost::system::system_error&) {
        pause.expires_after(std::chrono::milliseconds(50));  // Out of descriptors, most likely.
      }
      co_await pause.async_wait(use_awaitable);
    }
  }

  // Ends by an exception when the client leaves.
  asio::awaitable<void> serve_connection(beast::tcp_stream stream) {
    beast::flat_buffer buffer;
    buffer.reserve(kReadSize);
    constexpr std::string_view kHttp2Start = "PRI ";
    stream.expires_after(kTimeout);
    while (buffer.size() < kHttp2Start.size()) co_await read_more(stream, buffer);
    if (text_of(buffer).starts_with(kHttp2Start)) co_return co_await serve_http2(stream, buffer);

    std::optional<ApiReply> refusal;
    try {
      for (bool more = true; more;) more = co_await serve_request(stream, buffer);
      co_return;
    } catch (const boost::system::system_error& failure) {
      refusal = refusal_for(failure.code());
    }
    if (!refusal) co_return;
    co_await send(stream, *refusal, true, false);
    // Closing with unread input would reset the connection before the client has read why.
    stream.socket().shutdown(tcp::socket::shutdown_send);
    stream.expires_after(kLingerLimit);
    while (true) co_await stream.async_read_some(buffer.prepare(kReadSize), use_awaitable);
  }

  std::optional<ApiReply> refusal_for(beast::error_code error) const {
    if (error == http::error::body_limit) return error_reply(413, body_too_big(options_.limits.batch_bytes).message);
    if (error == http::error::header_limit)
      return error_reply(431, fmt::format("the headers are over the limit of {} bytes", kMaxHeadBytes));
    if (error.category() != make_error_code(http::error::end_of_stream).category() ||
        error == http::error::end_of_stream)
      return std::nullopt;
    return error_reply(400, "the HTTP request is malformed: " + error.message());
  }

  asio::awaitable<bool> serve_request(beast::tcp_stream& stream, beast::flat_buffer& buffer) {
    http::request_parser<http::string_body> parser;
    parser.header_limit(kMaxHeadBytes);
    parser.body_limit(options_.limits.batch_bytes);
    stream.expires_after(kTimeout);
    co_await http::async_read_header(stream, buffer, parser, use_awaitable);
    if (equal_ignoring_case(parser.get()[http::field::expect], "100-continue")) {
      constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
      co_await asio::async_write(stream, asio::buffer(kContinue), use_awaitable);
    }
    if (!parser.is_done()) co_await http::async_read(stream, buffer, parser, use_awaitable);

    const auto& message = parser.get();
    const bool head_only = message.method() == http::verb::head;
    const ApiRequest request{head_only ? "GET" : message.method_string(), message.target(), message.body(),
                             message[http::field::content_type], message[http::field::content_encoding]};
    ApiReply reply = co_await answer(request, stream.socket());
    if (!reply.trailers.empty()) reply = error_reply(505, "gRPC takes HTTP/2");
    co_await send(stream, reply, !head_only, message.keep_alive());
    co_return message.keep_alive();
  }

  // A connection's requests are answered one after another, which is its client's back-pressure.
  asio::awaitable<void> serve_http2(beast::tcp_stream& stream, beast::flat_buffer& buffer) {
    for (Http2Session session(options_.limits.batch_bytes); true;) {
      session.receive(text_of(buffer));
      buffer.clear();
      while (const auto request = session.take_request()) {
        const ApiRequest view = request->view();
        ApiReply reply = co_await answer(view, stream.socket());
        session.respond(request->stream, std::move(reply));
      }
      const std::string output = session.take_output();
      stream.expires_after(kTimeout);
      co_await asio::async_write(stream, asio::buffer(output), use_awaitable);
      if (session.is_over()) co_return;
      co_await read_more(stream, buffer);
    }
  }

  asio::awaitable<ApiReply> answer(const ApiRequest& request, tcp::socket& client) {
    asio::thread_pool& pool = is_question(request) ? questions_ : writers_;
    ApiReply reply = co_await asio::co_spawn(pool, handle(request), use_awaitable);
    if (reply.delay) {
      co_await wait_out(*reply.delay, client);
      reply.body = co_await asio::co_spawn(pool, body_after(*reply.delay), use_awaitable);
    }
    co_return reply;
  }

  asio::awaitable<void> wait_out(const Delay& delay, tcp::socket& client) {
    if (delay.on_hang_up) {
      client.async_wait(tcp::socket::wait_read, [hang_up = delay.on_hang_up](beast::error_code error) {
        if (!error) hang_up();
      });
    }
    const auto deadline = LiveClock::now() + delay.longest;
    const Duration interval = delay.awaited == LiveChange::kProgress ? kProgressInterval : delay.longest;
    std::list<asio::steady_timer>& waiting = waiting_[delay.awaited];
    const auto timer = waiting.emplace(waiting.end(), io_);
    while (LiveClock::now() < deadline && !delay.is_ready()) {
      timer->expires_at(std::min(deadline, LiveClock::now() + interval));
      co_await timer->async_wait(asio::as_tuple(use_awaitable));
    }
    waiting.erase(timer);
    client.cancel();
  }

  static asio::awaitable<std::string> body_after(const Delay& delay) { co_return delay.body(); }

  // From any thread.
  void wake(LiveChange change) {
    asio::post(io_, [this, change] {
      for (asio::steady_timer& timer : waiting_[change]) timer.cancel();
    });
  }

  asio::awaitable<ApiReply> handle(ApiRequest request) {
    ApiReply reply;
    try {
      reply = route(request, services_);
    } catch (const std::exception& failure) {
      reply = error_reply(500, failure.what());
    }
    if (reply.status >= 500 ||
        (reply.status >= 400 && (request.target == "/v1/reports" || request.target == "/v1/advice"))) {
      options_.warn(fmt::format("answered {} to {:.20} {:.80}: {}", reply.status, request.method, request.target,
                                reply.body.substr(0, reply.body.size() - 1)));
    }
    co_return reply;
  }

  const ServerOptions& options_;
  std::atomic<bool> stopping_ = false;
  Budget budget_;
  LiveQueries live_;
  Intake intake_;
  const Services services_;
  // The pools go first when the server is destroyed: what waits in them holds sockets of `io_`.
  asio::io_context io_;
  tcp::acceptor acceptor_{io_};
  std::map<LiveChange, std::list<asio::steady_timer>> waiting_;
  asio::thread_pool writers_{kWriterThreads};
  asio::thread_pool questions_{kQuestionThreads};
};

}  // namespace

Result<void> serve(Store& store, const ServerOptions& options) { return Server(store, options).run(); }

}  // namespace crosstrace::backend
