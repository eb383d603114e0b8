// Replication connections pass through on a server connection of their own.
#include "process_support.h"

namespace pgbraid::test {
namespace {

TEST(Replication, BaseBackupIsComplete) {
  Postgres server;
  // Before version 17, pg_basebackup always asks for this database.
  Pooler pooler({.settings = {{"min_pool_size", "2"}},
                 .more = fmt::format("replication = host=127.0.0.1 port={}", server.port()),
                 .server_port = server.port()});
  const TempDir backup;
  must_run({{Postgres::program("pg_basebackup"), "--checkpoint=fast", "--no-sync", "--pgdata",
             backup / "data", "--dbname", conninfo(pooler.port(), "user=postgres")}});
  EXPECT_PRED2(contains, must_run({{Postgres::program("pg_verifybackup"), backup / "data"}}),
               "successfully verified");
  server.await_rows("SELECT count(*) FROM pg_stat_replication", "0");
  EXPECT_FALSE(contains(pooler.log(), "does not exist")) << "no pool is warmed for it";
}

TEST(Replication, LogicalChangesStreamBesideAPoolOfOne) {
  Postgres server({.settings = "wal_level = logical"});
  server.setup("CREATE TABLE t (i int)");
  Pooler pooler({.settings = {{"default_pool_size", "1"}}, .server_port = server.port()});
  const auto receiver = [&](Strings arguments) {
    arguments.insert(arguments.begin(), {Postgres::program("pg_recvlogical"), "--slot=s",
                                         "--dbname", conninfo(pooler.port(), "user=postgres")});
    return Command{arguments};
  };
  must_run(receiver({"--create-slot"}));
  const std::string changes = pooler.directory() / "changes";
  Process stream(receiver({"--start", "--no-loop", "--file=-"}), changes);
  server.await_rows("SELECT active FROM pg_replication_slots", "t");
  pooler.connect({"postgres"}).sql("INSERT INTO t VALUES (42)");
  await("the change", [&] { return contains(read_file(changes), "INSERT: i[integer]:42"); });
  EXPECT_EQ(pooler.console("SHOW CLIENTS").where("replication", "logical").size(), 1U);

  stream.signal(SIGKILL);
  server.await_rows("SELECT active FROM pg_replication_slots", "f");
}

TEST(Replication, TheServersRefusalReachesTheClient) {
  const Pooler pooler;
  const Login login{.parameters = {{"replication", "true"}}};
  EXPECT_EQ(login_refusal(pooler, login),
            Client::unstarted(Postgres::shared().port()).start(login).error());
  EXPECT_PRED2(contains, login_refusal(pooler, login), "42501");
}

TEST(Replication, CanBeCancelledAndKilled) {
  Pooler pooler;
  auto client = pooler.connect({"postgres", "test", {{"replication", "database"}}});
  client.send(msg::query("SELECT pg_sleep(60)"));
  Postgres::shared().await_rows(
      "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "1");
  client.cancel();
  EXPECT_EQ(client.read_until().code(), "57014");
  pooler.console("KILL test");
  EXPECT_TRUE(client.read_until().closed());
}

TEST(Replication, AShutdownWaitsForIt) {
  Pooler pooler;
  auto client = pooler.connect({"postgres", "test", {{"replication", "database"}}});
  pooler.signal(SIGINT);
  pooler.await_log("shutting down");
  EXPECT_PRED2(contains, client.sql("IDENTIFY_SYSTEM"), "|test");
  client.socket().close();
  EXPECT_EQ(pooler.process().wait(), 0);
}

}  // namespace
}  // namespace pgbraid::test
