// A cancel request ends its own client's statement and no other.
#include "harness/crowd.h"
#include "harness/harness.h"
#include "harness/relay.h"

namespace pgbraid::test {
namespace {

constexpr std::string_view kSleeping = "wait_event = 'PgSleep'";

TEST(Cancel, EndsARunningStatement) {
  for (const auto* mode : {"session", "transaction", "statement"}) {
    Pooler pooler(pool_of(1, {{"pool_mode", mode}}));
    for (const auto protocol : {wire::kProtocol30, wire::kProtocol32}) {
      auto client = pooler.connect({.protocol = protocol});
      client.send(msg::query("SELECT pg_sleep(60)"));
      Postgres::shared().await_backends(kSleeping, 1);
      client.cancel();
      EXPECT_EQ(client.read_until().code(), "57014") << mode;
      EXPECT_EQ(client.sql("SELECT 1"), "1");
    }
    pooler.expect_settled();
  }
}

TEST(Cancel, IdleClientOrWrongSecretEndsNothing) {
  Pooler pooler(pool_of(1));
  auto idle = pooler.connect();
  auto busy = pooler.connect();
  idle.sql("SELECT 1");
  Postgres::shared().sql("SELECT pg_advisory_lock(1)");
  busy.send(msg::query("SELECT 7 FROM pg_advisory_xact_lock(1)"));
  Postgres::shared().await_backends("wait_event = 'advisory'", 1);

  idle.cancel();
  auto wrong = busy.key();
  wrong.back() ^= 1;
  send_cancel(pooler.port(), wrong);
  Postgres::shared().sql("SELECT pg_advisory_unlock(1)");
  EXPECT_EQ(busy.read_until().rows(), "7");
  EXPECT_EQ(idle.sql("SELECT 1"), "1");
}

TEST(Cancel, RemovesAQueuedStatement) {
  Postgres::shared().setup("CREATE TABLE t (i int)");
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  const std::string insert = "INSERT INTO t VALUES (1)";
  for (const auto& request : {msg::query(insert), msg::parse("s", insert) + msg::run("s") +
                                                      msg::extended(insert) + msg::sync()}) {
    auto holder = hold_backend(pooler);
    client.send(request);
    pooler.await_pools("cl_waiting", 1);
    client.cancel();
    EXPECT_EQ(client.read_until().text(),
              "E ERROR 57014 canceling statement due to user request\nZ I\n");
    holder.sql("COMMIT");
    EXPECT_EQ(client.sql("SELECT count(*) FROM t"), "0");
  }
  pooler.expect_settled();
}

TEST(Cancel, QueuedRequestIsSkippedUpToASyncThatComesLater) {
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  auto holder = hold_backend(pooler);
  client.send(msg::extended("SELECT pg_sleep(0)") + msg::flush());
  pooler.await_pools("cl_waiting", 1);
  client.cancel();
  EXPECT_EQ(client.read_until('E').code(), "57014");
  holder.sql("COMMIT");
  EXPECT_EQ(client.exchange(msg::extended("SELECT 1") + msg::sync()).types(), "Z");
  EXPECT_EQ(client.sql("SELECT 2"), "2");
}

TEST(Cancel, LateCancelSparesTheNextClient) {
  Relay relay(Postgres::shared().port());
  auto options = pool_of(1);
  options.server_port = relay.port();
  Pooler pooler(options);
  auto client = pooler.connect();
  client.sql("SELECT 1");
  relay.delay_connections(Millis(8));
  const Crowd bystander(pooler.port(), 1,
                        [](Client& other, int, int) { other.sql("SELECT pg_sleep(0.01)"); });
  for (int round = 0; round < 10; ++round) {
    // The notice shows that the statement is running, and it ends before the cancel arrives.
    client.send(msg::query("DO 'BEGIN RAISE NOTICE ''on''; PERFORM pg_sleep(0.004); END'"));
    client.read_until('N');
    client.cancel();
    ASSERT_EQ(client.read_until().status(), 'I');
  }
  bystander.await_rounds(2);
}

TEST(Cancel, VanishedClientIsCancelledAndRolledBack) {
  auto& server = Postgres::shared();
  server.setup("CREATE TABLE t (i int)");
  Pooler pooler(pool_of(1));
  for (const auto vanish : {&Socket::close, &Socket::reset}) {
    auto client = pooler.connect();
    client.send(msg::query("BEGIN; INSERT INTO t VALUES (1); SELECT pg_sleep(60)"));
    server.await_backends(kSleeping, 1);
    (client.socket().*vanish)();
    server.await_backends(kSleeping, 0);
    EXPECT_EQ(pooler.connect().sql("SELECT count(*) FROM t"), "0");
  }
  pooler.expect_settled();
}

TEST(Cancel, VanishedClientLeavesTheQueue) {
  Postgres::shared().setup("CREATE TABLE t (i int)");
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  auto holder = hold_backend(pooler);
  client.send(msg::query("INSERT INTO t VALUES (1)"));
  pooler.await_pools("cl_waiting", 1);
  client.socket().reset();
  pooler.await_pools("cl_waiting", 0);
  EXPECT_EQ(holder.sql("COMMIT; SELECT count(*) FROM t"), "0");
}

}  // namespace
}  // namespace pgbraid::test
