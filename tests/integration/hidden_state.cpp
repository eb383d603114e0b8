// Session state that a statement changes without showing it.
#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

constexpr std::string_view kSetTenant = R"(
  CREATE FUNCTION set_tenant(id int) RETURNS int STABLE LANGUAGE plpgsql AS
  $$BEGIN PERFORM set_config('app.tenant', id::text, false); RETURN id; END$$)";
constexpr std::string_view kShowTenant = "SELECT coalesce(current_setting('app.tenant', true), '')";

// After `sql`, which reaches set_tenant(5) through `objects`, only its sender has the tenant.
void expect_tenant_follows(std::string_view objects, std::string_view sql) {
  Scenario s;
  s.given(kSetTenant);
  s.given(objects);
  s.a.sql(sql);
  s.b.sql(kShowTenant).gives("");
  s.a.sql(kShowTenant).gives("5");
  s.compare();
}

TEST(HiddenState, Function) { expect_tenant_follows("", "SELECT set_tenant(5)"); }

TEST(HiddenState, FunctionCalledByAFunctionWithItsOwnSetClause) {
  expect_tenant_follows(
      "CREATE FUNCTION f() RETURNS int SET work_mem = 64 LANGUAGE sql AS 'SELECT set_tenant(5)'",
      "BEGIN READ ONLY; SELECT f(); COMMIT");
}

TEST(HiddenState, FunctionWithAStandardBody) {
  if (Postgres::shared().major_version() < 14) GTEST_SKIP();
  expect_tenant_follows(
      "CREATE FUNCTION f() RETURNS text RETURN set_config('app.tenant', '5', false)", "SELECT f()");
}

TEST(HiddenState, FunctionWrittenAsAColumn) {
  expect_tenant_follows(
      "CREATE TABLE t AS SELECT 1 AS i;"
      "CREATE FUNCTION f(t) RETURNS int LANGUAGE sql AS 'SELECT set_tenant(5)'",
      "SELECT t.f FROM t");
}

TEST(HiddenState, View) {
  expect_tenant_follows("CREATE VIEW v AS SELECT set_config('app.tenant', '5', false)", "TABLE v");
}

TEST(HiddenState, Trigger) {
  expect_tenant_follows(
      "CREATE TABLE t (i int); CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS "
      "'BEGIN SET app.tenant = 5; RETURN NEW; END';"
      "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
      "INSERT INTO t VALUES (1)");
}

TEST(HiddenState, ColumnDefault) {
  expect_tenant_follows("CREATE TABLE t (i int DEFAULT set_tenant(5))",
                        "INSERT INTO t DEFAULT VALUES");
}

TEST(HiddenState, Operator) {
  expect_tenant_follows("CREATE OPERATOR @@@ (RIGHTARG = int, FUNCTION = set_tenant)",
                        "SELECT @@@ 5");
}

TEST(HiddenState, DoBlock) { expect_tenant_follows("", "DO 'BEGIN SET app.tenant = 5; END'"); }

SCENARIO(HiddenState, FunctionCreatedThroughThePoolerIsKnownAtOnce) {
  a.sql("SELECT 1");
  b.sql(kSetTenant);
  a.sql("SELECT set_tenant(5)");
  b.sql(kShowTenant).gives("");
  a.sql(kShowTenant).gives("5");
}

SCENARIO(HiddenState, PreparedStatementIsJudgedAgainAfterDdl) {
  given(kSetTenant);
  given("CREATE VIEW v AS SELECT 5 AS i");
  a.prepare("s", "SELECT i FROM v");
  a.run("s");
  b.sql("CREATE OR REPLACE VIEW v AS SELECT set_tenant(5) AS i");
  a.run("s");
  b.sql(kShowTenant).gives("");
  a.sql(kShowTenant).gives("5");
}

// Its text shows neither what it runs nor any name.
constexpr std::string_view kRunBackwards = R"(
  CREATE FUNCTION backwards(code text) RETURNS void LANGUAGE plpgsql AS
  'BEGIN EXECUTE reverse(code); END')";

std::string hidden(std::string_view sql) {
  return "SELECT backwards('" + std::string(sql.rbegin(), sql.rend()) + "')";
}

SCENARIO(HiddenState, DynamicSqlChangesAKnownSettingAndTheRole) {
  given(kRunBackwards);
  a.sql("SET app.tenant = 1");
  a.sql(hidden("SET app.tenant = 2; SET ROLE alice; SET search_path = public, other"));
  b.sql(kShowTenant).gives("");
  a.sql("SELECT current_user; SHOW app.tenant; SHOW search_path").gives("alice,2,public, other");
}

SCENARIO(HiddenState, DynamicSqlLeavesNothingToTheNextClient) {
  given(kRunBackwards);
  a.sql(hidden("SET app.tenant = 2; SET work_mem = 999; LISTEN ch; CREATE TEMP TABLE tmp ()"))
      .pins();
  b.sql(kShowTenant).gives("");
  b.sql("SHOW work_mem; SELECT pg_listening_channels()").gives("4MB");
  b.sql("TABLE tmp").fails("42P01");
}

