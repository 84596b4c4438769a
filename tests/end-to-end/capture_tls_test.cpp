// HTTPS of curl, Node.js and Chromium to nginx, with and without its keys. tshark says what is right.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "backend/formats/json.hpp"
#include "base/text.hpp"
#include "support/certificates.hpp"
#include "support/networks.hpp"

namespace crosstrace::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string kSite = "https://10.2.0.2:8443";

class CaptureTls : public OnNetwork {
 protected:
  void SetUp() override {
    OnNetwork::SetUp();
    if (IsSkipped() || HasFailure()) return;
    write_file(scratch / "big", std::string(300'000, 'x'));
    write_file(scratch / "page.html", "<link rel=icon href=data:,><img src=big><script src=missing></script>");
    write_file(scratch / "nginx.conf",
               fmt::format(R"(daemon off; master_process off; user root; pid nginx.pid; events {{}}
      http {{ access_log off; client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e;
        server {{ listen 8443 ssl http2; listen 8080; root .; ssl_certificate {0}; ssl_certificate_key {0};
          ssl_protocols TLSv1.2 TLSv1.3; ssl_ciphers ALL; ssl_conf_command Ciphersuites {1};
          location /slow {{ proxy_pass http://127.0.0.1:9000; }} }} }})",
                           make_certificate(scratch / "site.pem"), fmt::join(kSuites13, ":")));
    servers_.push_back(
        must(server().start({{find_server("nginx"), "-e", "stderr", "-p", scratch.path(), "-c", "nginx.conf"}})));
    servers_.push_back(must(server().start({{program_path(), "sample", "web", "--listen", "127.0.0.1:9000", "--work",
                                             "1200ms", "--to", scratch / "unused.xtr"}})));
    must(servers_.back().await_line("listening on "));
    wait_until([&] { return !must(server().run({{"ss", "-Hltn", "sport", "8443"}})).empty(); });
  }

  void use(const Words& command) const { must(client().start({command, {"SSLKEYLOGFILE=" + keys}})).wait(); }
  void fetch(const Words& arguments) const { use(Words{"curl", "-q", "-sk", "--noproxy", "*"} + arguments); }

  void browse(const Words& more = {}) const {
    use(Words{"chromium", "--headless", "--disable-gpu", "--no-sandbox", "--no-first-run",
              "--disable-background-networking", "--disable-component-update", "--ignore-certificate-errors",
              "--no-proxy-server", "--host-resolver-rules=MAP app.test 10.2.0.2, MAP * ~NOTFOUND",
              "--user-data-dir=" + scratch / "browser", "--dump-dom"} +
        more + Words{"https://app.test:8443/page.html"});
  }

  static Finished query(const std::string& text, const Words& sources) {
    return run_crosstrace(Words{"query", "--format", "csv", text} + sources);
  }

  // The time and the path of each request, and the status of each response.
  std::multiset<std::string> ours(const std::string& file) const {
    const Finished answer = run_crosstrace(
        {"query", "--format", "json", "From h In wire.http Select h.timestamp, h.path, h.status", file, keys});
    const boost::json::value table = must(backend::parse_json(answer.out));
    std::multiset<std::string> lines;
    for (const auto& row : table.at("rows").as_array()) {
      lines.insert(fmt::format("{} {}", row.at(0).as_int64(), std::string_view(row.at(1).as_string())));
      lines.insert(fmt::format("{}", row.at(2).as_int64()));
    }
    return lines;
  }

  std::multiset<std::string> tsharks(const std::string& file) const {
    const Words fields{"frame.time_epoch", "http.request.uri", "http2.headers.path", "http.response.code",
                       "http2.headers.status"};
    std::multiset<std::string> lines;
    for (const std::string& line : tshark(file, "http or http2", fields,
                                          {"-o", "tcp.check_checksum:FALSE", "-o", "tls.keylog_file:" + keys, "-d",
                                           "tcp.port==8443,tls", "-E", "separator=;"})) {
      const std::vector<std::string_view> parts = split(line, ';');
      std::string time(parts[0]);
      std::erase(time, '.');
      for (std::size_t i = 1; i < parts.size(); ++i) {
        for (const std::string_view each : list_members({parts[i]}))
          lines.insert((i < 3 ? time + ' ' : "") + std::string(each));
      }
    }
    return lines;
  }

  static inline const Words kSuites13{"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384",
                                      "TLS_CHACHA20_POLY1305_SHA256", "TLS_AES_128_CCM_SHA256",
                                      "TLS_AES_128_CCM_8_SHA256"};
  std::string keys = scratch / "keys.log";

 private:
  std::vector<Child> servers_;
};

TEST_F(CaptureTls, EachKindOfCipherIsDecrypted) {
  const Words suites12{"AES128-GCM-SHA256", "AES256-GCM-SHA384", "CHACHA20-POLY1305",
                       "AES128-CCM8",       "AES128-SHA",        "AES256-SHA384"};
  const Words requests{"--http1.1", kSite + "/big", kSite + "/missing?key=secret"};
  const std::string file = record({"lan"}, [&] {
    for (const std::string& suite : kSuites13) fetch(Words{"--tls13-ciphers", suite} + requests);
    for (const std::string& suite : suites12)
      fetch(Words{"--tls-max", "1.2", "--ciphers", "ECDHE-ECDSA-" + suite} + requests);
  });
  const Finished answer = query(
      "From h In wire.http GroupBy h.path, h.status, h.contentLength == h.responseBytes "
      "Select h.path, h.status, h.contentLength == h.responseBytes, COUNT OrderBy h.path",
      {keys, file});
  EXPECT_THAT(answer.out, testing::EndsWith("\n/big,200,true,11\n/missing?***,404,true,11\n"));
  EXPECT_THAT(answer.err, Not(HasSubstr("TLS")));
  EXPECT_EQ(query("From t In wire.tls Where t.alpn == 'http/1.1' Select COUNT", {keys, file}).out, "COUNT\n11\n");
}

TEST_F(CaptureTls, CurlNodeAndChromiumGiveTheRequestsStatusesAndTimesThatTsharkGives) {
  const std::string file = record({"lan"}, [&] {
    fetch({"--parallel", kSite + "/big", kSite + "/missing", kSite + "/page.html"});
    use({"env", "NODE_TLS_REJECT_UNAUTHORIZED=0", "node", "--tls-keylog=" + keys, "-e",
         fmt::format("for (const path of ['/page.html', '/none']) https.get('{}' + path, (answer) => answer.resume())",
                     kSite)});
    browse({"--disable-quic"});
  });
  const std::multiset<std::string> expected = tsharks(file);
  EXPECT_GE(expected.size(), 2 * 8);
  EXPECT_EQ(ours(file), expected);
}

TEST_F(CaptureTls, KeysInsideAPcapngServeAndALostPacketCostsOnlyItsOwnResponse) {
  const std::string file = record({"lan"}, [&] { fetch({"--http1.1", kSite + "/big", kSite + "/missing"}); });
  const Words of_body = tshark(file, "tcp.srcport == 8443 && tcp.seq > 50000 && tcp.len > 1000", {"frame.number"});
  must(client().run({{"editcap", "--inject-secrets", "tls," + keys, file, scratch / "edited.pcapng", of_body.at(0)}}));
  EXPECT_THAT(query("From h In wire.http Select h.path, h.status OrderBy h.path", {scratch / "edited.pcapng"}).out,
              testing::EndsWith("\n/big,200\n/missing,404\n"));
}

TEST_F(CaptureTls, AKeyUpdateIsFollowed) {
  const std::string script = fmt::format(R"((printf 'HEAD /1 HTTP/1.1\nHost: a\n\n'; sleep 1; echo K; sleep 1;
      printf 'HEAD /2 HTTP/1.0\n\n'; sleep 1) | openssl s_client -connect 10.2.0.2:8443 -crlf -keylogfile {})",
                                         keys);
  const std::string file = record({"lan"}, [&] { use({"bash", "-c", script}); });
  EXPECT_THAT(query("From h In wire.http Select h.path, h.status OrderBy h.path", {file, keys}).out,
              testing::EndsWith("\n/1,404\n/2,404\n"));
}

TEST_F(CaptureTls, WithoutKeysEachRequestIsAnExchangeAndTicketsAreNoResponse) {
  const std::string file = record({"lan"}, [&] {
    for (const char* const version : {"1.3", "1.2"})
      fetch({"--http1.1", "--tls-max", version, kSite + "/slow", kSite + "/big"});
    fetch({"--http1.1", "-H", "Connection: close", kSite + "/missing", kSite + "/slow"});  // The second is resumed.
    fetch({kSite + "/big", kSite + "/missing"});
  });
  const char* const exchanges =
      "From x In wire.exchange Select x.firstByte >= 1200ms, x.responseBytes > 300000, x.multiplexed, x.error OrderBy "
      "x.timestamp";
  // HTTP/2 is known for certain only if an acknowledgement has a record of its own, which depends on the timing.
  const auto expected = testing::ContainsRegex(
      "\ntrue,false,false,\nfalse,true,false,\ntrue,false,false,\nfalse,true,false,\nfalse,false,false,\ntrue,false,"
      "false,\n(false,true,true,\n|(false,(true|false),,\n)+)$");
  EXPECT_THAT(query(exchanges, {file}).out, expected);
  EXPECT_THAT(run_crosstrace({"diagnose", file}).out, HasSubstr("to answer"));

  std::string wrong = read_file(keys);
  for (std::size_t end = wrong.find('\n'); end != std::string::npos; end = wrong.find('\n', end + 1))
    wrong[end - 1] = wrong[end - 1] == '0' ? '1' : '0';
  write_file(keys, wrong);
  const Finished answer = query(exchanges, {file, keys});
  EXPECT_THAT(answer.out, expected);
  EXPECT_THAT(answer.err, HasSubstr("skipped the contents of 5 TLS connections, whose keys are missing or wrong"));
  EXPECT_THAT(run_crosstrace({"diagnose", file, keys, "--format", "json"}).out, HasSubstr("5 TLS connections"));
}

// Node.js sends no ticket in a resumed session. Its body here has the size of an alert, and curl's that of a control
// frame.
TEST_F(CaptureTls, WithoutKeysRecordsOfTellingSizesAndAOneWayStreamGiveNoFalseAlarm) {
  const char* const program = R"(const pem = fs.readFileSync(process.argv[1]);
    https.createServer({key: pem, cert: pem}, (request, answer) => {
      if (request.url == '/at-once') return answer.end('hello');
      answer.writeHead(200, {'content-length': 2}).flushHeaders();
      setTimeout(() => answer.end('ok'), 300);
    }).listen(8444);
    tls.createServer({key: pem, cert: pem}, (socket) => socket.resume()).listen(8445, () => console.error('ready')))";
  Child node = must(server().start({{"node", "-e", program, scratch / "site.pem"}}));
  must(node.await_line("ready"));
  const std::string file = record({"lan"}, [&] {
    fetch({"-H", "Connection: close", "https://10.2.0.2:8444/at-once", "https://10.2.0.2:8444/at-once"});
    fetch({"-d", "thirteen long", "https://10.2.0.2:8444/late", "https://10.2.0.2:8444/late"});
    use({"bash", "-c", "echo a line of a log | openssl s_client -connect 10.2.0.2:8445"});
  });
  EXPECT_THAT(
      query("From x In wire.exchange Select x.duration >= 300ms, x.multiplexed, x.error OrderBy x.timestamp", {file})
          .out,
      testing::EndsWith("error\nfalse,,\nfalse,,\ntrue,,\ntrue,,\n"));
}

// Each connection gets two tickets, of about 280 bytes.
TEST_F(CaptureTls, WithoutKeysAResponseOfATicketsSizeIsStillOne) {
  const char* const program = R"(const pem = fs.readFileSync(process.argv[1]);
    https.createServer({key: pem, cert: pem}, (request, answer) => {
      setTimeout(() => answer.end('x'.repeat(request.url.slice(1))), 2);
    }).listen(8444, () => console.error('ready')))";
  Child node = must(server().start({{"node", "-e", program, scratch / "site.pem"}}));
  must(node.await_line("ready"));
  const std::string file = record({"lan"}, [&] {
    fetch({"--no-sessionid", "-H", "Connection: close", "https://10.2.0.2:8444/[121-240]"});
  });
  EXPECT_THAT(query("From x In wire.exchange Select COUNT_DISTINCT(x.responseBytes), COUNT(x.error)", {file}).out,
              testing::EndsWith("\n120,0\n"));
}

TEST_F(CaptureTls, ALiveCaptureFollowsAKeyLogThatIsNotThereYet) {
  Child capture = serve(router(), {"capture", "-i", "lan", "--keylog", keys, "port", "8443"});
  for (const char* const version : {"--http1.1", "--http2"}) fetch({version, kSite + "/big"});
  EXPECT_EQ(capture.stop(), 0);
  EXPECT_EQ(ask("From h In wire.http Select h.version, h.responseBytes OrderBy h.version"),
            R"([["1.1", 300000], ["2", 300000]])");
}

TEST_F(CaptureTls, AHelloToAPlainPortAndAQuicHelloToAClosedOneSayWhatBecameOfThem) {
  const std::string file = record({"lan"}, [&] {
    fetch({"https://10.2.0.2:8080/"});
    browse({"--origin-to-force-quic-on=app.test:8443"});
  });
  EXPECT_THAT(query("From t In wire.tls Where t.peerPort == 8080 Select t.error", {file}).out,
              testing::EndsWith("\nanswered in plain text\n"));
  EXPECT_THAT(
      query(
          "From q In wire.quic Join t In wire.tls On q Contains t GroupBy q.version, q.error Select q.version, q.error",
          {file})
          .out,
      testing::EndsWith("\n1,refused\n"));
}

}  // namespace
}  // namespace crosstrace::test
