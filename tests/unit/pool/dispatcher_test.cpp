#include <gtest/gtest.h>

#include <set>

#include "world.h"

namespace pgbraid::pool::test {

TEST(Dispatcher, ServesWaitersInOrder) {
  World world;
  Site& site = world.site({.size = 1});
  std::vector<Crowd*> crowds;
  for (int i = 0; i < 6; ++i) {
    crowds.push_back(&world.crowd(site, 1, {.work = 10ms, .requests = 1, .batchable = i == 3}));
    world.run(100us);
  }
  world.run(1s);
  for (std::size_t i = 1; i < crowds.size(); ++i) {
    EXPECT_EQ(crowds[i]->waits.at(0) - crowds[i - 1]->waits.at(0), 10ms - 100us);
  }
}

TEST(Dispatcher, ReusesTheLastConnectionUnlessRoundRobin) {
  for (const bool round_robin : {false, true}) {
    World world;
    Site& site = world.site({.size = 3, .idle_timeout = 1s, .round_robin = round_robin});
    world.crowd(site, 3, {.work = 20ms, .requests = 1});
    world.run(100ms);
    world.crowd(site, 1, {.think = 10ms});
    world.run(2s);
    EXPECT_EQ(site.connections, round_robin ? 3 : 1);
  }
}

TEST(Dispatcher, GivesABriskClientTheConnectionThatItLastHad) {
  World world;
  Site& site = world.site({.size = 2});
  const Crowd& one = world.crowd(site, 1, {.work = 7ms, .think = 2ms});
  world.crowd(site, 1, {.work = 4ms, .think = 3ms});
  world.run(100ms);
  std::set<const Server*> used;
  world.check = [&] {
    if (const Server* server = one.clients.front()->server) used.insert(server);
  };
  world.run(1s);
  world.check = nullptr;
  EXPECT_EQ(used.size(), 1U);
}

TEST(Dispatcher, ATransactionThatGoesOnIsAheadOfThoseWhoCameAfterItBegan) {
  World world;
  Site& site = world.site({.size = 1});
  world.crowd(site, 1, {.work = 50ms, .requests = 1});
  world.run(10ms);
  const Crowd& earlier = world.crowd(site, 1, {.work = 10ms, .requests = 1});
  world.run(1ms);
  const Time began = world.now();
  world.run(1ms);
  const Crowd& later = world.crowd(site, 1, {.work = 10ms, .requests = 1});
  world.run(1ms);
  const Crowd& going_on = world.crowd(site, 1, {.work = 10ms, .requests = 1});
  going_on.clients.front()->transaction_began = began;
  world.run(1s);
  EXPECT_LT(earlier.waits.at(0), going_on.waits.at(0));
  EXPECT_LT(going_on.waits.at(0), later.waits.at(0));
}

TEST(Dispatcher, RampsUpQuicklyAndWithoutLimitAtSizeZero) {
  World world(4);
  Site& site = world.site({.size = 0});
  Crowd& crowd = world.crowd(site, 60, {.work = 1s});
  world.run(World::kConnectTime * 18);
  EXPECT_EQ(crowd.holding, 60);
  EXPECT_FALSE(site.dispatcher().busy());
}

TEST(Dispatcher, KeepsTheMinimumWhileWarm) {
  World world(2);
  Site& site = world.site({.size = 9, .min_size = 3, .idle_timeout = 1s});
  world.run(1s);
  EXPECT_EQ(site.connections, 0);
  site.dispatcher(0).keep_warm(true);
  site.dispatcher(1).keep_warm(true);
  world.run(10s);
  EXPECT_EQ(site.attempts, 3);
  world.kill(*world.servers.front());
  world.run(100ms);
  EXPECT_EQ(site.connections, 3);
}

TEST(Dispatcher, OpensTheReserveAfterItsTimeout) {
  World world(2);
  Site& site = world.site({.size = 2, .reserve = 2, .reserve_timeout = 1s});
  world.crowd(site, 8, {.work = 1min});
  world.run(990ms);
  EXPECT_EQ(site.connections, 2);
  world.run(5s);
  EXPECT_EQ(site.most_connections, 4);
}

TEST(Dispatcher, SpacesTheEndsOfLifetimes) {
  World world(2);
  Site& site = world.site({.size = 4, .lifetime = 4s});
  world.crowd(site, 8, {.work = 20ms});
  world.run(3900ms);
  for (int closed = 0; closed < 4; ++closed) {
    EXPECT_EQ(site.closed[CloseReason::kLifetime], closed);
    world.run(closed == 0 ? 600ms : 1s);
  }
}

TEST(Dispatcher, UsesAConnectionOnceHoweverShortItsLifetime) {
  World world(2);
  Site& site = world.site({.size = 1, .lifetime = 1ns, .check_delay = {}});
  Crowd& crowd = world.crowd(site, 2, {.requests = 5});
  world.run(1s);
  EXPECT_EQ(crowd.done, 10);
  EXPECT_EQ(site.attempts, 10);
}

TEST(Dispatcher, ChecksAConnectionThatIdledLong) {
  World world;
  Site& site = world.site({.size = 5, .check_delay = 1s});
  world.crowd(site, 1, {.think = 10ms, .requests = 5});
  world.run(2s);
  EXPECT_EQ(site.dispatcher().counts(world.now()).used, 1);
  Crowd& late = world.crowd(site, 1, {.requests = 3});
  world.run(100ms);
  EXPECT_EQ(late.done, 3);
  EXPECT_EQ(site.checks, 1);
  EXPECT_EQ(site.attempts, 1);
}

TEST(Dispatcher, EndsWaitsByTimeoutDeadlineOrRemoval) {
  World world;
  Site& site = world.site({.size = 1, .wait_timeout = 3s, .wait_notify = 1s});
  world.crowd(site, 1, {.work = 4s, .requests = 1});
  Crowd& patient = world.crowd(site, 1, {.requests = 1});
  Crowd& hasty = world.crowd(site, 1, {.requests = 1, .timeout = 200ms});
  Crowd& cancelled = world.crowd(site, 1, {.requests = 1});
  world.run(201ms);
  EXPECT_EQ(hasty.refusals[Refusal::kDeadline], 1);
  site.dispatcher().remove(*cancelled.clients[0]);
  const DispatcherCounts counts = site.dispatcher().counts(world.now());
  EXPECT_EQ(std::tuple(counts.waiting, counts.oldest_wait, counts.active), std::tuple(1, 201ms, 1));
  world.run(2790ms);
  EXPECT_EQ(patient.notified, 1);
  EXPECT_TRUE(patient.refusals.empty());
  world.run(5s);
  EXPECT_EQ(patient.refusals[Refusal::kWaitTimeout], 1);
  EXPECT_EQ(patient.done + hasty.done + cancelled.done, 0);
}

TEST(Dispatcher, RetriesAnAbsentServerFourTimesASecond) {
  World world(4);
  Site& site = world.site({.size = 5});
  site.failure = OpenFailure::kUnreachable;
  Crowd& crowd = world.crowd(site, 20, {.requests = 1});
  world.run(2s);
  EXPECT_EQ(site.attempts, 8);
  site.failure.reset();
  world.run(280ms);
  EXPECT_EQ(crowd.done, 20);
}

TEST(Dispatcher, FailsWaitersAtOnceAfterARejectedLogin) {
  World world(4);
  Site& site = world.site({.size = 5, .login_retry = 2s});
  site.failure = OpenFailure::kRejected;
  Crowd& first = world.crowd(site, 8, {.requests = 1});
  world.run(1s);
  site.failure.reset();
  Crowd& second = world.crowd(site, 1, {.requests = 1});
  world.run(1ms);
  EXPECT_EQ(first.refusals[Refusal::kLoginFailed] + second.refusals[Refusal::kLoginFailed], 9);
  EXPECT_EQ(site.attempts, 1);
  EXPECT_EQ(site.pool->login_error(), "no entry");
  world.run(1100ms);
  Crowd& third = world.crowd(site, 1, {.requests = 1});
  world.run(10ms);
  EXPECT_EQ(third.done, 1);
  EXPECT_EQ(site.pool->login_error(), "");
}

TEST(Dispatcher, ANewLoginCutsThePauseAfterARejectionShort) {
  World world(2);
  Site& site = world.site({.size = 5});
  site.failure = OpenFailure::kRejected;
  world.crowd(site, 1, {.requests = 1});
  world.run(10ms);
  site.failure.reset();
  EXPECT_FALSE(site.pool->connects().rejected_since(world.now()));
  site.pool->retry_soon();
  Crowd& login = world.crowd(site, 1, {.requests = 1});
  world.run(60ms);
  EXPECT_EQ(login.done, 1);
}

TEST(Dispatcher, DoesNotWaitForAnOutdatedConnectionAfterARejection) {
  World world;
  Site& site = world.site({.size = 5});
  world.crowd(site, 1, {.work = 1min});
  world.run(10ms);
  site.failure = OpenFailure::kRejected;
  site.pool->reconnect();
  Crowd& late = world.crowd(site, 1, {.requests = 1});
  world.run(10ms);
  EXPECT_EQ(late.refusals[Refusal::kLoginFailed], 1);
}

TEST(Dispatcher, CallsAServerUnreachableAfterTwoSecondsOfFailures) {
  World world;
  Site& site = world.site({.size = 5});
  const ConnectHistory& connects = site.pool->connects();
  site.failure = OpenFailure::kUnreachable;
  for (int outage = 0; outage < 2; ++outage) {
    const Time arrival = world.now();
    Crowd& crowd = world.crowd(site, 1, {.requests = 1});
    world.run(1900ms);
    EXPECT_FALSE(connects.stays_unreachable(arrival, world.now()));
    world.run(200ms);
    EXPECT_TRUE(connects.stays_unreachable(arrival, world.now()));
    EXPECT_FALSE(connects.stays_unreachable(world.now(), world.now()));
    site.dispatcher().remove(*crowd.clients[0]);
    world.run(1min);
  }
}

TEST(Dispatcher, VacatesAndLeavesTheMinimumUnmetForAWhile) {
  World world(2);
  Site& site = world.site({.size = 5, .min_size = 3});
  site.dispatcher().keep_warm(true);
  world.run(100ms);
  site.pool->vacate(world.now());
  world.run(4s);
  EXPECT_EQ(site.connections, 0);
  Crowd& client = world.crowd(site, 1, {.requests = 3});
  world.run(20ms);
  EXPECT_EQ(std::pair(client.done, site.connections), std::pair(3, 1));
  world.run(2s);
  EXPECT_EQ(site.connections, 3);
}

TEST(Dispatcher, TellsWhenThePoolAndATenantWereLastResumed) {
  World world;
  Pool& pool = *world.site({}).pool;
  const TenantRef tenant = world.tenant("a");
  EXPECT_EQ(pool.resumed_at(tenant.get()), kLongAgo);
  pool.set_paused(true, world.now());
  tenant->set_paused(true, world.now());
  pool.set_paused(false, world.now() + 1s);
  EXPECT_EQ(pool.resumed_at(nullptr), world.now() + 1s);
  EXPECT_EQ(pool.resumed_at(tenant.get()), kNever);
  tenant->set_paused(false, world.now() + 2s);
  EXPECT_EQ(pool.resumed_at(tenant.get()), world.now() + 2s);
}

TEST(Dispatcher, PausesAndReconnectsWithoutAnError) {
  World world(4);
  Site& site = world.site({.size = 4});
  Crowd& crowd = world.crowd(site, 12, {.work = 50ms});
  world.run(120ms);
  site.pool->reconnect();
  EXPECT_EQ(site.pool->close_needed(), 4);
  world.run(60ms);
  EXPECT_EQ(site.pool->close_needed(), 0);
  site.pool->set_paused(true);
  EXPECT_EQ(site.pool->in_use(), 4);
  world.run(60ms);
  EXPECT_EQ(site.pool->in_use(), 0);
  site.pool->set_paused(false);
  world.run(10ms);
  EXPECT_EQ(crowd.holding, 4);
  EXPECT_TRUE(crowd.refusals.empty());
}

TEST(Dispatcher, FollowsItsSizeThroughReloads) {
  World world(4);
  Site& site = world.site({.size = 4});
  Crowd& crowd = world.crowd(site, 16, {.work = 5ms});
  for (int reload = 0; reload < 30; ++reload) {
    const int size = 1 + world.pick(10);
    site.pool->set_limits({.size = size});
    world.run(20ms);
    ASSERT_EQ(site.connections, size);
  }
  EXPECT_TRUE(crowd.refusals.empty());
}

TEST(Dispatcher, CostsNothingWhileQuiet) {
  World world(2);
  Site& site = world.site({.size = 4, .wait_timeout = 2min, .lifetime = 1h, .idle_timeout = 10min});
  world.crowd(site, 8, {.requests = 3, .tenant = world.tenant("a")});
  world.run(1s);
  site.dispatches = 0;
  world.run(9min);
  EXPECT_EQ(site.dispatches, 0);
  world.run(2min);
  EXPECT_EQ(site.connections, 0);
  EXPECT_EQ(site.dispatcher().next_deadline(), kNever);
}

TEST(Dispatcher, BatchesOnlyWhenReadsWouldQueue) {
  for (const int clients : {4, 40}) {
    World world(2);
    Site& site = world.site({.size = 4});
    Crowd& crowd = world.crowd(site, clients, {.batchable = true});
    world.run(100ms);
    EXPECT_EQ(site.largest_batch, clients == 4 ? 1U : 8U);
    EXPECT_GT(crowd.done, clients * 50);
  }
}

TEST(Dispatcher, PutsAReadThatFellOutOfABatchFirst) {
  World world;
  Site& site = world.site({.size = 1});
  Crowd& reads = world.crowd(site, 3, {.work = 10ms, .requests = 1, .batchable = true});
  world.run(5ms);
  EXPECT_FALSE(site.dispatcher().has_idle());
  Crowd& later = world.crowd(site, 1, {.work = 1s, .requests = 1});
  world.run(1ms);
  world.kill(*world.servers.front());
  world.run(20ms);
  EXPECT_EQ(reads.done, 3);
  EXPECT_EQ(later.holding, 1);
}

TEST(Workers, ShareAPoolOfOneEvenly) {
  World world(4);
  Site& site = world.site({.size = 1});
  Crowd& crowded = world.crowd(site, 9, {}, 0);
  Crowd& spread = world.crowd(site, 8, {});
  world.run(1s);
  for (const Crowd* crowd : {&crowded, &spread}) {
    for (const Client* client : crowd->clients) EXPECT_NEAR(client->grants, 56, 4);
  }
}

TEST(Workers, SettleWithFewMoves) {
  World world(4);
  Site& site = world.site({.size = 20});
  Crowd& many = world.crowd(site, 80, {}, 0);
  Crowd& rest = world.crowd(site, 120, {});
  world.run(200ms);
  site.moves = many.done = rest.done = 0;
  world.run(500ms);
  EXPECT_GT(many.done + rest.done, 9800);
  EXPECT_LT(site.moves, 200);
  EXPECT_NEAR(many.done / 80.0, rest.done / 120.0, 15);
}

TEST(Workers, BorrowBeforeTheyOpen) {
  World world(4);
  Site& site = world.site({.size = 10});
  for (int worker = 0; worker < 4; ++worker) {
    Crowd& crowd = world.crowd(site, 1, {.requests = 1}, worker);
    world.run(10ms);
    EXPECT_EQ(crowd.done, 1);
  }
  EXPECT_EQ(site.attempts, 1);
}

TEST(Pins, OpenTheReserveAtOnce) {
  World world(2);
  Site& site = world.site({.size = 2, .reserve = 1, .reserve_timeout = 5s});
  world.crowd(site, 2, {.work = 20ms, .pin = false}, 0);
  world.run(10ms);
  Crowd& other = world.crowd(site, 1, {.requests = 1}, 1);
  world.run(30ms);
  EXPECT_EQ(other.done, 1);
}

TEST(Pins, EvictTheLongestIdleThatHoldsNoLock) {
  World world(4);
  Site& site = world.site({.size = 3});
  std::vector<Crowd*> pins;
  for (int worker = 0; worker < 3; ++worker) {
    pins.push_back(&world.crowd(site, 1, {.requests = 1, .pin = worker > 0}, worker));
    world.run(100ms);
  }
  Crowd& others = world.crowd(site, 8, {.requests = 1});
  world.run(4900ms);
  EXPECT_EQ(others.done, 0);
  world.run(20s);
  EXPECT_EQ(others.done, 8);
  EXPECT_EQ(std::tuple(pins[0]->evicted, pins[1]->evicted, pins[2]->evicted), std::tuple(0, 1, 0));
}

TEST(Pins, RefuseWaitersWhenOnlyLocksAreHeld) {
  for (const int size : {2, 10}) {
    World world(2);
    Site& site = world.site({.size = size}, {.database = std::make_shared<Cap>(2)});
    world.crowd(site, 2, {.pin = false});
    world.run(100ms);
    Crowd& others = world.crowd(site, 4, {.requests = 1});
    world.run(5200ms);
    EXPECT_EQ(others.refusals[Refusal::kPins], 4);
    EXPECT_EQ(site.pool->pinned(), 2);
  }
}

}  // namespace pgbraid::pool::test
