#include "routing_support.h"

namespace pgbraid::test {
namespace {

std::string monitoring_file(std::string_view name) {
  return read_file(fmt::format("{}/config/{}", PGBRAID_SOURCE_DIR, name));
}

// Every panel's query, as Grafana sends it when all is selected.
Strings dashboard_queries() {
  std::string text = replaced(monitoring_file("grafana-dashboard.json"), "\\\"", "'");
  text = replaced(replaced(text, "$instance", ".+"), "$database", ".+");
  text = replaced(text, "$__rate_interval", "1m");
  constexpr std::string_view kKey = "\"expr\": \"";
  Strings queries;
  for (auto at = text.find(kKey); at != std::string::npos; at = text.find(kKey, at)) {
    at += kKey.size();
    queries.push_back(text.substr(at, text.find('"', at) - at));
  }
  return queries;
}

// Whether a query gives a number. An empty result does not, and neither does NaN.
bool prometheus_has_data(int port, const std::string& query) {
  std::string path = "/api/v1/query?query=";
  for (const char c : "(" + query + ") >= 0") path += fmt::format("%{:02X}", static_cast<int>(c));
  return contains(http_get(port, path).body, "\"value\":[");
}

TEST(Dashboard, EveryQueryGivesDataAndEveryRuleRunsInPrometheus) {
  if (environment("PGBRAID_TEST_WORKERS", "1") != "1") GTEST_SKIP() << "runs with one worker";
  PoolerOptions options = pool_of(2);
  options.more = fmt::format(
      "s0 = host=127.0.0.1 port={0} dbname=test\n"
      "s1 = host=127.0.0.1 port={0} dbname=test\n"
      "app = shards=s0,s1 tenant_from=app.tenant_id\n",
      Postgres::shared().port());
  const Pooler pooler(options);
  const Crowd tenants(pooler.port(), 8,
                      [](Client& client, int number, int round) {
                        if (round == 0) client.sql(set_tenant(std::to_string(number)));
                        client.sql("SELECT pg_sleep(0.01)");
                      },
                      {"app", "app"});

  const TempDir directory;
  const Port port;
  write_file(directory / "alerts.yml", monitoring_file("alerts.yml"));
  write_file(directory / "prometheus.yml",
             replaced(replaced(monitoring_file("prometheus.yml"), ": 5s", ": 200ms"), ":9127",
                      fmt::format(":{}", pooler.metrics_port())));
  const Process prometheus({{"prometheus", "--config.file=" + directory / "prometheus.yml",
                             "--storage.tsdb.path=" + directory / "data",
                             fmt::format("--web.listen-address=127.0.0.1:{}", port.number())}},
                           directory / "log");
  await("Prometheus", [&] { return Socket::connect(port.number()).open(); });
  await("a scrape", [&] { return prometheus_has_data(port.number(), "pgbraid_workers"); });

  Strings empty = dashboard_queries();
  ASSERT_GT(empty.size(), 20U);
  const auto answered = [&](auto& query) { return prometheus_has_data(port.number(), query); };
  EXPECT_TRUE(wait_until([&] {
    std::erase_if(empty, answered);
    return empty.empty();
  })) << testing::PrintToString(empty);

  std::string rules;
  await("every rule to run", [&] {
    rules = http_get(port.number(), "/api/v1/rules").body;
    return !contains(rules, "\"health\":\"unknown\"");
  });
  EXPECT_PRED2(contains, rules, "\"health\":\"ok\"");
  EXPECT_FALSE(contains(rules, "\"health\":\"err\"")) << rules;
}

}  // namespace
}  // namespace pgbraid::test
