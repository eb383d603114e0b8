#include "pgbraid/routing/topology.h"

#include <gtest/gtest.h>

#include <random>

#include "pgbraid/routing/write_clock.h"

namespace pgbraid::routing {
namespace {

using namespace std::chrono_literals;

Time second(int n) { return Time(std::chrono::seconds(n)); }
Sample primary_at(int n, std::uint64_t lsn) { return {second(n), true, false, lsn}; }
Sample replica_at(int n, std::uint64_t lsn) { return {second(n), true, true, lsn}; }

TEST(Topology, ThePrimaryIsNeverAGuess) {
  Topology topology(2, 5s);
  const auto& primary = topology.view().primary;
  topology.observe(0, primary_at(1, 10));
  EXPECT_FALSE(primary);
  topology.observe(1, replica_at(1, 10));
  EXPECT_EQ(primary, 0U);
  topology.observe(1, primary_at(2, 10));
  EXPECT_FALSE(primary);
  topology.observe(0, read_sample(second(4), "t", ""));
  topology.observe(0, primary_at(3, 10));  // Late.
  EXPECT_EQ(primary, 1U);
}

TEST(Topology, AReplicaIsDroppedAndTakenBack) {
  Topology topology(2, 5s);
  const auto& view = topology.view();
  topology.observe(0, read_sample(second(1), "f", "10"));
  topology.observe(1, read_sample(second(1), "t", "10"));
  topology.observe(0, primary_at(10, 10));
  topology.observe(0, primary_at(12, 20));
  EXPECT_TRUE(view.can_read(1, second(9), second(12)));
  EXPECT_FALSE(view.can_read(1, second(10), second(12)));
  EXPECT_FALSE(view.healthy(1, second(16)));
  topology.observe(1, replica_at(16, 25));
  EXPECT_TRUE(view.can_read(1, second(11), second(16)));
  topology.observe(1, {second(17)});
  EXPECT_FALSE(view.healthy(1, second(17)));
}

TEST(Topology, AStandbyStrandedOnTheOldTimelineProvesNothing) {
  Topology topology(3, 5s);
  topology.observe(0, primary_at(1, 90));
  topology.observe(1, replica_at(1, 50));
  topology.observe(2, replica_at(1, 90));
  EXPECT_TRUE(topology.view().healthy(2, second(1)));
  topology.observe(0, {second(2)});
  topology.observe(1, primary_at(2, 60));
  topology.observe(2, replica_at(3, 95));
  topology.observe(2, replica_at(4, 95));
  EXPECT_FALSE(topology.view().healthy(2, second(4)));
}

TEST(Topology, AReadNeverMissesAnAcknowledgedWrite) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  Topology topology(2, 0s);
  Time last_write;
  std::uint64_t written = 0;
  std::uint64_t replayed = 0;
  int served = 0;
  for (int now = 1; now < 20'000; ++now) {
    const auto step = random() % 8;
    if (step == 0) {
      ++written;
      last_write = second(now);
    }
    if (step == 1 || step == 2) replayed = std::min(written, replayed + 1);
    if (step == 3 || step == 4) topology.observe(0, primary_at(now, written));
    if (step > 4) topology.observe(1, replica_at(now, replayed));
    if (!topology.view().can_read(1, last_write, second(now))) continue;
    ASSERT_EQ(replayed, written) << now;
    ++served;
  }
  EXPECT_GT(served, 1000);
}

TEST(WriteClock, KeepsTheLatestWriteOfEachScope) {
  using enum config::ReplicaConsistency;
  WriteClock clock;
  clock.record("a", second(5));
  clock.record("a", second(4));
  clock.record("", second(2));
  EXPECT_TRUE(clock.last_write("a", kTenant) == second(5) &&
              clock.last_write("b", kTenant) == second(2));
  EXPECT_TRUE(clock.last_write("", kTenant) == second(5) &&
              clock.last_write("b", kDatabase) == second(5));
  EXPECT_TRUE(clock.last_write("a", kEventual) < second(0));
}

}  // namespace
}  // namespace pgbraid::routing
