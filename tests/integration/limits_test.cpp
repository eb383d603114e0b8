// Stated limits: the most is served, more is refused by name, and nobody else notices. See also
// Effect.EachLimitOnAClientNamesItself and the tests of the login protocol.
#include <sstream>

#include "harness/crowd.h"
#include "integration/process_support.h"

namespace pgbraid::test {
namespace {

// `pattern` once for each number below `count`, with the number in the place of {0}.
std::string numbered(const std::string& pattern, int count) {
  std::string text;
  for (int number = 0; number < count; ++number) text += fmt::format(fmt::runtime(pattern), number);
  return text;
}

TEST(Refusals, OneTextMayReachALimitButNotPassIt) {
  const Parameters patterns = {{"max_query_statements", "SELECT ';{0};';;"},
                               {"max_client_statements", "PREPARE p{0} AS SELECT 1;"},
                               {"max_client_channels", "LISTEN c{0};"},
                               {"max_client_settings", "SET a.s{0} = 1;"}};
  for (const auto& [setting, pattern] : patterns) {
    Pooler pooler(pool_of(1, {{setting, "50"}}));
    auto client = pooler.connect();
    const Reply refusal = client.query(numbered(pattern, 51));
    EXPECT_EQ(refusal.types() + refusal.code(), "EZ54000") << setting;
    EXPECT_PRED2(contains, refusal.error(), setting + " is 50");
    EXPECT_EQ(client.query(numbered(pattern, 50)).error(), "") << setting;
    pooler.expect_settled();
  }
}

TEST(Refusals, AFloodOfStatementsAbortsItsTransactionAndNoMore) {
  for (const auto* mode : {"transaction", "session"}) {
    Pooler pooler(pool_of(2, {{"pool_mode", mode}}));
    auto client = pooler.connect();
    client.sql("SET work_mem = '9MB'; COMMIT; BEGIN");
    const Reply refusal = client.query(numbered(";a", 150'000));
    EXPECT_PRED2(contains, refusal.error(), "max_query_statements") << mode;
    EXPECT_EQ(refusal.status(), 'E');
    client.sql("ROLLBACK");
    EXPECT_EQ(client.sql("SHOW work_mem"), "9MB");
  }
}

TEST(Refusals, PreparedTextsCountTogether) {
  Pooler pooler(pool_of(1, {{"max_statement_size", "10kB"}}));
  auto client = pooler.connect();
  const std::string text = "SELECT '" + std::string(6000, 'x') + "'";
  const auto parse = msg::parse("a", text) + msg::sync();
  const auto prepare = msg::query("PREPARE b AS " + text);
  EXPECT_EQ(client.exchange(parse).error(), "");
  EXPECT_PRED2(contains, client.exchange(prepare).error(), "max_statement_size");
  EXPECT_EQ(client.exchange(msg::close("a") + msg::sync() + prepare).error(), "");
  EXPECT_PRED2(contains, client.exchange(parse).error(), "max_statement_size");
  EXPECT_EQ(client.exchange(msg::query("DEALLOCATE ALL") + parse).error(), "");
}

TEST(Refusals, AHugeSettingStaysOnItsBackend) {
  Pooler pooler(pool_of(2));
  auto client = pooler.connect();
  const std::string length = "SELECT length(current_setting('app.blob'))";
  for (const std::string& set :
       {std::string("SELECT FROM set_config('app.blob', repeat('x', 300000), false)"),
        "SET app.blob = '" + std::string(300'000, 'x') + "'"}) {
    client.sql(set);
    client.sql("SET work_mem = '9MB'");
    EXPECT_EQ(pooler.connect().sql("SELECT coalesce(current_setting('app.blob', true), '')"), "");
    EXPECT_EQ(client.sql(length), "300000");
    EXPECT_EQ(pooler.metric("pgbraid_sv_pinned"), 1);
    client.sql("SELECT FROM set_config('app.blob', repeat('y', 200000), false)");
    pooler.await_pools("sv_active", 0);
    const auto holder = hold_backend(pooler);
    EXPECT_EQ(client.sql(length), "200000");
  }
}

TEST(Refusals, MadeUpSettingNamesCountToo) {
  Pooler pooler(pool_of(1));
  EXPECT_PRED2(contains, pooler.connect().query(numbered("SET s{0} = 1;", 2000)).error(),
               "max_client_settings");
}

TEST(Refusals, StartupSettingsCount) {
  Pooler pooler(pool_of(1, {{"max_client_settings", "50"}}));
  const Login login{.parameters = {{"options", numbered("-c a.s{0}=1 ", 51)}}};
  EXPECT_PRED2(contains, login_refusal(pooler, login), "max_client_settings");
}

TEST(Refusals, AnOversizedMessageIsRefusedAtItsHeader) {
  Pooler pooler(pool_of(1, {{"max_packet_size", "2MB"}, {"max_statement_size", "1MB"}}));
  for (const char type : {'Q', 'P', 'B', 'F', 'd'}) {
    auto client = hold_backend(pooler);
    client.send(type + msg::int32(3 << 20));
    const Reply reply = client.read_until();
    EXPECT_EQ(reply.types() + reply.code(), "E$54000") << type;
    EXPECT_PRED2(contains, reply.error(),
                 type == 'Q' || type == 'P' ? "max_statement_size" : "max_packet_size");
  }
  pooler.expect_settled();
}

TEST(Refusals, UnfinishedMessagesTogetherStayWithinTheBuffers) {
  constexpr int kAllowed = 5 << 20;  // Each worker tells of its buffers a megabyte at a time.
  for (const int size : {2 << 20, 30'000}) {
    Pooler pooler(pool_of(1, {{"max_buffered_bytes", "1MB"}, {"max_client_conn", "500"}}));
    const Crowd bystander(pooler.port(), 1, read_own_number);
    const std::string unfinished = 'Q' + msg::int32(100 << 20) + std::string(size, ' ');
    std::vector<Client> hoarders;
    for (int sent = 0; sent < 2 * kAllowed; sent += size)
      hoarders.emplace_back(pooler.port()).send(unfinished);
    await("the excess to be sent away", [&] {
      std::erase_if(hoarders, [](Client& each) { return each.socket().readable(Millis(0)); });
      return hoarders.size() * size <= kAllowed;
    });
    pooler.await_log("max_buffered_bytes");
    bystander.await_rounds(2);
  }
}

TEST(Refusals, SeriesPastTheLimitAreSummed) {
  PoolerOptions options{.settings = {{"metrics_max_series", "3"}}};
  for (int i = 0; i < 6; ++i) options.more += alias_of_test(fmt::format("d{}", i));
  Pooler pooler(options);
  std::vector<Client> clients;
  clients.reserve(6);
  for (int i = 0; i < 6; ++i)
    clients.push_back(hold_backend(pooler, {"app", fmt::format("d{}", i)}));
  std::map<std::string, int> series;
  std::istringstream page(pooler.get("/metrics").body);
  for (std::string line; std::getline(page, line);) {
    const auto name = line.substr(0, line.find('{'));
    // Buckets and the causes of fallbacks multiply a database's series by a fixed number.
    const bool multiplied = name.ends_with("_bucket") || contains(name, "fallbacks");
    if (!contains(line, "database=") || multiplied) continue;
    EXPECT_LE(++series[name], 3) << name;
  }
  EXPECT_EQ(pooler.metric("pgbouncer_pools_server_active_connections"), 6);
}

TEST(Refusals, ClientsThatDawdleHoldNoBackend) {
  Pooler pooler(pool_of(1));
  auto bystander = pooler.connect();
  auto stranger = Client::unstarted(pooler.port());
  auto slow = pooler.connect();
  const auto startup = msg::startup({{"user", "app"}, {"database", "test"}});
  const auto request = msg::query("SELECT 'slow but sure'");
  for (std::size_t at = 0; at < request.size(); ++at) {
    read_own_number(bystander, 0, static_cast<int>(at));
    stranger.send(startup.substr(at, 1));
    slow.send(request.substr(at, 1));
  }
  EXPECT_EQ(slow.read_until().rows(), "slow but sure");
}

// These are answered without a server, so no server's back pressure stops them.
TEST(Refusals, AnEndlessPipelineOfOwnAnswersIsNotSwallowed) {
  Pooler pooler(pool_of(1));
  const Crowd bystander(pooler.port(), 1, read_own_number);
  std::string chunk;
  while (chunk.size() < 1'000'000) chunk += msg::sync();
  auto client = pooler.connect();
  int megabytes = 0;
  while (megabytes < 100 && client.socket().send_until_blocked(chunk, Millis(200)) == chunk.size())
    ++megabytes;
  EXPECT_LT(megabytes, 100);
  bystander.await_rounds(2);
}

}  // namespace
}  // namespace pgbraid::test
