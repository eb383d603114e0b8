// The harness's own parts.
#include "harness/harness.h"

#include "harness/relay.h"
#include "harness/scenario.h"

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

TEST(Harness, ScenarioNoticesADifference) {
  Scenario scenario;
  scenario.a.sql("SELECT pg_backend_pid()");
  EXPECT_THROW(scenario.compare(), std::runtime_error);
}

TEST(Harness, ScenarioChangesTheBackendBetweenSteps) {
  Scenario scenario;
  scenario.settings["workers"] = "1";
  scenario.given("CREATE TABLE seen (pid int)");
  for (int step = 0; step < 4; ++step) scenario.a.sql("INSERT INTO seen VALUES (pg_backend_pid())");
  scenario.a.sql("SELECT count(DISTINCT pid) FROM seen");
  try {
    scenario.compare();
    ADD_FAILURE() << "every step ran on one backend";
  } catch (const std::runtime_error& error) {
    EXPECT_PRED2(contains, error.what(), "with a change of backend, at step 4");
  }
}

}  // namespace
}  // namespace pgbraid::test
