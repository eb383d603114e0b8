// A reload gives what a fresh start on the new files would, or changes nothing.
#include <csignal>

#include "harness/crowd.h"
#include "harness/harness.h"

namespace pgbraid::test {
namespace {

PoolerOptions with_short_query_timeout() { return {.more = "[users]\napp = query_timeout=0.1"}; }

TEST(Reload, RemovedUserEntryStopsApplying) {
  Pooler pooler(with_short_query_timeout());
  EXPECT_NE(pooler.connect().query("SELECT pg_sleep(60)").error(), "");
  pooler.options().more.clear();
  pooler.reload();
  EXPECT_EQ(pooler.connect().sql("SELECT 1 FROM pg_sleep(0.5)"), "1");
}

TEST(Reload, RemovedForcedUserStopsApplying) {
  Pooler pooler({.database = "user=alice"});
  EXPECT_EQ(pooler.connect().sql("SELECT current_user"), "alice");
  pooler.options().database.clear();
  pooler.reload();
  EXPECT_EQ(pooler.connect().sql("SELECT current_user"), "app");
}

TEST(Reload, BadFileLeavesTheOldConfigurationWhole) {
  Pooler pooler(with_short_query_timeout());
  pooler.options().database = "user=alice";
  pooler.options().more = "this line is wrong\n[users]";
  EXPECT_THROW(pooler.reload(), std::runtime_error);
  EXPECT_EQ(pooler.connect().sql("SELECT current_user"), "app");
  EXPECT_PRED2(contains, pooler.connect().query("SELECT pg_sleep(60)").error(), "timeout");
}

TEST(Reload, SighupAddsADatabase) {
  Pooler pooler;
  EXPECT_TRUE(pooler.console("SHOW DATABASES").where("name", "other").empty());
  pooler.options().more =
      "other = host=127.0.0.1 dbname=test port=" + std::to_string(Postgres::shared().port());
  pooler.rewrite();
  pooler.signal(SIGHUP);
  EXPECT_TRUE(wait_until(
      [&] { return Client::unstarted(pooler.port()).start({"app", "other"}).status() == 'I'; }));
}

TEST(Reload, ClientsDoNotNoticeAHundredReloads) {
  Postgres::shared().setup("CREATE TABLE t (i int)");
  Pooler pooler(pool_of(3));
  auto idle = pooler.connect();
  auto writer = pooler.connect();
  idle.sql("SET work_mem = '9MB'");
  writer.sql("BEGIN; INSERT INTO t VALUES (1)");
  const Crowd busy(pooler.port(), 4, read_own_number);
  for (int round = 0; round < 100; ++round) {
    pooler.options().settings["default_pool_size"] = std::to_string(2 + round % 3);
    pooler.reload();
    busy.await_rounds(1);
  }
  writer.sql("COMMIT");
  EXPECT_EQ(idle.sql("SHOW work_mem; TABLE t"), "9MB,1");
}

}  // namespace
}  // namespace pgbraid::test
