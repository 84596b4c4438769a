// HTTP/2 without TLS, in captures.

#include <gmock/gmock.h>

#include "support/captures.hpp"
#include "support/frames.hpp"

namespace crosstrace::test {
namespace {

// The three requests of RFC 7541, C.4. The later ones refer to the table's entries from the earlier.
const std::string kFirst = from_hex("8286 8441 8cf1 e3c2 e5f2 3a6b a0ab 90f4 ff");
const std::string kSecond = from_hex("8286 84be 5886 a8eb 1064 9cbf");
const std::string kThird = from_hex("8287 85bf 4088 25a8 49e9 5ba9 7d7f 8925 a849 e95b b8e8 b4bf");

const std::string kTraceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

std::string request(std::uint32_t stream, const std::string& block) {
  return h2::frame(h2::kHeaders, h2::kEndHeaders | h2::kEndStream, stream, block);
}

class CaptureHttp2 : public testing::Test {
 protected:
  void client_says(std::string_view bytes) { capture.add(flow.from_client(bytes)); }
  void server_says(std::string_view bytes) { capture.add(flow.from_server(bytes)); }

  void open() {
    flow.open(capture);
    server_says(h2::frame(h2::kSettings, 0, 0, from_hex("0003 00000064")));
    client_says(h2::kPreface + h2::frame(h2::kSettings, 0, 0));
  }

  std::string select(const std::string& fields) const {
    return read_capture(capture).rows("From e In wire.http Select " + fields + " OrderBy e.timestamp, e.fingerprint");
  }

  Pcap capture;
  TcpFlow flow{kClient, kServer};
};

TEST_F(CaptureHttp2, InterleavedStreamsArePairedHoweverTheSegmentsAreCut) {
  const std::string requests = request(1, kFirst) + request(3, kSecond) +
                               h2::frame(h2::kHeaders, h2::kEndStream, 5, kThird.substr(0, 7)) +
                               h2::frame(h2::kContinuation, h2::kEndHeaders, 5, kThird.substr(7));
  const std::string responses =
      h2::response(5, 103, 0) + h2::response(3, 404, 0) + h2::response(5, 503) + h2::response(1, 200, 0) +
      h2::frame(h2::kData, h2::kPadded, 1, from_hex("02 616263 0000")) +
      h2::frame(h2::kData, h2::kEndStream, 3, "gone") + h2::frame(h2::kData, h2::kEndStream, 1);
  for (const std::size_t size : {1, 7, 1000}) {
    capture = Pcap();
    open();
    for (std::size_t at = 0; at < requests.size(); at += size) client_says(requests.substr(at, size));
    for (std::size_t at = 0; at < responses.size(); at += size) server_says(responses.substr(at, size));
    EXPECT_EQ(
        select("e.version, e.authority, e.path, e.status, e.responseBytes, e.error, e.partial"),
        R"([["2", "www.example.com", "/", 200, 3, null, false], ["2", "www.example.com", "/", 404, 4, null, false], )"
        R"(["2", "www.example.com", "/index.html", 503, 0, "status 503", false]])")
        << size;
  }
}

TEST_F(CaptureHttp2, EachStreamIsInTheTaskOfItsOwnContext) {
  open();
  client_says(h2::get(1, "/plain") + h2::get(3, "/traced", {{"traceparent", kTraceparent}}));
  server_says(h2::response(3, 200) + h2::response(1, 200));
  EXPECT_EQ(select("e.path, e.task == \"0af7651916cd43dd8448eb211c80319c\""),
            R"([["/plain", false], ["/traced", true]])");
}

TEST_F(CaptureHttp2, ResetsGoAwayGrpcAndTheCloseEachGiveTheirError) {
  open();
  for (const int stream : {1, 3, 5, 7, 9}) client_says(h2::get(stream));
  client_says(h2::reset(1, h2::kCancel));
  server_says(h2::reset(3, h2::kInternalError) + h2::response(5, 200, 0) +
              request(5, h2::block({{"grpc-status", "4"}})) + h2::go_away(7));
  flow.close(capture);
  EXPECT_EQ(select("e.error"),
            R"([["cancelled"], ["stream reset"], ["grpc deadline exceeded"], ["closed"], ["refused stream"]])");
}

TEST_F(CaptureHttp2, InMidConnectionFieldsThatWereMissedAreLeftOutAndTheContextIsStillRead) {
  // A literal whose name is entry 63, which came before the capture began.
  client_says(request(3, kSecond + from_hex("0f30 37") + kTraceparent));
  server_says(h2::response(3, 200));
  EXPECT_EQ(select("e.method, e.authority, e.path, e.status, e.partial, e.task"),
            R"([["GET", null, "/", 200, true, "0af7651916cd43dd8448eb211c80319c"]])");
}

TEST_F(CaptureHttp2, AGapInABodyCostsNothingAndOneInAHeadGivesNoWrongField) {
  open();
  client_says(request(1, kFirst));
  const std::string data = h2::frame(h2::kData, h2::kEndStream, 1, std::string(3000, 'x'));
  server_says(h2::response(1, 200, 0) + data.substr(0, 1000));
  flow.from_server(data.substr(1000, 1000));
  server_says(data.substr(2000));
  flow.from_client(request(3, from_hex("8286 8441 06") + "b.test"));
  client_says(request(5, kSecond));
  server_says(h2::response(5, 201));
  flow.close(capture);
  EXPECT_EQ(select("e.authority, e.status, e.responseBytes, e.partial"),
            R"([["www.example.com", 200, 3000, false], [null, 201, 0, true]])");
}

}  // namespace
}  // namespace crosstrace::test
