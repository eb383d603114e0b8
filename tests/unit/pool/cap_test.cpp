#include <gtest/gtest.h>

#include "world.h"

namespace pgbraid::pool::test {

TEST(Cap, GivesEachPoolALikeShare) {
  struct Case {
    int pools;
    int limit;
    int most_connects;
  };
  for (const auto [pools, limit, most_connects] : {Case{3, 6, 20}, {3, 7, 30}, {6, 2, 150}}) {
    SCOPED_TRACE(limit);
    World world(4);
    const auto cap = std::make_shared<Cap>(limit);
    for (int i = 0; i < pools; ++i) {
      world.crowd(world.site({.size = 20}, {.database = cap}), 12, {.work = 10ms});
      world.run(20ms);
    }
    world.run(6s);
    int connects = 0;
    for (const Site& site : world.sites) connects += site.attempts;
    EXPECT_LE(connects, most_connects);
    const double share = 600.0 * limit / pools;
    for (const Crowd& crowd : world.crowds) {
      EXPECT_NEAR(crowd.done, share, share * 0.15);
      EXPECT_LT(crowd.percentile(1), 600ms);
    }
  }
}

TEST(Cap, KeepsAQuietDatabaseQuickBesideALoudOne) {
  World world(4);
  const auto cap = std::make_shared<Cap>(10);
  Crowd& loud = world.crowd(world.site({}, {.server = cap}), 100, {.work = 50ms});
  world.run(1s);
  EXPECT_EQ(loud.holding, 10);
  Crowd& quiet = world.crowd(world.site({}, {.server = cap}), 1, {.think = 150ms});
  loud.done = 0;
  world.run(16s);
  EXPECT_LT(quiet.percentile(0.99), 1ms);
  EXPECT_GT(loud.done, 3200 * 0.75);
  quiet.script.requests = 0;
  world.run(6s);
  EXPECT_EQ(world.sites[0].connections, 10);
}

TEST(Cap, ServesAPoolThatNeedsTwoFullCaps) {
  World world(2);
  const auto database = std::make_shared<Cap>(2);
  const auto user = std::make_shared<Cap>(2);
  world.crowd(world.site({}, {.database = database}), 8, {.work = 5ms});
  world.crowd(world.site({}, {.user = user}), 8, {.work = 7ms});
  world.run(100ms);
  Crowd& both = world.crowd(world.site({}, {database, user}), 1, {.requests = 1});
  world.run(30ms);
  EXPECT_EQ(both.done, 1);
}

TEST(Cap, EvictsAnIdleConnectionForADedicatedConnection) {
  World world(2);
  const auto cap = std::make_shared<Cap>(3);
  Site& site = world.site({.size = 2}, {.database = cap});
  world.crowd(site, 2, {.work = 10ms, .requests = 1}, 0);
  world.run(100ms);
  Slot beside = site.pool->try_dedicated_slot();
  EXPECT_TRUE(beside);
  EXPECT_FALSE(site.pool->try_dedicated_slot());
  world.crowd(site, 1, {.work = 1min, .dedicated = true}, 1);
  world.run(1ms);
  EXPECT_EQ(std::tuple(site.dedicated, site.connections, cap->used()), std::tuple(1, 1, 3));
}

TEST(Cap, FollowsItsLimit) {
  World world(2);
  const auto cap = std::make_shared<Cap>(0);
  for (int i = 0; i < 2; ++i)
    world.crowd(world.site({.size = 5}, {.user = cap}), 10, {.work = 5ms});
  for (const int limit : {10, 4, 8, 1, 0}) {
    cap->set_limit(limit);
    world.run(50ms);
    EXPECT_EQ(world.servers.size(), limit == 0 ? 10 : limit);
  }
}

}  // namespace pgbraid::pool::test
