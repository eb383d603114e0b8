#include <fmt/core.h>
#include <gtest/gtest.h>
#include <libpq-fe.h>

#include <csignal>

#include "harness/harness.h"

namespace pgbraid::test {
namespace {

Client console_as(const Pooler& pooler, const std::string& user = "postgres") {
  return pooler.connect({.user = user, .database = "pgbouncer"});
}

std::string database_column(Pooler& pooler, const std::string& column) {
  return pooler.console("SHOW DATABASES").where("name", "test").at(0).at(column);
}

bool in_state(Pooler& pooler, const std::string& state) {
  return pooler.console("SHOW STATE").where("key", state).at(0).at("value") == "yes";
}

// A round trip on another connection has just shown that the command was taken up.
bool has_answer(Client& client) { return client.socket().readable(Millis(0)); }

TEST(Console, EveryReportHasTheSameColumnsByEitherProtocol) {
  Pooler pooler;
  const Client busy = hold_backend(pooler);
  Client console = console_as(pooler);
  for (const std::string name :
       {"STATS",     "STATS_TOTALS", "STATS_AVERAGES", "TOTALS",  "POOLS",          "DATABASES",
        "USERS",     "CLIENTS",      "SERVERS",        "SOCKETS", "ACTIVE_SOCKETS", "FDS",
        "LISTS",     "CONFIG",       "STATE",          "PEERS",   "PEER_POOLS",     "MEM",
        "DNS_HOSTS", "DNS_ZONES",    "VERSION",        "TENANTS", "SHARDS"}) {
    const Reply simple = console.query("SHOW " + name);
    const Reply extended = console.exchange(msg::extended("SHOW " + name) + msg::sync());
    ASSERT_EQ(simple.error() + extended.error(), "") << name;
    EXPECT_EQ(simple.messages.at(0).body, extended.messages.at(2).body) << name;
  }
}

TEST(Console, BinaryResultsAreWhatPostgresWouldSend) {
  Pooler pooler;
  Client client = pooler.connect();
  client.sql("SELECT repeat('x', 1234567)");
  Libpq console(conninfo(pooler.port(), "user=postgres dbname=pgbouncer"));
  Libpq direct(conninfo(Postgres::shared().port()));
  const auto binary = [](Libpq& through, const std::string& sql, const char* column) {
    const std::unique_ptr<PGresult, void (*)(PGresult*)> result(
        PQexecParams(through.get(), sql.c_str(), 0, nullptr, nullptr, nullptr, nullptr, 1),
        PQclear);
    const int row = PQntuples(result.get()) - 1;  // `test` sorts after `pgbouncer`.
    const int field = PQfnumber(result.get(), column);
    return std::pair(PQftype(result.get(), field),
                     std::string(PQgetvalue(result.get(), row, field),
                                 static_cast<std::size_t>(PQgetlength(result.get(), row, field))));
  };
  const std::string sent = console.table("SHOW STATS").rows.back().at("total_sent");
  EXPECT_GT(std::stol(sent), 1234567);
  EXPECT_EQ(binary(console, "SHOW STATS", "total_sent"),
            binary(direct, "SELECT " + sent + "::numeric AS x", "x"));
  EXPECT_EQ(binary(console, "SHOW POOLS", "cl_active"), binary(direct, "SELECT 1 AS x", "x"));
}

TEST(Console, RightsFollowTheUserLists) {
  Pooler pooler({.settings = {{"stats_users", "alice"}}});
  Client stats = console_as(pooler, "alice");
  EXPECT_EQ(stats.query("SHOW POOLS").error(), "");
  for (const char* command : {"PAUSE", "RELOAD", "SHOW FDS", "SET verbose = 1", "SHUTDOWN"}) {
    EXPECT_PRED2(contains, stats.query(command).error(), "admin access needed");
  }
  const Reply refusal = Client::unstarted(pooler.port()).start({"bob", "pgbouncer"});
  EXPECT_PRED2(contains, refusal.error(), "not allowed");
}

TEST(Console, ShowsLinkedConnectionsPinsAndItself) {
  Pooler pooler;
  Client client = pooler.connect({.parameters = {{"application_name", "job"}}});
  const std::string pid = client.sql("SELECT pg_backend_pid() FROM pg_advisory_lock(1)");
  Table::Row row;
  await("the pin", [&] {
    row = pooler.console("SHOW CLIENTS").where("application_name", "job").at(0);
    return row.at("pin_reason") != "NULL";
  });
  const Table::Row server = pooler.console("SHOW SERVERS").where("remote_pid", pid).at(0);
  EXPECT_EQ(row.at("link") + " " + row.at("ptr"), server.at("ptr") + " " + server.at("link"));
  EXPECT_EQ(server.at("pin_reason"), row.at("pin_reason"));
  EXPECT_NE(row.at("pinned_since"), "NULL");
  EXPECT_FALSE(pooler.console("SHOW CLIENTS").where("database", "pgbouncer").empty());
  EXPECT_NE(pooler.console("SHOW POOLS").where("user", "pgbouncer").at(0).at("cl_active"), "0");
}

TEST(Console, SetLastsUntilReloadAndABadFileChangesNothing) {
  Pooler pooler(pool_of(3));
  Client console = console_as(pooler);
  EXPECT_PRED2(contains, console.query("SET default_pool_size = 7").text(),
               "SET default_pool_size=7");
  EXPECT_PRED2(contains, console.query("SET default_pool_size = many").error(), "SET failed");
  pooler.options().settings["no_such_setting"] = "1";
  pooler.rewrite();
  EXPECT_EQ(console.query("RELOAD").code(), "F0000");
  EXPECT_EQ(database_column(pooler, "pool_size"), "7");
  pooler.options().settings.erase("no_such_setting");
  pooler.reload();
  EXPECT_EQ(pooler.console("SHOW CONFIG").where("key", "default_pool_size").at(0).at("value"), "3");
}

TEST(Console, PauseCarriesClientsAcrossAServerRestart) {
  Postgres server;
  Pooler pooler({.server_port = server.port()});
  Client idle = pooler.connect();
  idle.sql("SET app.mark = 'kept'");
  Client busy = hold_backend(pooler);
  Client console = console_as(pooler);

  console.send(msg::query("PAUSE"));
  await("the pause", [&] { return in_state(pooler, "paused"); });
  EXPECT_FALSE(has_answer(console));
  busy.sql("COMMIT");
  EXPECT_EQ(console.read_until().types(), "CZ");

  idle.send(msg::query("SHOW app.mark"));
  pooler.await_pools("cl_waiting", 1);
  server.restart();
  console.sql("RESUME");
  EXPECT_EQ(idle.read_until().rows(), "kept");
  EXPECT_EQ(busy.sql("SELECT 1"), "1");
  EXPECT_EQ(console.query("RESUME").code(), "08P01");
}

TEST(Console, CancellingAGlobalPauseResumes) {
  Pooler pooler;
  const Client busy = hold_backend(pooler);
  Client console = console_as(pooler);
  console.send(msg::query("PAUSE"));
  await("the pause", [&] { return in_state(pooler, "paused"); });
  console.cancel();
  EXPECT_EQ(console.read_until().code(), "57014");
  EXPECT_TRUE(in_state(pooler, "active"));
  EXPECT_EQ(pooler.connect().sql("SELECT 1"), "1");
}

TEST(Console, KillDropsEveryoneAndLeavesTheDatabasePaused) {
  Pooler pooler;
  Client busy = hold_backend(pooler);
  pooler.console("KILL test");
  EXPECT_TRUE(busy.read_until().closed());
  Postgres::shared().await_backends("true", 0);
  EXPECT_EQ(database_column(pooler, "paused"), "1");
  pooler.console("RESUME test");
  EXPECT_EQ(pooler.connect().sql("SELECT 1"), "1");
  EXPECT_PRED2(contains, console_as(pooler).query("KILL absent").error(), "no such database");
}

TEST(Console, KillClientDropsOnlyThatClient) {
  Pooler pooler;
  Client victim = pooler.connect({.parameters = {{"application_name", "victim"}}});
  Client bystander = pooler.connect();
  const Table clients = pooler.console("SHOW CLIENTS");
  const std::string command =
      "KILL_CLIENT " + clients.where("application_name", "victim").at(0).at("id");
  pooler.console(command);
  EXPECT_PRED2(contains, victim.read_until().error(), "admin forced disconnect");
  EXPECT_EQ(bystander.sql("SELECT 1"), "1");
  EXPECT_EQ(console_as(pooler).query("KILL_CLIENT 999999").code(), "08P01");
}

TEST(Console, WaitCloseReturnsOnceReconnectHasReplacedTheServers) {
  Pooler pooler(pool_of(1));
  Client busy = hold_backend(pooler);
  const std::string pid = busy.sql("SELECT pg_backend_pid()");
  pooler.console("RECONNECT test");
  Client console = console_as(pooler);
  console.send(msg::query("WAIT_CLOSE test"));
  pooler.await_log("WAIT_CLOSE 'test' command issued");
  EXPECT_EQ(pooler.console("SHOW SERVERS").where("remote_pid", pid).at(0).at("close_needed"), "1");
  EXPECT_FALSE(has_answer(console));
  busy.sql("COMMIT");
  EXPECT_EQ(console.read_until().types(), "CZ");
  EXPECT_NE(busy.sql("SELECT pg_backend_pid()"), pid);
}

TEST(Console, DisableRefusesOnlyNewLogins) {
  Pooler pooler;
  Client early = pooler.connect();
  pooler.console("DISABLE test");
  EXPECT_EQ(database_column(pooler, "disabled"), "1");
  EXPECT_PRED2(contains, Client::unstarted(pooler.port()).start().error(), "is disabled");
  EXPECT_EQ(early.sql("SELECT 1"), "1");
  pooler.console("ENABLE test");
  EXPECT_EQ(pooler.connect().sql("SELECT 1"), "1");
}

TEST(Console, SuspendHoldsRequestsUntilResume) {
  Pooler pooler;
  Client client = pooler.connect();
  Client console = console_as(pooler);
  console.sql("SUSPEND");
  client.send(msg::query("SELECT 1"));
  EXPECT_EQ(console.sql("SHOW STATE"), "active|no,paused|no,suspended|yes");
  EXPECT_FALSE(client.socket().readable(Millis(100)));
  console.sql("RESUME");
  EXPECT_EQ(client.read_until().rows(), "1");
}

TEST(Console, SuspendAndKillHoldLoginsUntilResume) {
  Pooler pooler({.database = "target_session_attrs=primary"});
  Client console = console_as(pooler);
  for (const bool kill : {false, true}) {
    pooler.connect().sql("SELECT 1");
    console.sql(kill ? "KILL test" : "SUSPEND");
    if (kill) Postgres::shared().await_backends("true", 0);
    Client late = Client::unstarted(pooler.port());
    late.send(msg::startup({{"user", "app"}, {"database", "test"}}));
    EXPECT_FALSE(late.socket().readable(Millis(400)));
    console.sql(kill ? "RESUME test" : "RESUME");
    EXPECT_EQ(late.read_until().status(), 'I');
    EXPECT_EQ(late.sql("SELECT 1"), "1");
  }
}

TEST(Console, ShowsItsOwnUsersAndEmptySettingsAsPgBouncerDoes) {
  Pooler pooler;
  const Table users = pooler.console("SHOW USERS");
  EXPECT_EQ(users.where("name", "pgbouncer").size(), 1U);
  EXPECT_NE(users.where("name", "postgres").at(0).at("current_client_connections"), "0");
  const Table config = pooler.console("SHOW CONFIG");
  EXPECT_EQ(config.where("key", "stats_users").at(0).at("value"), "");
  EXPECT_EQ(config.where("key", "auth_user").at(0).at("value"), "NULL");
}

TEST(Console, TheLogNamesAClientAsShowClientsDoes) {
  Pooler pooler(pool_of(1, {{"log_connections", "1"}, {"log_disconnections", "1"}}));
  Client client = pooler.connect({.parameters = {{"application_name", "job"}}});
  const Table::Row row = pooler.console("SHOW CLIENTS").where("application_name", "job").at(0);
  const std::string name =
      fmt::format("C-{}: test/app@127.0.0.1:{} ", row.at("ptr"), row.at("port"));
  pooler.await_log(name + "login attempt");
  pooler.console("KILL_CLIENT " + row.at("id"));
  pooler.await_log(name + "closing because");
}

TEST(Console, TheLogAndErrorsHaveTheWordsThatMonitoringMatches) {
  Pooler pooler(pool_of(
      1,
      {{"reserve_pool_size", "1"}, {"reserve_pool_timeout", "0.01"}, {"log_disconnections", "1"}}));
  Client first = hold_backend(pooler);
  EXPECT_FALSE(contains(pooler.log(), "taking connection from reserve_pool"));
  EXPECT_EQ(pooler.connect().sql("SELECT 1"), "1");
  pooler.await_log("taking connection from reserve_pool");
  Client::unstarted(pooler.port()).start({"app", "absent"});
  pooler.await_log("closing because: no such database: absent");

  first.sql("COMMIT");
  pooler.options().database = "dbname=gone";
  pooler.reload();
  pooler.await_pools("sv_idle", 0);
  EXPECT_PRED2(contains, first.query("SELECT 1").error(),
               "server login has been failing, cached error: database \"gone\" does not exist "
               "(server_login_retry)");
  pooler.await_log("(unconnected) closing because: database \"gone\"");
}

TEST(Console, AShutdownServesTheWholeListenBacklog) {
  Pooler pooler({.settings = {{"listen_backlog", "400"}, {"max_client_conn", "400"}}});
  pooler.console("SHOW VERSION");
  pooler.signal(SIGSTOP);
  std::vector<Client> clients;
  for (int i = 0; i < 300; ++i) {
    clients.emplace_back(Client::unstarted(pooler.port()))
        .send(msg::startup({{"user", "app"}, {"database", "test"}}));
  }
  pooler.signal(SIGTERM);
  pooler.signal(SIGCONT);
  for (Client& client : clients) ASSERT_EQ(client.read_until().status(), 'I');
}

TEST(Console, PauseTenantHoldsThatTenantAlone) {
  Pooler pooler({.database = "tenant_from=app.tenant_id"});
  Client acme = pooler.connect({.parameters = {{"app.tenant_id", "acme"}}});
  Client other = pooler.connect({.parameters = {{"app.tenant_id", "other"}}});
  acme.sql("SELECT 1");
  pooler.console("PAUSE TENANT acme");
  acme.send(msg::query("SELECT 2"));
  await("acme to wait", [&] {
    const Table::Row row = pooler.console("SHOW TENANTS").where("tenant", "acme").at(0);
    return row.at("waiting") == "1" && row.at("paused") == "1";
  });
  EXPECT_EQ(other.sql("SELECT 3"), "3");
  EXPECT_FALSE(has_answer(acme));
  pooler.console("RESUME TENANT acme");
  EXPECT_EQ(acme.read_until().rows(), "2");
}

TEST(Console, AClientThatNeverReadsIsHeldBack) {
  Pooler pooler;
  Client greedy = console_as(pooler);
  std::string flood;
  while (flood.size() < (std::size_t{32} << 20)) flood += msg::query("SHOW CONFIG");
  EXPECT_LT(greedy.socket().send_until_blocked(flood, Millis(200)), flood.size());
  const Table sockets = pooler.console("SHOW SOCKETS");
  for (const auto& row : sockets.rows) {
    EXPECT_LT(std::stol(row.at("recv_pos")) + std::stol(row.at("send_avail")), 1 << 20);
  }
}

}  // namespace
}  // namespace pgbraid::test
