// Pauses and shutdowns beside clients that are pinned to a backend.
#include <gtest/gtest.h>

#include "harness/harness.h"

namespace pgbraid::test {
namespace {

const Login kOperator{"postgres", "pgbouncer"};

Client holder_of_lock(const Pooler& pooler, const std::string& key) {
  Client client = pooler.connect({.parameters = {{"app.tenant_id", "acme"}}});
  client.sql("SELECT pg_advisory_lock(" + key + ")");
  return client;
}

TEST(PinnedPauses, ReturnNameTheClientAndHoldItsNextRequest) {
  Pooler pooler({.database = "tenant_from=app.tenant_id"});
  Client pinned = holder_of_lock(pooler, "1");
  Client console = pooler.connect(kOperator);
  for (const std::string target : {"", " test", " TENANT acme"}) {
    SCOPED_TRACE(target);
    const Reply paused = console.query("PAUSE" + target);
    EXPECT_EQ(paused.types(), "NCZ");
    EXPECT_PRED2(contains, paused.text(), "advisory lock");
    pinned.send(msg::query("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"));
    EXPECT_FALSE(pinned.socket().readable(Millis(100)));
    console.sql("RESUME" + target);
    EXPECT_EQ(pinned.read_until().rows(), "1");
  }
}

TEST(PinnedPauses, WaitForAPinnedClientsTransaction) {
  Pooler pooler;
  Client pinned = holder_of_lock(pooler, "1");
  pinned.sql("BEGIN");
  Client console = pooler.connect(kOperator);
  console.send(msg::query("PAUSE"));
  EXPECT_FALSE(console.socket().readable(Millis(100)));
  pinned.sql("COMMIT");
  EXPECT_EQ(console.read_until().types(), "NCZ");
}

TEST(PinnedPauses, LetAPinnedClientReleaseALockThatATransactionWaitsFor) {
  for (const bool waiter_is_pinned : {false, true}) {
    Pooler pooler;
    Client holder = holder_of_lock(pooler, "1");
    Client waiter = waiter_is_pinned ? holder_of_lock(pooler, "2") : pooler.connect();
    waiter.send(msg::query("SELECT 1 FROM pg_advisory_xact_lock(1)"));
    Postgres::shared().await_backends("wait_event = 'advisory'", 1);
    Client console = pooler.connect(kOperator);
    console.send(msg::query("PAUSE"));
    EXPECT_FALSE(console.socket().readable(Millis(100)));
    EXPECT_EQ(holder.sql("SELECT pg_advisory_unlock(1)"), "t");
    EXPECT_EQ(waiter.read_until().rows(), "1");
    EXPECT_EQ(console.read_until().error(), "");
  }
}

TEST(PinnedPauses, AShutdownDropsAPinnedClientOnceTransactionsHaveEnded) {
  Pooler pooler;
  Client pinned = holder_of_lock(pooler, "1");
  Client open = hold_backend(pooler);
  pooler.connect(kOperator).sql("SHUTDOWN WAIT_FOR_SERVERS");
  EXPECT_FALSE(pinned.socket().readable(Millis(100)));
  EXPECT_EQ(open.query("COMMIT").error(), "");
  EXPECT_PRED2(contains, pinned.read_until().error(), "shutting down");
  EXPECT_EQ(pooler.process().wait(), 0);
}

}  // namespace
}  // namespace pgbraid::test
