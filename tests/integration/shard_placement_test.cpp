// Which shard a statement reaches, and what is refused because that cannot be known.
#include <set>

#include "shard_support.h"

namespace pgbraid::test {
namespace {

TEST_F(Shards, EveryWayOfNamingATenantReachesItsShard) {
  Pooler pooler(sharded(kByRange));
  for (const auto& [tenant, shard] : {std::pair{"m", "s1"}, {"x", "s2"}}) {
    for (const Opening& opening : tenant_openings(tenant)) {
      for (const Login& login : {app_, tenant_login("a")}) {
        SCOPED_TRACE(opening.name);
        Client client = pooler.connect(login);
        play_opening(client, opening);
        EXPECT_EQ(client.sql("SELECT name, current_setting('app.tenant_id') FROM here"),
                  fmt::format("{}|{}", shard, tenant));
        client.sql("COMMIT");
      }
    }
  }
}

TEST_F(Shards, RangeBoundsAreInclusiveAndSpellingsAgree) {
  Pooler pooler(sharded("shard_by=range shard_bounds=10,100 tenant_type=bigint"));
  Client client = pooler.connect(app_);
  const char* const cases[][2] = {{"-5", "s0"},  {"9", "s0"},   {"009", "s0"},     {"10", "s1"},
                                  {"+99", "s1"}, {"100", "s2"}, {"acme", "22023"}, {" 10 ", "s1"}};
  for (const auto& [tenant, shard] : cases) EXPECT_EQ(home(client, tenant), shard) << tenant;
}

TEST_F(Shards, HashPlacesAsTheServerPartitions) {
  const char* const cases[][2] = {{"bigint", "(n - 10) * 999999937::bigint"},
                                  {"text", "repeat('é', n % 3) || left(md5(n::text), n)"},
                                  {"uuid", "md5(n::text)::uuid"}};
  for (const auto& [type, key] : cases) {
    std::string sql = fmt::format("CREATE TEMP TABLE p (k {}) PARTITION BY HASH (k);", type);
    for (int i = 0; i < 3; ++i) {
      sql += fmt::format(
          "CREATE TEMP TABLE s{0} PARTITION OF p FOR VALUES WITH (MODULUS 3, REMAINDER {0});", i);
    }
    Libpq oracle(conninfo(servers[0]->port()));
    oracle.sql(sql + fmt::format("INSERT INTO p SELECT {} FROM generate_series(1, 24) n", key));
    Pooler pooler(sharded(fmt::format("shard_by=hash tenant_type={}", type)));
    Client client = pooler.connect(app_);
    for (const auto& row :
         oracle.table("SELECT k, upper(k::text) AS loud, tableoid::regclass AS s FROM p").rows) {
      EXPECT_EQ(home(client, row.at("k")), row.at("s")) << row.at("k");
      if (type != std::string("text")) {
        EXPECT_EQ(home(client, row.at("loud")), row.at("s"));
      }
    }
  }
}

TEST_F(Shards, AGiantAndItsGroupHaveTheirOwnShardAndShowAsItsLoad) {
  Pooler pooler(manual_options("sharding", "bigco_eu", ports()));
  Client client = pooler.connect(app_);
  std::set<std::string> others;
  for (int i = 0; i < 12; ++i) others.insert(home(client, fmt::format("t{}", i)));
  EXPECT_EQ(others, (std::set<std::string>{"s0", "s1"}));
  EXPECT_EQ(home(client, "bigco"), "s2");
  EXPECT_EQ(home(client, "bigco_eu"), "s2");
  EXPECT_EQ(pooler.connect({"app", "s1"}).sql(kWhichShard), "s1");

  client.sql("BEGIN; SELECT pg_sleep(0.01) FROM here");
  const auto row = pooler.console("SHOW SHARDS").where("shard", "s2").at(0);
  EXPECT_EQ(row.at("sv_active") + row.at("top_tenant") + row.at("tenants"), "1bigco1");
  EXPECT_EQ(tenant_figure(pooler, "bigco", "shard"), "s2");
  EXPECT_EQ(pooler.metric(R"(pgbraid_shard_active{database="app",shard="s2")"), 1);
}

TEST_F(Shards, FailClosed) {
  struct Case {
    std::string tenant;
    Strings requests;  // The last must fail.
    std::string code;
  };
  using msg::extended;
  using msg::query;
  const std::string add = kAddNote;
  const std::string local_m = set_tenant("m", "LOCAL");
  const std::string computed = "SELECT set_config('app.tenant_id', lower('M'), true)";
  const std::string begun = query("BEGIN; TABLE here");
  const Case cases[] = {
      {"", {query(add)}, "55000"},
      {"", {query("SELECT nextval('ids')")}, "55000"},
      {"", {query("TRUNCATE notes")}, "55000"},
      {"", {query("VACUUM")}, "55000"},
      {"", {query("COMMIT PREPARED 'x'")}, "55000"},
      {"a", {query("PREPARE p AS " + add), query(set_tenant("")), query("EXECUTE p")}, "55000"},
      {"a", {query("PREPARE p AS SELECT become($1); EXECUTE p('m')")}, "22023"},
      {"", {query("CREATE TABLE stray ()")}, "55000"},
      {"", {query("SELECT lo_create(0)")}, "55000"},
      {"", {query("DO $$BEGIN END$$")}, "55000"},
      {"", {query("COPY notes FROM STDIN")}, "55000"},
      {"", {msg::function_call(715, {"0"})}, "55000"},
      {"", {query("BEGIN; SELECT 1"), query(add + "; " + set_tenant("a", "LOCAL"))}, "55000"},
      {"", {query("BEGIN; " + local_m + "; COMMIT; " + add)}, "55000"},
      {"a", {query("RESET app.tenant_id; SET app.tenant_id = ''; " + add)}, "55000"},
      {"a", {begun, query(local_m)}, "0A000"},
      {"a", {begun, query(set_tenant("m"))}, "0A000"},
      {"a",
       {begun, extended("SELECT set_config($1, $2, true)", {"App.Tenant_ID", "m"}) + msg::sync()},
       "0A000"},
      {"a", {query("SELECT pg_advisory_lock(1)"), query(set_tenant("m"))}, "0A000"},
      {"a", {query(add + "; " + set_tenant("m") + "; " + add)}, "0A000"},
      {"a", {extended(add) + extended(set_tenant("m")) + extended(add) + msg::sync()}, "0A000"},
      {"a", {query("BEGIN; " + local_m + "; COMMIT; " + add)}, "0A000"},
      {"a", {query("BEGIN; " + set_tenant("m") + "; ROLLBACK; " + add)}, "0A000"},
      {"a", {query("BEGIN; " + local_m), query("COMMIT AND CHAIN"), query(add)}, "0A000"},
      {"a",
       {query("BEGIN; " + local_m), extended("COMMIT") + extended(add) + msg::sync()},
       "0A000"},
      {"a", {begun, query(computed)}, "22023"},
      {"a", {extended(computed) + extended(add) + msg::sync()}, "22023"},
      {"a", {query("SELECT become('m')")}, "22023"},
      {"a", {query("DO $$BEGIN " + local_m + "; " + add + "; END$$")}, "22023"},
      {"a", {query("INSERT INTO notes SELECT set_config('app.tenant_id', 'm', true)")}, "22023"},
      {"a",
       {query("SET client_encoding = LATIN1"), query("BEGIN"), query(set_tenant("\xe9", "LOCAL"))},
       "22023"},
      {"a",
       {query("PREPARE p AS SELECT set_config('app.tenant_id', $1, true)"), begun,
        query("EXECUTE p('m'); " + add)},
       "22023"},
  };
  Pooler pooler(sharded(kByRange));
  for (const Case& each : cases) {
    SCOPED_TRACE(fmt::format("case {}", &each - cases));
    Client client = pooler.connect(each.tenant.empty() ? app_ : tenant_login(each.tenant));
    Reply reply;
    for (const std::string& request : each.requests) {
      EXPECT_EQ(reply.error(), "");
      reply = client.exchange(request);
    }
    EXPECT_EQ(reply.code(), each.code) << reply.text();
    client.sql("ROLLBACK");
    client.sql("DISCARD ALL");
    EXPECT_EQ(home(client, "x"), "s2");
  }
  EXPECT_EQ(all_notes(), "//");
}

TEST_F(Shards, CodeThatMayChangeTheTenantDoesNotRun) {
  const std::string add = kAddNote;
  servers[0]->setup(
      "CREATE FUNCTION put(n text, x text, l bool) RETURNS text LANGUAGE sql AS "
      "'SELECT set_config(n, x, l)'; CREATE FUNCTION put_local(n text, x text) RETURNS text "
      "LANGUAGE sql AS 'SELECT set_config(n, x, true)'; CREATE VIEW putter AS SELECT "
      "set_config(lower('APP.tenant_id'), 'm', true)");
  servers[0]->sql("CREATE FUNCTION as_m() RETURNS void SET app.tenant_id = 'm' LANGUAGE sql AS $$" +
                  add + "$$");
  for (const std::string mode : {"transaction", "session"}) {
    Pooler pooler(sharded(kByRange + (" pool_mode=" + mode)));
    Client client = pooler.connect(tenant_login("a"));
    for (const char* sql : {"SELECT put('app.tenant_id', 'm', false)", "TABLE putter",
                            "SELECT put_local('app.tenant_id', 'm')", "SELECT as_m()"}) {
      EXPECT_EQ(client.query(sql).code(), "22023") << mode << " " << sql;
      EXPECT_EQ(client.sql(kWhichShard), "s0");
    }
  }
  EXPECT_EQ(all_notes(), "//");
}

TEST_F(Shards, ASessionAuthorizationEndsTheRoleThatNamedTheTenant) {
  PoolerOptions options = sharded(kByRange);
  options.more = replaced(options.more, "app.tenant_id", "role");
  Pooler pooler(options);
  Client client = pooler.connect(app_);
  EXPECT_EQ(client.query("SET ROLE alice; SET SESSION AUTHORIZATION app; TABLE here").code(),
            "55000");
}

TEST_F(Shards, WhatIsSafeIsAllowed) {
  Pooler pooler(sharded(kByRange));
  Client client = pooler.connect(app_);
  const std::string add = kAddNote;
  EXPECT_EQ(client.sql("SET work_mem = '5MB'; SHOW work_mem; SELECT 1 + 1"), "5MB,2");
  EXPECT_EQ(client.exchange(msg::parse("add", add) + msg::describe("add") + msg::sync()).error(),
            "");
  client.sql("BEGIN; " + set_tenant("m", "LOCAL") + "; " + add + "; COMMIT");
  client.sql(set_tenant("a") + "; " + add);
  client.sql("SELECT set_config('app.tenant_id', 'a', true); SELECT FROM notes");
  run_lines(client, "BEGIN\n" + add + "\n" + set_tenant("b", "LOCAL") + "\n" + add + "\nCOMMIT");
  // Each request of a pipeline finds its own shard.
  const std::string run = msg::run("add") + msg::sync();
  EXPECT_EQ(client.exchange(msg::query(set_tenant("x")) + run + msg::query(set_tenant("n")) + run)
                .error(),
            "");
  client.sql("SELECT set_config('app.tenant_id', lower('Y'), false)");
  client.sql(add);
  run_lines(client, "BEGIN\n" + add + "\nSAVEPOINT s");
  EXPECT_EQ(client.query(set_tenant("a", "LOCAL")).code(), "0A000");
  run_lines(client, "ROLLBACK TO s\n" + add + "\nCOMMIT");
  EXPECT_EQ(all_notes(), "a,a,b/m,n/x,y,y,y");
}

TEST_F(Shards, ASchemaNamesTheTenantThoughFunctionsSetTheirOwnPath) {
  for (const auto& server : servers) {
    server->setup(
        "CREATE OR REPLACE FUNCTION careful() RETURNS text SECURITY DEFINER "
        "SET search_path = public LANGUAGE plpgsql AS $$BEGIN RETURN (TABLE here); END$$");
  }
  PoolerOptions options = sharded(kByRange);
  options.more = replaced(options.more, "app.tenant_id", "search_path");
  Pooler pooler(options);
  Client client = pooler.connect(app_);
  EXPECT_EQ(run_lines(client, "BEGIN\nSET LOCAL search_path = m, public\nTABLE here\nEND"), "s1");
  EXPECT_EQ(run_lines(client, "SET search_path = x, public\nSELECT careful()"), "s2");
}

TEST_F(Shards, ASessionStaysOnItsFirstTenantsShard) {
  Pooler pooler(sharded(std::string(kByRange) + " pool_mode=session"));
  Client client = pooler.connect(app_);
  EXPECT_EQ(client.query(kWhichShard).code(), "55000");
  EXPECT_EQ(home(client, "m"), "s1");
  EXPECT_EQ(client.query(set_tenant("x")).code(), "0A000");
  client.sql(kAddNote);
  EXPECT_EQ(home(client, "n"), "s1");
  Client born = pooler.connect(tenant_login("x"));
  EXPECT_EQ(born.query(set_tenant("a")).code(), "0A000");
  born.sql(kAddNote);
  EXPECT_EQ(all_notes(), "/m/x");
}

TEST_F(Shards, ASessionsStateFollowsItAcross) {
  Pooler pooler(sharded(kByRange));
  Client client = pooler.connect(tenant_login("a"));
  client.sql("SET work_mem = '7MB'; LISTEN news");
  client.sql("PREPARE by_sql AS TABLE here");
  client.exchange(msg::parse("by_protocol", kWhichShard) + msg::sync());
  client.sql(set_tenant("x"));
  EXPECT_EQ(client.sql("SELECT current_setting('work_mem'), name FROM here"), "7MB|s2");
  EXPECT_EQ(client.sql("EXECUTE by_sql"), "s2");
  EXPECT_EQ(client.exchange(msg::run("by_protocol") + msg::sync()).rows(), "s2");
  servers[2]->sql("NOTIFY news, 'from s2'");
  EXPECT_TRUE(contains(client.read().body, "from s2"));

  client.send(msg::query("SELECT pg_sleep(60)"));
  servers[2]->await_backends("wait_event = 'PgSleep'", 1);
  client.cancel();
  EXPECT_EQ(client.read_until().code(), "57014");
}

TEST_F(Shards, OneBeingDownLeavesTheOthersAlone) {
  Pooler pooler(sharded(kByRange));
  Client unnamed = pooler.connect(app_);
  Client stranded = pooler.connect(tenant_login("a"));
  Client wanderer = pooler.connect(app_);
  EXPECT_EQ(home(wanderer, "a"), "s0");
  servers[0]->crash();
  await("the loss to be seen", [&] { return pooler.console("SHOW SERVERS").rows.empty(); });
  stranded.send(msg::query(kWhichShard));
  EXPECT_NO_THROW({
    EXPECT_EQ(unnamed.sql("SELECT 1"), "1");
    EXPECT_EQ(pooler.connect(tenant_login("m")).sql(kWhichShard), "s1");
    wanderer.sql("RESET ALL");
    await("s0 to be shown as down",
          [&] { return pooler.console("SHOW SHARDS").where("up", "0").size() == 1; });
    EXPECT_EQ(home(wanderer, "x"), "s2");
    Pooler fresh(sharded(kByRange));
    EXPECT_EQ(fresh.connect(tenant_login("x")).sql(kWhichShard), "s2");
  });
  servers[0]->start();
  EXPECT_EQ(stranded.read_until().rows(), "s0");
}

}  // namespace
}  // namespace pgbraid::test
