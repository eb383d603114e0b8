#include "pgbraid/admin/metrics.h"

#include <gtest/gtest.h>

#include <map>

#include "unit/admin/sample.h"

namespace pgbraid::admin {
namespace {

class Metrics : public testing::Test {
 protected:
  // Each series, as "name{labels}", and its value.
  std::map<std::string, double> scrape() {
    std::map<std::string, double> series;
    std::istringstream text(render_metrics(snapshot, settings, remainders));
    for (std::string line; std::getline(text, line);) {
      if (line.starts_with('#')) continue;
      const std::size_t space = line.rfind(' ');
      EXPECT_TRUE(series.emplace(line.substr(0, space), std::stod(line.substr(space))).second)
          << "twice: " << line;
    }
    return series;
  }

  stats::Snapshot snapshot = sample_snapshot();
  config::Settings settings = config::default_settings();
  Remainders remainders;
};

TEST_F(Metrics, ShowTheSnapshotInBaseUnits) {
  const std::pair<std::string, double> expected[] = {
      {"pgbouncer_up", 1},
      {"pgbouncer_used_clients", 5},
      {"pgbouncer_config_max_client_connections", 100},
      {R"(pgbouncer_pools_client_waiting_connections{database="shop",user="app"})", 3},
      {R"(pgbouncer_pools_client_maxwait_seconds{database="shop",user="app"})", 2.5},
      {R"(pgbouncer_stats_totals_queries_duration_seconds_total{database="shop"})", 0.002},
      {R"(pgbouncer_stats_queries_duration_seconds_total{database="shop"})", 0.002},
      {R"(pgbouncer_databases_pool_size{name="shop",host="db1",port="5432",database="shop",)"
       R"(force_user="",pool_mode=""})",
       2},
      {R"(pgbouncer_client_connections{database="shop",user="app",application_name="",)"
       R"(state="active"})",
       1},
      {R"(pgbraid_cl_waiting{database="shop",user="app"})", 3},
      {R"(pgbraid_avg_wait_time_seconds{database="shop"})", 0.0015},
      {R"(pgbraid_wait_duration_seconds_bucket{database="shop",le="0.001024"})", 0},
      {R"(pgbraid_wait_duration_seconds_bucket{database="shop",le="0.002048"})", 1},
      {R"(pgbraid_wait_duration_seconds_bucket{database="shop",le="+Inf"})", 1},
      {R"(pgbraid_wait_duration_seconds_sum{database="shop"})", 0.0015},
      {R"(pgbraid_batch_fallbacks_total{database="shop",cause="overflow"})", 0},
      {R"(pgbraid_tenant_backend_seconds_total{database="all",tenant="acme",shard="shop"})", 0.004},
      {R"(pgbraid_shard_waiting{database="all",shard="shop"})", 3},
      {R"(pgbraid_host_primary{database="shop",host="db1",port="5432"})", 1},
  };
  auto series = scrape();
  for (const auto& [name, value] : expected) {
    EXPECT_DOUBLE_EQ(series.contains(name) ? series[name] : -1, value) << name;
  }
  EXPECT_GT(series["process_resident_memory_bytes"], 0);
  EXPECT_GE(series["process_open_fds"], 3);
}

TEST_F(Metrics, AnyNameStaysOneValidLabel) {
  snapshot.client_groups[0].application_name = "a\"}\n\xff";
  EXPECT_TRUE(scrape().contains(R"(pgbouncer_client_connections{database="shop",user="app",)"
                                R"(application_name="a\"}\\x0a\\xff",state="active"})"));
}

TEST_F(Metrics, NoMetricPassesTheLimitAndNothingIsLost) {
  settings.metrics_max_series = 50;
  for (int i = 0; i < 200; ++i) {
    const std::string name = i == 0 ? "(other)" : std::to_string(i);
    snapshot.databases.push_back({.name = name, .counters = snapshot.databases[0].counters});
    snapshot.pools.push_back({.database = name, .cl_active = 100});
    snapshot.client_groups.push_back({.application_name = name, .clients = 2});
    snapshot.tenants.push_back({.name = name, .transactions = 1});
    snapshot.hosts.push_back({.database = name});
  }
  std::map<std::string, std::pair<int, double>> metrics;
  const auto series = scrape();
  for (const auto& [name, value] : series) {
    auto& [count, sum] = metrics[name.substr(0, name.find('{'))];
    ++count;
    sum += value;
  }
  for (const auto& [name, found] : metrics) EXPECT_LE(found.first, 50) << name;
  EXPECT_EQ(metrics["pgbouncer_stats_totals_queries_pooled_total"].second, 201);
  EXPECT_EQ(metrics["pgbraid_query_duration_seconds_count"].second, 201);
  EXPECT_EQ(metrics["pgbouncer_client_connections"].second, 401);
  EXPECT_EQ(metrics["pgbraid_tenant_transactions_total"].second, 200);
  EXPECT_TRUE(series.contains(R"(pgbraid_cl_waiting{database="shop",user="app"})"));
}

TEST_F(Metrics, TheOtherCounterGrowsOnlyByWhatTheUnnamedDid) {
  settings.metrics_max_tenants = 1;
  snapshot.tenants = {{.name = "a", .transactions = 1000, .backend_time = 9s},
                      {.name = "b", .transactions = 10, .backend_time = 8s},
                      {.name = "c", .transactions = 1}};
  const auto other = [&] {
    return scrape().at(
        "pgbraid_tenant_transactions_total"
        "{database=\"(other)\",tenant=\"(other)\",shard=\"(other)\"}");
  };
  EXPECT_EQ(other(), 11);
  snapshot.tenants[1].backend_time = 10s;  // b takes a's place.
  snapshot.tenants[2].transactions += 4;
  EXPECT_EQ(other(), 15);
  snapshot.tenants[1].transactions += 100;
  EXPECT_EQ(other(), 15);
  snapshot.tenants[0] = {.name = "d"};  // a is forgotten.
  EXPECT_EQ(other(), 15);
}

}  // namespace
}  // namespace pgbraid::admin
