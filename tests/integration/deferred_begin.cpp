// A BEGIN that the pooler answers itself, to send it with the first real statement.
#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

// With tenant_from, every plain BEGIN is deferred.
constexpr std::string_view kAlwaysDefer = "tenant_from=app.tenant";

SCENARIO(DeferredBegin, EmptyTransactions) {
  database = kAlwaysDefer;
  for (const auto* ending : {"COMMIT", "ROLLBACK", "END", "ABORT"}) {
    a.sql("BEGIN").shows("Z T");
    a.sql(ending).shows("Z I");
  }
  a.extended("START TRANSACTION").shows("C START TRANSACTION");
  a.sql("BEGIN").answers("NCZ");
  a.send(msg::sync()).shows("Z T");
  a.sql("").shows("Z T");
  a.extended("COMMIT");
}

SCENARIO(DeferredBegin, FirstStatementIsInsideTheTransaction) {
  database = kAlwaysDefer;
  given("CREATE TABLE t (i int)");
  const std::string insert = "INSERT INTO t VALUES (1)";
  for (const auto& first :
       {msg::query(insert), msg::extended(insert) + msg::sync(), msg::query("SAVEPOINT s"),
        msg::query("COPY t FROM STDIN") + msg::copy_data("1\n") + msg::copy_done(),
        msg::query("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")}) {
    a.sql("BEGIN");
    a.send(first).shows("Z T");
    b.sql("TABLE t").gives("");
    a.sql("ROLLBACK");
  }
  a.sql("BEGIN");
  a.sql("VACUUM t").fails("25001").shows("Z E");
  a.sql("COMMIT").shows("C ROLLBACK");
}

SCENARIO(DeferredBegin, ModesAreKept) {
  database = kAlwaysDefer;
  a.sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
  a.sql("SHOW transaction_isolation; SHOW transaction_read_only").gives("repeatable read,on");
  a.sql("COMMIT");
  a.sql("BEGIN ISOLATION LEVEL WRONG").fails("42601").shows("Z I");
}

SCENARIO(DeferredBegin, UnnamedStatementOutlivesIt) {
  database = kAlwaysDefer;
  a.prepare("begin", "BEGIN");
  a.prepare("", "SELECT 7");
  a.run("begin");
  a.run("").gives("7");
  a.sql("COMMIT");
}

SCENARIO(DeferredBegin, LocalSettingsAreReadAsPostgresReadsThem) {
  database = kAlwaysDefer;
  const auto transaction = [&](const std::string& set, std::string_view tenant) {
    a.sql("BEGIN");
    a.send(set);
    a.sql("SELECT current_setting('app.tenant')").gives(tenant);
    a.sql("COMMIT");
  };
  transaction(msg::query("SET LOCAL app.tenant = 'first'"), "first");
  transaction(msg::query("SET LOCAL app.tenant = 007"), "7");
  transaction(msg::query("SET LOCAL app.tenant TO Acme"), "acme");
  transaction(msg::query("SET LOCAL app.tenant = 'it''s'"), "it's");
  transaction(msg::query("SELECT set_config('app.tenant', 'Called', true)"), "Called");
  transaction(msg::extended("SELECT set_config('app.tenant', $1, true)", {"bound"}) + msg::sync(),
              "bound");
  a.sql("SELECT current_setting('app.tenant')").gives("");
}

SCENARIO(DeferredBegin, BadLocalSettingFailsByItself) {
  database = kAlwaysDefer;
  a.sql("BEGIN; SET LOCAL app.tenant = 1; SET LOCAL lock_timeout = 1; COMMIT");
  for (const auto* set : {"SET LOCAL lock_timeout = 'banana'", "SET LOCAL app.tenant = 1, 2",
                          "SET LOCAL ROLE nobody"}) {
    a.sql("BEGIN");
    a.sql(set).fails("22023").shows("Z E");
    a.sql("ROLLBACK");
  }
}

TEST(DeferredBegin, IsAnsweredWhileEveryBackendIsHeld) {
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  auto holder = hold_backend(pooler);
  EXPECT_EQ(client.query("BEGIN").text(), "C BEGIN\nZ T\n");
  client.send(msg::query("SELECT 7"));
  holder.sql("COMMIT");
  EXPECT_EQ(client.read_until().status(), 'T');
  EXPECT_EQ(pooler.metric("pgbraid_deferred_begins_total"), 1);
}

TEST(DeferredBegin, CancelInTheQueueAbortsTheTransaction) {
  Postgres::shared().setup("CREATE TABLE t (i int)");
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  auto holder = hold_backend(pooler);
  client.sql("BEGIN");
  client.send(msg::query("INSERT INTO t VALUES (1)"));
  pooler.await_pools("cl_waiting", 1);
  client.cancel();
  EXPECT_EQ(client.read_until().status(), 'E');
  holder.sql("COMMIT");
  EXPECT_EQ(client.query("INSERT INTO t VALUES (2)").code(), "25P02");
  EXPECT_EQ(client.query("COMMIT").text(), "C ROLLBACK\nZ I\n");
  EXPECT_EQ(client.sql("TABLE t"), "");
}

TEST(DeferredBegin, IdleInTransactionTimeoutStartsAtIt) {
  Pooler pooler(pool_of(1));
  auto client = pooler.connect({.parameters = {{"idle_in_transaction_session_timeout", "50"}}});
  const auto holder = hold_backend(pooler);
  client.sql("BEGIN");
  EXPECT_EQ(client.read_until().text(),
            "E FATAL 25P03 terminating connection due to idle-in-transaction timeout\n$\n");
}

TEST(DeferredBegin, StandbyRefusesAWritingTransactionAtOnce) {
  const auto standby = Postgres::shared().standby();
  Pooler pooler({.database = std::string(kAlwaysDefer), .server_port = standby->port()});
  auto client = pooler.connect();
  EXPECT_EQ(client.query("BEGIN READ WRITE").code(), "0A000");
  EXPECT_EQ(client.parameters(), Client(standby->port()).parameters());
}

}  // namespace
}  // namespace pgbraid::test
