// What the real servers' own clients do not send.

#include <random>

#include <gmock/gmock.h>

#include "db/observer.hpp"
#include "support/packets.hpp"

namespace crosstrace::test {
namespace {

using db::Dialect;
using stream::kClient;
using stream::kServer;
using testing::ElementsAre;

TEST(Sql, NoLiteralOrCommentIsLeftInAStatement) {
  const std::vector<std::tuple<Dialect, const char*, const char*>> cases{
      {Dialect::kPostgres, R"(SELECT 'it''s', E'a\'b', 1.5e-3, .5, x'ff', t1.c2, $1)",
       "SELECT ?, ?, ?, ?, ?, t1.c2, $1"},
      {Dialect::kPostgres, "SELECT $a$ $$ 'x $a$, \"it's\" -- secret\n\t FROM /* a /* b */ secret */ t",
       "SELECT ?, \"it's\" FROM t"},
      {Dialect::kPostgres, "ALTER USER u PASSWORD 'cut sec", "ALTER USER u PASSWORD ?"},
      {Dialect::kPostgres, "DO $$ cut sec", "DO ?"},
      {Dialect::kPostgres, R"(SELECT 'it\'s', 'secret')", "SELECT ? …"},
      {Dialect::kMysql, R"(SELECT 'c:\', 'secret')", "SELECT ? …"},
      {Dialect::kMysql, R"(SELECT "a\nb", `it's`, 0xff, _utf8'x', 1--2 # secret)",
       "SELECT ?, `it's`, ?, _utf8?, ?--?"}};
  for (const auto& [dialect, sql, masked] : cases) EXPECT_EQ(db::read_sql(sql, dialect).masked, masked);
}

TEST(Sql, OnlyACommentCarriesContext) {
  const std::string context = "traceparent='00-0123456789abcdef0123456789abcdef-2222222222222222-01'";
  EXPECT_EQ(to_string(db::read_sql("SELECT 1 /*" + context + "*/", Dialect::kMysql).context.value().latest.event),
            "2222222222222222");
  EXPECT_FALSE(db::read_sql("SELECT $$/*" + context + "*/$$", Dialect::kPostgres).context);
  EXPECT_FALSE(db::read_sql("SELECT 1 /*traceparent='nonsense'*/", Dialect::kPostgres).context);
}

using Talk = std::vector<std::pair<stream::Side, std::string>>;

struct Notes final : db::QueryListener {
  explicit Notes(std::vector<std::string>& into) : lines(into) {}
  void on_query(const stream::Start& /*start*/, std::string_view /*system*/, const db::Statement& statement) override {
    lines.push_back(statement.masked + (statement.context ? " with context" : ""));
  }
  void on_result(const db::Outcome& outcome, Timestamp /*time*/) override {
    lines.push_back(outcome.error.empty() ? std::to_string(outcome.rows.value_or(0)) : outcome.error);
  }

