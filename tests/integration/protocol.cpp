// Pipelines, Flush, portals and the rest of the protocol.
#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

SCENARIO(Protocol, SimpleQueries) {
  a.sql("").answers("IZ");
  a.sql(" ; -- nothing").answers("IZ");
  a.sql("SELECT 1; SELECT NULL, '';").gives("1,NULL|");
  a.sql("SELECT 1; SELECT 1/0; SELECT 2").fails("22012").answers("TDCEZ");
  a.sql("SELECT 'unterminated").fails("42601");
  a.sql("SELECT '\xff'").fails("22021");
  a.sql("DO 'BEGIN RAISE NOTICE ''hello''; END'").answers("NCZ");
  a.sql("COMMIT").answers("NCZ");
}

SCENARIO(Protocol, MessagesThatNeedNoStatement) {
  a.send(msg::sync() + msg::sync()).answers("ZZ");
  a.send(msg::flush() + msg::sync()).answers("Z");
  a.extended("").answers("12nIZ");
  a.send(msg::execute("nowhere") + msg::sync()).fails("34000");
  a.send(msg::close_portal("nowhere") + msg::sync()).answers("3Z");
}

SCENARIO(Protocol, BeginAndAStatementUnderOneSync) {
  a.send(msg::parse("", "BEGIN") + msg::bind("") + msg::execute() + msg::extended("SELECT 1") +
         msg::sync())
      .answers("12C12TDCZ")
      .shows("Z T");
  a.sql("COMMIT");
}

SCENARIO(Protocol, EveryGroupOfAPipelineIsAnswered) {
  a.send(msg::extended("SELECT 1") + msg::sync() + msg::extended("SELECT 2 FROM pg_sleep(0.02)") +
         msg::sync() + msg::query("SELECT 3"))
      .until('Z')
      .pins();
  b.sql("SELECT 'b'").gives("b");
  a.send("").until('Z', 2).gives("2,3").unpins();
}

SCENARIO(Protocol, ErrorSkipsAllUpToSyncQueriesIncluded) {
  a.send(msg::extended("SELECT 1/0") + msg::query("SET work_mem = '9MB'") +
         msg::extended("SELECT 2") + msg::sync() + msg::query("SHOW work_mem"))
      .until('Z', 2)
      .fails("22012")
      .answers("1EZTDCZ");
}

SCENARIO(Protocol, LongPipeline) {
  std::string pipeline;
  for (int i = 0; i < 500; ++i) {
    pipeline += msg::extended("SELECT 100 / $1::int", {std::to_string(i % 50)}) + msg::sync();
  }
  a.send(pipeline).fails("22012");
}

SCENARIO(Protocol, FlushBringsRepliesBeforeSync) {
  a.send(msg::parse("", "SELECT $1::int") + msg::describe("") + msg::flush())
      .until('T')
      .answers("1tT");
  b.sql("SELECT 1");
  a.send(msg::bind("", {"7"}) + msg::execute() + msg::sync()).answers("2DCZ");
}

SCENARIO(Protocol, ExecuteWithoutSyncKeepsItsTransactionOpen) {
  given("CREATE TABLE t (i int)");
  a.send(msg::extended("INSERT INTO t VALUES (1)") + msg::flush()).until('C');
  b.sql("TABLE t").gives("");
  a.send(msg::extended("SELECT 1/0")).until('E').fails("22012");
  a.send(msg::extended("SELECT 1") + msg::flush() + msg::sync()).answers("Z");
  b.sql("TABLE t").gives("");
}

