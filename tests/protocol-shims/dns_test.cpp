#include "crosstrace/dns.hpp"

#include <thread>

#include <gmock/gmock.h>

#include "crosstrace/edns_option.hpp"
#include "support/event_loop.hpp"
#include "support/events.hpp"
#include "support/programs.hpp"
#include "support/sockets.hpp"

namespace crosstrace::test {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using dns::Message;

const std::string kAttempts = "From q In dns.query Where q.qtype == 'A' Select q.transport, q.rcode, q.error";

class Resolving : public testing::Test {
 protected:
  static dns::ResolverOptions asking(const std::vector<std::string>& servers) {
    dns::ResolverOptions options{.timeout = 30s};
    for (const std::string& server : servers) options.servers.push_back(must(parse_endpoint(server)));
    return options;
  }

  // The first address and how many there are, or the cause of failure.
  std::string look_up(dns::Resolver& resolver, const std::string& name) {
    const auto found = run_until_done(io, resolver.lookup(name));
    if (!found) return found.error().cause;
    return found->size() == 1 ? address_text(found->front()) : std::to_string(found->size()) + " addresses";
  }

  Recording recording;
  asio::io_context io;
};

TEST_F(Resolving, FindsBothFamiliesFollowsAliasesAndCaches) {
  const Server dnsmasq = start_dnsmasq();
  dns::Resolver resolver(io.get_executor(), asking({"[::1]:" + std::to_string(dnsmasq.port())}));
  EXPECT_EQ(look_up(resolver, "Alias.TEST."), "127.0.0.1");
  EXPECT_EQ(look_up(resolver, "six.test"), "::1");
  EXPECT_EQ(look_up(resolver, "six.test"), "::1");
  EXPECT_EQ(look_up(resolver, "none.test"), "nxdomain");
  EXPECT_EQ(look_up(resolver, "a..b"), "malformed");

  const Traces traces = recording.finish();
  EXPECT_EQ(
      traces.rows("From l In dns.lookup Select l.qname, l.answers, l.cached, l.error Limit 4"),
      R"([["alias.test", ["127.0.0.1"], false, null], ["six.test", ["::1"], false, null], ["six.test", ["::1"], true, null], ["none.test", [], false, "nxdomain"]])");
  EXPECT_EQ(traces.rows("From q In dns.query Where q.qname == 'six.test' Select q.qtype, q.rcode, q.ttl, q.peer"),
            R"([["A", "NOERROR", null, "::1"], ["AAAA", "NOERROR", 30, "::1"]])");
}

TEST_F(Resolving, AsksAgainOverTcpForATruncatedAnswer) {
  const Server dnsmasq = start_dnsmasq();
  dns::Resolver resolver(io.get_executor(), asking({dnsmasq.address}));
  EXPECT_EQ(look_up(resolver, "big.test"), "100 addresses");
  EXPECT_EQ(recording.finish().rows("From q In dns.query Where q.qtype == 'A' Select q.transport, q.truncated"),
            R"([["udp", true], ["tcp", false]])");
}

TEST_F(Resolving, ReportsEachServerThatItTries) {
  const Server dnsmasq = start_dnsmasq();
  const Socket silent = Socket::listen(Socket::kDatagram);
  dns::ResolverOptions options =
      asking({"127.0.0.1:" + std::to_string(free_port()), silent.address(), dnsmasq.address});
  options.timeout = 1s;
  dns::Resolver resolver(io.get_executor(), options);
  EXPECT_EQ(look_up(resolver, "app.test"), "127.0.0.1");
  EXPECT_EQ(
      recording.finish().rows(kAttempts),
      R"([["udp", null, "refused"], ["udp", null, "timeout"], ["udp", null, "timeout"], ["udp", "NOERROR", null]])");
}

TEST_F(Resolving, AsksWithoutTheOptionAfterFormerrAndRemembersTo) {
  Socket server = Socket::listen(Socket::kDatagram);
  const std::jthread old_server([&] {
    for (int i = 0; i < 6; ++i) {
      const Message query = Message::parse(server.receive()).value();
      Message response = query.reply();
      if (query.qtype() == dns::Type::kA) response.add_answer(*parse_address("127.0.0.9"), 0);
      // As servers from before EDNS do: a header, with no question.
      server.reply(query.has_edns() ? query.bytes().substr(0, 2) + "\x81\x01\0\0\0\0\0\0\0\0"s : response.bytes());
    }
  });
  dns::Resolver resolver(io.get_executor(), asking({server.address()}));
  EXPECT_EQ(look_up(resolver, "a.test"), "127.0.0.9");
  EXPECT_EQ(look_up(resolver, "b.test"), "127.0.0.9");
  EXPECT_EQ(recording.finish().rows(kAttempts),
            R"([["udp", "FORMERR", "formerr"], ["udp", "NOERROR", null], ["udp", "NOERROR", null]])");
}

asio::awaitable<Message> answer_with_baggage(const dns::Query& query) {
  if (query.message.qname() == "throw.test") throw std::runtime_error("no");
  Context& context = current_context();
  for (const auto& tuple : context.baggage.split().unpack(1))
    context.baggage.pack({2, context.latest.event, tuple.bytes + " and back"});
  Message response = query.message.reply();
  if (query.message.qtype() == dns::Type::kA) response.add_answer(query.client.address, 0);
  co_return response;
}

asio::awaitable<Baggage> look_up_with_baggage(dns::Resolver& resolver, std::string bytes) {
  current_context() = new_task();
  current_context().baggage.pack({1, {1}, std::move(bytes)});
  const auto found = co_await resolver.lookup("app.test");
  EXPECT_TRUE(found);
  co_return current_context().baggage;
}

TEST_F(Resolving, CarriesContextAndBaggageBothWaysOverUdpAndTcp) {
  const ServicePtr server =
      must(dns::listen(io.get_executor(), must(parse_endpoint("127.0.0.1:0")), answer_with_baggage));
  for (const auto transport : {dns::Transport::kUdp, dns::Transport::kTcp}) {
    dns::Resolver resolver(io.get_executor(), {.servers = {server->local()}, .transport = transport});
    const Baggage returned = run_until_done(io, look_up_with_baggage(resolver, "there"));
    ASSERT_EQ(returned.unpack(2).size(), 2U);
    EXPECT_EQ(returned.unpack(2).front().bytes, "there and back");
    EXPECT_TRUE(run_until_done(io, look_up_with_baggage(resolver, std::string(1232, 'x'))).unpack(2).empty());
  }
  EXPECT_EQ(recording.finish().rows(
                "From e In dns.query.end Join s In dns.server.end On s -> e Join q In dns.query On q -> s "
                "GroupBy q.transport, s.transport Select q.transport, s.transport, COUNT"),
            R"([["tcp", "tcp", 4], ["udp", "udp", 4]])");
}

TEST_F(Resolving, GetsServfailFromAHandlerThatThrows) {
  const ServicePtr server = must(dns::listen(io.get_executor(), must(parse_endpoint("[::1]:0")), answer_with_baggage));
  dns::Resolver resolver(io.get_executor(), {.servers = {server->local()}});
  EXPECT_EQ(look_up(resolver, "throw.test"), "servfail");
  EXPECT_EQ(recording.finish().rows("From s In dns.server GroupBy s.error, s.peer Select s.error, s.peer"),
            R"([["exception", "::1"]])");
}

const std::string kHeader = "\x12\x34\x01\x00\0\x01\0\0\0\0\0"s;  // All but the count of additional records.
const std::string kQuestion = "\3ApP\4test\0\0\1\0\1"s;
const std::string kOptWithCookie = "\0\0\x29\x10\0\0\0\x80\0\0\x06\0\x0a\0\2hi"s;

TEST(DnsMessage, IsByteForByteTheSameOnceAnOptionIsAddedAndRemoved) {
  const std::string bytes = kHeader + '\1' + kQuestion + kOptWithCookie;
  Message message = Message::parse(bytes).value();
  EXPECT_EQ(message.qname(), "app.test");
  EXPECT_EQ(message.udp_size(), 4096U);
  EXPECT_FALSE(message.add_option(kEdnsContextCode, "data", bytes.size() + 7));
  ASSERT_TRUE(message.add_option(kEdnsContextCode, "data", bytes.size() + 8));
  EXPECT_EQ(message.bytes(),
            kHeader + '\1' + kQuestion + "\0\0\x29\x10\0\0\0\x80\0\0\x0e\0\x0a\0\2hi\xff\xdc\0\4data"s);
  message.remove_option(kEdnsContextCode);
  EXPECT_EQ(message.bytes(), bytes);
  message.remove_edns();
  EXPECT_EQ(message.bytes(), kHeader + '\0' + kQuestion);
}

TEST(DnsMessage, IsNeverEditedIfItIsSignedOrMalformed) {
  const std::string whole = kHeader + '\2' + kQuestion + kOptWithCookie + "\1k\0\0\xfa\0\xff\0\0\0\0\0\3mac"s;
  for (std::size_t size = 12; size <= whole.size(); ++size) {
    Message message = Message::parse(whole.substr(0, size)).value();
    message.add_edns(1232);
    EXPECT_FALSE(message.add_option(kEdnsContextCode, "data", 1232));
    message.remove_option(10);
    message.remove_edns();
    EXPECT_EQ(message.bytes(), whole.substr(0, size));
    EXPECT_TRUE(message.reply().answers_query(message));
  }
}

TEST(DnsMessage, WithANameThatPointsAtItselfHasNoName) {
  EXPECT_EQ(Message::parse(kHeader + '\0' + "\xc0\x0c\0\1\0\1"s)->qname(), "");
}

}  // namespace
}  // namespace crosstrace::test
