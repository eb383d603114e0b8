#include "pgbraid/routing/topology.h"

#include <gtest/gtest.h>

#include <random>

#include "pgbraid/routing/same_server.h"
#include "pgbraid/routing/write_clock.h"

namespace pgbraid::routing {
namespace {

using namespace std::chrono_literals;

Time second(int n) { return Time(std::chrono::seconds(n)); }
Sample primary_at(int n, Lsn lsn) { return {second(n), false, lsn}; }
Sample replica_at(int n, Lsn lsn) { return {second(n), true, lsn}; }
Sample on_timeline(int n, std::uint32_t timeline, Lsn flushed, std::optional<Lsn> start = {}) {
  return {.requested = second(n),
          .system_id = "1",
          .timeline = timeline,
          .flushed = flushed,
          .recovery_end = start};
}

// Plays the monitor's part at second `n`: the primary writes a marker, and the standby looks.
void check_standby(Topology& topology, std::size_t host, int n, bool found = true) {
  using std::chrono::milliseconds;
  ASSERT_TRUE(topology.needs_marker());
  topology.on_marker_written(topology.view().primary.value(), std::make_shared<WalMarker>(0),
                             second(n), second(n) - milliseconds(1));
  const MarkerRef marker = topology.take_due_marker(host);
  ASSERT_NE(marker, nullptr);
  topology.on_marker_checked(host, marker, found);
}

TEST(Topology, ThePrimaryIsNeverAGuess) {
  Topology topology(2, 5s);
  const auto& primary = topology.view().primary;
  topology.observe(0, primary_at(1, 10));
  EXPECT_FALSE(primary);
  topology.observe(1, replica_at(1, 10));
  EXPECT_EQ(primary, 0U);
  topology.observe(1, primary_at(2, 10));
  EXPECT_FALSE(primary);
  topology.observe(0, Sample{second(4), true});
  topology.observe(0, primary_at(3, 10));  // Late.
  EXPECT_EQ(primary, 1U);
}

TEST(Topology, AReplicaIsDroppedAndTakenBack) {
  Topology topology(2, 5s);
  const auto& view = topology.view();
  topology.observe(0, primary_at(1, 10));
  topology.observe(1, replica_at(1, 10));
  EXPECT_FALSE(view.healthy(1, second(1)));
  check_standby(topology, 1, 1);
  topology.observe(0, primary_at(10, 10));
  topology.observe(0, primary_at(12, 20));
  EXPECT_TRUE(view.can_read(1, second(9), second(12)));
  EXPECT_FALSE(view.can_read(1, second(10), second(12)));
  EXPECT_FALSE(view.healthy(1, second(16)));
  topology.observe(1, replica_at(16, 25));
  EXPECT_TRUE(view.can_read(1, second(11), second(16)));
  topology.observe_down(1);
  EXPECT_FALSE(view.healthy(1, second(17)));
}

TEST(Topology, AStandbyStrandedOnTheOldTimelineProvesNothing) {
  Topology topology(3, 5s);
  topology.observe(0, primary_at(1, 90));
  topology.observe(1, replica_at(1, 50));
  topology.observe(2, replica_at(1, 90));
  check_standby(topology, 2, 1);
  EXPECT_TRUE(topology.view().healthy(2, second(1)));
  topology.observe_down(0);
  topology.observe(1, primary_at(2, 60));
  topology.observe(2, replica_at(3, 95));
  topology.observe(2, replica_at(4, 99));
  EXPECT_FALSE(topology.view().healthy(2, second(4)));
  check_standby(topology, 2, 2, false);
  EXPECT_FALSE(topology.view().healthy(2, second(4)));
  EXPECT_NE(topology.objection(2), "");
  EXPECT_FALSE(topology.needs_marker());
}

TEST(Topology, AStandbyIsCheckedAgainAfterARestartOrOnceItIsAheadOfThePrimary) {
  Topology topology(2, 0s);
  topology.observe(0, primary_at(1, 10));
  topology.observe(1, replica_at(1, 10));
  check_standby(topology, 1, 1);
  topology.observe_down(1);
  topology.observe(1, replica_at(2, 10));
  topology.observe(0, primary_at(2, 10));
  EXPECT_FALSE(topology.view().healthy(1, second(2)));
  check_standby(topology, 1, 2);

  topology.observe(1, {second(3), true, 50, second(4)});
  topology.observe(0, primary_at(3, 20));  // It may have answered before the standby did.
  topology.observe(1, {second(4), true, 50, second(5)});
  EXPECT_TRUE(topology.view().healthy(1, second(5)));
  topology.observe(0, primary_at(5, 30));
  topology.observe(1, {second(5), true, 50, second(6)});
  EXPECT_FALSE(topology.view().healthy(1, second(6)));
  EXPECT_TRUE(topology.needs_marker());
}

TEST(Topology, AHostThatRefusesTheMonitorStaysThePrimaryUntilAnotherCanBe) {
  Topology topology(2, 5s);
  const auto& primary = topology.view().primary;
  topology.observe_refusal(0, {});
  topology.observe(1, replica_at(1, 10));
  EXPECT_FALSE(primary);
  topology.observe(0, on_timeline(2, 2, 10));
  topology.observe_down(0);
  topology.observe_refusal(0, {});
  EXPECT_EQ(primary, 0U);
  topology.observe(1, on_timeline(3, 1, 10));
  EXPECT_EQ(primary, 0U);
  topology.observe(1, on_timeline(4, 3, 10));
  EXPECT_EQ(primary, 1U);
  EXPECT_EQ(topology.view().hosts[0].role, Role::kDown);
}

TEST(PrimaryHistory, OnlyADescendantMayFollow) {
  PrimaryHistory history;
  history.follow(0, on_timeline(1, 2, 100));
  EXPECT_EQ(history.objection(0, on_timeline(2, 2, 100)), "");
  EXPECT_EQ(history.objection(1, on_timeline(2, 3, 100)), "");
  EXPECT_EQ(history.objection(1, Sample{}), "");
  EXPECT_NE(history.objection(1, on_timeline(2, 2, 100)), "");
  EXPECT_NE(history.objection(0, on_timeline(2, 1, 100)), "");

  Sample stranger = on_timeline(2, 9, 5);
  stranger.system_id = "2";
  EXPECT_NE(history.objection(1, stranger), "");
  // An upgrade in place.
  stranger.timeline = 1;
  EXPECT_EQ(history.objection(0, stranger), "");
  EXPECT_EQ(history.follow(0, stranger), 0U);
}

TEST(PrimaryHistory, CountsEachLossOnceFromWhereTheHistoriesPart) {
  PrimaryHistory history;
  EXPECT_EQ(history.follow(0, on_timeline(1, 1, 100)), 0U);
  EXPECT_EQ(history.follow(1, on_timeline(2, 2, 500, 70)), 30U);
  EXPECT_EQ(history.follow(1, on_timeline(3, 2, 600, 70)), 0U);
  EXPECT_EQ(history.follow(0, on_timeline(4, 3, 700, 650)), 0U);
  EXPECT_EQ(history.follow(0, on_timeline(5, 3, 660)), 40U);  // Restored from a disk snapshot.
}

TEST(CommitPositions, WalWithNoCommitNeedsNoReplayAndAStuckCommitIsFlushed) {
  const auto sample = [](int n, Lsn inserted, const char* snapshot) {
    return Sample{
        .requested = second(n), .position = inserted, .flushed = 10, .snapshot = snapshot};
  };
  CommitPositions commits;
  commits.add(sample(1, 10, "5:5:"));
  commits.add(sample(2, 20, "5:5:"));
  EXPECT_EQ(commits.replayed_until(10), second(2));
  EXPECT_FALSE(commits.take_flush_request());

  commits.add(sample(3, 30, "5:7:5"));
  EXPECT_FALSE(commits.take_flush_request());
  commits.add(sample(4, 40, "5:7:5"));
  EXPECT_EQ(commits.replayed_until(29), second(2));
  EXPECT_EQ(commits.replayed_until(30), second(4));
  EXPECT_TRUE(commits.take_flush_request());
  EXPECT_FALSE(commits.take_flush_request());
}

TEST(Sampler, LeavesOutARefusedFactForAWhile) {
  Sampler sampler(Sampler::Detail::kReplicas);
  const auto refused = tl::unexpected(Sampler::QueryError{"42501", "permission denied"});
  ASSERT_EQ(sampler.begin(second(1)).size(), 3U);
  const auto sample = sampler.finish(std::vector<Sampler::Answer>{"7", refused, "t"}, second(1));
  EXPECT_TRUE(sample.value().value().in_recovery);
  EXPECT_EQ(sampler.position_error(), "permission denied");
  EXPECT_EQ(sampler.begin(second(2)).size(), 1U);

  ASSERT_EQ(sampler.begin(second(100)).size(), 2U);
  const auto later = sampler.finish(std::vector<Sampler::Answer>{"1/A", "t"}, second(100));
  EXPECT_EQ(later.value().value().position, 0x1'0000'000AU);
  EXPECT_EQ(later.value().value().system_id, "7");
}

TEST(Topology, AReadNeverMissesAnAcknowledgedWrite) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  Topology topology(2, 0s);
  topology.observe(0, primary_at(0, 0));
  topology.observe(1, replica_at(0, 0));
  check_standby(topology, 1, 0);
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

TEST(SameServer, SpellingsOfOneHostAreOneServer) {
  EXPECT_TRUE(may_be_same_server({"DB1.example.", 5432}, {"db1.example", 5432}));
  EXPECT_TRUE(may_be_same_server({"/run/postgresql", 5432}, {"127.0.0.1", 5432}));
  EXPECT_TRUE(may_be_same_server({"localhost", 5432}, {"::1", 5432}));
  EXPECT_FALSE(may_be_same_server({"localhost", 5432}, {"localhost", 5433}));
  EXPECT_FALSE(may_be_same_server({"db1", 5432}, {"db2", 5432}));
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
