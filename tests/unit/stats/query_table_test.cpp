#include "pgbraid/stats/query_table.h"

#include <gtest/gtest.h>

#include "pgbraid/stats/incidents.h"

namespace pgbraid::stats {
namespace query_table_test {

using namespace std::chrono_literals;

void call(QueryTable& table, std::uint64_t id, Duration took) {
  const std::string database = "shop";
  std::ignore = table.entry_for({id, 99, database, std::to_string(id)}, took)
                    .count({.backend_time = took, .latency = took});
}

std::vector<QueryRow> rows_of(const QueryTable& table, Time now, std::size_t most = SIZE_MAX) {
  std::vector<QueryRow> rows;
  table.add_rows(rows, most, now);
  merge_query_rows(rows);
  return rows;
}

TEST(QueryTable, StaysBoundedLosesNoCallAndKeepsTheHeavyShapes) {
  const Time now = Clock::now();
  QueryTable table(now);
  call(table, 1, 5s);
  for (std::uint64_t id = 10; id < 50'010; ++id) call(table, id * 7919, id % 10 == 0 ? 11ms : 1ms);
  call(table, 2, 4s);
  for (int i = 0; i < 3001; ++i) call(table, 3, 1ms);

  const std::vector<QueryRow> rows = rows_of(table, now);
  EXPECT_LE(rows.size(), QueryTable::kMostShapes + 1);
  std::uint64_t calls = 0;
  for (const QueryRow& row : rows) calls += row.calls;
  EXPECT_EQ(calls, 53'003);
  EXPECT_EQ(rows[0].text + rows[1].text + rows[2].text + rows[3].text, "(other)123");
}

TEST(QueryTable, RecentFiguresForgetThePast) {
  const Time start = Clock::now();
  QueryTable table(start);
  call(table, 1, 100s);
  table.age(start + 5s);
  table.age(start + 10s);
  call(table, 2, 10s);
  const std::vector<QueryRow> rows = rows_of(table, start + 10s, 1);
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(rows[0].id, 2);
  EXPECT_DOUBLE_EQ(rows[0].recent_backends, 2);
}

TEST(QueryTable, ATenantThatTurnsLoudIsOnTopWithinAMinuteAfterADay) {
  Time now = Clock::now();
  QueryTable table(now);
  const std::string name = "shop";
  const auto run = [&](const char* tenant, Duration took, Duration span) {
    for (const Time end = now + span; now < end; table.age(now += 5s)) {
      QueryTable::Entry& entry = table.entry_for({1, 99, name, name}, took);
      entry.row.tenant.add(tenant, entry.count({.backend_time = took}));
    }
  };
  run("steady", 1s, 24h);
  run("loud", 10s, 1min);
  EXPECT_EQ(rows_of(table, now)[0].tenant.get(), "loud");
}

TEST(Latencies, APercentileIsAtMostAQuarterTooHigh) {
  for (Duration took = 5us; took < 10min; took = took * 11 / 10) {
    Latencies latencies;
    for (int i = 0; i < 99; ++i) latencies.record(took);
    latencies.record(2h);
    EXPECT_GE(latencies.percentile(99), took);
    EXPECT_LE(latencies.percentile(99), took * 5 / 4);
    EXPECT_EQ(latencies.percentile(100), 2h);
  }
  EXPECT_EQ(Latencies().percentile(50), 0s);
}

TEST(TopName, FindsAHeavyNameAmongManyLightOnes) {
  TopName top;
  for (int i = 0; i < 10'000; ++i) top.add(i % 5 == 4 ? "heavy" : std::to_string(i), 1);
  EXPECT_EQ(top.get(), "heavy");
}

TEST(Incidents, AreRecentForHalfAMinuteAndCountedForEver) {
  const Time now = Clock::now();
  Incidents all;
  all.note(*cause_of_error("query timeout"), {}, now);
  all.note(*cause_of_error("query_timeout (server down)"), {}, now + 20s);
  const auto rows = all.rows(now + 40s);
  const auto row = std::ranges::max_element(rows, {}, &IncidentRow::total);
  EXPECT_EQ(row->cause->name, "query_timeout");
  EXPECT_EQ(row->total, 2);
  EXPECT_EQ(row->recent, 1);
  EXPECT_EQ(cause_of_error("admin forced disconnect"), nullptr);
  EXPECT_EQ(cause_of_login_refusal("login rejected").name, "other");
}

TEST(Incidents, AClientsTextCannotPassForACause) {
  const std::pair<const char*, const char*> cases[] = {
      {"no such database: x (max_client_conn)", "no_such_database"},
      {"database \"no such database\" is disabled", "disabled"},
      {"database \"x\" is disabled\" does not exist", "other"},
      {"authentication database \"x\" is disabled", "disabled"},
      {"token authentication failed: no key \"(max_client_conn)\" is disabled", "authentication"},
      {"unsupported startup parameter: (max_client_conn)", "other"},
      {"unsupported startup parameter: authentication failed", "other"},
      {"client connections exceeded (max_user_client_connections)", "max_user_client_connections"},
      {"client_login_timeout", "client_login_timeout"},
  };
  for (const auto& [message, name] : cases) EXPECT_EQ(cause_of_login_refusal(message).name, name);
}

}  // namespace query_table_test
}  // namespace pgbraid::stats
