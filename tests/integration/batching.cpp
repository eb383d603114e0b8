// Reads of many clients that travel together must look as if each had gone alone.
#include <sstream>

#include "harness/crowd.h"
#include "harness/relay.h"
#include "integration/batching_support.h"

namespace pgbraid::test {
namespace {

TEST_F(Batching, EachClientGetsItsOwnReply) {
  const std::string by_value = "SELECT v FROM t WHERE i = $1";
  learn("SELECT v FROM t WHERE i = 1");
  learn("SELECT count(*), max(v) FROM t");
  const auto before = batched();
  expect_direct_replies({msg::query("SELECT v FROM t WHERE i = 2"),
                         msg::query("SELECT v FROM t WHERE i = 99"),
                         msg::extended(by_value, {"3"}) + msg::sync(),
                         msg::parse("s", by_value) + msg::bind("s", {msg::int32(4)}, "", 1) +
                             msg::execute() + msg::sync(),
                         msg::query("SELECT count(*), max(v) FROM t")});
  EXPECT_GE(batched(), before + 3);
}

// Past the fifth, the server may switch to a generic plan.
TEST_F(Batching, ReadsThatShareAParseKeepTheirOwnValuesAndFormats) {
  const std::string by_value = "SELECT i, v FROM t WHERE i = $1";
  learn("SELECT i, v FROM t WHERE i = 1");
  Strings requests;
  for (int i = 1; i <= 8; ++i) {
    const std::string number = std::to_string(i);
    requests.push_back(
        msg::query("SELECT i, v FROM t WHERE v = 'v" + number + "' OR i = 30 ORDER BY 1"));
    requests.push_back(msg::extended(by_value, {number}) + msg::sync());
  }
  requests.push_back(msg::parse("", by_value) + msg::bind("", {msg::int32(4)}, "", 1) +
                     msg::describe_portal() + msg::execute() + msg::sync());
  requests.push_back(msg::query("SELECT i, v FROM t WHERE i = 3000000000"));
  requests.push_back(msg::query("SELECT i, v FROM t WHERE i = $1 OR i = 2"));
  const auto before = batched();
  expect_direct_replies(requests);
  EXPECT_GE(batched(), before + 17);
}

TEST_F(Batching, APipelineOfReadsRidesAndFallsBackWhole) {
  const std::string divide = "SELECT 6 / (i - $1) FROM other";
  const auto pipeline = [&](const std::string& middle) {
    return msg::extended("SELECT v FROM t WHERE i = $1", {"3"}) + middle +
           msg::extended("TABLE counter") + msg::sync();
  };
  learn("SELECT i FROM other");
  const auto before = batched();
  expect_direct_replies(
      {pipeline(msg::extended(divide, {"1"})), msg::query("SELECT i FROM other"), pipeline("")});
  EXPECT_GE(batched(), before + 6);
  for (const std::string& middle :
       {msg::extended(divide, {"7"}),
        msg::extended("SELECT v FROM blobs WHERE i = $1", {"2000000"}),
        msg::extended("SHOW lock_timeout"), msg::run("", {"4"}), msg::run("absent")}) {
    expect_direct_replies({pipeline(""), pipeline(middle), pipeline("")});
  }

  auto client = pooler.connect();
  client.exchange(pipeline(""));
  EXPECT_EQ(client.exchange(msg::run("") + msg::sync()).rows(), "0")
      << "its last unnamed statement";
}

TEST_F(Batching, AnErrorReachesOnlyItsOwner) {
  learn("SELECT 6 / (i - 9) FROM other");
  expect_direct_replies(
      {msg::query("SELECT 6 / (i - 1) FROM other"), msg::query("SELECT 6 / (i - 7) FROM other"),
       msg::query("SELECT 6 / (i - 4) FROM other"), msg::query("SELECT 6 / (i - 7) FROM other")});
  EXPECT_GT(pooler.metric("pgbraid_batch_fallbacks_total"), 0);
}

TEST_F(Batching, ANoticeReachesOnlyItsOwner) {
  const auto noisy = "SELECT i AS " + std::string(70, 'n') + " FROM other";
  learn("SELECT i FROM other");
  for (int round = 0; round < 3; ++round) {
    expect_direct_replies(
        {msg::query("SELECT i FROM other"), msg::query(noisy), msg::query("SELECT i FROM other")});
  }
}

TEST_F(Batching, TheWrapperCannotBeSeen) {
  learn("SELECT i FROM other");
  for (int round = 0; round < 3; ++round) {
    expect_direct_replies({msg::query("SELECT i FROM other"), msg::query("SHOW lock_timeout"),
                           msg::query("SELECT current_setting('transaction_read_only')"),
                           msg::query("SELECT current_setting('statement' || '_timeout')"),
                           msg::query("SELECT i FROM other FOR UPDATE")});
  }
}

TEST_F(Batching, TenantsSeeOnlyTheirOwnRowsAndSettings) {
  learn("SELECT i FROM other");
  const auto before = batched();
  const Crowd tenants(pooler.port(), 8, [](Client& client, int number, int round) {
    // Client 3 names no tenant, and client 7 keeps the role that owns the table.
    const int tenant = number % 4;
    if (round == 0 && number != 7) client.sql("SET ROLE alice");
    if (round == 0 && tenant != 3) client.sql("SET app.tenant = " + std::to_string(tenant));
    const auto own = tenant == 3 ? "0|NULL" : "10|" + std::to_string(tenant);
    require_equal("rows", client.sql("SELECT count(*), max(tenant) FROM t"),
                  number == 7 ? "30|2" : own);
  });
  tenants.await_rounds(500);
  EXPECT_GT(batched(), before);
}

TEST_F(Batching, AReadSeesEveryAcknowledgedWrite) {
  learn("SELECT n FROM counter");
  const Crowd readers(pooler.port(), 4, read_own_number);
  auto client = pooler.connect();
  for (int i = 0; i < 100; ++i) {
    const auto written = server.sql("UPDATE counter SET n = n + 1 RETURNING n");
    ASSERT_EQ(client.sql("SELECT n FROM counter"), written);
  }
}

TEST_F(Batching, SideEffectsAreNeverBatched) {
  pooler.connect().sql(R"(
    CREATE SEQUENCE calls; CREATE TYPE wrapped AS (i int);
    CREATE FUNCTION bump(int) RETURNS int STABLE LANGUAGE plpgsql AS
      $$BEGIN RETURN nextval('calls'); END$$;
    CREATE FUNCTION boxed(int) RETURNS wrapped STABLE LANGUAGE sql AS 'SELECT bump(1)';
    CREATE VIEW through_view AS SELECT bump(1);
    CREATE OPERATOR @@@ (RIGHTARG = int, FUNCTION = bump);
    CREATE CAST (int AS wrapped) WITH FUNCTION boxed;
    ALTER TABLE other ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE POLICY p ON other USING (bump(i) > 0))");
  learn("SELECT n FROM counter");
  const auto before = batched();
  for (int round = 0; round < 5; ++round) {
    for (auto& client : send_together(
             {msg::query("SELECT * FROM through_view"), msg::query("SELECT @@@ n FROM counter"),
              msg::query("SELECT n::wrapped FROM counter"), msg::query("SELECT i FROM other"),
              msg::query("SELECT nextval('calls')")})) {
      EXPECT_EQ(client.read_until().types(), "TDCZ");
    }
  }
  EXPECT_EQ(server.sql("SELECT last_value FROM calls"), "25");
  EXPECT_EQ(batched(), before);
}

TEST_F(Batching, BlockedReadHoldsUpNoCompanion) {
  learn("SELECT i FROM other");
  learn("SELECT n FROM counter");
  Client locker(server.port());
  locker.sql("BEGIN; LOCK other");
  auto clients =
      send_together({msg::query("SELECT n FROM counter"), msg::query("SELECT i FROM other"),
                     msg::query("SELECT n FROM counter")});
  EXPECT_EQ(clients[0].read_until().rows(), "0");
  // In a plain pool of two, the last read would get the second backend.
  pooler.options().settings["default_pool_size"] = "2";
  pooler.reload();
  EXPECT_EQ(clients[2].read_until().rows(), "0");
  locker.sql("COMMIT");
  EXPECT_EQ(clients[1].read_until().rows(), "7");
}

TEST_F(Batching, SlowAndHugeReadsStillSucceed) {
  learn("SELECT count(*) FROM t a, t b, t c, t d WHERE a.i <= 0");
  learn("SELECT v FROM blobs WHERE i = 1");
  expect_direct_replies({msg::query("SELECT count(*) FROM t a, t b, t c, t d WHERE a.i <= 30"),
                         msg::query("SELECT v FROM blobs WHERE i = 2"),
                         msg::query("SELECT v FROM blobs WHERE i = 2000000"),
                         msg::query("SELECT v FROM blobs WHERE i = 3")});
}

TEST_F(Batching, AStreamOfHugeReadsStopsBeingBatched) {
  learn("SELECT v FROM blobs WHERE i = 1");
  auto client = pooler.connect();
  for (int i = 0; i < 20; ++i) {
    ASSERT_EQ(client.query("SELECT v FROM blobs WHERE i = 2000000").types(), "TDCZ");
  }
  EXPECT_LE(pooler.metric("pgbraid_batch_fallbacks_total"), 5);
}

TEST_F(Batching, CancelAndDisconnectTouchNoBystander) {
  learn("SELECT 1");
  const Crowd bystanders(pooler.port(), 4, read_own_number);
  for (int round = 0; round < 40; ++round) {
    auto client = pooler.connect();
    client.send(msg::query("SELECT 1"));
    if (round % 2 == 0) continue;
    client.cancel();
    const auto reply = client.read_until();
    ASSERT_TRUE(reply.code() == "57014" || reply.rows() == "1");
    ASSERT_EQ(reply.status(), 'I');
  }
  bystanders.await_rounds(8);
}

TEST(BatchingTenants, NoReadOfAPipelineGoesWithoutItsTenant) {
  Postgres::shared().setup("CREATE TABLE t AS SELECT 'secret' AS v");
  auto options = pool_of(1, {{"batch_reads", "always"}});
  options.database = "tenant_from=app.tenant tenant_required=1";
  Pooler pooler(options);
  auto client = pooler.connect();
  std::string harmless;
  for (int reads = 0; reads < 40; ++reads) {
    const Reply reply = client.exchange(harmless + msg::extended("TABLE t") + msg::sync());
    EXPECT_PRED2(contains, reply.error(), "tenant") << reads;
    harmless += msg::extended("SELECT 1");
  }
}

// A read that happens to go alone shares the fate of its backend, so only batches are judged.
TEST(BatchingFaults, ALostBackendTouchesNobody) {
  Relay relay(Postgres::shared().port());
  auto options = pool_of(1, {{"batch_reads", "always"}});
  options.server_port = relay.port();
  Pooler pooler(options);
  for (const auto direction : {Fault::Direction::kToServer, Fault::Direction::kToClient}) {
    await("a batch to lose its backend", [&] {
      const auto lost = [&] {
        return pooler.metric("pgbraid_batch_fallbacks_total", "lost_backend");
      };
      const double before = lost();
      auto client = pooler.connect();
      client.sql("SELECT 1");
      relay.arm({Fault::Kind::kReset, direction, 3});
      const Reply reply = client.query("SELECT 7");
      relay.arm({});
      if (lost() == before) return false;
      EXPECT_EQ(reply.rows(), "7");
      return true;
    });
  }
}

TEST_F(Batching, BatchesAreNotCountedAsRollbacks) {
  learn("SELECT i FROM other");
  auto client = pooler.connect();
  for (int i = 0; i < 20; ++i) client.sql("SELECT i FROM other");
  server.wipe();  // A backend reports its counts as it exits.
  EXPECT_LT(std::stoi(server.sql("SELECT pg_stat_get_db_xact_rollback(oid) FROM pg_database "
                                 "WHERE datname = 'test'")),
            5);
}

TEST_F(Batching, AWrapperThatFailsIsNotSentAgainAndAgain) {
  learn("SELECT i FROM other");
  server.sql("REVOKE EXECUTE ON FUNCTION clock_timestamp() FROM PUBLIC");
  auto client = pooler.connect();
  const auto before = batched();
  for (int i = 0; i < 100; ++i) EXPECT_EQ(client.sql("SELECT i FROM other"), "7");
  server.sql("GRANT EXECUTE ON FUNCTION clock_timestamp() TO PUBLIC");
  EXPECT_LT(batched(), before + 20);
}

TEST_F(Batching, AQueuedParseThatIsCancelledStillDropsTheUnnamedStatement) {
  auto client = pooler.connect();
  client.exchange(msg::extended("UPDATE counter SET n = n + 1") + msg::sync());
  auto holder = hold_backend(pooler);
  client.send(msg::extended("TABLE other") + msg::sync());
  pooler.await_pools("cl_waiting", 1);
  client.cancel();
  EXPECT_EQ(client.read_until().code(), "57014");
  holder.sql("COMMIT");
  EXPECT_EQ(client.exchange(msg::run("") + msg::sync()).code(), "26000");
}

TEST_F(Batching, CanBeTurnedOff) {
  learn("SELECT i FROM other");
  pooler.options().settings["batch_reads"] = "0";
  pooler.reload();
  const auto before = batched();
  expect_direct_replies(Strings(3, msg::query("SELECT i FROM other")));
  EXPECT_EQ(batched(), before);
}

TEST_F(Batching, CustomSettingsNamedLikeTimeoutsAreEachClientsOwn) {
  const std::string read = "SELECT current_setting('app.idle_timeout', true) FROM other";
  learn(read);
  std::vector<Client> clients;
  for (int i = 0; i < 3; ++i)
    clients.emplace_back(pooler.port()).sql("SET app.idle_timeout = " + std::to_string(i));
  auto holder = hold_backend(pooler);
  for (Client& client : clients) client.send(msg::query(read));
  pooler.await_pools("cl_waiting", 3);
  holder.sql("COMMIT");
  for (int i = 0; i < 3; ++i) EXPECT_EQ(clients[i].read_until().rows(), std::to_string(i));
}

TEST_F(Batching, LiteralsThatTheServerMatchesOrRefusesAreLeft) {
  const std::string rollup =
      "SELECT i > 5, i, count(*) FROM other WHERE i > 5 GROUP BY ROLLUP (i > 5, i) ORDER BY 1, 2, "
      "3";
  learn(rollup);
  learn("SELECT i FROM other WHERE i = 7 and true");
  expect_direct_replies(
      {msg::query(rollup), msg::query("SELECT i FROM other WHERE i = 7and true")});
}

TEST(BatchLog, EachReadIsLoggedUnderItsOwnApplicationName) {
  const auto logged_as = [](const std::string& name) {
    return Login{"postgres", "test", {{"application_name", name}, {"log_statement", "all"}}};
  };
  Postgres logging({.settings = "log_line_prefix = '<%a> '\n"});
  logging.setup("CREATE TABLE salaries AS SELECT 1 AS i");
  PoolerOptions options = pool_of(1, {{"batch_reads", "always"}});
  options.server_port = logging.port();
  Pooler own(options);
  auto writer = own.connect(logged_as("writer"));
  auto reader = own.connect(logged_as("reader"));
  await("batched reads", [&] {
    writer.sql("UPDATE salaries SET i = 1");
    reader.sql("TABLE salaries");
    return own.metric("pgbraid_batched_reads_total") >= 3;
  });
  std::istringstream log(logging.log());
  for (std::string line; std::getline(log, line);)
    EXPECT_TRUE(!contains(line, "TABLE salaries") || contains(line, "CREATE") ||
                line.starts_with("<reader>"))
        << line;
}

}  // namespace
}  // namespace pgbraid::test
