// The queries that the README and the manual show.

#include <regex>

#include <gmock/gmock.h>

#include "support/block_store.hpp"
#include "support/captures.hpp"

namespace crosstrace::test {
namespace {

using testing::HasSubstr;

// A query goes on to a blank line, or to the quote that closes it.
Words queries_in(const std::string& page) {
  const std::string text = read_file(page);
  const std::regex start(R"(From \w+ In )");
  Words queries;
  std::smatch found;
  for (auto rest = text.cbegin(); std::regex_search(rest, text.cend(), found, start);) {
    const auto first = static_cast<std::size_t>(found[0].first - text.begin());
    std::size_t end = text.size();
    for (const char* const mark : {"\n\n", "'", "`", "\"}", ")\")"}) end = std::min(end, text.find(mark, first));
    queries.push_back(text.substr(first, end - first));
    rest = text.begin() + static_cast<std::ptrdiff_t>(end);
  }
  return queries;
}

class Manual : public testing::Test {
 protected:
  Manual() { EXPECT_EQ(run_crosstrace({"demo", "--to", demo}).status, 0); }

  std::string record_block_store() const {
    std::string file = scratch / "store.xtr";
    BlockStore store({"--to", file});
    EXPECT_EQ(run_program({store.reader({"--reads", "10"})}).status, 0);
    for (Server& server : store.servers) server.child.stop();
    return file;
  }

  std::string record_capture() const {
    Pcap capture(Pcap::kEthernet);
    capture.add_ip(udp_packet(at(kClient), at(kResolver), dns_query(1, "a.test")));
    capture.add_ip(udp_packet(at(kResolver), at(kClient), dns_response(1, "a.test", "10.0.0.9")));
    TcpFlow flow(kClient, kServer);
    for (const std::string& packet :
         {flow.from_client({}, {.flags = kSyn}), flow.from_server({}, {.flags = kSyn | kAck}),
          flow.from_client(get_request("/")), flow.from_server(response_with(200))})
      capture.add_ip(packet);
    write_file(scratch / "traffic.pcap", capture.bytes);
    return scratch / "traffic.pcap";
  }

  testbed::ScratchDirectory scratch;
  std::string demo = scratch / "demo.xtr";
};

TEST_F(Manual, EveryQueryRunsAndNamesWhatThereIs) {
  const Words sources{demo, record_block_store(), record_capture()};
  // Only a database or a reader's own program would report these.
  const std::regex excused(R"(.*has no tracepoint (db\.query|auth\.granted|Shop\.\w+|queue\.batch) .*\n)");
  Words pages{"../README.md"};
  for (const auto& entry : std::filesystem::directory_iterator("../docs")) {
    if (entry.path().extension() == ".md") pages.push_back(entry.path());
  }

  std::size_t asked = 0;
  for (const std::string& page : pages) {
    for (const std::string& query : queries_in(page)) {
      SCOPED_TRACE(testing::Message() << page << ": " << query);
      const bool is_assertion = query.find("Require") != std::string::npos;
      write_file(scratch / "rules", "Assert \"example\" " + query);
      const Finished answered =
          run_crosstrace((is_assertion ? Words{"check", scratch / "rules"} : Words{"query", query}) + sources);
      EXPECT_LE(answered.status, is_assertion ? 1 : 0);
      const std::string said = std::regex_replace(answered.err + answered.out, excused, "");
      EXPECT_THAT(said, testing::Not(testing::AnyOf(HasSubstr("has no tracepoint"), HasSubstr("never has a field"))));
      ++asked;
    }
  }
  EXPECT_GE(asked, 17U);
}

TEST_F(Manual, TheReadmesJoinGivesItsRows) {
  const std::string rows = ask(queries_in("../README.md").at(0), demo);
  for (const std::string service : {"http-proxy", "shop", "prices", "stock"})
    EXPECT_THAT(rows, HasSubstr(R"(["shop.test", ["127.0.0.1"], ")" + service + R"(", 20, )"));
}

}  // namespace
}  // namespace crosstrace::test
