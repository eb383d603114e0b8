// What a backend that others have used, or that a login trigger has set up, must not show.
#include <algorithm>

#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

constexpr const char* kUseTempTable = "CREATE TEMP TABLE tmp AS SELECT 1; DROP TABLE tmp";

SCENARIO(TempBuffers, CanBeChosenInEveryWayAfterAnotherClientsTempTable) {
  a.sql(kUseTempTable);
  b.login({.parameters = {{"options", "-c temp_buffers=16MB"}}});
  b.sql("SHOW temp_buffers").gives("16MB");
  a.sql(kUseTempTable);
  c.sql("BEGIN");
  c.sql("SET LOCAL temp_buffers = '24MB'");
  c.sql("COMMIT");
  a.sql(kUseTempTable);
  d.send(msg::extended("SELECT 1") + msg::extended("SET TEMP_BUFFERS = '32MB'") + msg::sync());
}

TEST(TempBuffers, CostNoBackendWhileTheValueStays) {
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  const std::string work = std::string(kUseTempTable) + "; SELECT pg_backend_pid()";
  const std::string backend = client.sql("SET temp_buffers = '16MB'; " + work);
  EXPECT_EQ(client.sql(work), backend);
  EXPECT_EQ(pooler.connect().sql("SET temp_buffers = '16MB'; " + work), backend);
  EXPECT_EQ(pooler.connect().sql("SELECT pg_backend_pid() WHERE '' <> 'temp_buffers'"), backend);
}

TEST(SessionMode, ShowsNoStatementOfThePoolers) {
  Pooler pooler(pool_of(1, {{"pool_mode", "session"}}));
  for (const char* left : {"SELECT 1", "BEGIN", "PREPARE p AS SELECT 1"}) {
    auto client = pooler.connect({.parameters = {{"application_name", left}}});
    EXPECT_EQ(client.sql("SELECT count(*) FROM pg_prepared_statements"), "0") << left;
    client.sql(left);
  }
}

TEST(SessionMode, OwnNotificationHasThePidOfTheLogin) {
  Pooler pooler(pool_of(1, {{"pool_mode", "session"}}));
  auto client = pooler.connect();
  const Reply reply = client.query("LISTEN jobs; NOTIFY jobs");
  const auto notification = std::ranges::find(reply.messages, 'A', &Message::type);
  ASSERT_NE(notification, reply.messages.end());
  EXPECT_EQ(notification->body.substr(0, 4), client.key().substr(0, 4));
}

TEST(ResetAlways, FreesWhatWouldPin) {
  Pooler pooler(pool_of(1, {{"server_reset_query", "SELECT pg_advisory_unlock_all()"},
                            {"server_reset_query_always", "1"}}));
  auto first = pooler.connect();
  first.sql("SET work_mem = '9MB'; SELECT pg_advisory_lock(1)");
  EXPECT_EQ(pooler.connect().sql("SELECT pg_try_advisory_lock(1)"), "t");
  EXPECT_EQ(first.sql("SHOW work_mem"), "9MB");
}

TEST(ResetAlways, LeavesALockThatItsQueryDoesNotFree) {
  Pooler pooler(
      pool_of(2, {{"server_reset_query", "DEALLOCATE ALL"}, {"server_reset_query_always", "1"}}));
  auto first = pooler.connect();
  first.sql("SELECT pg_advisory_lock(1)");
  EXPECT_EQ(pooler.connect().sql("SELECT pg_try_advisory_xact_lock(1)"), "f");
  EXPECT_EQ(first.sql("SELECT pg_advisory_unlock(1)"), "t");
}

TEST(DepartedClient, ABlockedWriteGivesUpItsPlaceAndStillRuns) {
  Postgres& server = Postgres::shared();
  server.setup("CREATE TABLE t AS SELECT 1 AS i");
  Pooler pooler(pool_of(1, {{"query_wait_timeout", "2"}}));
  Client locker(server.port());
  locker.sql("BEGIN; LOCK t");
  {
    auto leaving = pooler.connect();
    leaving.send(msg::query("UPDATE t SET i = 2"));
    server.await_backends("wait_event_type = 'Lock'", 1);
  }
  EXPECT_EQ(pooler.connect().sql("SELECT 1"), "1");
  locker.sql("COMMIT");
  server.await_rows("TABLE t", "2");
}

TEST(RoleDefaults, DoNotStopThePoolersOwnQueries) {
  Postgres server;
  server.setup("CREATE TABLE t (i int)");
  server.sql(
      "ALTER ROLE app SET default_transaction_isolation = serializable;"
      "ALTER ROLE app SET default_transaction_read_only = on;"
      "ALTER ROLE app SET default_transaction_deferrable = on;"
      "ALTER ROLE app SET statement_timeout = '2s'");
  // A deferrable transaction waits for this one.
  Client writer(server.port(), {"postgres"});
  writer.sql("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO t VALUES (1)");
  Pooler pooler({.server_port = server.port()});
  auto client = pooler.connect();
  await("a scan of the catalog", [&] {
    EXPECT_EQ(client.sql("SHOW statement_timeout"), "2s");
    return pooler.metric("pgbraid_catalog_scans_total") > 0;
  });
}

