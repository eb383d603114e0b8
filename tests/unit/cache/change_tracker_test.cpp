#include "pgbraid/cache/change_tracker.h"

#include <gtest/gtest.h>

#include "pgbraid/cache/database_cache.h"

namespace pgbraid::cache {
namespace {

using namespace std::string_view_literals;

struct TrackerTest : testing::Test {
  void sample(std::string_view snapshot) {
    tracker.note_sample(TransactionSnapshot::read(snapshot).value());
  }
  void deliver(std::uint32_t xid, pgoutput::RowChange::Kind kind, bool in_identity) {
    const pgoutput::Tuple row("t\0\0\0\0017"sv);
    for (const pgoutput::Message& message : std::vector<pgoutput::Message>{
             pgoutput::Begin{xid}, pgoutput::Relation{1, {{"t", in_identity}}},
             pgoutput::RowChange{kind, 1, std::nullopt, row}, pgoutput::Commit{100}}) {
      ASSERT_TRUE(tracker.take(message));
    }
  }
  [[nodiscard]] bool current(SampleNumber sent, std::string_view tenant) const {
    return cache->log.unchanged_since(sent,
                                      std::vector{tenant_rows(1, tenant), unattributed_rows(1)});
  }

  std::shared_ptr<Store> store = std::make_shared<Store>();
  std::unique_ptr<DatabaseCache> cache = std::make_unique<DatabaseCache>(store);
  ChangeTracker tracker{cache->log, "t"};
};

// The ids wrap around within the test.
TEST_F(TrackerTest, NoReadIsCurrentUntilASampleShowsTheCommit) {
  sample("4294967294:4294967295:");
  deliver(3, pgoutput::RowChange::Kind::kInsert, false);
  for (const char* snapshot : {"4294967295:4294967299:", "4294967299:4294967305:4294967299"}) {
    sample(snapshot);
    EXPECT_FALSE(current(cache->log.latest(), "7"));
  }
  EXPECT_TRUE(current(0, "8") || tenant_rows(1, "8") == tenant_rows(1, "7"));
  sample("4294967305:4294967305:");
  EXPECT_TRUE(current(cache->log.latest(), "7"));
  EXPECT_FALSE(current(cache->log.latest() - 1, "7"));
  EXPECT_EQ(tracker.unconfirmed(), 0U);
}

TEST_F(TrackerTest, AnUpdateThatHidesItsOldTenantVoidsEveryTenant) {
  sample("10:10:");
  deliver(5, pgoutput::RowChange::Kind::kUpdate, false);
  EXPECT_FALSE(current(cache->log.latest() - 1, "8"));
  EXPECT_TRUE(current(cache->log.latest(), "8"));
}

TEST_F(TrackerTest, ASuspensionDropsWhatNoQuietSampleHasFollowed) {
  store->set_capacity(1 << 20);
  const auto coverage = std::make_shared<const Coverage>();
  cache->resume(coverage);
  for (const std::uint64_t key : {1, 2, 3}) {
    cache->keep({key, 0}, {}, coverage);
    sample("10:10:");
  }
  cache->suspend("DDL", cache->log.latest());
  cache->keep({4, 0}, {}, coverage);
  EXPECT_TRUE(store->find({2, 0}).entry);
  EXPECT_EQ(cache->usage().entries, 2U);
}

TEST(Sample, LeavesOutThePageHeader) {
  const auto inserted = [](const std::string& position) {
    return read_sample("x|f|1:1:|" + position + "|0|y||", {8192, 1 << 24}).value().inserted;
  };
  EXPECT_EQ(inserted("8216"), 8192U);
  EXPECT_EQ(inserted("8232"), 8232U);
  EXPECT_EQ(inserted("16777256"), 16777216U);
}

TEST(Pgoutput, RefusesWhatItDoesNotKnow) {
  const std::string header = "w" + std::string(24, '\0');
  EXPECT_TRUE(pgoutput::read(header + std::string("I\0\0\0\1N\0\1n"sv)));
  for (const std::string_view body : {"S1234"sv, "I\0\0\0\1N\0\2n"sv, "I\0\0\0\1N\0\1nn"sv, ""sv})
    EXPECT_FALSE(pgoutput::read(header + std::string(body)));
}

}  // namespace
}  // namespace pgbraid::cache