  std::vector<std::string>& lines;
};

std::vector<std::string> observe(const std::string& first, const Talk& talk, std::size_t piece) {
  std::vector<std::string> lines;
  const auto observer = db::observe(first, std::make_unique<Notes>(lines));
  for (const auto& [side, bytes] : talk) {
    for (std::size_t at = 0; at < bytes.size(); at += piece)
      observer->on_bytes(side, {{}, std::string_view(bytes).substr(at, piece)});
  }
  observer->on_end("closed", {});
  return lines;
}

// MySQL 8 sends a count of attributes, and no EOF packets.
const Talk kMysql8{{kClient, from_hex("0b000000 03 00 01") + "SELECT 1"},
                   {kServer, from_hex("01000001 01  03000002 aabbcc  02000003 0131  07000004 fe 00 00 0200 0000")},
                   {kClient, from_hex("0b000000 03 00 01") + "SELECT 2"}};
const Talk kRedis{{kClient, "*2\r\n$3\r\nGET\r\n$4\r\n*1\r\n\r\nping\r\n*2\r\n$9\r\nSUBSCRIBE\r\n$1\r\nc\r\n"},
                  {kServer,
                   ">2\r\n+invalidate\r\n*1\r\n$1\r\nk\r\n|1\r\n+a\r\n:1\r\n$2\r\n\r\n\r\n+PONG\r\n*3\r\n+s\r\n+c\r\n:"
                   "1\r\n*3\r\n+m\r\n+c\r\n+x\r\n"}};
const Talk kPostgres{{kClient, from_hex("51 0000000d") + std::string("SELECT 1") + '\0'},
                     {kServer, "? is no type of message"}};

TEST(DatabaseObserver, ReadsTheSameHoweverTheBytesAreCut) {
  for (const std::size_t piece : {1, 2, 5, 1000}) {
    EXPECT_THAT(observe(kMysql8[0].second, kMysql8, piece), ElementsAre("SELECT ?", "1", "SELECT ?", "closed"));
    EXPECT_THAT(observe(kRedis[0].second, kRedis, piece), ElementsAre("GET ?", "PING", "SUBSCRIBE ?", "1", "1", "3"));
    EXPECT_THAT(observe(kPostgres[0].second, kPostgres, piece), ElementsAre("SELECT ?", "undecoded"));
  }
}

std::string postgres_message(char type, const std::string& body = {}) {
  return type + big_endian(4 + body.size(), 4) + body;
}

TEST(DatabaseObserver, APostgresExecutionKeepsItsStatementAndFailsIfItsCommitDoes) {
  const std::string zero(1, '\0');
  const auto parse = [&](const char* sql) {
    return postgres_message('P', "n" + zero + sql + zero) + postgres_message('S');
  };
  const auto fail = [&](const char* code) {
    return postgres_message('E', code + zero + zero) + postgres_message('Z', "I");
  };
  const Talk talk{
      {kClient, parse("INSERT")},
      {kServer, postgres_message('1') + postgres_message('Z', "I")},
      {kClient, parse("DELETE")},
      {kServer, fail("C42P05")},
      {kClient, postgres_message('B', zero + "n" + zero) + postgres_message('E', zero) + postgres_message('S')},
      {kServer, postgres_message('C', "INSERT 0 1" + zero) + fail("C23505")}};
  EXPECT_THAT(observe(talk[0].second, talk, 3), ElementsAre("INSERT", "sqlstate 23505"));
}

TEST(DatabaseObserver, APostgresStatementOutlastsAnotherThatIsRefusedAsADuplicate) {
  const std::string zero(1, '\0');
  const std::string ready = postgres_message('Z', "I");
  const Talk talk{
      {kClient, postgres_message('P', "n" + zero + "INSERT" + zero) + postgres_message('S')},
      {kServer, postgres_message('1') + ready},
      {kClient, postgres_message('Q', "PREPARE p" + zero)},
      {kServer, postgres_message('E', "C42P05" + zero + zero) + ready},
      {kClient, postgres_message('B', zero + "n" + zero) + postgres_message('E', zero) + postgres_message('S')}};
  EXPECT_THAT(observe(talk[0].second, talk, 3), ElementsAre("PREPARE p", "sqlstate 42P05", "INSERT", "closed"));
}

TEST(DatabaseObserver, APostgresExecutionDoesNotStartWithAParseThatWasFlushed) {
  struct Starts final : db::QueryListener {
    explicit Starts(Timestamp& into) : time(into) {}
    void on_query(const stream::Start& start, std::string_view /*system*/, const db::Statement& /*sql*/) override {
      time = start.time;
    }
    void on_result(const db::Outcome& /*outcome*/, Timestamp /*time*/) override {}
    Timestamp& time;
  };
  const std::string zero(1, '\0');
  const Timestamp later(std::chrono::seconds(10));
  Timestamp started;
  const auto observer = db::observe(kPostgres[0].second, std::make_unique<Starts>(started));
  observer->on_bytes(kClient, {{}, postgres_message('P', "n" + zero + "INSERT" + zero) + postgres_message('H')});
  observer->on_bytes(kClient,
                     {{.time = later}, postgres_message('B', zero + "n" + zero) + postgres_message('E', zero)});
  EXPECT_EQ(started, later);
}

TEST(DatabaseObserver, AMysqlStatementsContextIsSpentByAnExecutionThatIsSentWithIt) {
  const std::string sql = "INSERT /*traceparent='00-0123456789abcdef0123456789abcdef-2222222222222222-01'*/";
  const Talk talk{
      {kClient, big_endian(1 + sql.size(), 1) + from_hex("000000 16") + sql + from_hex("05000000 17 ffffffff")},
      {kServer, from_hex("0c000001 00 07000000 0000 0000 00 0000  07000001 00 01 00 0200 0000")},
      {kClient, from_hex("05000000 17 07000000")}};
  EXPECT_THAT(observe(kMysql8[0].second, talk, 3), ElementsAre("INSERT with context", "1", "INSERT", "closed"));
}

TEST(DatabaseObserver, ARedisErrorHasItsCodeInEitherForm) {
  for (const char* const error : {"-ERR\r\n", "!3\r\nERR\r\n"})
    EXPECT_THAT(observe(kRedis[0].second, {{kClient, "ping\r\n"}, {kServer, error}}, 3), ElementsAre("PING", "err"));
}

TEST(DatabaseObserver, AMysqlExecutionIsNotPairedWithOneOfManyDefinitions) {
  std::string answer = from_hex("0c000001 00 07000000 0000 2c01 00 0000");
  for (int i = 0; i < 300; ++i) answer += from_hex("040000") + big_endian(2 + i, 1) + "\3def";
  const Talk talk{{kClient, from_hex("07000000 16") + "INSERT" + from_hex("05000000 17 ffffffff")},
                  {kServer, answer + from_hex("0500002e fe 0000 0200  09000001 00 fc2c01 00 0200 0000")}};
  EXPECT_THAT(observe(kMysql8[0].second, talk, 3), ElementsAre("INSERT", "300"));
}

TEST(DatabaseObserver, ARedisErrorThatStartsWithNoCodeIsNotRecorded) {
  EXPECT_THAT(observe(kRedis[0].second, {{kClient, "ping\r\n"}, {kServer, "-alice is taken\r\n"}}, 3),
              ElementsAre("PING", "failed"));
}

TEST(DatabaseObserver, EndsEveryQueryThatItBeginsWhateverTheDamage) {
  std::mt19937 random(7831);
  for (int round = 0; round < 30'000; ++round) {
    const Talk& sound = *std::array{&kMysql8, &kRedis, &kPostgres}[round % 3];
    Talk talk = sound;
    for (auto& [side, bytes] : talk)
      bytes[random() % bytes.size()] = static_cast<char>(random() % 2 == 0 ? random() : random() % 8);
    ASSERT_EQ(observe(sound[0].second, talk, 1 + random() % 30).size() % 2, 0);
  }
}

}  // namespace
}  // namespace crosstrace::test