class LoginTrigger : public testing::Test {
 protected:
  void SetUp() override {
    if (Postgres::shared().major_version() < 17) GTEST_SKIP();
    server_ = std::make_unique<Postgres>();
    server_->setup(
        "CREATE FUNCTION unseen() RETURNS int LANGUAGE plpgsql AS $$BEGIN EXECUTE 'SELECT 1'; "
        "RETURN 1; END$$");
  }

  // Plays the statements directly and through a pool of one, with another client's code between
  // them.
  void expect_as_directly(const std::string& trigger, const Strings& statements) {
    server_->sql("CREATE FUNCTION on_login() RETURNS event_trigger LANGUAGE plpgsql " + trigger +
                 "; CREATE EVENT TRIGGER on_login ON login EXECUTE FUNCTION on_login()");
    PoolerOptions options = pool_of(1);
    options.server_port = server_->port();
    Pooler pooler(options);
    const Login login{.parameters = {{"work_mem", "7MB"}, {"statement_timeout", "7s"}}};
    Client direct(server_->port(), login);
    auto pooled = pooler.connect(login);
    for (const std::string& statement : statements) {
      pooler.connect().sql("SELECT unseen()");
      EXPECT_EQ(pooled.sql(statement), direct.sql(statement)) << statement;
    }
  }

  std::unique_ptr<Postgres> server_;
};

TEST_F(LoginTrigger, SettingsOutliveAScrubButNotAReset) {
  const std::string show =
      "SELECT current_user, current_setting('default_transaction_read_only'), "
      "current_setting('app.region'), current_setting('work_mem')";
  expect_as_directly(
      "AS $$BEGIN PERFORM set_config('app.region', 'eu', false); SET work_mem = '9MB';"
      "SET default_transaction_read_only = on; SET ROLE alice; END$$",
      {show, show, "SHOW statement_timeout", "RESET ROLE", show, "DISCARD ALL", show});
}

TEST_F(LoginTrigger, ItsRoleBeatsAStartupParameterAndAChangeIsNoticed) {
  const auto define = [this](const std::string& body) {
    server_->sql(
        "CREATE OR REPLACE FUNCTION on_login() RETURNS event_trigger LANGUAGE plpgsql AS "
        "$$BEGIN " +
        body + " END$$");
  };
  define("SET ROLE alice;");
  server_->sql("CREATE EVENT TRIGGER on_login ON login EXECUTE FUNCTION on_login()");
  PoolerOptions options = pool_of(1);
  options.server_port = server_->port();
  Pooler pooler(options);
  const Login as_bob{.parameters = {{"role", "bob"}}};
  EXPECT_EQ(pooler.connect(as_bob).sql("SELECT current_user"), "alice");
  define("");
  await("the new trigger",
        [&] { return pooler.connect(as_bob).sql("SELECT current_user") == "bob"; });
}

TEST_F(LoginTrigger, APrivilegedSettingIsNeverLost) {
  expect_as_directly("SECURITY DEFINER AS $$BEGIN SET log_temp_files = 123; END$$",
                     Strings(12, "SHOW log_temp_files"));
}

class DatabaseCommands : public testing::Test {
 protected:
  void SetUp() override {
    server.sql("ALTER ROLE app CREATEDB");
    client.sql("CREATE DATABASE scratch");
  }

  Postgres server;
  Pooler pooler{{.more = "* = host=127.0.0.1 port=" + std::to_string(server.port()) + "\n",
                 .server_port = server.port()}};
  Client client = pooler.connect();
};

TEST_F(DatabaseCommands, WaitForTheDatabasesClients) {
  {
    auto user = pooler.connect({"app", "scratch"});
    const std::string backends = "SELECT count(*) FROM pg_stat_activity WHERE datname = 'scratch'";
    user.sql("SELECT 1");
    client.send(msg::query("DROP DATABASE scratch"));
    await("the DROP to wait", [&] { return server.backends("query LIKE 'DROP DATABASE%'") == 1; });
    for (int look = 0; look < 20; ++look) ASSERT_EQ(server.sql(backends), "1");
  }
  EXPECT_EQ(client.read_until().error(), "");
}

TEST_F(DatabaseCommands, CloseIdleBackendsInTheirWay) {
  for (const char* command :
       {"CREATE DATABASE twin TEMPLATE = 'scratch'", "ALTER DATABASE scratch RENAME TO gone"}) {
    pooler.connect({"app", "scratch"}).sql("SELECT 1");
    EXPECT_EQ(client.query(command).error(), "");
  }
  pooler.connect({"alice", "twin"}).sql("SELECT 1");
  EXPECT_EQ(
      client.exchange(msg::extended("DROP DATABASE IF EXISTS \"twin\"") + msg::sync()).error(), "");
}

}  // namespace
}  // namespace pgbraid::test
