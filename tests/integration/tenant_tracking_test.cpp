// The pooler's idea of the tenant is the server's, whatever is undone or fails.
#include "shard_support.h"

namespace pgbraid::test {
namespace {

using TenantTracking = Shards;

std::string tenant_outcomes(Client& client, const Strings& requests) {
  std::string codes;
  for (const std::string& request : requests) {
    const std::string code = client.exchange(request).code();
    if (!code.empty()) codes.append(codes.empty() ? "" : " ").append(code);
  }
  return codes;
}

TEST(TenantRequired, IsNotMetByACallThatMayNeverRun) {
  Postgres::shared().setup("CREATE TABLE t (i int)");
  auto options = pool_of(1);
  options.database = "tenant_from=app.tenant tenant_required=1";
  Pooler pooler(options);
  auto client = pooler.connect();
  for (const char* sql : {"SELECT set_config('app.tenant', 'a', true) WHERE false",
                          "EXPLAIN SELECT set_config('app.tenant', 'a', true)"}) {
    client.sql("BEGIN");
    client.query(sql);
    EXPECT_NE(client.query("INSERT INTO t VALUES (1)").code(), "") << sql;
    client.sql("COMMIT");
  }
  EXPECT_EQ(Postgres::shared().sql("SELECT count(*) FROM t"), "0");
}

TEST(TenantRequired, AsksTheServerWhetherCodeHasSetTheTenant) {
  Postgres& server = Postgres::shared();
  server.setup(R"(
    CREATE TABLE t (tenant text DEFAULT current_setting('app.t', true));
    CREATE TABLE users AS SELECT 1 AS id, 'a' AS tenant;
    CREATE FUNCTION become(t text) RETURNS text LANGUAGE sql AS
      $$SELECT set_config('app.t', t, true)$$;
    CREATE FUNCTION run(q text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE q; END';
    CREATE FUNCTION run_as(t text, q text) RETURNS void LANGUAGE plpgsql AS
      'BEGIN PERFORM become(t); EXECUTE reverse(q); END';
    CREATE PROCEDURE commit_as(t text) LANGUAGE plpgsql AS
      'BEGIN PERFORM become(t); INSERT INTO t DEFAULT VALUES; COMMIT; END')");
  const std::string add = "INSERT INTO t DEFAULT VALUES";
  const auto look_up = [](const char* id) {
    return fmt::format("SELECT set_config('app.t', tenant, true) FROM users WHERE id = {}", id);
  };
  const std::pair<Strings, bool> cases[] = {
      {{"BEGIN", "SELECT become('a')", add, "COMMIT"}, true},
      {{"BEGIN", "SELECT become('')", add, "COMMIT"}, false},
      {{"BEGIN", "SELECT become('a')", "COMMIT", add}, false},
      {{"BEGIN", look_up("1"), add, "COMMIT"}, true},
      {{"BEGIN", look_up("2"), "COMMIT"}, false},
      {{"SELECT become(''), id FROM users"}, false},
      {{"SET app.t = b", "CALL commit_as('a')"}, true},
      {{"SELECT run_as('b', '1 TCELES')", "SELECT run_as('', '1 TCELES')", "CALL commit_as('')"},
       false},
      {{"SELECT run_as('a', 'SEULAV TLUAFED t OTNI TRESNI')"}, true},
      {{"SELECT run_as('', 'SEULAV TLUAFED t OTNI TRESNI')"}, false},
      {{"SELECT become('a'); " + add}, true},
      {{"BEGIN; SELECT become('a'); COMMIT; " + add}, false},
      {{"INSERT INTO t SELECT become('a')"}, true},
      {{"INSERT INTO t SELECT become('')"}, false},
      {{"SET app.t = a", "BEGIN", "SELECT run('SELECT 1')", add, "COMMIT", "VACUUM t"}, true},
      {{"SET app.t = a", "SELECT run('SELECT 1')", "VACUUM t", add}, true},
      {{"SET app.t = a", "BEGIN", "SELECT run('RES' || 'ET ALL')", add, "COMMIT"}, false},
      {{"SET app.t = a", "DO 'BEGIN RESET ALL; END'", add}, false},
  };
  for (const auto* mode : {"transaction", "session"}) {
    Pooler pooler(
        {.settings = {{"pool_mode", mode}}, .database = "tenant_from=app.t tenant_required=1"});
    for (const auto& [texts, stored] : cases) {
      for (const bool extended : {false, true}) {
        Strings requests;
        for (const std::string& text : texts) {
          const bool several = text.find("; " + add) != std::string::npos;
          requests.push_back(extended && !several ? msg::extended(text) + msg::sync()
                                                  : msg::query(text));
        }
        auto client = pooler.connect();
        SCOPED_TRACE(fmt::format("{} {} {}", mode, extended, fmt::join(texts, "; ")));
        EXPECT_EQ(tenant_outcomes(client, requests).substr(0, 5), stored ? "" : "55000");
        EXPECT_EQ(server.sql("DELETE FROM t RETURNING '<' || tenant"), stored ? "<a" : "");
      }
    }
  }
}

TEST_F(TenantTracking, CodeThatChangesTheTenantUnseenLeavesNoRowOnTheOldShard) {
  Pooler pooler(sharded(kByRange));
  auto client = pooler.connect(app_);
  client.sql(set_tenant("a"));
  client.sql("BEGIN; DO 'BEGIN EXECUTE ''SELECT 1''; END'");
  client.sql(std::string(kAddNote) + "; COMMIT");
  client.sql("BEGIN; DO $$BEGIN EXECUTE reverse('x = di_tnanet.ppa LACOL TES'); END$$");
  EXPECT_EQ(client.query(kAddNote).code(), "22023");
  client.sql("COMMIT");
  EXPECT_EQ(all_notes(), "a//");
}

TEST_F(TenantTracking, NoRowLandsOnAnotherTenantsShardOrWithNoTenant) {
  using namespace msg;
  const auto local = [](const char* tenant) { return set_tenant(tenant, "LOCAL"); };
  const std::string note = kAddNote;
  struct Case {
    Strings requests;
    std::string codes;
    std::string notes;
  };
  const Case cases[] = {
      {{query("BEGIN"), query(local("a")), query("SAVEPOINT s"), query(local("b")),
        query("ROLLBACK TO s"), query(note), query("COMMIT")},
       "",
       "a//"},
      {{query("BEGIN"), query("SAVEPOINT s"), query(local("b")), query("ROLLBACK TO SAVEPOINT s"),
        query(note), query("COMMIT")},
       "55000",
       "//"},
      {{query(set_tenant("x")), query("BEGIN"), query(local("a")), query("SAVEPOINT s"),
        query(set_tenant("b")), query("ROLLBACK TO s"), query("COMMIT; " + note)},
       "0A000",
       "//"},
      // DISCARD ALL commits at once, so the error does not bring the tenant back.
      {{query(set_tenant("a")), extended("DISCARD ALL") + extended("SELECT 1/0") + msg::sync(),
        query(note)},
       "22012 55000",
       "//"},
      // The COMMIT is skipped, so the ROLLBACK goes back to x.
      {{query(set_tenant("x")), query("BEGIN; " + set_tenant("a")), query("SELECT 1 / 0; COMMIT"),
        query("ROLLBACK; " + note)},
       "22012 22023",
       "//"},
      // The transaction is no longer aborted when it commits.
      {{query(set_tenant("a")), query("BEGIN; " + set_tenant("b") + "; SAVEPOINT s"),
        query("SELECT 1 / 0"), query("ROLLBACK TO s; COMMIT; " + note)},
       "22012",
       "b//"},
      // The SET is bound and never run.
      {{query(set_tenant("x")),
        parse("", set_tenant("a")) + msg::bind("") + extended(note) + msg::sync()},
       "22023",
       "//"},
      {{query(set_tenant("x")), query("BEGIN; " + local("a")),
        extended("SELECT set_config('app.tenant_id', 'b', $1)", {"true"}) + msg::sync(),
        query("COMMIT; " + note)},
       "22023",
       "//"},
  };
  Pooler pooler(sharded(kByRange));
  for (const Case& one : cases) {
    SetUp();
    auto client = pooler.connect(app_);
    EXPECT_EQ(tenant_outcomes(client, one.requests), one.codes) << &one - cases;
    EXPECT_EQ(all_notes(), one.notes) << &one - cases;
  }
}

TEST_F(TenantTracking, SavepointsOfAnyNumberKeepASteadyTenant) {
  Pooler pooler(sharded(kByRange));
  auto client = pooler.connect(app_);
  client.sql("BEGIN; " + set_tenant("m", "LOCAL"));
  for (int i = 0; i < 40; ++i) {
    EXPECT_EQ(client.query(fmt::format("SAVEPOINT s{}; SELECT 1 / 0", i)).code(), "22012");
    client.sql(fmt::format("ROLLBACK TO s{}; {}", i, kWhichShard));
  }
  client.sql(std::string(kAddNote) + "; COMMIT");
  EXPECT_EQ(all_notes(), "/m/");
}

TEST(TenantRequired, ASetThatWasUndoneNamesNoTenant) {
  Postgres::shared().setup("CREATE TABLE t (i int)");
  for (const auto* mode : {"transaction", "session"}) {
    Pooler pooler({.settings = {{"pool_mode", mode}},
                   .database = "tenant_from=app.tenant_id tenant_required=1"});
    auto client = pooler.connect();
    EXPECT_EQ(client.query(set_tenant("a") + "; SELECT 1 / 0").code(), "22012");
    EXPECT_EQ(client.query("INSERT INTO t VALUES (1)").code(), "55000") << mode;
  }
}

TEST_F(TenantTracking, UserTypesOfAStatementAreNotMisreadOnAnotherShard) {
  servers[1]->setup("CREATE TYPE spacer AS ENUM ()");
  for (const auto& server : servers)
    server->setup(
        "CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN positive AS int CHECK (VALUE > 0); "
        "CREATE TABLE moods (m mood)");
  Pooler pooler(sharded(kByRange));
  auto client = pooler.connect(app_);
  client.sql(set_tenant("a"));
  client.exchange(msg::parse("add", "INSERT INTO moods VALUES ($1) RETURNING m") + msg::sync());
  client.sql("PREPARE checked(positive) AS INSERT INTO notes VALUES ('', $1)");
  client.sql(set_tenant("m"));
  EXPECT_EQ(client.exchange(msg::run("add", {"calm"}) + msg::sync()).rows(), "calm");
  EXPECT_EQ(client.query("EXECUTE checked(-5)").code(), "0A000");
}

}  // namespace
}  // namespace pgbraid::test
