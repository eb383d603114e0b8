// Timeouts that a client sets for itself, and those of the pooler's configuration.
#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

SCENARIO(Timeouts, StatementTimeoutAppliesOnlyToItsClient) {
  a.sql("SET statement_timeout = 150");
  a.sql("SELECT pg_sleep(60)").fails("57014");
  b.sql("SHOW statement_timeout").gives("0");
}

TEST(Timeouts, StatementTimeoutCoversTheQueue) {
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  client.sql("SET statement_timeout = 150");
  auto holder = hold_backend(pooler);
  for (const auto& request : {msg::query("SELECT 1"), msg::extended("SELECT 1") + msg::sync()}) {
    EXPECT_EQ(client.exchange(request).text(),
              "E ERROR 57014 canceling statement due to statement timeout\nZ I\n");
  }
  holder.sql("COMMIT");
  EXPECT_EQ(client.sql("SELECT 1"), "1");
}

TEST(Timeouts, IdleSessionTimeoutEndsTheClientAndNotTheBackend) {
  if (Postgres::shared().major_version() < 14) GTEST_SKIP();
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  const auto backend = client.sql("SET idle_session_timeout = 50; SELECT pg_backend_pid()");
  EXPECT_EQ(client.read_until().text(),
            "E FATAL 57P05 terminating connection due to idle-session timeout\n$\n");
  EXPECT_EQ(pooler.connect().sql("SELECT pg_backend_pid()"), backend);
}

TEST(Timeouts, IdleInTransactionTimeoutEndsTheClient) {
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  client.sql("SET idle_in_transaction_session_timeout = 50");
  client.sql("BEGIN; SELECT 1");
  EXPECT_EQ(client.read_until().code(), "25P03");
  pooler.expect_settled();
}

TEST(Timeouts, QueryWaitTimeoutAnswersAPipelineOnce) {
  Pooler pooler(pool_of(1, {{"query_wait_timeout", "0.2"}}));
  auto holder = hold_backend(pooler);
  const auto reply = pooler.connect().exchange(msg::extended("SELECT 1") + msg::sync());
  EXPECT_TRUE(reply.types() == "EZ" || reply.types() == "E$") << reply.text();
  EXPECT_PRED2(contains, reply.error(), "query_wait_timeout");
  holder.sql("COMMIT");
  pooler.expect_settled();
}

TEST(Timeouts, EachConfiguredTimeoutEndsItsWait) {
  const Parameters causes = {{"client_idle_timeout", "SELECT 1"},
                             {"idle_transaction_timeout", "BEGIN; SELECT 1"},
                             {"transaction_timeout", "BEGIN; SELECT pg_sleep(60)"},
                             {"query_timeout", "SELECT pg_sleep(60)"}};
  for (const auto& [setting, sql] : causes) {
    Pooler pooler(pool_of(1, {{setting, "0.15"}}));
    auto client = pooler.connect();
    client.send(msg::query(sql));
    EXPECT_PRED2(contains, client.read_until('E').error(), "timeout") << setting;
    Postgres::shared().await_backends("wait_event = 'PgSleep'", 0);
  }
}

TEST(Timeouts, OldAndUnusedBackendsAreClosed) {
  for (const auto* setting : {"server_lifetime", "server_idle_timeout"}) {
    Pooler pooler(pool_of(1, {{setting, "0.05"}}));
    auto client = pooler.connect();
    const auto backend = client.sql("SET work_mem = '9MB'; SELECT pg_backend_pid()");
    Postgres::shared().await_backends("pid = " + backend, 0);
    EXPECT_EQ(client.sql("SHOW work_mem"), "9MB") << setting;
  }
}

TEST(Timeouts, TimeInTheQueueDoesNotShortenLaterStatementsOfAText) {
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  client.sql("SET statement_timeout = '1s'");
  auto holder = hold_backend(pooler);
  client.send(msg::query("SELECT 1; SET statement_timeout = 0; SELECT pg_sleep(1.1)"));
  pooler.await_pools("cl_waiting", 1);
  holder.sql("SELECT pg_sleep(0.05); COMMIT");
  EXPECT_EQ(client.read_until().code(), "");
}

TEST(Timeouts, ClientIdleTimeoutEndsAClientThatKeepsItsBackend) {
  for (const auto* mode : {"transaction", "session"}) {
    Pooler pooler(pool_of(1, {{"client_idle_timeout", "0.3"}, {"pool_mode", mode}}));
    auto client = pooler.connect();
    client.sql("SELECT pg_advisory_lock(1)");
    EXPECT_PRED2(contains, client.read_until().error(), "client_idle_timeout") << mode;
  }
}

// The witness has a query_wait_timeout, which does count that time, and so shows that it has
// passed.
TEST(Timeouts, TimeInAPauseCountsOnlyAsWaiting) {
  PoolerOptions options = pool_of(2, {{"query_timeout", "0.5"}, {"transaction_timeout", "0.5"}});
  options.more = "[users]\nalice = query_wait_timeout=0.8\n";
  Pooler pooler(options);
  auto client = pooler.connect();
  auto witness = pooler.connect({"alice"});
  client.sql("SET statement_timeout = 500");
  pooler.console("PAUSE test");
  client.send(msg::query("SELECT pg_sleep(0.05)"));
  EXPECT_PRED2(contains, witness.query("SELECT 1").error(), "query_wait_timeout");
  pooler.console("RESUME test");
  EXPECT_EQ(client.read_until().error(), "");
}

}  // namespace
}  // namespace pgbraid::test
