// Work with no tenant in a sharded database, and the step from one database to shards.
#include "one_dsn_support.h"

namespace pgbraid::test {
namespace {

TEST_F(OneDsn, WorkWithNoTenantRunsOnTheHomeShard) {
  Pooler pooler(sharded());
  Client client = pooler.connect(app_);
  run_lines(client, "BEGIN\n" + set_tenant("m", "LOCAL") + "\nTABLE issues\nCOMMIT");
  for (const char* sql :
       {kWhere, "SELECT current_database()",
        "SELECT current_database() WHERE NOT EXISTS (TABLE jobs)",
        "SELECT current_database() FROM tenants AS t WHERE t.issues = 1 AND id = 'm'",
        "SELECT DISTINCT table_catalog FROM information_schema.columns",
        "INSERT INTO jobs (tenant_id) VALUES ('m') RETURNING current_database()",
        "INSERT INTO tenants VALUES ('new') RETURNING current_database()",
        "DELETE FROM tenants WHERE id = 'new' RETURNING current_database()",
        "BEGIN; SELECT current_database() FROM jobs LIMIT 1 FOR UPDATE SKIP LOCKED; COMMIT"}) {
    EXPECT_EQ(client.sql(sql), "home") << sql;
  }
  EXPECT_EQ(run_lines(client, "BEGIN\nCREATE TEMP TABLE t AS SELECT 7\nTABLE t\nROLLBACK"), "7");
  EXPECT_EQ(client.query("TABLE nothing").code(), "42P01");
  EXPECT_EQ(Pooler(sharded("home_shard=s1")).connect(app_).sql(kWhere), "away");
  EXPECT_EQ(Pooler(sharded("home_shard=s1 pool_mode=session")).connect(app_).sql(kWhere), "away");
}

TEST_F(OneDsn, ATenantsTableStillNeedsATenant) {
  Pooler pooler(sharded());
  Client client = pooler.connect(app_);
  client.sql("PREPARE p AS TABLE issues");
  for (const std::string sql :
       {"TABLE issues", "TABLE open_issues", "SELECT count_issues()", "TABLE other_events",
        "SELECT FROM tenants, public.issues", "INSERT INTO events VALUES ('m')", "TRUNCATE issues",
        "COPY issues TO STDOUT", "COPY issues FROM STDIN", "EXPLAIN ANALYZE DELETE FROM issues",
        "DECLARE c CURSOR FOR TABLE issues", "DO $$BEGIN DELETE FROM issues; END$$", "EXECUTE p",
        "LOCK issues", "WITH gone AS (DELETE FROM issues) SELECT 1"}) {
    EXPECT_EQ(client.query(sql).code(), "55000") << sql;
    client.sql("BEGIN; TABLE tenants");
    EXPECT_EQ(client.exchange(msg::extended(sql) + msg::sync()).code(), "55000") << sql;
    client.sql("ROLLBACK");
  }
  EXPECT_PRED2(contains, client.query("TABLE open_issues").error(), "table \"issues\"");
  EXPECT_EQ(Pooler(sharded("")).connect(app_).query(kWhere).code(), "55000");
  EXPECT_EQ(Pooler(sharded("home_shard=s0 tenant_required=1")).connect(app_).query(kWhere).code(),
            "55000");
}

TEST_F(OneDsn, ATenantOfAnotherShardUsesHomeTablesAtHome) {
  const std::string add = "INSERT INTO jobs (tenant_id) VALUES ('m') RETURNING current_database()";
  const std::string look = "SELECT current_database(), count(*) > 0 FROM jobs";
  const std::string begin = "BEGIN\n" + set_tenant("m", "LOCAL") + "\n";
  const std::string keys = "tenant_column=tenant_id home_tables=jobs,public.mail";
  Pooler pooler(sharded(keys));
  Client client = pooler.connect(tenant_login("m"));
  for (const std::string& sql : std::vector<std::string>{
           "SELECT enqueue()", add, "INSERT INTO mail VALUES ('') RETURNING current_database()",
           "SELECT DISTINCT current_database() FROM all_jobs, tenants"}) {
    EXPECT_EQ(client.sql(sql), "home") << sql;
    EXPECT_EQ(client.sql(kWhere), "away");
  }
  Client local = pooler.connect(app_);
  EXPECT_EQ(run_lines(local, begin + look + "\n" + look + "\n" + add + "\nCOMMIT"), "home");
  EXPECT_EQ(local.sql("BEGIN; " + set_tenant("m", "LOCAL") + "; " + add + "; COMMIT"), "home");
  run_lines(local, begin);
  EXPECT_EQ(local.exchange(msg::parse("add", add) + msg::sync()).code(), "");
  EXPECT_EQ(run_lines(local, add + "\nCOMMIT"), "home");

  // Nothing runs on both shards, in either order.
  const std::string own = "SELECT count(*) FROM issues";
  for (const auto& [first, second] : std::vector<std::pair<std::string, std::string>>{
           {own, add},
           {own, look},
           {"DELETE FROM events", "SELECT enqueue()"},
           {look, own},
           {add, "SELECT count_issues()"},
           {add, "SELECT run('DELETE FROM issues')"}}) {
    run_lines(local, begin + first);
    const Reply reply = local.query(second);
    EXPECT_EQ(reply.code(), "0A000") << first << "; " << second;
    EXPECT_PRED2(contains, reply.error(), "home_tables");
    local.sql("ROLLBACK");
  }
  EXPECT_EQ(client.query("SELECT FROM jobs, issues").code(), "0A000");
  Pooler sessions(sharded(keys + " pool_mode=session"));
  EXPECT_EQ(sessions.connect(tenant_login("m")).query(add).code(), "0A000");
  EXPECT_EQ(direct("away").sql("SELECT count(*) FROM jobs"), "0");
  EXPECT_EQ(pooler.connect(tenant_login("a")).query("SELECT FROM jobs, issues").code(), "");
  direct("home").sql("DELETE FROM jobs");
}

TEST_F(OneDsn, ANewTableIsJudgedAtOnce) {
  Pooler pooler(sharded());
  Client client = pooler.connect(app_);
  Client admin = direct("home");
  client.sql(kWhere);
  admin.sql("CREATE TABLE new_own (tenant_id text); CREATE TABLE new_shared ()");
  EXPECT_EQ(client.query("TABLE new_own").code(), "55000");
  EXPECT_EQ(client.query("TABLE new_shared").error(), "");
  client.sql("BEGIN; TABLE tenants");
  admin.sql("CREATE TABLE newer (tenant_id text)");
  EXPECT_EQ(client.query("TABLE newer").code(), "55000");
  client.sql("ROLLBACK");
  admin.sql("ALTER TABLE new_own RENAME tenant_id TO owner");
  await("the rename to be seen", [&] { return client.query("TABLE new_own").code().empty(); });
  admin.sql("DROP TABLE new_own, new_shared, newer");
}

TEST_F(OneDsn, ClientsWithNoTenantShareLocksAndChannels) {
  for (const char* keys : {"", "tenant_column=tenant_id"}) {
    Pooler pooler(sharded(keys));
    const auto after_tenant = [&](const char* tenant) {
      Client client = pooler.connect(app_);
      client.sql("BEGIN; " + set_tenant(tenant, "LOCAL") + "; TABLE issues; COMMIT");
      return client;
    };
    Client holder = after_tenant("a");
    EXPECT_EQ(holder.sql("SELECT pg_try_advisory_lock(42)"), "t");
    EXPECT_EQ(after_tenant("m").sql("SELECT pg_try_advisory_lock(42)"), "f");
    EXPECT_EQ(after_tenant("m").sql("SELECT pg_try_advisory_xact_lock(42)"), "f");
    Client late = after_tenant("m");
    EXPECT_EQ(run_lines(late, "BEGIN\nSELECT 1\nSELECT pg_try_advisory_xact_lock(42)\nEND"), "f");
    late.sql("BEGIN; " + set_tenant("m", "LOCAL") + "; TABLE issues; " + set_tenant("", "LOCAL"));
    EXPECT_EQ(late.query("SELECT pg_try_advisory_lock(42)").code(), "0A000");
    holder.sql("SELECT pg_advisory_unlock(42)");

    Client listener = after_tenant("m");
    listener.sql("LISTEN news");
    after_tenant("m").sql("NOTIFY news, 'first'");
    EXPECT_PRED2(contains, listener.read().body, "first");
    direct("home").sql("NOTIFY news, 'second'");
    EXPECT_PRED2(contains, listener.read().body, "second");
  }
}

TEST_F(OneDsn, OneDatabaseBecomesShardsUnderItsClients) {
  PoolerOptions options = manual_options("sharding", "app = host=db1", {server->port()});
  options.more = replaced(options.more, "dbname=test", "dbname=home");
  Pooler pooler(options);
  Client idle = pooler.connect(tenant_login("m"));
  Client open = pooler.connect(tenant_login("m"));
  Client pinned = pooler.connect(tenant_login("m"));
  Client listener = pooler.connect(app_);
  idle.sql("PREPARE p AS SELECT status FROM issues");
  open.sql("BEGIN; TABLE issues");
  pinned.sql("SELECT pg_advisory_lock(1)");
  listener.sql("LISTEN news");

  const auto become = [&](const std::string& line) {
    pooler.options().more = shard_lines() + "app = tenant_from=app.tenant_id " + line + "\n";
    pooler.rewrite();
    return console_refusal(pooler, "RELOAD");
  };
  EXPECT_PRED2(contains, become("shards=s0,s1"), "PAUSE app");
  EXPECT_PRED2(contains, become("shards=s1,s0:0"), "PAUSE app");
  EXPECT_PRED2(contains, become("shards=s0,s1:0\n[tenants]\nm = shard=s1"), "PAUSE TENANT m");
  EXPECT_EQ(become("shards=s0,s1:0 tenant_column=tenant_id"), "");
  EXPECT_PRED2(contains, become("shards=s0,s1:0 tenant_column=tenant_id home_shard=s1"),
               "PAUSE app");

  EXPECT_EQ(idle.sql("EXECUTE p"), "open");
  EXPECT_EQ(open.sql(kWhere), "home");
  EXPECT_EQ(run_lines(open, std::string("COMMIT\n") + kWhere), "home");
  EXPECT_EQ(pinned.sql(kWhere), "home");
  EXPECT_EQ(listener.sql(kWhere), "home");
  EXPECT_EQ(listener.query("TABLE issues").code(), "55000");
  listener.sql("LISTEN more");
  idle.sql("NOTIFY news, 'first'; NOTIFY more, 'second'");
  EXPECT_PRED2(contains, listener.read().body, "first");
  EXPECT_PRED2(contains, listener.read().body, "second");
  EXPECT_EQ(listener.query("").types(), "IZ");
}

}  // namespace
}  // namespace pgbraid::test
