// Servers that have revoked, or lack, what the pooler would like to use.

#include "harness/harness.h"

namespace pgbraid::test {
namespace {

constexpr const char* kStepDowns = "pgbraid_step_downs_total";

// Rights on the catalog belong to one database, and each test gets a fresh one.
void revoke_all(const Strings& things) {
  for (const std::string& thing : things)
    Postgres::shared().sql("REVOKE ALL ON " + thing + " FROM PUBLIC");
}

std::size_t times_logged(const Pooler& pooler, std::string_view text) {
  const std::string log = pooler.log();
  std::size_t count = 0;
  for (auto at = log.find(text); at != std::string::npos; at = log.find(text, at + 1)) ++count;
  return count;
}

// Two clients share one backend, so each step also shows that the last has pinned nobody.
void expect_ordinary_work(Pooler& pooler) {
  auto first = pooler.connect({.parameters = {{"application_name", "first"}}});
  auto second = pooler.connect({.parameters = {{"options", "-c work_mem=7MB"}}});
  first.sql("CREATE TABLE t (i serial, s text)");
  first.sql("SET work_mem = '9MB'");
  first.sql("BEGIN; SET app.tenant = 'it''s'; SET ROLE alice; COMMIT");
  EXPECT_NE(first.query("SET shared_buffers = '1MB'").code(), "");
  EXPECT_EQ(second.sql("INSERT INTO t DEFAULT VALUES RETURNING i"), "1");
  EXPECT_EQ(second.sql("SHOW work_mem; SHOW application_name; SHOW role"), "7MB,,none");
  EXPECT_EQ(first.sql("SHOW work_mem; SHOW application_name; SHOW role; SHOW app.tenant"),
            "9MB,first,alice,it's");
  first.sql("RESET ROLE; RESET work_mem");
  second.exchange(msg::parse("count", "SELECT count(*) FROM t") + msg::sync());
  EXPECT_EQ(first.sql("SHOW work_mem; SHOW role"), "4MB,none");
  EXPECT_EQ(second.exchange(msg::run("count") + msg::sync()).rows(), "1");
  first.sql("DROP TABLE t");
  EXPECT_EQ(second.sql("SHOW app.tenant"), "");
}

TEST(RefusingServers, AreServedWhateverIsRevoked) {
  // The third is what YugabyteDB and CockroachDB lack, and the last stands for Redshift.
  const Strings refusals[] = {
      {"FUNCTION pg_postmaster_start_time()", "pg_roles", "pg_db_role_setting", "pg_database"},
      {"pg_settings", "pg_proc", "FUNCTION pg_stat_get_backend_idset()", "pg_event_trigger"},
      {"pg_locks", "FUNCTION pg_advisory_unlock_all()", "FUNCTION pg_listening_channels()",
       "pg_cursors", "pg_depend", "pg_prepared_statements", "pg_sequence",
       "FUNCTION txid_current_snapshot()", "FUNCTION pg_is_in_recovery()"},
      {"FUNCTION current_setting(text, bool)", "FUNCTION set_config(text, text, bool)",
       "FUNCTION convert_to(text, name)"}};
  for (const Strings& things : refusals) {
    SCOPED_TRACE(things.front());
    revoke_all(things);
    Pooler pooler(pool_of(1));
    expect_ordinary_work(pooler);
    EXPECT_EQ(times_logged(pooler, "stepping down"), 1U);
    EXPECT_EQ(pooler.metric(kStepDowns), 1);
    EXPECT_EQ(pooler.metric("pgbraid_server_connects_total"), 1);
    const Outcome check = run({{Pooler::program(), "check", pooler.directory() / "pgbraid.ini"}});
    EXPECT_TRUE(contains(check.output, "stepping down")) << check.output;

    Pooler sessions(pool_of(1, {{"pool_mode", "session"}}));
    EXPECT_EQ(sessions.connect({.parameters = {{"options", "-c work_mem=7MB"}}})
                  .sql("SHOW work_mem; SET work_mem = '8MB'"),
              "7MB");
    EXPECT_EQ(sessions.connect().sql("SHOW work_mem"), "4MB");
  }
}

TEST(RefusingServers, PinWhatCannotBeReadBack) {
  for (const char* thing : {"pg_locks", "FUNCTION set_config(text, text, bool)"}) {
    revoke_all({thing});
    Pooler pooler(pool_of(2));
    {
      auto holder = pooler.connect();
      holder.sql("SELECT pg_advisory_lock(1)");
      EXPECT_EQ(pooler.connect().sql("SELECT pg_try_advisory_xact_lock(1)"), "f") << thing;
    }
    Postgres::shared().await_rows("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'", "0");
  }
}

TEST(RefusingServers, StillDeliverNotifications) {
  for (const char* thing :
       {"FUNCTION pg_listening_channels()", "FUNCTION set_config(text, text, bool)"}) {
    revoke_all({thing});
    Pooler pooler(pool_of(1));
    auto listener = pooler.connect();
    listener.sql("LISTEN jobs");
    pooler.connect().sql("NOTIFY jobs");
    EXPECT_EQ(listener.read().type, 'A') << thing;
  }
}

TEST(RefusingServers, KeepWhatConnectQuerySetsWithoutPgSettings) {
  revoke_all({"pg_settings"});
  PoolerOptions options = pool_of(1);
  options.database = "connect_query='SET work_mem = 5120'";
  Pooler pooler(options);
  pooler.connect().sql("DO 'BEGIN EXECUTE ''SET work_mem = 64''; END'");
  EXPECT_EQ(pooler.connect().sql("SHOW work_mem"), "5MB");
}

TEST(RefusingServers, MayRevokeWhileThePoolRuns) {
  Pooler pooler(pool_of(1));
  auto early = pooler.connect();
  early.sql("SELECT 1");
  EXPECT_EQ(pooler.metric(kStepDowns), 0);
  revoke_all({"pg_settings", "pg_locks"});
  early.sql("DO 'BEGIN EXECUTE ''SELECT 1''; END'");
  expect_ordinary_work(pooler);
  EXPECT_EQ(pooler.metric(kStepDowns), 1);
}

TEST(RefusingServers, MayBeAnotherPoolersConsole) {
  Pooler inner;
  Pooler outer({.more = "[databases]\ninner = host=127.0.0.1 dbname=pgbouncer pool_mode=session "
                        "port=" +
                        std::to_string(inner.port())});
  for (const char* name : {"one", "two"}) {
    auto client = outer.connect({"postgres", "inner", {{"application_name", name}}});
    EXPECT_TRUE(contains(client.sql("SHOW VERSION"), "pgbraid"));
  }
}

}  // namespace
}  // namespace pgbraid::test
