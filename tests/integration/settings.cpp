// Settings follow their client and reach no other.
#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

// The first SET teaches the pool the name; the pooler answers the later ones itself.
SCENARIO(Settings, KnownCustomNameIsSetWithNoBackend) {
  a.sql("SET app.known = 1");
  b.sql("SET app.known = 007");
  a.sql("SELECT set_config('app.known', 'Two', false) AS named").gives("Two");
  a.send(msg::extended("SELECT set_config('app.known', $1, $2)", {"gone", "true"}) + msg::sync());
  b.extended("SET search_path = \"A b\", public");
  a.sql("SHOW app.known").gives("Two");
  b.sql("SHOW app.known; SHOW search_path");
}

SCENARIO(Settings, EmptySearchPathStaysWithItsClient) {
  given("CREATE TABLE t (i int)");
  a.sql("SELECT pg_catalog.set_config('search_path', '', false)");
  b.sql("SELECT * FROM t");
  a.sql("SELECT * FROM t").fails("42P01");
}

SCENARIO(Settings, ReadOnlyStaysWithItsClient) {
  given("CREATE TABLE t (i int)");
  a.sql("SET default_transaction_read_only = on");
  b.sql("INSERT INTO t VALUES (1)");
  a.sql("INSERT INTO t VALUES (1)").fails("25006");
  a.extended("INSERT INTO t VALUES (1)").fails("25006");
}

SCENARIO(Settings, CustomNamesAreFoundHoweverTheyAreWritten) {
  const auto expect_tenant = [&](std::string_view value) {
    b.sql("SELECT coalesce(current_setting('app.tenant', true), '')").gives("");
    a.sql("SELECT current_setting('app.tenant')").gives(value);
  };
  a.extended("SELECT set_config($1, $2, false)", {"app.tenant", "6"});
  expect_tenant("6");
  a.extended("SELECT set_config('app.tenant', $1, false)", {"7"});
  expect_tenant("7");
  a.sql("SELECT set_config('app.other', 'x', false), set_config('app.tenant', '8', false)");
  expect_tenant("8");
  a.sql("SHOW app.other").gives("x");
  a.sql(R"(/* SET LOCAL */ SET "App"."TENANT" TO Acme)");
  expect_tenant("acme");
  a.sql(R"(SELECT U&"set\005fconfig"('app.tenant', 'it''s \ ;--', false))");
  expect_tenant(R"(it's \ ;--)");
  a.sql("RESET app.tenant");
  expect_tenant("");
}

SCENARIO(Settings, NameBoundToANamedStatementIsFoundAtEachBind) {
  a.prepare("s", "SELECT set_config($1, $2, false)");
  a.run("s", {"app.first", "1"});
  a.send(msg::bind("s", {"app.second", "2"}, "", 1) + msg::execute() + msg::sync());
  a.sql("SELECT current_setting('app.first'), current_setting('app.second')").gives("1|2");
}

SCENARIO(Settings, TouchedCustomNameReadsAsEmpty) {
  a.sql("BEGIN; SET LOCAL app.touched = 'x'; ROLLBACK");
  a.sql("SELECT current_setting('app.touched')").gives("");
}

SCENARIO(Settings, SetLateInATransactionFollowsItsOutcome) {
  for (const auto* ending : {"ROLLBACK", "ROLLBACK TO s; COMMIT", "COMMIT"}) {
    a.sql("BEGIN");
    a.sql("SELECT 1");
    a.sql("SAVEPOINT s");
    a.sql("SET work_mem = '77MB'");
    a.sql("SET LOCAL lock_timeout = '7s'");
    a.sql(ending);
    b.sql("SHOW work_mem; SHOW lock_timeout").gives("4MB,0");
    a.sql("SHOW work_mem; SHOW lock_timeout");
  }
  a.sql("SHOW work_mem; SHOW lock_timeout").gives("77MB,0");
}

