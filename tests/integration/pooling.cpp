// Pool modes, limits and the order of service.
#include <algorithm>
#include <set>

#include "harness/crowd.h"
#include "harness/harness.h"

namespace pgbraid::test {
namespace {

TEST(Modes, SessionKeepsItsBackendAndIsResetAfterwards) {
  Pooler pooler(pool_of(1, {{"pool_mode", "session"}}));
  auto first = pooler.connect();
  const auto backend =
      first.sql("SET work_mem = '9MB'; PREPARE p AS SELECT 1; SELECT pg_backend_pid()");
  auto second = pooler.connect();
  second.send(msg::query("PREPARE p AS SELECT 2; SHOW work_mem; SELECT pg_backend_pid()"));
  pooler.await_pools("cl_waiting", 1);
  EXPECT_EQ(first.sql("EXECUTE p"), "1");
  first.send(msg::frame('X'));
  EXPECT_EQ(second.read_until().rows(), "4MB," + backend);
}

TEST(Modes, SessionAppliesStartupParametersAndRunsTheResetQuery) {
  auto& server = Postgres::shared();
  server.setup("CREATE TABLE resets (i int)");
  Pooler pooler(pool_of(1, {{"pool_mode", "session"},
                            {"server_reset_query", "RESET ALL; INSERT INTO resets VALUES (1)"}}));
  EXPECT_EQ(pooler.connect({.parameters = {{"work_mem", "9MB"}}}).sql("SHOW work_mem"), "9MB");
  server.await_rows("SELECT count(*) > 0 FROM resets", "t");
  EXPECT_EQ(pooler.connect().sql("SHOW work_mem"), "4MB");
}

TEST(Modes, StatementRefusesATransactionBlock) {
  Postgres::shared().setup("CREATE TABLE t (i int)");
  Pooler pooler(pool_of(1, {{"pool_mode", "statement"}}));
  auto client = pooler.connect();
  client.sql("BEGIN; INSERT INTO t VALUES (1); COMMIT");
  client.send(msg::query("BEGIN; INSERT INTO t VALUES (2)"));
  EXPECT_PRED2(contains, client.read_until('E').error(), "statement");
  EXPECT_EQ(pooler.connect().sql("TABLE t"), "1");
}

TEST(Limits, WaitersAreServedInOrder) {
  Postgres::shared().setup("CREATE TABLE t (i serial)");
  Pooler pooler(pool_of(1));
  auto holder = hold_backend(pooler);
  std::vector<Client> waiters;
  for (int count = 1; count <= 6; ++count) {
    waiters.emplace_back(pooler.port())
        .send(msg::query("INSERT INTO t DEFAULT VALUES RETURNING i"));
    pooler.await_pools("cl_waiting", count);
  }
  holder.sql("COMMIT");
  std::string order;
  for (auto& waiter : waiters) order += waiter.read_until().rows();
  EXPECT_EQ(order, "123456");
}

TEST(Limits, ClientsBeyondTheMaximumAreRefused) {
  Pooler pooler({.settings = {{"max_client_conn", "2"}}});
  auto first = pooler.connect();
  const auto second = pooler.connect();
  EXPECT_PRED2(contains, Client::unstarted(pooler.port()).start().error(), "max_client_conn");
  first.socket().close();
  EXPECT_TRUE(wait_until([&] { return Client::unstarted(pooler.port()).start().status() == 'I'; }));
}

TEST(Limits, MinimumPoolIsKeptOpen) {
  Pooler pooler(pool_of(5, {{"min_pool_size", "3"}}));
  const auto client = pooler.connect();
  EXPECT_TRUE(wait_until([] { return Postgres::shared().backends() >= 3; }));
}

TEST(Limits, ReserveOpensAfterItsTimeoutAndNoFurther) {
  Pooler pooler(pool_of(1, {{"reserve_pool_size", "1"}, {"reserve_pool_timeout", "0.05"}}));
  const auto first = hold_backend(pooler);
  const auto second = hold_backend(pooler);
  auto third = pooler.connect({.parameters = {{"statement_timeout", "200"}}});
  EXPECT_EQ(third.query("SELECT 1").code(), "57014");
  EXPECT_EQ(Postgres::shared().backends(), 2);
}

TEST(Limits, RoundRobinUsesEveryBackend) {
  Pooler pooler(pool_of(3, {{"server_round_robin", "1"}, {"workers", "1"}}));
  std::vector<Client> clients;
  while (clients.size() < 3) clients.push_back(hold_backend(pooler));
  for (auto& client : clients) client.sql("COMMIT");
  std::set<std::string> backends;
  for (int i = 0; i < 12; ++i) backends.insert(clients[0].sql("SELECT pg_backend_pid()"));
  EXPECT_EQ(backends.size(), 3U);
}

TEST(Limits, UsersShareADatabaseCapWithoutStarving) {
  Pooler pooler({.settings = {{"max_db_connections", "6"}}});
  const auto work = [](Client& client, int, int) { client.sql("SELECT pg_sleep(0.002)"); };
  const Crowd first(pooler.port(), 12, work);
  first.await_rounds(24);
  const Crowd second(pooler.port(), 12, work, {"alice"});
  const Crowd third(pooler.port(), 12, work, {"bob"});
  const int head_start = first.rounds();
  for (const auto* crowd : {&first, &second, &third}) crowd->await_rounds(150);
  const auto [least, most] =
      std::minmax({first.rounds() - head_start, second.rounds(), third.rounds()});
  EXPECT_GT(least * 3, most);
}

TEST(Limits, IdleBackendMakesRoomForAnotherUser) {
  Pooler pooler({.settings = {{"max_db_connections", "1"}}});
  for (const auto* user : {"app", "alice", "app"}) {
    EXPECT_EQ(pooler.connect({user}).sql("SELECT current_user"), user);
  }
  Postgres::shared().await_backends("true", 1);
}

TEST(Deployment, FiveHundredPgbenchClientsOnTwentyFiveBackends) {
  Postgres server({.hba = "host all app 127.0.0.1/32 scram-sha-256"});
  // A backend that is closed counts until it has exited, so the bound also rules out churn.
  server.sql(
      "SET password_encryption = 'scram-sha-256';"
      "ALTER ROLE app PASSWORD 'secret' CONNECTION LIMIT 25");
  const auto secret = server.sql("SELECT rolpassword FROM pg_authid WHERE rolname = 'app'");
  Pooler pooler({.settings = {{"auth_type", "scram-sha-256"},
                              {"default_pool_size", "20"},
                              {"max_client_conn", "500"},
                              {"min_pool_size", "5"},
                              {"reserve_pool_size", "5"},
                              {"max_db_connections", "80"}},
                 .userlist = R"("app" ")" + secret + "\"\n\"postgres\" \"postgres\"\n",
                 .server_port = server.port()});
  const auto pgbench = [&](Strings arguments) {
    arguments.insert(arguments.begin(), Postgres::program("pgbench"));
    arguments.push_back(conninfo(pooler.port(), "password=secret"));
    return must_run({arguments});
  };
  pgbench({"--initialize", "--quiet"});
  for (const auto* mode : {"simple", "extended", "prepared"}) {
    EXPECT_PRED2(
        contains,
        pgbench({"-n", "-c500", "-j2", "-t2", "-M", mode, "-bselect-only@3", "-btpcb-like"}),
        "processed: 1000/1000");
    await("pgbench's clients to leave", [&] { return pooler.pools("cl_active") == 0; });
  }
  EXPECT_FALSE(contains(server.log(), "too many connections"));
  EXPECT_EQ(server.sql("SELECT sum(abalance) = (SELECT sum(delta) FROM pgbench_history) "
                       "FROM pgbench_accounts"),
            "t");
}

}  // namespace
}  // namespace pgbraid::test