SCENARIO(HiddenState, DeallocateInAFunctionSparesOtherClients) {
  given(kRunBackwards);
  b.prepare("s", "SELECT 7");
  b.run("s");
  a.sql(hidden("DEALLOCATE ALL"));
  b.run("s").gives("7");
}

SCENARIO(HiddenState, FunctionPlansAreNotSharedAcrossTimeZones) {
  given(R"(CREATE FUNCTION midnight() RETURNS float8 LANGUAGE plpgsql AS
           $$BEGIN RETURN extract(epoch FROM '1970-01-02 00:00'::timestamptz); END$$)");
  a.sql("SET TimeZone = 'Asia/Tokyo'");
  a.sql("SELECT midnight()").gives("54000");
  b.sql("SELECT midnight()").gives("86400");
}

SCENARIO(HiddenState, FunctionPlansAreNotSharedAcrossRoles) {
  given(
      R"(CREATE SCHEMA vault; CREATE TABLE vault.t AS SELECT 7 AS i; GRANT SELECT ON vault.t TO PUBLIC;
           CREATE FUNCTION peek() RETURNS int LANGUAGE plpgsql AS
           'BEGIN RETURN (SELECT i FROM vault.t); END')");
  a.sql("SELECT peek()").gives("7");
  b.sql("SET ROLE alice");
  b.sql("SELECT peek()").fails("42501");
}

SCENARIO(HiddenState, FunctionCallCanSetAndLock) {
  constexpr int kSetConfig = 2078;
  constexpr int kAdvisoryLock = 2880;
  a.send(msg::function_call(kSetConfig, {"work_mem", "9MB", "f"})).answers("VZ");
  b.sql("SHOW work_mem").gives("4MB");
  a.sql("SHOW work_mem").gives("9MB");
  a.send(msg::function_call(kAdvisoryLock, {"42"})).pins();
  b.sql("SELECT pg_try_advisory_lock(42)").gives("f");
  a.sql("SELECT pg_advisory_unlock(42)").gives("t").unpins();
}

TEST(HiddenState, DdlFromElsewhereIsNoticed) {
  auto& server = Postgres::shared();
  server.setup("CREATE VIEW v AS SELECT 'x'::text AS c");
  Pooler pooler(pool_of(1));
  auto first = pooler.connect();
  auto second = pooler.connect();
  first.sql("TABLE v");
  server.setup("CREATE OR REPLACE VIEW v AS SELECT set_config('app.tenant', '5', false) AS c");
  EXPECT_TRUE(wait_until([&] {
    first.sql("TABLE v");
    return second.sql(kShowTenant).empty() && first.sql(kShowTenant) == "5";
  }));
}

// The DDL makes the snapshot too old to trust, and only the old snapshot knows the inner function.
SCENARIO(HiddenState, NewCodeThatCallsOldCode) {
  given(
      "CREATE FUNCTION older() RETURNS text LANGUAGE sql AS $$SELECT set_config('app.deep', 'x', "
      "false)$$");
  for (int i = 0; i < 12; ++i) b.sql("SELECT count(*) >= 0 FROM pg_am");
  a.sql("CREATE FUNCTION newer() RETURNS text LANGUAGE sql AS 'SELECT older()'");
  a.sql("SELECT newer()");
  a.sql("SHOW app.deep").gives("x");
}

SCENARIO(HiddenState, ProbeLeavesJitAndTheTimeoutAsTheClientSetThem) {
  a.sql("SET enable_seqscan = off; SET statement_timeout = '9s'; CREATE TABLE made (i int)");
  a.sql("SHOW jit; SHOW statement_timeout");
}

TEST(HiddenState, SeedSetUnseenDoesNotFixTheNextClientsNumbers) {
  Postgres::shared().setup(kRunBackwards);
  Pooler pooler(pool_of(1));
  const auto draw = [&pooler] {
    pooler.connect().sql(hidden("SET seed = 0.5"));
    return pooler.connect().sql("SELECT random()");
  };
  EXPECT_NE(draw(), draw());
}

TEST(HiddenState, DdlThroughAnotherNameForTheDatabaseCountsAtOnce) {
  Postgres::shared().setup("CREATE VIEW v AS SELECT 1 AS i");
  Pooler pooler({.settings = {{"default_pool_size", "1"}, {"batch_reads", "always"}},
                 .more = "[databases]\nalias = host=127.0.0.1 dbname=test port=" +
                         std::to_string(Postgres::shared().port())});
  auto reader = pooler.connect();
  await("the view to be known as inert", [&] {
    reader.sql("SELECT count(*) FROM v");
    return pooler.metric("pgbraid_batched_reads_total") > 0;
  });
  pooler.connect({.database = "alias"})
      .sql(
          "CREATE OR REPLACE VIEW v AS SELECT 1 AS i WHERE set_config('app.leak', 'x', false) <> "
          "''");
  reader.sql("SELECT count(*) FROM v");
  EXPECT_EQ(pooler.connect().sql("SELECT current_setting('app.leak', true)"), "");
  EXPECT_EQ(reader.sql("SHOW app.leak"), "x");
}

}  // namespace
}  // namespace pgbraid::test