SCENARIO(Settings, InvalidSetFailsByItself) {
  a.extended("SELECT 1");
  a.sql("SET lock_timeout = 'banana'").fails("22023").shows("Z I");
  a.sql("SET no_such_setting = 1").fails("42704");
  a.sql("SELECT 1").gives("1");
}

SCENARIO(Settings, SetSurvivesALaterErrorOnlyIfCommitted) {
  a.sql("SET work_mem = '5MB'; SELECT 1/0").fails("22012");
  a.sql("SHOW work_mem").gives("4MB");
  a.sql("SET work_mem = '6MB'; COMMIT; SELECT 1/0").fails("22012");
  a.sql("SHOW work_mem").gives("6MB");
  a.sql("BEGIN; SET work_mem = '7MB'; PREPARE TRANSACTION 'p'");
  b.sql("ROLLBACK PREPARED 'p'");
  a.sql("SHOW work_mem").gives("7MB");
}

SCENARIO(Settings, StartupValuesAreWhatResetReturnsTo) {
  a.login({.parameters = {
               {"options", R"(-c statement_timeout=1500 --enable-seqscan=off -c app.tenant=a\ b)"},
               {"application_name", "first"}}});
  const auto* show = "SHOW statement_timeout; SHOW enable_seqscan; SHOW app.tenant";
  a.sql(show).gives("1500ms,off,a b");
  b.sql("SHOW statement_timeout; SHOW enable_seqscan").gives("0,on");
  for (const auto* reset : {"RESET ALL", "DISCARD ALL", "RESET app.tenant; RESET application_name",
                            "SET app.tenant TO DEFAULT; SET application_name TO DEFAULT"}) {
    a.sql("SET app.tenant = 'other'; SET application_name = 'second'");
    a.sql(reset).shows("S application_name=first");
    a.sql(show).gives("1500ms,off,a b");
  }
}

SCENARIO(Settings, StartupValuesReturnInsideATransaction) {
  a.login({.parameters = {{"app.tenant", "mine"}}});
  a.sql("BEGIN; SET app.tenant = 'other'");
  a.sql("RESET ALL");
  a.sql("SHOW app.tenant").gives("mine");
  a.extended("RESET app.tenant");
  a.sql("SHOW app.tenant").gives("mine");
  a.sql("COMMIT");
}

SCENARIO(Settings, StartupValuesReturnWithinOneRequest) {
  a.login({.parameters = {{"app.tenant", "mine"}}});
  a.send(msg::extended("RESET ALL") + msg::extended("SHOW app.tenant") + msg::sync()).gives("mine");
  a.sql("RESET ALL; SHOW app.tenant").gives("mine");
}

SCENARIO(Settings, LoginReportsStartupValuesAsTheServerSpellsThem) {
  a.login({.parameters = {{"client_encoding", "'utf-8'"},
                          {"datestyle", "iso, dmy"},
                          {"TimeZone", "europe/paris"},
                          {"extra_float_digits", "2"}}})
      .shows("S DateStyle=ISO, DMY");
  a.sql("SELECT '2020-01-02 00:00Z'::timestamptz").gives("2020-01-02 01:00:00+01");
  b.login({}).shows("S TimeZone=UTC");
}

TEST(Settings, BadStartupValueIsFatal) {
  Pooler pooler(pool_of(1));
  auto client = Client::unstarted(pooler.port());
  const auto reply = client.start({.parameters = {{"options", "-c work_mem=banana"}}});
  EXPECT_TRUE(reply.error().starts_with("E FATAL 22023")) << reply.text();
  pooler.expect_settled();
}

SCENARIO(Settings, ParameterStatusReportsOnlyTheClientsOwnChanges) {
  a.sql("SET TimeZone = 'Asia/Tokyo'; SET application_name = 'a'").answers("CCSSZ");
  b.sql("SELECT 1").answers("TDCZ");
  a.sql("SELECT 1").answers("TDCZ");
  b.sql("SET TimeZone = 'Asia/Tokyo'").answers("CSZ");
  a.sql("BEGIN; SET LOCAL IntervalStyle = iso_8601").answers("CCSZ");
  a.sql("ROLLBACK").answers("CSZ");
  a.extended("RESET ALL").shows("S TimeZone=UTC");
}

