#include <gtest/gtest.h>

#include "world.h"

namespace pgbraid::pool::test {

TEST(Fairness, KeepsAQuietTenantQuickOnAnyWorker) {
  struct Case {
    unsigned workers;
    int loud_on;
    bool long_running;
  };
  for (const auto [workers, loud_on, long_running] :
       {Case{1, 0, false}, {4, -1, false}, {4, 1, false}, {4, -1, true}}) {
    SCOPED_TRACE(testing::Message() << workers << " " << loud_on << " " << long_running);
    World world(workers);
    Site& site = world.site({.size = 10});
    Crowd& loud = world.crowd(
        site, 100, {.work = 50ms, .tenant = world.tenant("loud"), .long_running = long_running},
        loud_on);
    world.run(1s);
    EXPECT_GE(loud.done, 185);
    Crowd& quiet = world.crowd(site, 2, {.think = 17ms, .tenant = world.tenant("quiet")}, 0);
    loud.done = 0;
    world.run(5s);
    EXPECT_LT(quiet.percentile(0.99), 1ms);
    EXPECT_GE(loud.done, 750);
    EXPECT_LT(loud.percentile(1), 1s);
    quiet.script.requests = 0;
    world.run(5500ms);
    loud.done = 0;
    world.run(1s);
    EXPECT_GE(loud.done, 195);
  }
}

TEST(Fairness, KeepsHeadroomFromTheFirstMomentOfABurst) {
  World world(2);
  Site& site = world.site({.size = 10, .min_size = 10});
  site.dispatcher().keep_warm(true);
  world.run(100ms);
  Crowd& quiet = world.crowd(site, 1, {.think = 20ms, .tenant = world.tenant("quiet")});
  world.run(105ms);
  world.crowd(site, 100, {.work = 10s, .tenant = world.tenant("loud")});
  world.run(2s);
  EXPECT_GT(quiet.done, 90);
  EXPECT_LT(quiet.percentile(1), 5ms);
}

TEST(Fairness, SharesBackendTimeByWeight) {
  for (const bool apart : {false, true}) {
    World world(4);
    Site& site = world.site({.size = 10});
    Crowd& heavy = world.crowd(
        site, 20, {.work = 10ms, .tenant = world.tenant("heavy", {.weight = 3})}, apart ? 0 : -1);
    Crowd& slow =
        world.crowd(site, 60, {.work = 100ms, .tenant = world.tenant("slow")}, apart ? 1 : -1);
    Crowd& nameless = world.crowd(site, 20, {.work = 10ms}, apart ? 2 : -1);
    world.run(6s);
    heavy.done = slow.done = nameless.done = 0;
    world.run(4s);
    EXPECT_NEAR(heavy.done, 2400, 240);
    EXPECT_NEAR(slow.done, 80, 16);
    EXPECT_NEAR(nameless.done, 800, 120);
  }
}

TEST(Fairness, ShieldsTheRestFromABurstOfMany) {
  World world(4);
  Site& site = world.site({.size = 10});
  std::vector<Crowd*> calm;
  for (int i = 0; i < 200; ++i) {
    const Script script = {.work = 5ms, .think = 400ms, .tenant = world.tenant(std::to_string(i))};
    calm.push_back(&world.crowd(site, 1, script));
    if (i % 10 == 0) world.crowd(site, 10, {.work = 5ms, .tenant = script.tenant});
    if (i % 10 == 0) calm.pop_back();
    world.run(2ms);
  }
  for (Crowd* crowd : calm) crowd->waits.clear();
  world.run(2s);
  for (const Crowd* crowd : calm) ASSERT_LT(crowd->percentile(1), 10ms);
}

TEST(Fairness, ServesInternalQueriesAndKeepsNoHeadroomForThem) {
  World world(2);
  Site& site = world.site({.size = 10});
  Crowd& loud = world.crowd(site, 50, {.work = 20ms, .tenant = world.tenant("loud")});
  Crowd& internal = world.crowd(site, 1, {.think = 200ms, .internal = true});
  world.run(2s);
  EXPECT_LT(internal.percentile(1), 25ms);
  EXPECT_GT(loud.done, 970);
}

TEST(Fairness, KeepsReportsFromTakingEveryConnection) {
  for (const bool with_tenant : {false, true}) {
    World world(4);
    Site& site = world.site({.size = 10});
    const TenantRef tenant = with_tenant ? world.tenant("both") : nullptr;
    Crowd& reports = world.crowd(site, 30, {.work = 300ms, .tenant = tenant, .long_running = true});
    world.run(1s);
    EXPECT_EQ(reports.holding, 10);
    Crowd& dashboard = world.crowd(site, 4, {.think = 20ms, .tenant = tenant});
    reports.done = 0;
    world.run(6s);
    EXPECT_LT(dashboard.percentile(0.95), 2ms);
    EXPECT_GE(reports.done, 150);
    EXPECT_LT(reports.percentile(1), 3s);
  }
}

TEST(Fairness, SplitsTheTimeOfABatch) {
  World world;
  Site& site = world.site({.size = 1});
  const TenantRef one = world.tenant("one");
  const TenantRef three = world.tenant("three", {.max_connections = 1});
  world.crowd(site, 1, {.work = 8ms, .requests = 1, .tenant = one, .batchable = true});
  world.run(1ms);
  world.crowd(site, 3, {.requests = 1, .tenant = three, .batchable = true});
  world.run(1s);
  EXPECT_EQ(one->figures().backend_time, 2ms);
  const TenantFigures figures = three->figures();
  EXPECT_EQ(figures.backend_time, 6ms);
  EXPECT_EQ(figures.transactions, 3U);
  EXPECT_EQ(figures.wait_time, 6ms);
  EXPECT_EQ(*std::ranges::max_element(figures.waits), 3U);
}

TEST(TenantLimits, ConnectionsAreLimitedAcrossWorkersAndPools) {
  World world(4);
  const TenantRef tenant = world.tenant("a", {.max_connections = 2});
  for (int i = 0; i < 2; ++i) world.crowd(world.site({}), 8, {.work = 5ms, .tenant = tenant});
  int most = 0;
  world.check = [&] { most = std::max(most, world.crowds[0].holding + world.crowds[1].holding); };
  world.run(1s);
  EXPECT_EQ(most, 2);
  for (const Crowd& crowd : world.crowds) {
    for (const Client* client : crowd.clients) EXPECT_NEAR(client->grants, 24, 4);
  }
  tenant->set_rule({});
  world.run(50ms);
  EXPECT_EQ(most, 16);
}

TEST(TenantLimits, ARateDelaysAndDropsNothing) {
  World world(4);
  Site& site = world.site({});
  Crowd& crowd = world.crowd(site, 8, {.tenant = world.tenant("a", {.max_rate = 100})});
  Crowd& other = world.crowd(site, 1, {.think = 10ms, .tenant = world.tenant("b")});
  world.run(3s);
  EXPECT_NEAR(crowd.done, 303, 4);
  EXPECT_LT(crowd.percentile(1), 150ms);
  EXPECT_LT(other.percentile(0.9), 1ms);
}

TEST(TenantLimits, AFullQueueRefusesTheNewestAndTheTimeoutIsItsOwn) {
  World world(2);
  Site& site = world.site({.size = 1, .wait_timeout = 1min});
  const TenantRef tenant = world.tenant("a", {.max_queue = 3, .wait_timeout = 1s});
  world.crowd(site, 1, {.work = 1min});
  world.run(10ms);
  Crowd& early = world.crowd(site, 3, {.requests = 1, .tenant = tenant});
  world.run(10ms);
  Crowd& late = world.crowd(site, 4, {.requests = 1, .tenant = tenant});
  world.run(1s);
  EXPECT_EQ(late.refusals[Refusal::kQueueFull], 4);
  EXPECT_EQ(early.refusals[Refusal::kWaitTimeout], 3);
  EXPECT_EQ(tenant->figures().refusals, 7U);
}

TEST(TenantLimits, APauseHoldsOnlyThatTenant) {
  World world(4);
  Site& site = world.site({.size = 4});
  const TenantRef tenant = world.tenant("a", {.max_connections = 3});
  Crowd& paused = world.crowd(site, 8, {.work = 10ms, .tenant = tenant});
  Crowd& other = world.crowd(site, 8, {.work = 10ms, .tenant = world.tenant("b")});
  world.run(100ms);
  tenant->set_paused(true);
  world.run(25ms);
  EXPECT_EQ(std::pair(tenant->active(), tenant->figures().waiting), std::pair(0, 8));
  paused.done = other.done = 0;
  world.run(100ms);
  EXPECT_EQ(paused.done, 0);
  EXPECT_GT(other.done, 25);
  tenant->set_paused(false);
  world.run(50ms);
  EXPECT_GT(paused.done, 5);
}

TEST(Tenants, GroupsShareOneTenantUntilTheRulesChange) {
  const auto tenants = std::make_shared<Tenants>();
  TenantCache cache(tenants);
  tenants->set_rules({.named = {{"acme", {.group = "bigco"}}}});
  const TenantRef group = cache.find("bigco");
  EXPECT_EQ(cache.find("acme"), group);
  tenants->set_rules({});
  EXPECT_EQ(cache.find("acme")->name(), "acme");
  EXPECT_EQ(cache.find("bigco"), group);
}

TEST(Tenants, ReplaceOnlyThoseUnusedAndUnpaused) {
  Tenants tenants(100);
  const TenantRef held = tenants.find("held");
  tenants.find("paused")->set_paused(true);
  for (int i = 0; i < 1000; ++i) ASSERT_TRUE(tenants.find(std::to_string(i)));
  EXPECT_EQ(tenants.all().size(), 100U);
  EXPECT_EQ(tenants.find("held"), held);
  EXPECT_TRUE(tenants.find("paused")->paused());
  EXPECT_EQ(tenants.find(std::string(100'000, 'x'))->name().size(), Tenants::kMaxName);
}

}  // namespace pgbraid::pool::test
