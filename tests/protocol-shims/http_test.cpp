#include "crosstrace/http.hpp"

#include <thread>

#include <gmock/gmock.h>

#include "support/event_loop.hpp"
#include "support/events.hpp"
#include "support/programs.hpp"
#include "support/sockets.hpp"

namespace crosstrace::test {
namespace {

using testing::HasSubstr;
using testing::Not;

asio::awaitable<http::Response> echo(const http::Request& request) {
  if (request.target == "/throw") throw std::runtime_error("no");
  Context& context = current_context();
  if (!context.baggage.empty()) context.baggage.pack({2, context.latest.event, "back"});
  http::Response response{.body = request.body};
  response.headers.add("Seen",
                       request.method + ' ' + request.target + ' ' + std::string(request.headers.get("authorization")));
  co_return response;
}

class Fetching : public testing::Test {
 protected:
  std::string serve(const std::string& address = "127.0.0.1:0", const http::Options& options = {}) {
    return to_string(must(http::listen(io.get_executor(), must(parse_endpoint(address)), echo, options))->local());
  }

  Result<http::Response> fetch(const http::Request& request) { return run_until_done(io, client.fetch(request)); }

  Recording recording;
  asio::io_context io;
  http::Client client{io.get_executor(), {.resolver = {.servers = {must(parse_endpoint("127.0.0.1:9"))}}}};
};

TEST_F(Fetching, ReportsBothSidesOverEitherFamily) {
  const std::string body(3'000'000, 'x');
  for (const char* const address : {"127.0.0.1:0", "[::1]:0"}) {
    EXPECT_TRUE(must(fetch({.method = "PUT", .target = "http://" + serve(address) + "/file", .body = body})).body ==
                body);
  }
  const Traces traces = recording.finish();
  EXPECT_EQ(
      traces.rows("From s In http.server Join c In http.client On c -> s Where c.authority == s.authority "
                  "Select s.method, s.path, s.version, s.status, c.peer, s.peer, c.requestBytes, s.responseBytes"),
      R"([["PUT", "/file", "1.1", 200, "127.0.0.1", "127.0.0.1", 3000000, 3000000], ["PUT", "/file", "1.1", 200, "::1", "::1", 3000000, 3000000]])");
  EXPECT_EQ(traces.rows("From t In tcp.transfer Where t.rtt > 0 And t.bytesSent > 3000000 And t.bytesReceived > "
                        "3000000 And t.retransmits >= 0 Select COUNT"),
            "[[4]]");
  EXPECT_EQ(
      traces.rows("From a In tcp.accept Join c In tcp.connect On c -> a Where a.peerPort == c.localPort Select COUNT"),
      "[[2]]");
}

TEST_F(Fetching, KeepsTheConnectionAndGivesEachRequestItsOwnTask) {
  const std::string url = "http://" + serve();
  for (const char* const method : {"GET", "HEAD", "POST"})
    EXPECT_EQ(must(fetch({.method = method, .target = url, .body = "abc"})).status, 200);
  const Traces traces = recording.finish();
  EXPECT_EQ(traces.tasks(), 3U);
  EXPECT_EQ(traces.rows("From e In tcp.connect, tcp.accept Select COUNT"), "[[2]]");
  EXPECT_EQ(traces.rows("From c In http.client Select c.responseBytes"), "[[3], [0], [3]]");
}

asio::awaitable<Baggage> fetch_with_baggage(http::Client& client, http::Request request) {
  current_context() = new_task();
  current_context().baggage.pack({1, {1}, "there"});
  const auto response = co_await client.fetch(std::move(request));
  co_return current_context().baggage;
}

TEST_F(Fetching, BringsTheServersBaggageBack) {
  EXPECT_EQ(run_until_done(io, fetch_with_baggage(client, {.target = "http://" + serve()})).tuples().size(), 2U);
}

TEST_F(Fetching, SendsCredentialsAndQueryStringsButRecordsNeither) {
  const http::Response response = must(fetch({.target = "http://user:secret@" + serve() + "/a?key=secret#secret"}));
  EXPECT_EQ(response.headers.get("seen"), "GET /a?key=secret Basic dXNlcjpzZWNyZXQ=");
  const std::string recorded = recording.finish().rows("From e In http.* Select e.url, e.authority, e.path");
  EXPECT_THAT(recorded, HasSubstr("/a?***"));
  EXPECT_THAT(recorded, Not(HasSubstr("secret")));
}

TEST_F(Fetching, NamesTheLayerThatFailed) {
  EXPECT_EQ(fetch({.target = "http://localhost:" + std::to_string(free_port())}).error().cause, "refused");
  EXPECT_EQ(must(fetch({.target = "http://" + serve() + "/throw"})).status, 500);
  EXPECT_EQ(recording.finish().rows("From e In * Where e.error != null Select e.name, e.error"),
            R"([["http.fetch", "refused"], ["tcp.connect", "refused"], ["tcp.connect", "refused"], )"
            R"(["http.fetch", "status 500"], ["http.client", "status 500"], ["http.server", "exception"]])");
}

TEST_F(Fetching, RefusesWhatWouldBreakOutOfTheRequest) {
  const std::string url = "http://" + serve();
  EXPECT_FALSE(fetch({.target = url + "/a HTTP/1.1\r\nEvil: 1"}));
  EXPECT_FALSE(fetch({.method = "GET / HTTP/1.1\r\n", .target = url}));
  http::Request request{.target = url};
  request.headers.add("X", "a\r\nAuthorization: evil");
  EXPECT_EQ(must(fetch(request)).headers.get("seen"), "GET /");
}

TEST_F(Fetching, GetsA413ForABodyOverTheServersLimit) {
  const std::string url = "http://" + serve("127.0.0.1:0", {.max_body_bytes = 10});
  EXPECT_EQ(must(fetch({.method = "POST", .target = url, .body = std::string(10, 'x')})).status, 200);
  EXPECT_EQ(must(fetch({.method = "POST", .target = url, .body = std::string(5'000'000, 'x')})).status, 413);
}

TEST_F(Fetching, TriesAgainIfAKeptConnectionClosesUnderIt) {
  Socket listener = Socket::listen();
  const std::jthread server([&] {
    Socket first = listener.accept();
    first.read_head();
    first.send(
        "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n");
    first.read_head();
    first.close();
    Socket second = listener.accept();
    second.read_head();
    second.send("HTTP/1.0 200 OK\r\n\r\nuntil the close");
  });
  EXPECT_EQ(must(fetch({.target = "http://" + listener.address()})).body, "a");
  EXPECT_EQ(must(fetch({.target = "http://" + listener.address()})).body, "until the close");
  EXPECT_EQ(recording.finish().rows("From f In http.fetch Select f.attempts, f.error"), "[[1, null], [2, null]]");
}

TEST(Addresses, AreReadAsPeopleWriteThem) {
  const auto read = [](const char* text) {
    const auto place = parse_host_port(text, 53);
    return place ? to_string(*place) : "error";
  };
  EXPECT_EQ(read(" App.Test:80 "), "app.test:80");
  EXPECT_EQ(read("::1"), "[::1]:53");
  EXPECT_EQ(read("[::1]"), "[::1]:53");
  EXPECT_EQ(read("[::1]:5353"), "[::1]:5353");
  for (const char* const text : {"", ":80", "a:", "a:65536", "a:-1", "http://a:80", "a b"})
    EXPECT_EQ(read(text), "error") << text;
}

TEST(HttpHeaders, ALineBreakAtAnyPlaceBecomesASpace) {
  for (std::size_t size = 1; size <= 25; ++size) {
    for (std::size_t place = 0; place < size; ++place) {
      for (const char odd : {'\r', '\n', '\0'}) {
        std::string value(size, '\xe9');
        value[place] = odd;
        http::Headers headers;
        headers.add("name", value);
        value[place] = ' ';
        EXPECT_EQ(headers.get("name"), value);
      }
    }
  }
}

}  // namespace
}  // namespace crosstrace::test
