// The harness's own parts, against PostgreSQL alone.
#include "harness/harness.h"

#include "harness/relay.h"

namespace pgbraid::test {
namespace {

TEST(Harness, LeavesThingsBehind) {
  auto& server = Postgres::shared();
  server.sql("CREATE ROLE leftover; CREATE TABLE leftover (i int)");
  EXPECT_EQ(Libpq(conninfo(server.port())).sql("SELECT current_user, NULL"), "app|NULL");
}

TEST(Harness, StartsEachTestAfresh) {
  Client client(Postgres::shared().port());
  EXPECT_EQ(client.sql("SELECT to_regclass('leftover'), to_regrole('leftover')"), "NULL|NULL");
}

TEST(Harness, PromotesAStandbyOfACrashedServer) {
  Postgres primary;
  primary.sql("CREATE TABLE t AS SELECT 7");
  const auto standby = primary.standby();
  primary.crash();
  standby->promote();
  EXPECT_EQ(standby->sql("INSERT INTO t VALUES (8); TABLE t"), "7,8");
  primary.start();
  primary.demote();
  EXPECT_EQ(primary.sql("SELECT pg_is_in_recovery()"), "t");
}

TEST(Harness, RelayBreaksAConnectionOnce) {
  Relay relay(Postgres::shared().port());
  for (const auto kind : {Fault::Kind::kReset, Fault::Kind::kHalfClose}) {
    Client client(relay.port());
    EXPECT_EQ(client.sql("SELECT 1"), "1");
    relay.arm({.kind = kind, .after = 3});
    EXPECT_EQ(client.query("SELECT 1").types(), "$");
    EXPECT_TRUE(relay.struck());
  }
}

}  // namespace
}  // namespace pgbraid::test
