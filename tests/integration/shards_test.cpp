#include <array>
#include <set>

#include "routing_support.h"

namespace pgbraid::test {
namespace {

constexpr const char* kWhichShard = "SELECT name FROM here";
constexpr const char* kAddNote = "INSERT INTO notes VALUES (current_setting('app.tenant_id'), 0)";
// Tenants a, m and x live on s0, s1 and s2.
constexpr const char* kByRange = "shard_by=range shard_bounds=k,t";

class Shards : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    for (std::size_t i = 0; i < servers.size(); ++i) {
      servers[i] = std::make_unique<Postgres>();
      servers[i]->setup(fmt::format(
          "CREATE TABLE here AS SELECT 's{}' AS name; CREATE TABLE notes (tenant text, n int); "
          "CREATE SEQUENCE ids; CREATE FUNCTION become(t text) RETURNS void LANGUAGE plpgsql AS "
          "$$BEGIN PERFORM set_config('app.tenant_id', t, true); {}; END$$",
          i, kAddNote));
    }
    servers[0]->setup(manual_block("sharding", "CREATE TABLE homes"));
  }
  static void TearDownTestSuite() { servers = {}; }
  void SetUp() override {
    for (const auto& server : servers) server->sql("DELETE FROM notes");
    servers[0]->sql("DELETE FROM homes");
  }

  static std::vector<int> ports() {
    return {servers[0]->port(), servers[1]->port(), servers[2]->port()};
  }
  static PoolerOptions sharded(const std::string& keys, const std::string& shards = "s0,s1,s2") {
    std::string lines;
    for (std::size_t i = 0; i < servers.size(); ++i)
      lines += fmt::format("s{} = host=127.0.0.1 port={} dbname=test\n", i, servers[i]->port());
    lines += fmt::format("app = shards={} tenant_from=app.tenant_id {}\n[tenants]\n", shards, keys);
    return {.more = lines, .server_port = servers[0]->port()};
  }
  static PoolerOptions with_directory(const std::string& keys = "") {
    PoolerOptions options = manual_options("sharding", "directory_db", ports());
    options.more = replaced(options.more, "shard_by=", keys + " shard_by=");
    return options;
  }
  // The shard that serves a tenant, or the SQLSTATE that it gets.
  static std::string home(Client& client, const std::string& tenant) {
    client.sql(set_tenant(tenant));
    const Reply reply = client.query(kWhichShard);
    return reply.code().empty() ? reply.rows() : reply.code();
  }
  static void await_home(Client& client, const std::string& tenant, const std::string& shard) {
    await(tenant + " on " + shard, [&] { return home(client, tenant) == shard; });
  }
  static std::string all_notes() {
    const char* const list = "SELECT tenant FROM notes ORDER BY 1";
    return servers[0]->sql(list) + "/" + servers[1]->sql(list) + "/" + servers[2]->sql(list);
  }

  static inline std::array<std::unique_ptr<Postgres>, 3> servers;
  const Login app_{"app", "app"};
};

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

