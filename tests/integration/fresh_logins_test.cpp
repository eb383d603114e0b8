// A new login gets what the server would give it now, or the reason why it cannot.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <csignal>

#include "harness/harness.h"
#include "harness/relay.h"

namespace pgbraid::test {
namespace {

Reply try_login(const Pooler& pooler, const Login& login = {}) {
  return Client::unstarted(pooler.port()).start(login);
}

// Waits until logins through the pooler are refused, and then expects the server's own words.
void expect_refusal_as_directly(const Pooler& pooler, int server_port, const Login& login) {
  const std::string direct = Client::unstarted(server_port).start(login).error();
  ASSERT_NE(direct, "");
  Reply reply;
  await("a refusal", [&] { return !(reply = try_login(pooler, login)).error().empty(); });
  EXPECT_EQ(reply.error(), direct);
}

// Logs in, without using a backend, until the pooler reports that time zone.
void await_time_zone(const Pooler& pooler, const std::string& zone) {
  await(zone, [&] { return contains(try_login(pooler).text(), zone); });
  EXPECT_EQ(pooler.connect().sql("SHOW timezone"), zone);
}

TEST(FreshLogins, GetTheServersPresentDefaultsOnAQuietPool) {
  Postgres server;
  const Pooler pooler({.server_port = server.port()});
  pooler.connect().sql("SELECT 1");
  server.sql("ALTER SYSTEM SET timezone = 'Africa/Cairo'");
  server.sql("SELECT pg_reload_conf()");
  await_time_zone(pooler, "Africa/Cairo");
  server.sql("ALTER DATABASE test SET timezone = 'Europe/Oslo'");
  await_time_zone(pooler, "Europe/Oslo");
  server.sql("ALTER ROLE app SET timezone = 'Asia/Tokyo'");
  await_time_zone(pooler, "Asia/Tokyo");
}

TEST(FreshLogins, ANewBackendThatDiffersRetiresTheOlderOnes) {
  Postgres server;
  const Pooler pooler({.server_port = server.port()});
  Client first = hold_backend(pooler);
  Client second = pooler.connect();
  const std::string old_pid = first.sql("SELECT pg_backend_pid()");
  server.sql("ALTER ROLE app SET work_mem = '7MB'");
  EXPECT_EQ(second.sql("SELECT current_setting('work_mem')"), "7MB");
  first.sql("COMMIT");
  server.await_backends("pid = " + old_pid, 0);
}

TEST(FreshLogins, AreRefusedOnceTheRightIsLostWhileOlderClientsGoOn) {
  Postgres server;
  const Pooler pooler({.server_port = server.port()});
  const Login alice{"alice"};
  Client older = pooler.connect(alice);
  const std::pair<const char*, const char*> changes[] = {
      {"ALTER ROLE alice NOLOGIN", "ALTER ROLE alice LOGIN"},
      {"ALTER ROLE alice CONNECTION LIMIT 0", "ALTER ROLE alice CONNECTION LIMIT -1"},
      {"ALTER DATABASE test CONNECTION LIMIT 0", "ALTER DATABASE test CONNECTION LIMIT -1"},
      {"REVOKE CONNECT ON DATABASE test FROM PUBLIC", "GRANT CONNECT ON DATABASE test TO PUBLIC"}};
  for (const auto& [take, give] : changes) {
    server.sql(take);
    expect_refusal_as_directly(pooler, server.port(), alice);
    EXPECT_EQ(older.sql("SELECT current_user"), "alice");
    server.sql(give);
    EXPECT_EQ(try_login(pooler, alice).error(), "");
  }
}

TEST(FreshLogins, AnExpiredPasswordCountsOnlyWhereTheServerAsksForOne) {
  Postgres server({.settings = "password_encryption = 'scram-sha-256'",
                   .hba = "host all alice 127.0.0.1/32 scram-sha-256\n"});
  server.sql("ALTER ROLE alice PASSWORD 'secret'; REVOKE SELECT ON pg_database FROM PUBLIC");
  const Pooler pooler(
      {.userlist = "\"alice\" \"secret\"\n\"bob\" \"\"\n", .server_port = server.port()});
  for (const char* user : {"bob", "alice"}) pooler.connect({user}).sql("SELECT 1");
  server.sql("ALTER ROLE alice VALID UNTIL '2001-01-01'; ALTER ROLE bob VALID UNTIL '2001-01-01'");
  await("a refusal", [&] { return try_login(pooler, {"alice"}).code() == "28P01"; });
  EXPECT_EQ(pooler.connect({"bob"}).sql("SELECT current_user"), "bob");
}

TEST(FreshLogins, AreNotServedAsARoleThatWasDroppedOrRenamed) {
  Postgres server;
  const Pooler pooler({.server_port = server.port()});
  for (const char* user : {"alice", "bob"}) pooler.connect({user}).sql("DO $$ BEGIN END $$");
  server.sql("DROP ROLE alice; CREATE ROLE alice LOGIN");
  server.sql("ALTER ROLE bob RENAME TO robert; CREATE ROLE bob LOGIN");
  await("the old backends to go", [&] {
    for (const char* user : {"alice", "bob"}) EXPECT_EQ(try_login(pooler, {user}).error(), "");
    return server.backends("usename IS NULL OR usename = 'robert'") == 0;
  });
  for (const char* user : {"alice", "bob"})
    EXPECT_EQ(pooler.connect({user}).sql("SELECT current_user"), user);
}

TEST(FreshLogins, IgnoreTheSettingsOfOtherRoles) {
  Postgres server;
  PoolerOptions options = pool_of(1);
  options.server_port = server.port();
  const Pooler pooler(options);
  const auto backend = [&] {
    pooler.connect().sql("SELECT 1");
    return server.sql("SELECT pid FROM pg_stat_activity WHERE usename = 'app'");
  };
  const std::string before = backend();
  server.sql("ALTER ROLE bob SET work_mem = '9MB'");
  await("the pool to look again", [&, first = server.sql("SELECT now()")] {
    EXPECT_EQ(try_login(pooler, {}).error(), "");
    return server.backends("usename = 'app' AND query_start > '" + first + "'") == 1;
  });
  EXPECT_EQ(backend(), before);
}

TEST(FreshLogins, LoseADefaultRoleWithItsMembership) {
  Postgres server;
  server.sql("GRANT bob TO alice; ALTER ROLE alice SET role = bob");
  const Pooler pooler({.server_port = server.port()});
  const auto role = [&] { return pooler.connect({"alice"}).sql("SELECT current_user"); };
  EXPECT_EQ(role(), "bob");
  server.sql("REVOKE bob FROM alice");
  await("the role to be lost", [&] { return role() == "alice"; });
}

TEST(FreshLogins, AreRefusedAStartupRoleWhoseMembershipIsRevoked) {
  Postgres server;
  server.sql("GRANT bob TO alice");
  const Pooler pooler({.server_port = server.port()});
  const Login as_bob{"alice", "test", {{"options", "-c role=bob"}}};
  EXPECT_EQ(pooler.connect(as_bob).sql("SELECT current_user"), "bob");
  server.sql("REVOKE bob FROM alice");
  expect_refusal_as_directly(pooler, server.port(), as_bob);
}

TEST(FreshLogins, WorkAsSoonAsTheCauseOfARefusalIsGone) {
  Postgres server({.settings = "password_encryption = 'scram-sha-256'",
                   .hba = "host all carol 127.0.0.1/32 scram-sha-256\n"});
  const Pooler pooler({.more = fmt::format("* = host=127.0.0.1 port={}", server.port()),
                       .userlist = "\"carol\" \"secret\"\n",
                       .server_port = server.port()});
  const Login login{"carol", "fresh"};
  const std::pair<const char*, Strings> steps[] = {
      {"28P01", {"CREATE ROLE carol LOGIN PASSWORD 'other'"}},
      {"28P01", {"ALTER ROLE carol PASSWORD 'secret'"}},
      {"3D000", {"CREATE DATABASE fresh", "REVOKE CONNECT ON DATABASE fresh FROM PUBLIC"}},
      {"42501", {"GRANT CONNECT ON DATABASE fresh TO carol"}}};
  for (const auto& [code, remedy] : steps) {
    EXPECT_EQ(try_login(pooler, login).code(), code);
    for (const std::string& sql : remedy) server.sql(sql);
  }
  EXPECT_EQ(pooler.connect(login).sql("SELECT current_database()"), "fresh");
}

TEST(FreshLogins, FailWhenTheServerRejectsThePoolThoughATransactionIsOpen) {
  Postgres server;
  Pooler pooler({.server_port = server.port()});
  Client open = hold_backend(pooler);
  server.sql("ALTER ROLE app NOLOGIN");
  expect_refusal_as_directly(pooler, server.port(), {});
  pooler.console("RECONNECT");
  EXPECT_EQ(try_login(pooler).code(), "28000");
  EXPECT_EQ(open.query("COMMIT").error(), "");
}

TEST(FreshLogins, NameAServerThatStaysDownUnlessThePoolIsPaused) {
  Postgres server;
  Pooler pooler({.server_port = server.port()});
  Client older = pooler.connect();
  older.sql("SELECT 1");
  server.stop();
  pooler.await_pools("sv_idle", 0);
  older.send(msg::query("SELECT 2"));
  const Reply refusal = try_login(pooler);
  EXPECT_EQ(refusal.code(), "57P03");
  EXPECT_PRED2(contains, refusal.error(), "could not connect to server");

  pooler.console("PAUSE");
  EXPECT_EQ(try_login(pooler).error(), "");
  server.start();
  pooler.console("RESUME");
  EXPECT_EQ(try_login(pooler).error(), "");
  EXPECT_EQ(older.read_until().rows(), "2");
}

TEST(FreshLogins, NameAServerThatNeverAnswers) {
  Relay relay(Postgres::shared().port());
  relay.arm({.kind = Fault::Kind::kBlackHole});
  const Pooler pooler(
      {.settings = {{"server_connect_timeout", "600"}}, .server_port = relay.port()});
  const Reply refusal = try_login(pooler);
  EXPECT_EQ(refusal.code(), "57P03");
  EXPECT_PRED2(contains, refusal.error(), "does not answer");
}

TEST(FreshLogins, NameAServerThatIsStoppingThoughATransactionIsOpen) {
  Postgres server;
  const Pooler pooler({.server_port = server.port()});
  Client open = hold_backend(pooler);
  const std::string pid_file = server.sql("SELECT pg_read_file('postmaster.pid')");
  ASSERT_EQ(::kill(std::stoi(pid_file), SIGTERM), 0);  // This shutdown waits for the sessions.
  await("a refusal", [&] { return try_login(pooler).code() == "57P03"; });
  EXPECT_EQ(open.query("COMMIT").error(), "");
}

TEST(FreshLogins, FailWhileTheOnlyBackendIsSilentButNotWhileAnotherAnswers) {
  for (const int size : {1, 2}) {
    Relay relay(Postgres::shared().port());
    auto options = pool_of(size);
    options.server_port = relay.port();
    const Pooler pooler(options);
    EXPECT_EQ(try_login(pooler).error(), "");
    relay.arm({.kind = Fault::Kind::kBlackHole});
    std::string code;
    await("a refusal or another backend", [&] {
      code = try_login(pooler).code();
      return !code.empty() || relay.connections_accepted() > 1;
    });
    EXPECT_EQ(code, size == 1 ? "57P03" : "");
  }
}

TEST(FreshLogins, FailWhenAWatchedHostRejectsThem) {
  const Pooler pooler({.database = "target_session_attrs=primary dbname=absent"});
  EXPECT_EQ(try_login(pooler).code(), "3D000");
}

TEST(FreshLogins, AnAuthQueryNamesAServerThatIsDown) {
  const Port unused;
  const Pooler pooler({.settings = {{"auth_user", "postgres"}},
                       .userlist = "\"postgres\" \"\"\n",
                       .server_port = unused.number()});
  const Reply refusal = try_login(pooler);
  EXPECT_EQ(refusal.code(), "57P03");
  EXPECT_PRED2(contains, refusal.error(), "could not connect to server");
}

TEST(FreshLogins, TakeThePlaceOfAnotherPoolsIdleBackendOnAFullServer) {
  Postgres server;
  server.sql("ALTER DATABASE test CONNECTION LIMIT 2");  // The harness has one of them.
  const Pooler pooler({.server_port = server.port()});
  for (const char* user : {"alice", "bob"})
    EXPECT_EQ(pooler.connect({user}).sql("SELECT current_user"), user);
  EXPECT_PRED2(contains, server.log(), "too many connections");
}

TEST(FreshLogins, QueryTimeoutEndsTheWaitForASilentServer) {
  Relay relay(Postgres::shared().port());
  relay.arm({.kind = Fault::Kind::kBlackHole});
  const Pooler pooler({.settings = {{"query_timeout", "0.1"}}, .server_port = relay.port()});
  EXPECT_PRED2(contains, try_login(pooler).error(), "query_timeout");
}

TEST(FreshLogins, ThePoolOfARoleThatNoFileListsGoesWithItsLastBackend) {
  Pooler pooler({.settings = {{"auth_user", "postgres"}, {"server_idle_timeout", "0.05"}},
                 .userlist = "\"app\" \"\"\n\"postgres\" \"\"\n"});
  for (const char* user : {"app", "alice"}) pooler.connect({user}).sql("SELECT 1");
  const auto has_pool = [&](const char* user) {
    return !pooler.console("SHOW POOLS").where("user", user).empty();
  };
  await("the pool to go", [&] { return !has_pool("alice"); });
  EXPECT_TRUE(has_pool("app"));
  for (const char* user : {"app", "alice"})
    EXPECT_EQ(pooler.connect({user}).sql("SELECT current_user"), user);
}

TEST(FreshLogins, AClientWithNoNameIsCalledAppBeforeItsAddress) {
  const Pooler pooler({.settings = {{"application_name_add_host", "1"}}});
  EXPECT_TRUE(pooler.connect().sql("SHOW application_name").starts_with("app - 127.0.0.1:"));
}

}  // namespace
}  // namespace pgbraid::test
