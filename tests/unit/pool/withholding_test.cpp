// A connection is kept from a waiter only while that helps somebody else.
#include <gtest/gtest.h>

#include "pgbraid/pool/service_permit.h"
#include "world.h"

namespace pgbraid::pool::test {

TEST(Withholding, EndsSoonWhenLightWorkComesOnceOrSeldom) {
  for (const bool by_tenant : {false, true}) {
    for (const int light_requests : {1, -1}) {
      SCOPED_TRACE(testing::Message() << by_tenant << " " << light_requests);
      World world(2);
      Site& site = world.site({.size = 4});
      world.crowd(site, 1,
                  {.think = 200ms,
                   .requests = light_requests,
                   .tenant = by_tenant ? world.tenant("quiet") : nullptr});
      world.run(light_requests == 1 ? 10ms : 1020ms);
      Crowd& heavy = world.crowd(site, 4,
                                 {.work = 1min,
                                  .tenant = by_tenant ? world.tenant("loud") : nullptr,
                                  .long_running = !by_tenant});
      world.run(80ms);
      EXPECT_EQ(heavy.holding, 4);
    }
  }
}

TEST(Withholding, OutlastsABriefBreakInAStreamThatTheWaiterHasSeen) {
  World world;
  Site& site = world.site({.size = 4});
  Crowd& dashboard = world.crowd(site, 1, {});
  world.run(20ms);
  Crowd& reports = world.crowd(site, 4, {.work = 1min, .long_running = true});
  world.run(100ms);
  dashboard.script.requests = 0;
  world.run(200ms);
  EXPECT_EQ(reports.holding, 3);
  world.run(70ms);
  EXPECT_EQ(reports.holding, 4);
}

TEST(Withholding, OutlastsAStallDuringWhichShortWorkWaits) {
  for (const int reports_worker : {0, 1}) {
    World world(2);
    Site& site = world.site({.size = 4});
    world.crowd(site, 1, {.work = 400ms, .requests = 1, .internal = true}, reports_worker);
    world.run(10ms);
    Crowd& reports = world.crowd(site, 4, {.work = 1min, .long_running = true}, reports_worker);
    world.run(20ms);
    Crowd& dashboard = world.crowd(site, 1, {}, 0);
    world.run(1s);
    EXPECT_EQ(reports.holding, 3);
    EXPECT_GT(dashboard.done, 100);
  }
}

TEST(Withholding, ProtectsAnOccasionalTenantWhileTheLoudOneKeepsMoving) {
  World world(2);
  Site& site = world.site({.size = 10});
  world.crowd(site, 100, {.work = 30ms, .tenant = world.tenant("loud")});
  Crowd& quiet = world.crowd(site, 1, {.think = 310ms, .tenant = world.tenant("quiet")});
  world.run(1s);
  quiet.waits.clear();
  world.run(5s);
  EXPECT_LT(quiet.percentile(1), 1ms);
}

TEST(Withholding, AnIdleConnectionOfAnotherPoolMakesRoomUnderACap) {
  World world(2);
  const auto cap = std::make_shared<Cap>(4);
  world.crowd(world.site({}, {.database = cap}), 1, {.requests = 1});
  world.run(10ms);
  Crowd& crowd = world.crowd(world.site({}, {.database = cap}), 4, {.work = 1min});
  world.run(80ms);
  EXPECT_EQ(crowd.holding, 4);
}

TEST(Withholding, ServicesLeavePartOfACapAndAFilledOneRefuses) {
  World world;
  const auto cap = std::make_shared<Cap>(3);
  Site& site = world.site({}, {.server = cap});
  const std::array permits{ServicePermit::take(*site.pool), ServicePermit::take(*site.pool)};
  const std::array slots{site.pool->try_dedicated_slot(), site.pool->try_dedicated_slot()};
  EXPECT_TRUE(permits[0] && permits[1] && slots[0] && slots[1]);
  EXPECT_FALSE(ServicePermit::take(*site.pool));
  Crowd& served = world.crowd(site, 1, {.requests = 1});
  world.run(10ms);
  EXPECT_EQ(served.done, 1);
  cap->set_limit(2);
  world.run(10ms);
  Crowd& refused = world.crowd(site, 1, {.requests = 1});
  world.run(10ms);
  EXPECT_EQ(refused.refusals[Refusal::kNoRoom], 1);
}

}  // namespace pgbraid::pool::test