SCENARIO(Protocol, ErrorAfterCommandComplete) {
  given("CREATE TABLE t (i int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
  a.extended("INSERT INTO t VALUES (1), (1)").fails("23505").answers("12nCEZ");
  a.sql("TABLE t").gives("");
}

SCENARIO(Protocol, SuspendedPortalLastsAsLongAsItsTransaction) {
  a.sql("BEGIN");
  a.send(msg::parse("s", "SELECT generate_series(1, 5)") + msg::bind("s", {}, "p") +
         msg::execute("p", 2) + msg::sync())
      .answers("12DDsZ");
  b.sql("SELECT 1");
  a.send(msg::describe_portal("p") + msg::execute("p", 2) + msg::sync()).gives("3,4");
  a.send(msg::execute("p") + msg::sync()).answers("DCZ");
  a.sql("COMMIT");
  a.send(msg::execute("p") + msg::sync()).fails("34000");
}

SCENARIO(Protocol, SuspendedPortalOutsideATransaction) {
  a.send(msg::parse("", "SELECT generate_series(1, 5)") + msg::bind("") + msg::execute("", 2) +
         msg::flush())
      .until('s');
  a.send(msg::execute("", 2) + msg::sync()).answers("DDsZ");
  a.send(msg::execute("", 2) + msg::sync()).fails("34000");
}

SCENARIO(Protocol, BinaryValues) {
  a.send(msg::parse("", "SELECT $1::int + 1") + msg::bind("", {msg::int32(6)}, "", 1) +
         msg::describe_portal() + msg::execute() + msg::sync())
      .gives(msg::int32(7));
}

// PostgreSQL 18 reports idle here while the transaction is still open.
SCENARIO(Protocol, QueryAfterAnUnsyncedExecuteHarmsNoOtherClient) {
  given("CREATE TABLE t (i int)");
  a.send(msg::extended("INSERT INTO t VALUES (1)") + msg::query("SELECT 1") + msg::sync());
  b.sql("INSERT INTO t VALUES (2)");
  c.sql("SELECT i FROM t WHERE i = 2").gives("2");
}

SCENARIO(Protocol, ChainedTransactions) {
  a.sql("BEGIN ISOLATION LEVEL REPEATABLE READ");
  a.sql("COMMIT AND CHAIN").shows("Z T");
  b.sql("SELECT 1");
  a.sql("SHOW transaction_isolation; COMMIT").gives("repeatable read");
}

SCENARIO(Protocol, LargeObjectsByFunctionCall) {
  constexpr int kOpen = 952;
  constexpr int kRead = 954;
  a.sql("BEGIN; SELECT lo_from_bytea(7000, 'abc')");
  a.send(msg::function_call(kOpen, {"7000", "262144"})).answers("VZ");
  a.send(msg::function_call(kRead, {"0", "3"})).shows("x616263");
  a.sql("ROLLBACK");
  a.send(msg::function_call(kRead, {"0", "3"})).fails("42704");
}

SCENARIO(Protocol, LargeMessagesBothWays) {
  const std::string large(1'500'000, 'x');
  a.sql("SELECT length('" + large + "'), set_config('app.tenant', '5', false)").gives("1500000|5");
  a.sql("SHOW app.tenant").gives("5");
  a.prepare("s", "SELECT $1::text /*" + large + "*/");
  a.run("s", {large}).gives(large);
  a.sql("SELECT repeat('y', 100), i FROM generate_series(1, 2000) i");
}

TEST(Protocol, RequestsSplitAtEveryByte) {
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  Client direct(Postgres::shared().port());
  const auto request = msg::close("s") + msg::parse("s", "SELECT $1::int") + msg::run("s", {"7"}) +
                       msg::sync() + msg::query("SELECT 8");
  const auto wanted = direct.exchange(request).text();
  for (std::size_t cut = 1; cut < request.size(); ++cut) {
    client.send(request.substr(0, cut));
    std::ignore = client.socket().readable(Millis(1));
    client.send(request.substr(cut));
    ASSERT_EQ(client.read_until('Z', 2).text(), wanted) << "cut at " << cut;
  }
}

TEST(Protocol, VersionIsNegotiatedOnceBeforeAuthentication) {
  Postgres::shared().sql("CREATE USER carol PASSWORD 'known only to auth_query'");
  Pooler pooler({.settings = {{"auth_user", "postgres"}}});
  auto current = pooler.connect({.user = "carol", .protocol = wire::kProtocol32});
  EXPECT_EQ(current.greeting().types().find('v', 1), std::string::npos);
  EXPECT_EQ(current.sql("SELECT 1"), "1");

  auto future = pooler.connect({.parameters = {{"_pq_.unheard_of", "1"}}, .protocol = 0x3270F});
  EXPECT_EQ(future.greeting().types().rfind('v'), 0U);
  EXPECT_PRED2(contains, future.greeting().messages[0].body, "_pq_.unheard_of");
  EXPECT_EQ(future.sql("SELECT 1"), "1");
}

TEST(Protocol, ABlockedWriteOfADepartedClientGivesUpItsPlaceAndStillCommits) {
  Postgres& server = Postgres::shared();
  server.setup("CREATE TABLE t (i int)");
  Pooler pooler(pool_of(1));
  Client locker(server.port());
  locker.sql("BEGIN; LOCK t");
  {
    auto client = pooler.connect();
    client.send(msg::query("INSERT INTO t VALUES (1)"));
    await("the write to wait", [&] { return server.backends("wait_event_type = 'Lock'") == 1; });
  }
  EXPECT_EQ(pooler.connect().sql("SELECT 1"), "1");
  locker.sql("COMMIT");
  server.await_rows("SELECT count(*) FROM t", "1");
}

TEST(Protocol, WritesJustBeforeALeavingClientRun) {
  Postgres& server = Postgres::shared();
  server.setup("CREATE TABLE t (i int)");
  const std::string insert = msg::query("INSERT INTO t SELECT 1 FROM pg_sleep(0.05)");
  for (const auto* mode : {"transaction", "session"}) {
    Pooler pooler(pool_of(1, {{"pool_mode", mode}}));
    for (const auto& [last_words, rows] :
         {std::pair(insert + insert + msg::frame('X'), "2"), std::pair(insert, "1")}) {
      server.sql("DELETE FROM t");
      {
        auto client = pooler.connect();
        client.sql("SELECT pg_advisory_lock(1)");
        client.sql("SELECT repeat('x', 300000)");
        client.send(last_words);
      }
      server.await_rows("SELECT count(*) FROM t", rows);
    }
  }
}

}  // namespace
}  // namespace pgbraid::test
