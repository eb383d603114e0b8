// SHOW QUERIES, SHOW SERVERS, KILL TENANT, and what the logs say about who uses the pool.

#include <sstream>

#include "routing_support.h"
#include "token_support.h"

namespace pgbraid::test {
namespace culprits {

Table::Row query_row(Pooler& pooler, const std::string& text) {
  const auto rows = pooler.console("SHOW QUERIES").where("query", text);
  require_equal("rows for " + text, std::to_string(rows.size()), "1");
  return rows.front();
}

// The named columns of a row, joined by blanks.
std::string cells(const Table::Row& row, const Strings& columns) {
  Strings values;
  for (const std::string& column : columns) values.push_back(row.at(column));
  return fmt::to_string(fmt::join(values, " "));
}

Login named_login(const std::string& tenant, const std::string& application) {
  Login login = tenant_login(tenant, "test");
  login.parameters.insert(login.parameters.end(), {"application_name", application});
  return login;
}

PoolerOptions tenant_pool(int size, Parameters settings = {}) {
  PoolerOptions options = pool_of(size, std::move(settings));
  options.database = "tenant_from=app.tenant_id";
  return options;
}

TEST(ShowQueries, CountsEachShapeInEveryProtocolWithoutItsValues) {
  using namespace msg;
  Postgres::shared().setup("CREATE TABLE t (i int PRIMARY KEY, s text)");
  Pooler pooler(pool_of(2));
  Client client = pooler.connect();
  client.sql("INSERT INTO t VALUES (1, 'secret'), (2, $$secret$$) -- secret");
  Client other = pooler.connect();
  EXPECT_EQ(other.query("INSERT INTO t  VALUES (1, E'secret'),\n(7, '')").code(), "23505");
  EXPECT_EQ(cells(query_row(pooler, "INSERT INTO t VALUES (?, ?), (?, ?)"),
                  {"database", "calls", "rows", "errors"}),
            "test 2 2 1");

  // The third fails, and the fourth is skipped. There are more than are kept uncounted.
  const std::string insert = "INSERT INTO t VALUES ($1)";
  client.exchange(extended(insert, {"3"}) + extended(insert, {"4"}) + extended(insert, {"4"}) +
                  extended(insert, {"5"}) + msg::sync());
  EXPECT_EQ(cells(query_row(pooler, insert), {"calls", "rows", "errors"}), "3 2 1");
  std::string pipeline;
  for (int i = 10; i < 1010; ++i) pipeline += extended(insert, {std::to_string(i)});
  client.exchange(pipeline + msg::sync());
  EXPECT_EQ(cells(query_row(pooler, insert), {"calls", "rows", "errors"}), "1003 1002 1");

  const std::string read = "SELECT i FROM t WHERE i < $1";
  client.exchange(parse("s", read) + msg::sync());
  client.exchange(msg::run("s", {"3"}) + msg::sync() + msg::run("s", {"2"}) + msg::sync());
  client.exchange(msg::run("s", {"3"}) + msg::run("s", {"12"}) + msg::sync());
  EXPECT_EQ(cells(query_row(pooler, read), {"calls", "rows", "errors"}), "4 9 0");

  client.sql("SET app.key = \"secret\"");
  client.sql("SET app.key = another");
  EXPECT_EQ(query_row(pooler, "SET app.key = ?").at("calls"), "2");
  EXPECT_EQ(client.query("SELECT 'secret").code(), "42601");
  for (const Table::Row& row : pooler.console("SHOW QUERIES").rows)
    EXPECT_FALSE(contains(row.at("query"), "secret")) << row.at("query");
}

TEST(ShowQueries, PutsTheCulpritFirstWithItsTimeAndItsSender) {
  using namespace msg;
  Pooler pooler(tenant_pool(1));
  Client light = pooler.connect(named_login("small", "web"));
  Client heavy = pooler.connect(named_login("big", "reports"));
  for (int i = 0; i < 3; ++i) light.exchange(extended("SELECT pg_sleep($1)", {"0"}) + msg::sync());
  heavy.exchange(extended("BEGIN") + extended("SELECT pg_sleep($1)", {"0.3"}) + msg::sync());
  light.send(query("SELECT 1"));
  pooler.await_pools("cl_waiting", 1);
  heavy.sql("COMMIT");
  light.read_until();

  const Table::Row first = pooler.console("SHOW QUERIES").rows.front();
  EXPECT_EQ(cells(first, {"query", "calls", "top_tenant", "top_application"}),
            "SELECT pg_sleep($1) 4 big reports");
  EXPECT_GE(std::stol(first.at("backend_time")), 300'000);
  EXPECT_GE(std::stol(first.at("p99")), 300'000);
  EXPECT_LT(std::stol(first.at("p50")), std::stol(first.at("p99")));
  EXPECT_EQ(query_row(pooler, "BEGIN").at("backend_time"), "0");
  EXPECT_GT(std::stol(query_row(pooler, "SELECT ?").at("wait_time")), 0);
}

TEST(ShowQueries, SaysHowEachRanAndWhy) {
  Postgres::shared().setup(
      "CREATE TABLE t (i int); CREATE FUNCTION dynamic() RETURNS int LANGUAGE plpgsql AS "
      "$$ BEGIN EXECUTE 'SELECT 1'; RETURN 1; END $$");
  Pooler pooler(pool_of(2, {{"batch_reads", "always"}, {"merge_writes", "always"}}));
  Client client = pooler.connect();
  await("a merged write", [&] {
    client.sql("INSERT INTO t VALUES (1)");
    return query_row(pooler, "INSERT INTO t VALUES (?)").at("merged") != "0";
  });
  const Table::Row write = query_row(pooler, "INSERT INTO t VALUES (?)");
  EXPECT_EQ(write.at("rows"), write.at("calls"));
  await("a batched read", [&] {
    client.sql("SELECT i FROM t LIMIT 1");
    return query_row(pooler, "SELECT i FROM t LIMIT ?").at("batched") != "0";
  });
  client.sql("SELECT dynamic()");
  EXPECT_EQ(cells(query_row(pooler, "SELECT dynamic()"), {"alone", "scrubbed", "reason"}),
            "1 1 scrubbed: opaque code; alone: code");
  client.sql("BEGIN");
  client.sql("ROLLBACK");
  EXPECT_EQ(query_row(pooler, "BEGIN").at("local"), "1");
  client.sql("SELECT pg_advisory_lock(1)");
  client.sql("SHOW work_mem");
  for (const char* text : {"SELECT pg_advisory_lock(?)", "SHOW work_mem"}) {
    const Table::Row row = query_row(pooler, text);
    EXPECT_EQ(row.at("pinned"), "1");
    EXPECT_PRED2(contains, row.at("reason"), "pinned: advisory lock");
  }
}

TEST(ShowServers, SaysWhatEachDoesAndForWhom) {
  Pooler pooler(tenant_pool(2));
  Client idle = pooler.connect(named_login("acme", "billing"));
  idle.sql("BEGIN");
  idle.sql("SELECT txid_current(), 'secret'");
  Client busy = pooler.connect(named_login("globex", "reports"));
  busy.send(msg::extended("BEGIN") + msg::extended("SELECT pg_sleep(60)") + msg::sync());
  Postgres::shared().await_backends("wait_event = 'PgSleep'", 1);

  const Table servers = pooler.console("SHOW SERVERS");
  const Strings shown = {"activity", "query", "application_name"};
  const Table::Row running = servers.where("tenant", "globex").at(0);
  EXPECT_EQ(cells(running, shown), "running SELECT pg_sleep(?) reports");
  const Table::Row held = servers.where("tenant", "acme").at(0);
  EXPECT_EQ(cells(held, shown), "idle in transaction SELECT txid_current(), ? billing");
  EXPECT_GT(std::stol(held.at("xact_age")), std::stol(running.at("xact_age")));
  EXPECT_EQ(held.at("query_id"), query_row(pooler, held.at("query")).at("query_id"));
  pooler.console("KILL_CLIENT " + held.at("client_id"));
  EXPECT_PRED2(contains, idle.read_until().error(), "admin forced disconnect");
  busy.cancel();
}

TEST(KillTenant, DropsItsClientsWhateverTheyDoAndNoOthers) {
  PoolerOptions options = tenant_pool(1);
  options.database += " tenant_type=bigint";
  Pooler pooler(options);
  Client moved_on = pooler.connect(tenant_login("7", "test"));
  moved_on.sql("SELECT 1");
  moved_on.sql(set_tenant("8"));
  Client shared = pooler.connect();
  shared.sql("BEGIN; " + set_tenant("7", "LOCAL") + "; SELECT txid_current(); COMMIT");
  std::vector<Client> doomed;
  while (doomed.size() < 3) doomed.push_back(pooler.connect(tenant_login("7", "test")));
  doomed.push_back(pooler.connect());
  doomed.back().sql("BEGIN");
  doomed.back().sql(set_tenant("7", "LOCAL"));
  doomed[0].send(msg::query("SELECT pg_sleep(60)"));
  Postgres::shared().await_backends("wait_event = 'PgSleep'", 1);
  doomed[1].send(msg::query("SELECT 1"));
  pooler.await_pools("cl_waiting", 1);

  const Reply reply = pooler.connect({"postgres", "pgbouncer"}).query("KILL TENANT 007");
  EXPECT_PRED2(contains, reply.messages.front().body, "dropped: 4");
  for (Client& client : doomed)
    EXPECT_PRED2(contains, client.read_until().error(), "admin forced disconnect");
  Postgres::shared().await_backends("wait_event = 'PgSleep'", 0);
  EXPECT_EQ(moved_on.sql("SELECT 1") + shared.sql("SELECT 2"), "12");
  EXPECT_EQ(pooler.connect(tenant_login("7", "test")).sql("SELECT 3"), "3");
  Pooler plain;
  EXPECT_PRED2(contains, console_refusal(plain, "KILL TENANT 7"), "no database has tenants");
}

TEST_F(Tokens, KillTenantGoesByTheTokenAndNoReportShowsIt) {
  Pooler pooler(options({{"metrics_show_sql", "1"}}));
  install(pooler);
  Client finished = pooler.connect();
  EXPECT_EQ(as(finished, "1", kItems), "item 1");
  Client doomed = pooler.connect();
  doomed.sql("BEGIN; " + set_local("1") + "; SELECT txid_current()");
  Client unstarted = pooler.connect();
  unstarted.sql("BEGIN");
  unstarted.sql(set_local("[3, 1]"));
  Client spared = pooler.connect();
  spared.sql("BEGIN");
  spared.sql(set_local("2"));
  std::string shown = pooler.get("/status.json").body;
  for (const char* report : {"SHOW QUERIES", "SHOW SERVERS"}) {
    for (const Table::Row& row : pooler.console(report).rows) shown += row.at("query");
  }
  EXPECT_PRED2(contains, shown, "SET LOCAL pgbraid.token = ?");
  for (const char* part : {"eyJ", "pgbraid.seal"}) EXPECT_FALSE(contains(shown, part)) << shown;
  EXPECT_EQ(query_row(pooler, "SELECT item FROM orders ORDER BY ?").at("top_tenant"), "1");

  const Reply reply = pooler.connect({"postgres", "pgbouncer"}).query("KILL TENANT 1");
  ASSERT_PRED2(contains, reply.messages.front().body, "dropped: 2");
  for (Client* client : {&doomed, &unstarted})
    EXPECT_PRED2(contains, client->read_until().error(), "admin forced disconnect");
  EXPECT_EQ(spared.sql(kItems), "item 2");
  spared.sql("COMMIT");
  EXPECT_EQ(finished.sql("SELECT 1"), "1");
}

TEST(TimeoutLines, NameTheTenantAndTheStatementCountsAsAnError) {
  PoolerOptions options = tenant_pool(1);
  options.more = "[tenants]\nslow = query_timeout=0.2\nlate = query_wait_timeout=0.1\n";
  Pooler pooler(options);
  Client slow = pooler.connect(tenant_login("slow", "test"));
  Client late = pooler.connect(tenant_login("late", "test"));
  slow.query("SELECT pg_sleep(60)");
  pooler.await_log("pooler error: query timeout (tenant=slow)");
  EXPECT_EQ(cells(query_row(pooler, "SELECT pg_sleep(?)"), {"calls", "errors"}), "1 1");
  const Client holder = hold_backend(pooler);
  late.query("SHOW work_mem");
  pooler.await_log("pooler error: query_wait_timeout (tenant=late)");
  EXPECT_EQ(cells(query_row(pooler, "SHOW work_mem"), {"errors", "backend_time"}), "1 0");
}

TEST(ServerLog, MarksEveryStatementOfThePoolersAndNoOther) {
  Postgres& server = Postgres::shared();
  server.sql("ALTER ROLE app SET log_statement = 'all'");
  const std::size_t start = server.log().size();
  {
    Pooler pooler(pool_of(1, {{"batch_reads", "always"}}));
    Client one = pooler.connect({.parameters = {{"application_name", "one"}}});
    Client two = pooler.connect();
    for (const char* text : {"SET work_mem = '5MB' /* mine */", "DO $$ BEGIN END $$ /* mine */",
                             "SELECT 1 AS mine", "LISTEN mine"}) {
      one.query(text);
      two.sql("SELECT 2 AS mine");
    }
  }
  server.sql("ALTER ROLE app RESET log_statement");
  int marked = 0;
  std::istringstream log(server.log().substr(start));
  for (std::string line; std::getline(log, line);) {
    if (!contains(line, "LOG:  execute") && !contains(line, "LOG:  statement: ")) continue;
    if (line.ends_with("statement: ")) continue;
    const bool own = contains(line, ": /* pgbraid */ ");
    EXPECT_TRUE(own ? !contains(line, " mine") : contains(line, " mine")) << line;
    marked += own ? 1 : 0;
  }
  EXPECT_GT(marked, 10);
}

}  // namespace culprits
}  // namespace pgbraid::test
