#include "routing_support.h"

namespace pgbraid::test {
namespace {

PoolerOptions with_tenants(const std::string& lines = "", const std::string& keys = "") {
  return {.database = "tenant_from=app.tenant_id " + keys, .more = "[tenants]\n" + lines};
}

Login of_tenant(const std::string& tenant) { return tenant_login(tenant, "test"); }

Client queue_read(Pooler& pooler, const std::string& tenant, const std::string& sql = "SELECT 1") {
  Client client = pooler.connect(of_tenant(tenant));
  client.send(msg::query(sql));
  return client;
}

TEST(Tenants, AreKnownHoweverADriverNamesThem) {
  Postgres::shared().setup("CREATE TABLE t AS SELECT 1");
  auto options = with_tenants("", "tenant_required=1");
  options.settings["batch_reads"] = "0";  // So that each transaction holds its tenant's backend.
  Pooler pooler(options);
  for (std::size_t way = 0; way < tenant_openings("").size(); ++way) {
    const std::string tenant = fmt::format("t{}", way);
    const Opening opening = tenant_openings(tenant)[way];
    // Where the tenant picks no server, a setting that may fail is not put off.
    if (opening.name == "after another") continue;
    SCOPED_TRACE(opening.name);
    Client client = pooler.connect();
    play_opening(client, opening);
    EXPECT_EQ(client.sql("SELECT current_setting('app.tenant_id') FROM t"), tenant);
    await_tenant(pooler, tenant, "active", 1);
    client.sql("COMMIT");
    await_tenant(pooler, tenant, "active", 0);
  }
}

TEST(Tenants, ComeFromEverySource) {
  struct Case {
    std::string keys;
    Login login;
    Strings statements;
    std::string tenant;
  };
  const Case cases[] = {
      {"tenant_from=app.tenant_id", of_tenant("early"), {}, "early"},
      {"tenant_from=app.tenant_id", of_tenant("early"), {set_tenant("x"), "RESET ALL"}, "early"},
      {"tenant_from=app.tenant_id tenant_type=bigint", of_tenant("007"), {}, "7"},
      {"tenant_from=app.tenant_id", {}, {"BEGIN", "SET LOCAL app.tenant_id = Acme"}, "acme"},
      {"tenant_from=search_path", {}, {"SET search_path = \"Big Co\", public"}, "Big Co"},
      {"tenant_from=search_path", {}, {"BEGIN", "SET LOCAL search_path TO s, public"}, "s"},
      {"tenant_from=search_path", {}, {"SET search_path = pg_catalog, pg_temp, s"}, "s"},
      {"tenant_from=role", {}, {"SET ROLE alice"}, "alice"},
      {"tenant_from=role", {}, {"BEGIN", "SET LOCAL ROLE alice"}, "alice"},
      {"tenant_from=application_name", {}, {"SET application_name = shop"}, "shop"},
      {"tenant_from=user", {"alice"}, {}, "alice"},
      {"tenant_from=database", {}, {}, "test"},
      {"", {"bob"}, {}, "fixed"},
      {"tenant_from=app.tenant_id", {"bob"}, {}, "fixed"},
  };
  for (const Case& each : cases) {
    SCOPED_TRACE(each.keys + " " + each.tenant);
    Pooler pooler({.database = each.keys, .more = "[users]\nbob = tenant=fixed"});
    Client client = pooler.connect(each.login);
    for (const std::string& statement : each.statements) client.sql(statement);
    client.sql("BEGIN; SELECT 1");
    await_tenant(pooler, each.tenant, "active", 1);
  }
}

TEST(Tenants, CanBeRequiredOfAllButWhatDriversSendOnConnecting) {
  Postgres::shared().setup("CREATE TABLE t (n int)");
  for (const std::string mode : {"transaction", "session"}) {
    SCOPED_TRACE(mode);
    Pooler pooler(with_tenants("", "tenant_required=1 pool_mode=" + mode));
    Client client = pooler.connect();
    for (const char* harmless :
         {"SET extra_float_digits = 3", "SHOW server_version", "SELECT 1", "SELECT version()", "",
          "SELECT current_schema()", "SELECT pg_catalog.set_config('search_path', 'public', false)",
          ("SELECT t.oid, t.typname, r.rngsubtype FROM pg_type t "
           "LEFT JOIN pg_range r ON oid = rngtypid "
           "JOIN pg_catalog.pg_namespace n ON n.oid = typnamespace "
           "WHERE typname IN ('int4', 'hstore')"),
          "SELECT setting FROM pg_settings WHERE name = 'default_transaction_isolation'",
          "SELECT to_regtype('hstore')::oid, CAST('test' AS VARCHAR(60)) AS anon_1",
          "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED",
          "SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL;", "DISCARD ALL"}) {
      EXPECT_EQ(client.query(harmless).error(), "") << harmless;
    }
    const Reply refused = client.query("INSERT INTO t VALUES (1)");
    EXPECT_EQ(refused.code(), "55000");
    EXPECT_TRUE(contains(refused.messages.front().body, "SET LOCAL app.tenant_id"));
    EXPECT_EQ(client.exchange(msg::extended("INSERT INTO t VALUES (2)") + msg::sync()).code(),
              "55000");
    client.sql("BEGIN");
    EXPECT_EQ(client.query("INSERT INTO t VALUES (3)").status(), 'E');
    client.sql("ROLLBACK");
    run_lines(client, "BEGIN\n" + set_tenant("a", "LOCAL") + "\nTABLE t\nCOMMIT");
    EXPECT_EQ(client.query("INSERT INTO t VALUES (4)").code(), "55000");
    client.sql(set_tenant("a"));
    EXPECT_EQ(client.sql("SELECT count(*) FROM t"), "0");
  }
}

TEST(Tenants, AQuietOneOvertakesALoudOnesQueue) {
  Postgres::shared().setup("CREATE TABLE served (n serial, tenant text)");
  Pooler pooler(with_tenants("", "pool_size=1"));
  const std::string note = "INSERT INTO served (tenant) SELECT current_setting('app.tenant_id')";
  Client quiet = pooler.connect(of_tenant("quiet"));
  Client holder = hold_backend(pooler, of_tenant("loud"));
  holder.sql("SELECT pg_sleep(0.1)");
  std::vector<Client> loud;
  loud.reserve(6);
  for (int i = 0; i < 6; ++i) loud.push_back(queue_read(pooler, "loud", note));
  await_tenant(pooler, "loud", "waiting", 6);
  quiet.send(msg::query(note));
  await_tenant(pooler, "quiet", "waiting", 1);
  holder.sql("COMMIT");
  quiet.read_until();
  for (Client& client : loud) client.read_until();
  // It came seventh. Each other worker may serve one by a rank that it has yet to revise.
  EXPECT_LE(std::stoi(Postgres::shared().sql("SELECT n FROM served WHERE tenant = 'quiet'")),
            std::stoi(environment("PGBRAID_TEST_WORKERS", "1")));
}

// The reports are stuck behind a lock, so short queries get on only if a backend is kept for them.
TEST(Tenants, ReportsLeaveRoomForShortQueriesAndStillFinish) {
  Postgres& server = Postgres::shared();
  server.setup("CREATE TABLE ledger AS SELECT 1 AS n");
  Pooler pooler(pool_of(4));
  const std::string report = "SELECT n FROM ledger, pg_sleep(0.1)";
  std::vector<Client> reporters;
  for (int i = 0; i < 6; ++i) reporters.emplace_back(pooler.connect()).send(msg::query(report));
  for (Client& reporter : reporters) reporter.read_until();

  const Crowd dashboard(pooler.port(), 2, read_own_number);
  dashboard.await_rounds(50);
  Client locker(server.port());
  locker.sql("BEGIN; LOCK ledger");
  for (Client& reporter : reporters) reporter.send(msg::query(report));
  await("reports to run", [&] { return server.backends("wait_event_type = 'Lock'") >= 2; });
  dashboard.await_rounds(200);
  locker.sql("COMMIT");
  for (Client& reporter : reporters) EXPECT_EQ(reporter.read_until().rows(), "1");
}

// An application that needs four transactions at once must get them, however busy the dashboard.
TEST(Tenants, IdleTransactionsDoNotKeepTheNextFromTheLastBackend) {
  Pooler pooler(pool_of(4));
  const std::string begin = "BEGIN; SELECT txid_current(), pg_sleep(0.1)";
  std::vector<Client> clients;
  clients.reserve(4);
  for (int i = 0; i < 4; ++i) clients.push_back(pooler.connect());
  const Crowd dashboard(pooler.port(), 1, read_own_number);
  for (int round = 0; round < 3; ++round) {  // The first teaches the pool that they run long.
    dashboard.await_rounds(20);
    for (Client& client : clients) client.sql(begin);
    EXPECT_EQ(Postgres::shared().backends("state = 'idle in transaction'"), 4);
    for (Client& client : clients) client.sql("COMMIT");
  }
}

TEST(Tenants, AQuietOneDoesNotKeepTheLastBackendFromAnothersTransactions) {
  Pooler pooler(with_tenants("", "pool_size=4"));
  const Crowd poller(pooler.port(), 1, read_own_number);
  std::vector<Client> clients;
  clients.reserve(4);
  for (int i = 0; i < 4; ++i) {
    poller.await_rounds(5);
    clients.push_back(hold_backend(pooler, of_tenant("big")));
  }
  for (Client& client : clients) client.sql("COMMIT");
}

TEST(Tenants, LimitsHoldAndAreReloaded) {
  Pooler pooler(with_tenants("* = max_connections=1 max_queue=1\nwide = max_connections=2"));
  Client first = hold_backend(pooler, of_tenant("a"));
  Client second = queue_read(pooler, "a");
  await_tenant(pooler, "a", "waiting", 1);
  Client third = pooler.connect(of_tenant("a"));
  EXPECT_EQ(third.query("SELECT 1").code(), "53300");
  EXPECT_EQ(tenant_figure(pooler, "a", "refusals"), "1");

  Client wide = hold_backend(pooler, of_tenant("wide"));
  Client wider = hold_backend(pooler, of_tenant("wide"));
  EXPECT_EQ(tenant_figure(pooler, "a", "waiting"), "1");
  pooler.options().more += "\na = max_connections=3";
  pooler.reload();
  EXPECT_EQ(second.read_until().rows(), "1");
  EXPECT_EQ(third.sql("SELECT 1"), "1");
}

TEST(Tenants, ARateDelaysAndDropsNothing) {
  Pooler pooler(with_tenants("slow = max_rate=0.001"));
  Client first = pooler.connect(of_tenant("slow"));
  first.sql("SELECT 1");
  Client second = queue_read(pooler, "slow");
  await_tenant(pooler, "slow", "waiting", 1);
  EXPECT_EQ(pooler.connect(of_tenant("other")).sql("SELECT 1"), "1");
  EXPECT_EQ(tenant_figure(pooler, "slow", "waiting"), "1");
  pooler.options().more = "[tenants]\nslow = max_rate=1000";
  pooler.reload();
  EXPECT_EQ(second.read_until().rows(), "1");
}

TEST(Tenants, PipelinedTransactionsAreEachDelayedAndCounted) {
  Pooler pooler(with_tenants("slow = max_rate=0.001"));
  const std::string one = msg::query("SELECT pg_backend_pid()");
  Client slow = pooler.connect(of_tenant("slow"));
  slow.send(one + one + one);
  await_tenant(pooler, "slow", "waiting", 1);
  EXPECT_EQ(tenant_figure(pooler, "slow", "xact_count"), "1");

  Client free = pooler.connect(of_tenant("free"));
  free.exchange(one + one + one);
  run_lines(free, "SELECT pg_advisory_lock(1)\nBEGIN\nSELECT 1\nCOMMIT");
  EXPECT_EQ(tenant_figure(pooler, "free", "xact_count"), "5");
}

TEST(Tenants, ASetTransactionAheadOfTheTenantActsAsItDoesDirectly) {
  Pooler pooler(with_tenants());
  Client pooled = pooler.connect();
  Client direct(Postgres::shared().port());
  const Strings scripts[] = {
      {"BEGIN READ ONLY; -- note", "set transaction isolation level serializable, deferrable;"},
      {"START TRANSACTION READ ONLY", "SET TRANSACTION READ WRITE", "SET TRANSACTION READ ONLY"},
      {"BEGIN", "SET TRANSACTION READ"},
      {"BEGIN", "SELECT set_config('app.tenant_id', 'a', true)", "SET TRANSACTION DEFERRABLE"}};
  for (Strings script : scripts) {
    script.insert(script.end(), {"SHOW transaction_isolation", "SHOW transaction_read_only",
                                 "SHOW transaction_deferrable", "ROLLBACK"});
    for (const std::string& sql : script)
      EXPECT_EQ(pooled.query(sql).text(), direct.query(sql).text()) << sql;
  }
}

TEST(Tenants, APauseReachesNewDatabasesAndNewGroups) {
  Pooler pooler({.more = fmt::format("* = host=127.0.0.1 port={} tenant_from=app.tenant_id\n",
                                     Postgres::shared().port())});
  pooler.console("PAUSE TENANT z");
  Client first = pooler.connect(tenant_login("z", "postgres"));
  first.send(msg::query("SELECT 1"));
  await_tenant(pooler, "z", "waiting", 1);
  pooler.options().more += "[tenants]\nz = group=g";
  pooler.reload();
  Client second = pooler.connect(tenant_login("z", "postgres"));
  second.send(msg::query("SELECT 2"));
  await_tenant(pooler, "g", "waiting", 1);
  pooler.console("RESUME TENANT z");
  EXPECT_EQ(first.read_until().rows() + second.read_until().rows(), "12");
  EXPECT_TRUE(pooler.console("SHOW TENANTS").where("paused", "1").empty());
}

TEST(Tenants, HaveTheirOwnTimeouts) {
  Pooler pooler(
      with_tenants("q = query_timeout=0.05\nx = transaction_timeout=0.05\n"
                   "i = idle_transaction_timeout=0.05\nw = query_wait_timeout=0.05"));
  Client patient = hold_backend(pooler, of_tenant("other"));
  pooler.console("PAUSE TENANT w");
  const std::string cases[][3] = {{"q", "SELECT pg_sleep(60)", "query"},
                                  {"x", "BEGIN; SELECT 1", "transaction timeout"},
                                  {"i", "BEGIN; SELECT 1", "idle transaction timeout"},
                                  {"w", "SELECT 1", "query_wait_timeout"}};
  for (const auto& [tenant, sql, error] : cases) {
    const Reply reply = queue_read(pooler, tenant, sql).read_until(Message::kEnd);
    EXPECT_TRUE(contains(reply.error(), error)) << reply.text();
  }
  EXPECT_EQ(patient.query("COMMIT").error(), "");
}

TEST(Tenants, PauseWaitsForTransactionsAndHoldsOnlyThatGroup) {
  Pooler pooler(with_tenants("a = group=g\nb = group=g"));
  Client open = hold_backend(pooler, of_tenant("a"));
  Client console = pooler.connect({"postgres", "pgbouncer"});
  console.send(msg::query("PAUSE TENANT g"));
  await_tenant(pooler, "g", "paused", 1);
  Client held = queue_read(pooler, "b");
  await_tenant(pooler, "g", "waiting", 1);
  EXPECT_EQ(pooler.connect(of_tenant("c")).sql("SELECT 1"), "1");
  EXPECT_FALSE(console.socket().readable(Millis(0)));
  open.sql("COMMIT");
  EXPECT_EQ(console.read_until().error(), "");
  EXPECT_EQ(tenant_figure(pooler, "g", "waiting"), "1");
  pooler.console("RESUME TENANT g");
  EXPECT_EQ(held.read_until().rows(), "1");
  EXPECT_TRUE(contains(console_refusal(pooler, "RESUME TENANT g"), "not paused"));
}

TEST(Tenants, AreCountedWithTheQuietOnesSummed) {
  PoolerOptions options = with_tenants("big = weight=4");
  options.settings = {{"metrics_max_tenants", "1"}};
  Pooler pooler(options);
  Client big = pooler.connect(of_tenant("big"));
  for (const char* tenant : {"a", "b", "c"}) pooler.connect(of_tenant(tenant)).sql("SELECT 1");
  big.sql("SELECT pg_sleep(0.02)");
  const std::string named = R"(pgbraid_tenant_transactions_total{database="test",tenant="big")";
  int transactions = 1;
  await("big to be the busiest", [&] {
    big.sql("SELECT pg_sleep(0.02)");
    return ++transactions, pooler.metric(named) > 0;
  });
  await_tenant(pooler, "big", "xact_count", transactions);
  EXPECT_EQ(pooler.metric(named), transactions);
  EXPECT_EQ(pooler.metric("pgbraid_tenant_transactions_total"), transactions + 3);
  EXPECT_FALSE(contains(pooler.get("/metrics").body, "tenant=\"a\""));
  EXPECT_EQ(tenant_figure(pooler, "big", "weight"), "4");
  EXPECT_GE(std::stol(tenant_figure(pooler, "big", "backend_time")), 20'000);
}

TEST(TenantsManual, ADatabaseEach) {
  Postgres& server = Postgres::shared();
  server.sql("CREATE DATABASE acme");
  PoolerOptions options = manual_options("tenants", "tenant_from=database", {server.port()});
  options.more = replaced(options.more, "= 50", "= 1");
  Pooler pooler(options);
  Client other = pooler.connect({"app", "postgres"});
  Client acme = hold_backend(pooler, {"app", "acme"});
  other.send(msg::query("SELECT current_database()"));
  await_tenant(pooler, "postgres", "waiting", 1);
  EXPECT_EQ(tenant_figure(pooler, "acme", "active"), "1");
  acme.sql("COMMIT");
  EXPECT_EQ(other.read_until().rows(), "postgres");
}

TEST(TenantsManual, ASchemaEach) {
  Postgres& server = Postgres::shared();
  server.setup(manual_block("tenants", "CREATE SCHEMA"));
  Pooler pooler(manual_options("tenants", "tenant_from=search_path", {server.port()}));
  Client client = pooler.connect({"app", "app"});
  EXPECT_EQ(run_lines(client, manual_block("tenants", "SET LOCAL search_path")), "100");
  await_tenant(pooler, "acme", "xact_count", 1);
  EXPECT_EQ(client.query("TABLE acme.invoices").code(), "55000");
}

TEST(TenantsManual, SharedTablesWithOverlappingGroups) {
  Postgres& server = Postgres::shared();
  server.sql(manual_block("tenants", "CREATE POLICY"));
  server.sql("INSERT INTO orders VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')");
  Pooler pooler(manual_options("tenants", "group=acme", {server.port()}));
  Client client = pooler.connect({"app", "app"});
  const std::string script = manual_block("tenants", "SELECT item FROM orders");
  const Strings visible = {"a,b", "a,b,c", "b,c", "d"};
  for (std::size_t account = 1; account <= visible.size(); ++account) {
    EXPECT_EQ(run_lines(client, replaced(script, "'2'", fmt::format("'{}'", account))),
              visible[account - 1]);
  }
  await_tenant(pooler, "acme", "xact_count", 2);
  EXPECT_EQ(tenant_figure(pooler, "1", "xact_count"), "");
  client.sql(set_tenant("2"));
  EXPECT_EQ(client.query("INSERT INTO orders VALUES (1, 'x')").code(), "42501");
  EXPECT_EQ(client.sql("DELETE FROM orders RETURNING item"), "b");

  const Crowd crowd(pooler.port(), 4,
                    [&](Client& member, int number, int round) {
                      const int account = (number + round) % 2 == 0 ? 1 : 4;
                      member.sql(set_tenant(std::to_string(account)));
                      require_equal("rows", member.sql("SELECT item FROM orders"),
                                    account == 1 ? "a" : "d");
                    },
                    {"app", "app"});
  crowd.await_rounds(200);
}

}  // namespace
}  // namespace pgbraid::test
