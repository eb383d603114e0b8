// UPGRADE, together with the other features and the ways in which a pooler is started.
#include <algorithm>

#include "cache_support.h"
#include "one_dsn_support.h"
#include "upgrade_support.h"

namespace pgbraid::test {
namespace upgraded_features {
namespace {

// Upgrades the process of this pidfile, and stops its successor once `check` has run.
void upgrade_and_check(const std::string& pidfile, const std::function<void()>& check) {
  const pid_t old = std::stoi(read_file(pidfile));
  kill(old, SIGURG);
  EXPECT_TRUE(wait_until([old] { return has_ended(old); }));
  EXPECT_NO_THROW(check());
  kill(std::stoi(read_file(pidfile)), SIGQUIT);
  EXPECT_TRUE(wait_until([&] { return !std::filesystem::exists(pidfile); }));
}

TEST(UpgradeOf, ADaemon) {
  const Launch launch;
  launch.configure("pidfile = " + launch.directory / "pid");
  must_run(launch.command({"-d"}));
  Client client = launch.connect();
  upgrade_and_check(launch.directory / "pid", [&] {
    client.sql("SELECT 1");
    launch.connect().sql("SELECT 1");
  });
}

TEST(UpgradeOf, APoolerWithASocketFromSystemd) {
  Port passed;
  passed.listen();
  Launch launch;
  launch.configure("pidfile = " + launch.directory / "pid");
  const Socket inherited(dup(passed.descriptor()));
  const auto script =
      fmt::format("LISTEN_PID=$$ LISTEN_FDS=1 exec \"$@\" 3<&{}", inherited.descriptor());
  launch.start(launch.command({}, {"bash", "-c", script, "-"}));
  upgrade_and_check(launch.directory / "pid", [&] {
    Client(passed.number()).sql("SELECT 1");
    EXPECT_FALSE(Socket::connect(launch.port.number()).open());
  });
}

TEST(UpgradeOf, AProxiedClientAndAKilledDatabase) {
  Upgradable running(
      {.settings = {{"proxy_protocol_from", "127.0.0.0/8"}}, .more = alias_of_test("dead")});
  Pooler& pooler = running.pooler;
  Client client = Client::unstarted(pooler.port());
  client.send("PROXY TCP4 192.0.2.7 192.0.2.1 40000 6432\r\n");
  client.start();
  pooler.console("KILL dead");
  running.upgrade();
  EXPECT_EQ(pooler.console("SHOW CLIENTS").where("addr", "192.0.2.7").at(0).at("port"), "40000");
  EXPECT_EQ(pooler.console("SHOW DATABASES").where("name", "dead").at(0).at("paused"), "1");
  pooler.console("RESUME dead");
  EXPECT_EQ(pooler.connect({.database = "dead"}).sql("SELECT 1"), "1");
}

// The login stays in the first process, and the listener in the second, until the pause ends.
TEST(UpgradeOf, APausedPoolerResumesThoseWhoWaitInOlderProcesses) {
  Upgradable running({.more = alias_of_test("unused")});
  Pooler& pooler = running.pooler;
  Client listening = pooler.connect();
  listening.sql("LISTEN c");
  pooler.console("PAUSE");
  Client late = Client::unstarted(pooler.port());
  late.send(msg::startup({{"user", "app"}, {"database", "unused"}}));
  pooler.await_pools("cl_waiting", 1);
  running.upgrade();
  running.upgrade();
  listening.send(msg::query("SELECT 1"));
  pooler.console("RESUME");
  EXPECT_EQ(late.read_until().error(), "");
  EXPECT_EQ(listening.read_until().rows(), "1");
  EXPECT_EQ(pooler.process().wait(), 0);
}

TEST(UpgradeOf, APoolerWithReplicasForgetsNeitherAWriteNorAFailover) {
  Postgres first;
  first.setup("CREATE TABLE t AS SELECT 0 AS n");
  const auto second = first.standby();
  Upgradable running({.database = fmt::format("host=127.0.0.1,127.0.0.1 port={},{} replica_reads=1 "
                                              "replica_max_lag=0",
                                              first.port(), second->port()),
                      .server_port = first.port()});
  Client client = running.pooler.connect();
  const auto port_of = [&client](const std::string& statements) {
    return std::stoi(run_lines(client, statements));
  };
  await("a read on the standby", [&] {
    return port_of("BEGIN READ ONLY\nTABLE t\nSELECT inet_server_port()\nCOMMIT") == second->port();
  });
  second->pause_replay();
  client.sql("UPDATE t SET n = 1");
  running.upgrade();
  for (int i = 0; i < 20; ++i) EXPECT_EQ(client.sql("TABLE t"), "1");

  // The first host comes back as a primary, and only the history tells that it has been replaced.
  const std::string write = "UPDATE t SET n = 2 RETURNING inet_server_port()";
  first.stop();
  second->promote();
  EXPECT_EQ(port_of(write), second->port());
  first.start();
  running.upgrade();
  EXPECT_EQ(port_of(write), second->port());
}

}  // namespace
}  // namespace upgraded_features

namespace caching {

TEST_F(Cache, AnUpgradeEndsTheOldFeedAtOnceAndMissesNoWrite) {
  Upgradable running(options());
  Pooler& pooler = running.pooler;
  Client reader = pooler.connect();
  Client writer = pooler.connect();
  warm(pooler, reader, total_of(1));
  const std::string slots = "SELECT slot_name FROM pg_replication_slots";
  const std::string old_slot = server.sql(slots);
  writer.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_sleep(0)");
  running.upgrade();
  server.await_rows(fmt::format("{} WHERE slot_name = '{}'", slots, old_slot), "");
  warm(pooler, reader, total_of(1));
  writer.sql("INSERT INTO events (tenant_id, amount) VALUES (1, 7); COMMIT");
  EXPECT_EQ(reader.sql(total_of(1)), server.sql(total_of(1)));
  EXPECT_EQ(pooler.process().wait(), 0);
}

}  // namespace caching

TEST_F(OneDsn, AnUpgradeKeepsTheTypeIdsThatAClientKnows) {
  Upgradable running(sharded());
  Client client = running.pooler.connect(app_);
  client.sql(set_tenant("m"));
  const std::string describe =
      msg::parse("", "SELECT 'open'::status FROM issues") + msg::describe("") + msg::sync();
  const auto row_description = [&describe](Client& asked) {
    const Reply reply = asked.exchange(describe);
    const auto found = std::ranges::find(reply.messages, 'T', &Message::type);
    return found == reply.messages.end() ? reply.error() : found->body;
  };
  Client home = direct("home");
  EXPECT_EQ(row_description(client), row_description(home));
  running.upgrade();
  EXPECT_EQ(row_description(client), row_description(home));
}

}  // namespace pgbraid::test
