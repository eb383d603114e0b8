// The life of the connection that listens for a database's subscribers.
#include "harness/relay.h"
#include "shard_support.h"

namespace pgbraid::test {
namespace {

constexpr const char* kIsListener = "application_name = 'pgbraid'";

void await_listener_as(Postgres& server, const std::string& role) {
  server.await_rows(
      fmt::format("SELECT usename FROM pg_stat_activity WHERE {} AND datname = 'test'",
                  kIsListener),
      role);
}

void end_sessions_of(Postgres& server, const std::string& role) {
  server.sql(fmt::format(
      "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{}'", role));
}

TEST(SharedListener, ChangesRoleUnderLoadWithNoNotificationLostOrRepeated) {
  Postgres& server = Postgres::shared();
  Pooler pooler(pool_of(2));
  std::optional<Client> opener = pooler.connect({"alice"});
  opener->sql("LISTEN other");
  Client subscriber = pooler.connect({"bob"});
  subscriber.sql("LISTEN ch");
  await_listener_as(server, "alice");
  {
    const Crowd sender(server.port(), 1, [](Client& client, int /*number*/, int round) {
      client.sql(fmt::format("NOTIFY ch, '{}'", round));
    });
    sender.await_rounds(20);
    opener.reset();
    await_listener_as(server, "bob");
    end_sessions_of(server, "alice");
    sender.await_rounds(20);
  }
  server.sql("NOTIFY ch, 'end'");
  int expected = 0;
  for (std::string heard; (heard = subscriber.read().text()) != "A ch=end"; ++expected)
    ASSERT_EQ(heard, fmt::format("A ch={}", expected));
  EXPECT_GE(expected, 40);
}

TEST(SharedListener, CarriesOnIfTheNextRoleCannotLogIn) {
  Postgres& server = Postgres::shared();
  Pooler pooler(pool_of(2));
  std::optional<Client> opener = pooler.connect({"alice"});
  opener->sql("LISTEN ch");
  Client subscriber = pooler.connect({"bob"});
  subscriber.sql("LISTEN ch");
  server.sql("ALTER ROLE bob NOLOGIN");
  opener.reset();
  pooler.await_log("could not change from alice to bob");
  server.sql("NOTIFY ch, 'x'");
  EXPECT_EQ(subscriber.read().text(), "A ch=x");
}

TEST(SharedListener, BelongsToAuthUserWhileSeveralRolesListen) {
  Postgres& server = Postgres::shared();
  Pooler pooler(pool_of(2, {{"auth_user", "postgres"}}));
  Client opener = pooler.connect({"alice"});
  opener.sql("LISTEN ch");
  Client subscriber = pooler.connect({"bob"});
  subscriber.sql("LISTEN ch");
  await_listener_as(server, "postgres");
  end_sessions_of(server, "alice");
  server.sql("NOTIFY ch, 'x'");
  EXPECT_EQ(subscriber.read().text(), "A ch=x");
}

TEST(SharedListener, ARefusedLoginFailsTheListenAndNotTheClient) {
  Postgres& server = Postgres::shared();
  Pooler pooler(pool_of(1));
  Client client = pooler.connect();
  server.sql("ALTER ROLE app CONNECTION LIMIT 1");
  EXPECT_EQ(client.query("LISTEN ch").code(), "53300");
  EXPECT_EQ(client.sql("SELECT count(*) FROM pg_listening_channels()"), "0");
  server.sql("ALTER ROLE app CONNECTION LIMIT -1");
  client.sql("LISTEN ch");
  server.sql("NOTIFY ch, 'x'");
  EXPECT_EQ(client.read().text(), "A ch=x");
}

TEST(SharedListener, TakesThePlaceOfASpareBackendOnAFullServer) {
  Postgres server;
  server.sql("ALTER ROLE app CONNECTION LIMIT 2");
  Pooler pooler({.server_port = server.port()});
  Client client = hold_backend(pooler);
  hold_backend(pooler).sql("COMMIT");
  client.sql("COMMIT");
  await("LISTEN to work", [&] { return client.query("LISTEN ch").error().empty(); });
  client.sql("SELECT 1");
  server.sql("NOTIFY ch, 'x'");
  EXPECT_EQ(client.read().text(), "A ch=x");
}

TEST(SharedListener, OutlastsTheIdleTimeoutOfItsDatabase) {
  Postgres& server = Postgres::shared();
  if (server.major_version() < 14) GTEST_SKIP() << "needs idle_session_timeout";
  Pooler pooler(pool_of(1));
  Client client = pooler.connect();
  server.sql("ALTER DATABASE test SET idle_session_timeout = '200ms'");
  client.sql("LISTEN ch");
  server.await_backends(fmt::format("{} AND now() - state_change > '300ms'", kIsListener), 1);
  server.sql("NOTIFY ch, 'x'");
  EXPECT_EQ(client.read().text(), "A ch=x");
}

// Nothing but the listener's own ping crosses the relay once the fault is armed.
TEST(SharedListener, PingsAnIdleLinkAndSoNoticesSilence) {
  Relay relay(Postgres::shared().port());
  PoolerOptions options = pool_of(1, {{"query_timeout", "0.5"}, {"server_connect_timeout", "1"}});
  options.server_port = relay.port();
  Pooler pooler(options);
  Client client = pooler.connect();
  client.sql("LISTEN ch");
  pooler.console("RECONNECT");
  Postgres::shared().await_backends("true", 1);
  relay.arm({.kind = Fault::Kind::kBlackHole});
  EXPECT_PRED2(contains, client.read_until().error(), "did not answer in time");
}

TEST_F(Shards, TheDirectorysListenerOutlivesTheRoleThatOpenedIt) {
  Postgres& directory = *servers[0];
  directory.sql("INSERT INTO homes VALUES ('a', 's1'); GRANT SELECT ON homes TO alice");
  PoolerOptions options = with_directory("directory_ttl=3600");
  options.settings = {{"workers", "1"}};
  Pooler pooler(options);
  Login as_alice = tenant_login("a");
  as_alice.user = "alice";
  pooler.connect(as_alice).sql("SELECT 1");
  Client client = pooler.connect(tenant_login("a"));
  await_listener_as(directory, "alice");
  directory.sql("ALTER ROLE alice NOLOGIN");
  end_sessions_of(directory, "alice");
  EXPECT_NO_THROW({
    await_listener_as(directory, "app");
    directory.sql("UPDATE homes SET shard = 's0'");
    await_home(client, "a", "s0");
  });
  directory.sql("ALTER ROLE alice LOGIN");
}

TEST_F(Shards, ADirectoryWhoseListenerIsRefusedStillNoticesAMove) {
  Postgres& directory = *servers[0];
  directory.sql("INSERT INTO homes VALUES ('a', 's1')");
  PoolerOptions options = with_directory("directory_ttl=3600");
  options.settings = {{"max_db_connections", "1"}};
  Pooler pooler(options);
  Client client = pooler.connect(app_);
  EXPECT_EQ(home(client, "a"), "s1");
  EXPECT_EQ(directory.backends(kIsListener), 0);
  directory.sql("UPDATE homes SET shard = 's0'");
  await_home(client, "a", "s0");
}

}  // namespace
}  // namespace pgbraid::test