TEST_F(Shards, TheRingMovesWhomThePlanListsAndOnlyDuringAPause) {
  Pooler pooler(sharded("", "s0,s1"));
  Client client = pooler.connect(app_);
  const auto& files = pooler.directory();
  std::map<std::string, std::string> before;
  std::string list;
  for (int i = 0; i < 30; ++i) {
    const std::string tenant = fmt::format("t{}", i);
    before[tenant] = home(client, tenant);
    list += tenant + ",10\n";
  }
  write_file(files / "old.ini", read_file(files / "pgbraid.ini"));
  write_file(files / "tenants.txt", list);
  pooler.options().more = sharded("", "s1,s0").more;
  pooler.reload();
  pooler.options().more = sharded("", "s2,s1,s0").more;
  pooler.rewrite();
  const std::string plan =
      must_run({{"sh", "-c", R"("$0" plan "$1/old.ini" "$1/pgbraid.ini" <"$1/tenants.txt")",
                 Pooler::program(), files.path()}});
  EXPECT_TRUE(contains(console_refusal(pooler, "RELOAD"), "PAUSE app"));
  std::string mover;
  for (const auto& [tenant, shard] : before) {
    EXPECT_EQ(home(client, tenant), shard);
    if (contains(plan, fmt::format("\"{}\"\t{}\ts2", tenant, shard))) mover = tenant;
  }
  ASSERT_NE(mover, "") << plan;

  Client early = pooler.connect(tenant_login(mover));
  pooler.console("PAUSE app");
  early.send(msg::query(kWhichShard));
  await_tenant(pooler, mover, "waiting", 1);
  pooler.reload();
  EXPECT_FALSE(early.socket().readable(Millis(100))) << "the new shard is paused too";
  pooler.console("RESUME app");
  EXPECT_EQ(early.read_until().rows(), "s2");
  for (const auto& [tenant, shard] : before)
    EXPECT_EQ(home(client, tenant), contains(plan, "\"" + tenant + "\"") ? "s2" : shard);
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

TEST_F(Shards, AReloadMovesNobodyUntilThePauseIsComplete) {
  for (const std::string target : {" app", ""}) {
    Pooler pooler(sharded("", "s0"));
    Client open = hold_backend(pooler, tenant_login("a"));
    Client console = pooler.connect({"postgres", "pgbouncer"});
    console.send(msg::query("PAUSE" + target));
    await("the pause", [&] {
      return !pooler.console("SHOW DATABASES").where("paused", "1").empty() ||
             pooler.console("SHOW STATE").where("key", "paused").at(0).at("value") == "yes";
    });
    pooler.options().more = sharded("", "s1").more;
    pooler.rewrite();
    EXPECT_TRUE(contains(console_refusal(pooler, "RELOAD"), "wait for PAUSE"));
    open.sql("COMMIT");
    EXPECT_EQ(console.read_until().error(), "");
    pooler.reload();
    console.sql("RESUME" + target);
    EXPECT_EQ(open.sql(kWhichShard), "s1");
  }
}

TEST_F(Shards, EachPauseOfAShardEndsByItsOwnName) {
  Pooler pooler(sharded(kByRange));
  const auto paused = [&] { return pooler.console("SHOW DATABASES").where("paused", "1"); };
  pooler.console("PAUSE s0");
  pooler.console("PAUSE app");
  EXPECT_TRUE(contains(console_refusal(pooler, "RESUME s1"), "RESUME app"));
  pooler.console("RESUME app");
  ASSERT_EQ(paused().size(), 1U);
  EXPECT_EQ(paused().front().at("name"), "s0");
  pooler.console("RESUME s0");
  EXPECT_TRUE(paused().empty());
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

TEST_F(Shards, TheDirectoryIsRefreshedByNotify) {
  Postgres& directory = *servers[0];
  directory.sql("INSERT INTO homes VALUES ('a', 's1'), ('lost', 's9')");
  Pooler pooler(with_directory("directory_ttl=3600"));
  Client client = pooler.connect(app_);
  EXPECT_EQ(home(client, "a"), "s1");
  EXPECT_EQ(home(client, "new"), "22023");
  directory.sql("INSERT INTO homes VALUES ('new', 's0')");
  await_home(client, "new", "s0");
  directory.sql("UPDATE homes SET shard = 's0' WHERE tenant = 'a'");
  await_home(client, "a", "s0");

  // A change whose notification is lost with the listener.
  directory.sql(
      "SET LOCAL session_replication_role = replica; "
      "UPDATE homes SET shard = 's1' WHERE tenant = 'a'; SELECT 1");
  EXPECT_EQ(home(client, "a"), "s0");
  directory.sql(
      "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pgbraid'");
  await_home(client, "a", "s1");
  directory.sql("DELETE FROM homes WHERE tenant = 'a'");
  await_home(client, "a", "22023");
  // Last, since a second worker that listens would repeat each refresh a little later.
  EXPECT_EQ(pooler.connect(tenant_login("lost")).query(kWhichShard).code(), "58000");
  pooler.console("PAUSE app");
}

TEST_F(Shards, TheDirectoryIsRefreshedByAge) {
  servers[0]->sql("INSERT INTO homes VALUES ('a', 's1')");
  Pooler pooler(with_directory("directory_ttl=0.1 directory_channel=unused"));
  Client client = pooler.connect(app_);
  EXPECT_EQ(home(client, "a"), "s1");
  servers[0]->sql("UPDATE homes SET shard = 's0'");
  await_home(client, "a", "s0");
}

TEST_F(Shards, KnownTenantsOutliveTheDirectorysServer) {
  servers[0]->sql("INSERT INTO homes VALUES ('a', 's1'), ('b', 's1')");
  Pooler pooler(with_directory());
  Client known = pooler.connect(tenant_login("a"));
  Client unknown = pooler.connect(tenant_login("b"));
  known.sql(kWhichShard);
  servers[0]->stop();
  EXPECT_NO_THROW({
    pooler.await_log("lost the connection that listens");
    unknown.send(msg::query(kWhichShard));
    pooler.await_log("server login failed");
    EXPECT_EQ(known.sql(kWhichShard), "s1");
  });
  servers[0]->start();
  EXPECT_EQ(unknown.read_until().rows(), "s1");
}

TEST_F(Shards, ConcurrentMissesMakeOneLookup) {
  Postgres& directory = *servers[0];
  directory.sql("INSERT INTO homes VALUES ('a', 's1'); SELECT setval('ids', 1)");
  PoolerOptions options = with_directory();
  options.more = replaced(options.more, "= $1", "= $1 AND nextval(''ids'') > 0");
  Pooler pooler(options);
  Client locker(directory.port());
  locker.sql("BEGIN; LOCK homes");
  std::vector<Client> clients;
  for (int i = 0; i < 8; ++i)
    clients.emplace_back(pooler.connect(tenant_login("a"))).send(msg::query(kWhichShard));
  await("all to wait",
        [&] { return pooler.console("SHOW CLIENTS").where("state", "waiting").size() == 8; });
  locker.sql("COMMIT");
  for (Client& client : clients) EXPECT_EQ(client.read_until().rows(), "s1");
  EXPECT_EQ(directory.sql("SELECT last_value FROM ids"), "2");
}

TEST_F(Shards, PausingATenantCoversTransactionsThatChangeToIt) {
  Pooler pooler(sharded(kByRange));
  Client early = hold_backend(pooler, tenant_login("a"));
  Client late = hold_backend(pooler, tenant_login("a"));
  early.sql(set_tenant("b", "LOCAL") + "; " + kAddNote);
  Client console = pooler.connect({"postgres", "pgbouncer"});
  console.send(msg::query("PAUSE TENANT b"));
  await_tenant(pooler, "b", "paused", 1);
  EXPECT_EQ(late.query(set_tenant("b", "LOCAL") + "; " + kAddNote).code(), "40001");
  EXPECT_FALSE(console.socket().readable(Millis(50)));
  early.sql("COMMIT");
  EXPECT_EQ(console.read_until().error(), "");
  EXPECT_EQ(all_notes(), "b//");
}

// Two writers each of `acme` and `other` run while `move` takes acme from one server to another.
void move_under_load(Pooler& pooler, const std::vector<Postgres*>& from_to,
                     const std::function<void()>& move) {
  std::atomic<int> acknowledged = 0;
  {
    const Crowd crowd(pooler.port(), 4,
                      [&](Client& client, int number, int /*round*/) {
                        const char* tenant = number < 2 ? "acme" : "other";
                        const std::string steps =
                            number % 2 == 0 ? set_tenant(tenant) + "\n{}"
                                            : "BEGIN\n" + set_tenant(tenant, "LOCAL") + "\n{}\nEND";
                        run_lines(client, replaced(steps, "{}", kAddNote));
                        acknowledged += number < 2 ? 1 : 0;
                      },
                      {"app", "app"});
    await("writes before the move", [&] { return acknowledged >= 20; });
    move();
    const int moved = acknowledged;
    await("writes after it", [&] { return acknowledged >= moved + 20; });
  }
  const char* const count = "SELECT count(*) FROM notes WHERE tenant = 'acme'";
  EXPECT_EQ(from_to[0]->sql(count), "0");
  EXPECT_EQ(from_to[1]->sql(count), std::to_string(acknowledged));
}

void run_move_script(const std::string& script, Pooler& pooler, Postgres& from, Postgres& to) {
  must_run({{"bash", "-c", replaced(script, "psql ", Postgres::program("psql") + " ")},
            {"CONSOLE=" + conninfo(pooler.port(), "dbname=pgbouncer user=postgres"),
             "OLD=" + conninfo(from.port()), "NEW=" + conninfo(to.port()),
             "INI=" + pooler.directory() / "pgbraid.ini"}});
}

TEST_F(Shards, ATenantMovesUnderLoadAsTheManualSays) {
  Pooler pooler(sharded(kByRange));
  pooler.options().more += "acme = shard=s2";
  pooler.rewrite();
  EXPECT_TRUE(contains(console_refusal(pooler, "RELOAD"), "PAUSE TENANT acme"));
  pooler.options() = sharded(kByRange);
  pooler.rewrite();
  move_under_load(pooler, {servers[0].get(), servers[2].get()}, [&] {
    run_move_script(manual_block("sharding", "PAUSE TENANT"), pooler, *servers[0], *servers[2]);
  });
}

TEST_F(Shards, ATenantMovesUnderLoadByItsRowInTheDirectory) {
  servers[0]->sql("INSERT INTO homes VALUES ('acme', 's0'), ('other', 's0')");
  Pooler pooler(with_directory());
  const std::string script =
      replaced(manual_block("sharding", "PAUSE TENANT"), R"("$CONSOLE" -c "RELOAD")",
               R"("$OLD" -c "UPDATE homes SET shard = 's1' WHERE tenant = 'acme'")");
  move_under_load(pooler, {servers[0].get(), servers[1].get()},
                  [&] { run_move_script(script, pooler, *servers[0], *servers[1]); });
}

}  // namespace
}  // namespace pgbraid::test
