// Shards that are looked up in a table.
#include "shard_support.h"

namespace pgbraid::test {
namespace {

TEST_F(Shards, TheDirectoryIsRefreshedByNotify) {
  Postgres& directory = *servers[0];
  directory.sql("INSERT INTO homes VALUES ('a', 's1'), ('lost', 's9')");
  Pooler pooler(with_directory("directory_ttl=3600"));
  Client client = pooler.connect(app_);
  EXPECT_EQ(home(client, "a"), "s1");
  EXPECT_EQ(home(client, "new"), "22023");
  directory.sql("INSERT INTO homes VALUES ('new', 's0')");
  await_home(client, "new", "s0");
  directory.sql("UPDATE homes SET shard = 's0' WHERE tenant = 'a'");
  await_home(client, "a", "s0");

  // A change whose notification is lost with the listener.
  directory.sql(
      "SET LOCAL session_replication_role = replica; "
      "UPDATE homes SET shard = 's1' WHERE tenant = 'a'; SELECT 1");
  EXPECT_EQ(home(client, "a"), "s0");
  directory.sql(
      "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pgbraid'");
  await_home(client, "a", "s1");
  directory.sql("DELETE FROM homes WHERE tenant = 'a'");
  await_home(client, "a", "22023");
  // Last, since a second worker that listens would repeat each refresh a little later.
  EXPECT_EQ(pooler.connect(tenant_login("lost")).query(kWhichShard).code(), "58000");
  pooler.console("PAUSE app");
}

TEST_F(Shards, TheDirectoryIsRefreshedByAge) {
  servers[0]->sql("INSERT INTO homes VALUES ('a', 's1')");
  Pooler pooler(with_directory("directory_ttl=0.1 directory_channel=unused"));
  Client client = pooler.connect(app_);
  EXPECT_EQ(home(client, "a"), "s1");
  servers[0]->sql("UPDATE homes SET shard = 's0'");
  await_home(client, "a", "s0");
}

TEST_F(Shards, KnownTenantsOutliveTheDirectorysServer) {
  servers[0]->sql("INSERT INTO homes VALUES ('a', 's1'), ('b', 's1')");
  Pooler pooler(with_directory());
  Client known = pooler.connect(tenant_login("a"));
  Client unknown = pooler.connect(tenant_login("b"));
  known.sql(kWhichShard);
  servers[0]->stop();
  EXPECT_NO_THROW({
    pooler.await_log("lost the connection that listens");
    unknown.send(msg::query(kWhichShard));
    pooler.await_log("server login failed");
    EXPECT_EQ(known.sql(kWhichShard), "s1");
  });
  servers[0]->start();
  EXPECT_EQ(unknown.read_until().rows(), "s1");
}

TEST_F(Shards, ConcurrentMissesMakeOneLookup) {
  Postgres& directory = *servers[0];
  directory.sql("INSERT INTO homes VALUES ('a', 's1'); SELECT setval('ids', 1)");
  PoolerOptions options = with_directory();
  options.more = replaced(options.more, "= $1", "= $1 AND nextval(''ids'') > 0");
  Pooler pooler(options);
  Client locker(directory.port());
  locker.sql("BEGIN; LOCK homes");
  std::vector<Client> clients;
  for (int i = 0; i < 8; ++i)
    clients.emplace_back(pooler.connect(tenant_login("a"))).send(msg::query(kWhichShard));
  await("all to wait",
        [&] { return pooler.console("SHOW CLIENTS").where("state", "waiting").size() == 8; });
  locker.sql("COMMIT");
  for (Client& client : clients) EXPECT_EQ(client.read_until().rows(), "s1");
  EXPECT_EQ(directory.sql("SELECT last_value FROM ids"), "2");
}

}  // namespace
}  // namespace pgbraid::test
