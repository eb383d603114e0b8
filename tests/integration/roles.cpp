// Roles follow their client, and a replay that fails lets nothing run.
#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

SCENARIO(Roles, SetRoleFollowsAndOutlivesResetAll) {
  a.sql("SET ROLE alice");
  b.sql("SELECT current_user").gives("app");
  a.sql("RESET ALL");
  a.sql("SELECT current_user, session_user").gives("alice|app");
  a.sql("BEGIN; SET LOCAL ROLE bob; COMMIT");
  a.sql("SELECT current_user").gives("alice");
  a.extended("SELECT set_config('role', $1, false)", {"bob"});
  a.sql("SELECT current_user").gives("bob");
  a.sql("DISCARD ALL");
  a.sql("SELECT current_user").gives("app");
}

SCENARIO(Roles, ResetRoleReturnsToTheStartupRoleAndNoneDoesNot) {
  a.login({.parameters = {{"options", "-c role=alice"}}});
  a.sql("SELECT current_user").gives("alice");
  a.sql("SET ROLE NONE");
  a.sql("SELECT current_user").gives("app");
  a.sql("RESET ROLE");
  a.sql("SELECT current_user").gives("alice");
}

SCENARIO(Roles, SettingsAreReplayedBeforeAuthorizationAndRole) {
  a.login({"postgres"});
  b.login({"postgres"});
  a.sql("SET log_min_duration_statement = '1h'");
  a.sql("SET SESSION AUTHORIZATION app").shows("S is_superuser=off");
  a.sql("SET ROLE alice");
  b.sql("SELECT current_user, session_user").gives("postgres|postgres");
  a.sql("SELECT current_user, session_user; SHOW log_min_duration_statement").gives("alice|app,1h");
  a.sql("RESET SESSION AUTHORIZATION");
  a.sql("SELECT current_user").gives("postgres");
}

SCENARIO(Roles, SettingThatTheRoleCannotReadIsKept) {
  a.login({"postgres"});
  a.sql("SET dynamic_library_path = '$libdir:/nowhere'; SET ROLE alice").pins();
  a.sql("SELECT 1");
  a.sql("RESET ROLE");
  a.sql("SHOW dynamic_library_path").gives("$libdir:/nowhere");
}

SCENARIO(Roles, SettingThatTheClientCannotReplayIsKept) {
  given(
      "RESET ROLE; CREATE FUNCTION quiet() RETURNS void SECURITY DEFINER LANGUAGE sql AS "
      "$$SET log_min_duration_statement = '1h'$$");
  a.sql("SELECT quiet()").pins();
  b.sql("SHOW log_min_duration_statement").gives("-1");
  a.sql("SHOW log_min_duration_statement").gives("1h");
}

SCENARIO(Roles, RowSecurityFollowsRoleAndTenant) {
  given(R"(CREATE TABLE t AS SELECT i, i::text AS tenant FROM generate_series(1, 2) i;
           ALTER TABLE t ENABLE ROW LEVEL SECURITY; GRANT SELECT ON t TO alice;
           CREATE POLICY p ON t USING (tenant = current_setting('app.tenant', true)))");
  a.sql("SET ROLE alice; SET app.tenant = 1");
  b.sql("SET ROLE alice; SET app.tenant = 2");
  c.sql("SET ROLE alice");
  for (auto* client : {&a, &b, &c, &d}) client->prepare("s", "SELECT i FROM t");
  a.run("s").gives("1");
  b.run("s").gives("2");
  c.run("s").gives("");
  d.run("s").gives("1,2");
}

SCENARIO(Roles, RoleDefaultsAreTheBaseline) {
  given("RESET ROLE; ALTER ROLE app SET work_mem = '9MB'");
  a.sql("SET work_mem = '5MB'");
  b.sql("SHOW work_mem").gives("9MB");
  a.sql("RESET work_mem");
  a.sql("SHOW work_mem").gives("9MB");
}

TEST(Roles, AlteredRoleDefaultReachesNewClients) {
  Pooler pooler(pool_of(1));
  pooler.connect().sql("ALTER ROLE app SET work_mem = '9MB'");
  EXPECT_TRUE(wait_until([&] { return pooler.connect().sql("SHOW work_mem") == "9MB"; }));
}

TEST(Roles, NothingRunsAfterAFailedReplay) {
  auto& server = Postgres::shared();
  server.setup("CREATE TABLE t (i int)");
  Pooler pooler(pool_of(1));
  const std::string insert = "INSERT INTO t VALUES (1)";
  for (const auto& request :
       {msg::query(insert), msg::extended(insert) + msg::sync(),
        msg::query("SELECT 1") + msg::query("ROLLBACK") + msg::query(insert),
        msg::sync() + msg::extended("ROLLBACK") + msg::extended(insert) + msg::sync()}) {
    server.sql("GRANT alice TO app");
    auto client = pooler.connect();
    client.sql("SET ROLE alice");
    pooler.connect().sql("SELECT 1");
    server.sql("REVOKE alice FROM app");
    EXPECT_EQ(client.exchange(request).code(), "42501");
    pooler.expect_settled();
    EXPECT_EQ(server.sql("SELECT count(*) FROM t"), "0");
  }
}

}  // namespace
}  // namespace pgbraid::test
