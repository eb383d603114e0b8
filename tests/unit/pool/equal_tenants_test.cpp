// Many tenants on one saturated pool.
#include <gtest/gtest.h>

#include "world.h"

namespace pgbraid::pool::test {
namespace {

// The 99th percentile of the waits of 200 clients, whose every request is for a random tenant.
Duration tail_among(int tenants, Duration work, unsigned workers) {
  World world(workers);
  Crowd& crowd = world.crowd(world.site({.size = 20}), 200, {.work = work});
  if (tenants > 0)
    crowd.script.pick_tenant = [&] { return world.tenant(std::to_string(world.pick(tenants))); };
  world.run(2s);
  crowd.waits.clear();
  world.run(std::max<Duration>(1s, 200 * work));
  return crowd.percentile(0.99);
}

// Each has five clients that never rest.
std::vector<Crowd*> backlogged_tenants(World& world, Site& site, int count, Duration work) {
  std::vector<Crowd*> crowds(count);
  for (int i = 0; i < count; ++i)
    crowds[i] = &world.crowd(site, 5, {.work = work, .tenant = world.tenant(std::to_string(i))});
  return crowds;
}

}  // namespace

TEST(ManyTenants, EqualOnesWaitLittleLongerThanInOneQueue) {
  struct Case {
    int tenants;
    Duration work;
    unsigned workers;
  };
  for (const auto [tenants, work, workers] : {Case{1000, 10ms, 1},
                                              {1000, 4ms, 4},
                                              {1000, 50ms, 1},
                                              {100, 10ms, 1},
                                              {100, 100ms, 1},
                                              {20, 10ms, 1}}) {
    EXPECT_LE(tail_among(tenants, work, workers).count(),
              tail_among(0, work, workers).count() * 3 / 2)
        << tenants << " tenants, " << work / 1ms << " ms";
  }
}

// In the later cases the loud are left so little that their loads come close to the others'.
TEST(ManyTenants, MostAreUnharmedWhenATenthSendTenfold) {
  struct Case {
    Duration quiet_work;
    Duration loud_work;
    Duration loud_think;
  };
  for (const auto [quiet_work, loud_work, loud_think] :
       {Case{5500us, 10500us, 150ms}, {8000us, 8000us, 0ms}, {8700us, 8700us, 0ms}}) {
    World world(1);
    Site& site = world.site({.size = 10});
    Crowd& quiet = world.crowd(site, 50, {.work = quiet_work, .think = 40ms});
    quiet.script.pick_tenant = [&] { return world.tenant(std::to_string(100 + world.pick(900))); };
    Crowd& loud = world.crowd(site, 200, {.work = loud_work, .think = loud_think});
    loud.script.pick_tenant = [&] { return world.tenant(std::to_string(world.pick(100))); };
    world.run(1s);
    quiet.waits.clear();
    world.run(4s);
    EXPECT_LT(quiet.percentile(0.95) / 1ms, 15) << loud_work / 1us;
    EXPECT_GT(loud.percentile(0.5) / 1ms, 30) << loud_work / 1us;
  }
}

TEST(ManyTenants, AreServedInOrderAgainAfterABurst) {
  for (const int tenants : {100, 200, 1000}) {
    World world(1);
    Crowd& crowd = world.crowd(world.site({.size = 20}), 200, {.work = 10ms});
    bool burst = true;
    crowd.script.pick_tenant = [&] {
      const bool loud = burst && world.pick(3) > 0;
      return world.tenant(std::to_string(world.pick(loud ? tenants / 10 : tenants)));
    };
    world.run(2s);
    burst = false;
    world.run(3s);
    crowd.waits.clear();
    world.run(2s);
    EXPECT_LE(crowd.percentile(0.99).count(), tail_among(0, 10ms, 1).count() * 3 / 2) << tenants;
  }
}

TEST(ManyTenants, AQuietOneGoesAheadOfManyLoudOnes) {
  for (const Duration work : {5ms, 100ms}) {
    World world(2);
    Site& site = world.site({.size = 10});
    backlogged_tenants(world, site, 20, work);
    Crowd& quiet = world.crowd(site, 1, {.think = 20ms, .tenant = world.tenant("quiet")});
    world.run(2s);
    quiet.waits.clear();
    world.run(2s);
    // The others wait for nine transactions. It waits only if one of them, after a long wait, has
    // counted as quiet too.
    EXPECT_LT(quiet.percentile(0.8), 1ms) << work / 1ms;
    EXPECT_LE(quiet.percentile(1), work) << work / 1ms;
  }
}

TEST(ManyTenants, AWeightStillCounts) {
  World world;
  Site& site = world.site({.size = 10});
  const auto equals = backlogged_tenants(world, site, 12, 10ms);
  Crowd& heavy = world.crowd(site, 5, {.work = 10ms, .tenant = world.tenant("a", {.weight = 3})});
  world.run(2s);
  heavy.done = equals[0]->done = 0;
  world.run(3s);
  EXPECT_NEAR(heavy.done, 3 * equals[0]->done, equals[0]->done * 0.75);
}

}  // namespace pgbraid::pool::test