SCENARIO(Settings, ListsAndRealsSurviveTheReplay) {
  a.sql(R"(SET search_path = "A b", public, 'x,y'; SET random_page_cost = 1.25)");
  a.sql("SHOW search_path; SHOW random_page_cost").gives(R"("A b", public, "x,y",1.25)");
}

SCENARIO(Settings, ValuesSurviveAChangeOfEncoding) {
  a.sql("SET app.tenant = 'caf\xc3\xa9'");
  a.sql("SET client_encoding = LATIN1");
  b.sql("SELECT chr(233)").gives("\xc3\xa9");
  a.sql("SHOW app.tenant").gives("caf\xe9");
  a.sql("SET app.tenant = '\xfc'");
  a.sql("SELECT ascii(current_setting('app.tenant'))").gives("252");
}

SCENARIO(Settings, BackslashesFollowStandardConformingStrings) {
  a.sql("SET standard_conforming_strings = off; SET escape_string_warning = off");
  a.sql(R"(SELECT 'x\'', set_config('app.tenant', '9', false) -- ')");
  a.sql("SHOW app.tenant").gives("9");
}

SCENARIO(Settings, UpdateOfPgSettingsIsASet) {
  a.sql("UPDATE pg_settings SET setting = '9000' WHERE name = 'work_mem'");
  b.sql("SHOW work_mem").gives("4MB");
  a.sql("SHOW work_mem").gives("9000kB");
}

SCENARIO(Settings, TempViewCannotMisleadTheProbe) {
  a.sql("CREATE TEMP VIEW pg_settings AS SELECT 'x' AS name, 'y' AS setting, 'z' AS source").pins();
  a.sql("SET work_mem = '9MB'");
  a.sql("DROP VIEW pg_temp.pg_settings").unpins();
  a.sql("SHOW work_mem").gives("9MB");
}

SCENARIO(Settings, SessionCharacteristicsFollow) {
  a.sql("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY");
  b.sql("SHOW transaction_isolation").gives("read committed");
  a.sql("SHOW transaction_isolation; SHOW transaction_read_only").gives("repeatable read,on");
}

SCENARIO(Settings, ReplayDoesNotWaitOnADeferrableDefault) {
  given("CREATE TABLE t (i int)");
  a.sql(
      "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ ONLY, "
      "DEFERRABLE");
  b.sql("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO t VALUES (1)");
  c.sql("SELECT 1").gives("1");
  b.sql("COMMIT");
}

SCENARIO(Settings, ReplayLeavesTheStatementItsOwnTransaction) {
  given("CREATE TABLE t (i int); CREATE PROCEDURE p() LANGUAGE plpgsql AS 'BEGIN COMMIT; END'");
  a.sql("SET work_mem = '9MB'");
  a.sql("VACUUM t");
  a.extended("CREATE INDEX CONCURRENTLY ON t (i)");
  a.sql("CALL p()");
  a.sql("BEGIN ISOLATION LEVEL SERIALIZABLE");
  a.sql("ROLLBACK; SHOW work_mem").gives("9MB");
  a.send(msg::query("SELECT 1/0") + msg::query("SHOW work_mem")).fails("22012").shows("D 9MB");
}

SCENARIO(Settings, ProbeDoesNotSpoilAnOpenTransaction) {
  a.sql("BEGIN");
  a.sql("SET work_mem = '9MB'");
  a.sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ");
  a.sql("SELECT 1/0").fails("22012");
  a.sql("SET work_mem = '8MB'").fails("25P02");
  a.sql("COMMIT").shows("C ROLLBACK");
}

SCENARIO(Settings, PipelinedRequestSeesTheSetBeforeIt) {
  a.send(msg::query("SET work_mem = '9MB'") + msg::extended("SHOW work_mem") + msg::sync() +
         msg::query("RESET work_mem") + msg::query("SHOW work_mem"))
      .gives("9MB,4MB");
}

