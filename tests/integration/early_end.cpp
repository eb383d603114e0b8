// While clients wait, the end of a transaction that has only read goes with the next one's request.
#include "harness/crowd.h"
#include "harness/harness.h"

namespace pgbraid::test {
namespace {

class EarlyEnd : public testing::Test {
 protected:
  EarlyEnd() {
    server.setup(R"(
      CREATE TABLE t AS SELECT 1 AS i;
      CREATE TABLE once (i int UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO once VALUES (1))");
  }

  static PoolerOptions options(const std::string& batch_reads) {
    auto options = pool_of(1, {{"batch_reads", batch_reads}, {"workers", "1"}});
    options.database = "tenant_from=app.tenant";
    return options;
  }

  // Runs the statements and then `end` while another client waits, and compares the answer to that
  // with a direct connection's. Returns whether it came early.
  bool ends_early(Pooler& pooler, const Strings& statements, const std::string& end) {
    const double before = pooler.metric("pgbraid_early_ends_total");
    auto client = pooler.connect();
    auto waiter = pooler.connect();
    for (const std::string& sql : statements) client.query(sql);
    waiter.send(msg::query(
        "SELECT now() = statement_timestamp(), current_setting('transaction_read_only'), "
        "coalesce(current_setting('app.tenant', true), '')"));
    pooler.await_pools("cl_waiting", 1);
    const std::string answer = client.exchange(end).text();
    EXPECT_EQ(waiter.read_until().rows(), "t|off|");

    Client direct(server.port());
    for (const std::string& sql : statements) direct.query(sql);
    EXPECT_EQ(answer, direct.exchange(end).text());
    return pooler.metric("pgbraid_early_ends_total") > before;
  }

  // It takes a picture of the catalog, and a name that has proved to be a placeholder.
  void await_early(Pooler& pooler, const Strings& statements, const std::string& end) {
    await("an early end", [&] { return ends_early(pooler, statements, end); });
  }

  Postgres& server = Postgres::shared();
  const Strings reads{"BEGIN", "SET LOCAL app.tenant = 7", "SELECT i FROM t"};
  const std::string commit = msg::query("COMMIT");
};

TEST_F(EarlyEnd, IsAnsweredAsTheServerWouldAndLeavesTheNextClientNothing) {
  Pooler pooler(options("1"));
  await_early(pooler, reads, commit);
  await_early(pooler, reads, msg::query("ROLLBACK"));
  await_early(pooler, {"BEGIN READ ONLY", "TABLE t", "TABLE t"},
              msg::extended("END") + msg::sync());
  pooler.expect_settled();
}

TEST_F(EarlyEnd, IsNotForAnEndThatCouldFailOrChangeAnything) {
  Pooler pooler(options("1"));
  await_early(pooler, reads, commit);
  for (const Strings& statements : std::vector<Strings>{
           {"BEGIN", "TABLE t", "INSERT INTO once VALUES (1)"},
           {"BEGIN", "SELECT i FROM t FOR UPDATE"},
           {"BEGIN", "SELECT pg_advisory_xact_lock(1)"},
           {"BEGIN", "SELECT pg_notify('c', '')"},
           {"BEGIN", "SELECT i / 0 FROM t"},
           {"BEGIN", "TABLE t", "SET work_mem = '9MB'"},
           {"BEGIN", "TABLE t", "SET LOCAL TimeZone = 'Asia/Tokyo'"},
           {"BEGIN ISOLATION LEVEL SERIALIZABLE", "TABLE t"},
           {"BEGIN", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "TABLE t"},
           {"SET default_transaction_isolation = serializable", "BEGIN", "TABLE t"}}) {
    EXPECT_FALSE(ends_early(pooler, statements, commit)) << statements[1];
  }
  EXPECT_FALSE(ends_early(pooler, reads, msg::query("COMMIT; SELECT 1")));

  pooler.console("SET batch_reads = 0");
  EXPECT_FALSE(ends_early(pooler, reads, commit));
}

TEST_F(EarlyEnd, ReachesTheServerWhenNobodyTakesTheBackend) {
  Pooler pooler(options("always"));
  auto client = pooler.connect();
  await("an early end", [&] {
    for (const std::string& sql : reads) client.sql(sql);
    client.sql("COMMIT");
    return pooler.metric("pgbraid_early_ends_total") > 0;
  });
  server.await_backends("state <> 'idle'", 0);
  pooler.expect_settled();
}

TEST_F(EarlyEnd, KeepsTenantsApartAcrossWorkers) {
  auto crowded = options("1");
  crowded.settings["workers"] = "4";
  crowded.settings["default_pool_size"] = "2";
  Pooler pooler(crowded);
  const Crowd tenants(pooler.port(), 12, [](Client& client, int number, int round) {
    const std::string tenant = round % 2 == 0 ? std::to_string(number) : "";
    client.sql("BEGIN");
    if (!tenant.empty()) client.sql("SET LOCAL app.tenant = " + tenant);
    require_equal("tenant",
                  client.sql("SELECT coalesce(current_setting('app.tenant', true), '') FROM t"),
                  tenant);
    require_equal("end", client.query(round % 3 == 0 ? "ROLLBACK" : "COMMIT").types(), "CZ");
  });
  await("early ends", [&] { return pooler.metric("pgbraid_early_ends_total") > 200; });
  tenants.await_rounds(50);
}

}  // namespace
}  // namespace pgbraid::test
