#include <gtest/gtest.h>

#include <random>

#include "pgbraid/stats/averager.h"

namespace pgbraid::stats {
namespace {

using namespace std::chrono_literals;

TEST(Histogram, EachValueLandsWithinItsBucketsBounds) {
  TimeHistogram edges;
  const std::size_t last = edges.buckets.size() - 1;
  for (std::size_t i = 0; i < last; ++i) {
    TimeHistogram histogram;
    histogram.record(TimeHistogram::bound(i));
    histogram.record(TimeHistogram::bound(i) + 1);
    EXPECT_EQ(histogram.buckets[i], 1) << i;
    EXPECT_EQ(histogram.buckets[i + 1], 1) << i;
  }
  edges.record(0);
  edges.record(UINT64_MAX);
  EXPECT_EQ(edges.buckets[0], 1);
  EXPECT_EQ(edges.buckets[last], 1);
}

TEST(Histogram, APercentileIsAtMostTwiceTheTrueOne) {
  std::mt19937 random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::vector<std::uint64_t> values(1000);
  TimeHistogram histogram;
  EXPECT_EQ(histogram.percentile(99), 0);
  for (auto& value : values) histogram.record(value = 33 + (random() >> (8 + random() % 20)));
  std::sort(values.begin(), values.end());
  for (const unsigned percent : {1, 50, 95, 99, 100}) {
    const std::uint64_t exact = values[percent * 10 - 1];
    EXPECT_GE(histogram.percentile(percent), exact);
    EXPECT_LT(histogram.percentile(percent), 2 * exact);
  }
}

TEST(Counters, WorkersAddUp) {
  static_assert(sizeof(Counters) < 1280);
  Counters one;
  one.record_assignment(3ms);
  one.record_assignment(-1ms);
  one.record_query(5us);
  one.record_transaction(7us);
  one.record_batch(4);
  one.add(Count::kBytesSent, 10);
  Counters sum = one;
  sum += one;
  const Figures expected = {.assignments = 4,
                            .transactions = 2,
                            .queries = 2,
                            .sent = 20,
                            .transaction_time = 14,
                            .query_time = 10,
                            .wait_time = 6000};
  EXPECT_EQ(totals(sum), expected);
  EXPECT_EQ(sum[Count::kBatchedReads], 8);
  EXPECT_EQ(sum.batch.count(), 2);
}

class Averages : public testing::Test {
 protected:
  Averages() {
    snapshot.now = {};
    snapshot.databases = {{.name = "a"}, {.name = "b"}};
  }
  void run_queries(std::size_t database, int count, Duration each) {
    for (int i = 0; i < count; ++i) snapshot.databases[database].counters.record_query(each);
  }
  void end_period() {
    snapshot.now += 10s;
    averager.tick(snapshot);
  }

  Snapshot snapshot;
  Averager averager{Time{}};
};

TEST_F(Averages, CoverFromTheTickBeforeLast) {
  run_queries(0, 1000, 1s);
  end_period();
  run_queries(0, 100, 2ms);
  end_period();
  run_queries(0, 50, 5ms);
  run_queries(1, 150, 1ms);
  snapshot.now += 5s;
  averager.fill(snapshot);
  EXPECT_EQ(snapshot.databases[0].averages, (Figures{.queries = 10, .query_time = 3000}));
  EXPECT_EQ(snapshot.averages, (Figures{.queries = 20, .query_time = 2000}));
  EXPECT_EQ(stats_line(averager.since_tick(snapshot)),
            "stats: 0 xacts/s, 40 queries/s, 0 client parses/s, 0 server parses/s, 0 binds/s, "
            "in 0 B/s, out 0 B/s, xact 0 us, query 2000 us, wait 0 us");
}

TEST_F(Averages, ADatabaseMadeAgainCountsFromZero) {
  run_queries(0, 1000, 1ms);
  end_period();
  end_period();
  snapshot.databases[0].counters = {};
  run_queries(0, 20, 1ms);
  averager.fill(snapshot);
  EXPECT_EQ(snapshot.averages.queries, 2);
}

TEST_F(Averages, AreZeroBeforeAnyTimeHasPassed) {
  run_queries(0, 5, 1ms);
  averager.fill(snapshot);
  EXPECT_EQ(snapshot.averages, Figures{});
}

}  // namespace
}  // namespace pgbraid::stats