SCENARIO(Settings, ExtensionsSettingFollowsBeforeItsLibraryLoads) {
  b.sql("SET plpgsql.check_asserts = off");
  b.sql("DO 'BEGIN ASSERT false; END'");
  c.sql("DO 'BEGIN ASSERT false; END'").fails("P0004");
}

SCENARIO(Settings, WhatDriversSendPinsNobody) {
  a.extended("SET extra_float_digits = 3");
  a.extended("SET application_name = 'PostgreSQL JDBC Driver'");
  b.sql("SET client_min_messages TO warning; SET TIME ZONE INTERVAL '+02:00' HOUR TO MINUTE");
  c.sql("SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL;");
  b.sql("SELECT '2020-01-01 00:00Z'::timestamptz").gives("2020-01-01 02:00:00+02");
}

SCENARIO(Settings, DebugMessagesAreOnlyThoseOfTheClientsStatements) {
  a.sql("SET client_min_messages = log; SET work_mem = '9MB'");
  a.sql("DO 'BEGIN RAISE LOG ''mine''; END'").answers("NCZ");
}

TEST(Settings, ConnectQueryIsTheBaselineThatAScrubRestores) {
  auto options = pool_of(1);
  options.database = "connect_query='SET ROLE alice; SET work_mem = 9000'";
  Pooler pooler(options);
  auto first = pooler.connect();
  first.sql("SET ROLE bob; SET work_mem = 5000");
  EXPECT_EQ(pooler.connect().sql("SELECT current_user; SHOW work_mem"), "alice,9000kB");
  EXPECT_EQ(first.sql("SELECT current_user; SHOW work_mem"), "bob,5000kB");
}

TEST(Settings, IgnoredStartupParametersAreDropped) {
  Pooler pooler(pool_of(1, {{"ignore_startup_parameters", "work_mem"}}));
  EXPECT_EQ(pooler.connect({.parameters = {{"work_mem", "9MB"}}}).sql("SHOW work_mem"), "4MB");
}

TEST(Settings, TenantsThatDifferInStartupOptionsShareAPool) {
  Pooler pooler(pool_of(2, {{"max_client_conn", "200"}}));
  std::vector<Client> clients;
  clients.reserve(100);
  for (int i = 0; i < 100; ++i) {
    clients.push_back(
        pooler.connect({.parameters = {{"options", "-c app.tenant=" + std::to_string(i)}}}));
  }
  for (auto& client : clients) client.send(msg::query("SELECT current_setting('app.tenant')"));
  int tenant = 0;
  for (auto& client : clients) ASSERT_EQ(client.read_until().rows(), std::to_string(tenant++));
  EXPECT_LE(Postgres::shared().backends(), 2);
}

TEST(Settings, InertStatementsCostNoScrubAndNoProbe) {
  Postgres::shared().setup("CREATE TABLE t (i serial PRIMARY KEY, n int)");
  Pooler pooler(pool_of(1));
  auto first = pooler.connect();
  auto second = pooler.connect();
  const auto cost = [&] {
    return pooler.metric("pgbraid_scrubs_total") + pooler.metric("pgbraid_probes_total");
  };
  // Until the catalog has been read, nothing is known to be inert.
  await("a round that costs nothing", [&] {
    const auto before = cost();
    first.sql("INSERT INTO t (n) VALUES (1)");
    second.sql("UPDATE t SET n = n + 1 WHERE i = 1");
    first.sql("SELECT count(*) FROM t");
    return cost() == before;
  });
  const auto before = cost();
  first.sql("SET work_mem = '9MB'");
  second.sql("SELECT 1");
  EXPECT_GT(cost(), before);
}

SCENARIO(Settings, ValueInAnInvalidEncodingFailsAtItsSet) {
  a.sql("SET search_path = 'caf\xe9'").fails("22021");
  a.sql("SELECT 1").gives("1");
}

}  // namespace
}  // namespace pgbraid::test
