#include <fmt/core.h>
#include <gtest/gtest.h>

#include <csignal>
#include <set>
#include <sstream>

#include "harness/harness.h"

namespace pgbraid::test {
namespace {

// Each series, as "name{labels}" with its labels sorted, and its value.
std::map<std::string, double> series_in(const std::string& exposition) {
  std::map<std::string, double> series;
  std::istringstream lines(exposition);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('#')) continue;
    const std::size_t space = line.rfind(' ');
    const std::size_t brace = std::min(line.find('{'), space);
    std::set<std::string> labels;
    std::istringstream list(brace == space ? "" : line.substr(brace + 1, space - brace - 2));
    for (std::string label; std::getline(list, label, ',');) labels.insert(label);
    std::string name = line.substr(0, brace);
    for (const auto& label : labels) name += "," + label;
    series[name] = std::stod(line.substr(space));
  }
  return series;
}

std::string shipped_config(const std::string& name) {
  const std::string self = __FILE__;
  return self.substr(0, self.rfind("tests/integration/")) + "config/" + name;
}

TEST(Metrics, CountWhatClientsDo) {
  Pooler pooler(pool_of(1));
  Client client = pooler.connect();
  for (int i = 0; i < 10; ++i) client.sql("SELECT 1");
  const std::string labels = "{database=\"test\"";
  EXPECT_EQ(pooler.metric("pgbouncer_stats_totals_queries_pooled_total" + labels), 10);
  EXPECT_EQ(pooler.metric("pgbouncer_stats_sql_transactions_pooled_total" + labels), 10);
  EXPECT_EQ(pooler.metric("pgbraid_query_duration_seconds_count" + labels), 10);
  EXPECT_EQ(pooler.metric("pgbraid_client_logins_total" + labels), 1);

  Client busy = hold_backend(pooler);
  client.send(msg::query("SELECT 1"));
  await("a waiter", [&] { return pooler.metric("pgbraid_cl_waiting") == 1; });
  await("the reason", [&] {
    return contains(pooler.get("/status.json").body,
                    "1 client is waiting for test as app: 1 of 1 backend in use is idle in "
                    "transaction.");
  });
  busy.sql("COMMIT");
  client.read_until();
  EXPECT_EQ(pooler.metric("pgbraid_cl_waiting"), 0);
  EXPECT_GT(pooler.metric("pgbraid_avg_wait_time_seconds"), 0.01);
}

// Waits until these are all the clients of `test`, by "application_name state".
void await_clients(const Pooler& pooler, const std::map<std::string, double>& groups) {
  std::map<std::string, double> wanted;
  for (const auto& [group, clients] : groups) {
    const std::size_t space = group.find(' ');
    wanted[fmt::format(
        R"(pgbouncer_client_connections,application_name="{}",database="test",state="{}",user="app")",
        group.substr(0, space), group.substr(space + 1))] = clients;
  }
  std::map<std::string, double> found;
  const bool settled = wait_until([&] {
    found = series_in(pooler.get("/metrics").body);
    std::erase_if(found, [](const auto& series) {
      return !series.first.starts_with("pgbouncer_client_connections,");
    });
    return found == wanted;
  });
  EXPECT_TRUE(settled) << testing::PrintToString(found);
}

TEST(Metrics, CountClientsByTheirPresentNameAndState) {
  const Pooler pooler(pool_of(1));
  const Login web{.parameters = {{"application_name", "web"}}};
  Client first = pooler.connect(web);
  Client second = pooler.connect(web);
  std::optional<Client> unnamed = pooler.connect();
  await_clients(pooler, {{"web idle", 2}, {" idle", 1}});
  first.sql("BEGIN; SET LOCAL application_name = job");
  second.send(msg::query("SET application_name = locker; SELECT pg_advisory_lock(1)"));
  await_clients(pooler, {{"job active", 1}, {"web waiting", 1}, {" idle", 1}});
  first.sql("COMMIT");
  second.read_until();
  unnamed.reset();
  await_clients(pooler, {{"web idle", 1}, {"locker active", 1}});
  second.sql("DISCARD ALL");
  await_clients(pooler, {{"web idle", 2}});
}

TEST(Metrics, PromtoolAcceptsAScrapeWhateverClientsAreCalled) {
  Pooler pooler;
  const Client odd = pooler.connect({.parameters = {{"application_name", "a\"\\\n\xff"}}});
  write_file(pooler.directory() / "scrape", pooler.get("/metrics").body);
  const Outcome outcome =
      run({{"sh", "-c", "promtool check metrics < \"$0\"", pooler.directory() / "scrape"}});
  EXPECT_EQ(outcome.status, 0) << outcome.output;
}

TEST(Metrics, TheShippedRulesPassTheirTests) {
  must_run({{"promtool", "check", "config", shipped_config("prometheus.yml")}});
  EXPECT_PRED2(contains,
               must_run({{"promtool", "test", "rules", shipped_config("alerts_test.yml")}}),
               "SUCCESS");
}

TEST(Metrics, TheShippedRulesAndDashboardNameMetricsThatExist) {
  const Pooler pooler;
  const std::string scrape = pooler.get("/metrics").body;
  std::string text =
      read_file(shipped_config("alerts.yml")) + read_file(shipped_config("grafana-dashboard.json"));
  for (char& c : text) c = (c >= 'a' && c <= 'z') || c == '_' ? c : ' ';
  std::istringstream words(text);
  int checked = 0;
  for (std::string word; words >> word;) {
    if (!word.starts_with("pgbraid_") && !word.starts_with("pgbouncer_")) continue;
    ++checked;
    EXPECT_TRUE(contains(scrape, "TYPE " + word + " ") || contains(scrape, word + "{")) << word;
  }
  EXPECT_GT(checked, 20);
}

TEST(Metrics, ServeThePageAndNoFiles) {
  const Pooler pooler;
  const HttpResponse page = pooler.get("/");
  EXPECT_PRED2(contains, page.body, "status.js");
  EXPECT_PRED2(contains, page.headers, "Content-Security-Policy: default-src 'none'");
  const std::pair<const char*, int> cases[] = {{"/status.js", 200},
                                               {"/status.css", 200},
                                               {"/healthz", 200},
                                               {"/metrics?x=1", 200},
                                               {"/pgbraid.ini", 404}};
  for (const auto& [path, status] : cases) EXPECT_EQ(pooler.get(path).status, status) << path;
}

TEST(Metrics, ReadinessFailsWhileDraining) {
  Pooler pooler;
  const Client stays = pooler.connect();
  EXPECT_EQ(pooler.get("/readyz").status, 200);
  pooler.signal(SIGTERM);
  await("readiness to fail", [&] { return pooler.get("/readyz").status == 503; });
  EXPECT_EQ(pooler.get("/healthz").status, 200);
}

TEST(Metrics, AgreeWithPgbouncerExporterReadingTheConsole) {
  const std::string program = environment("PGBRAID_EXPORTER");
  if (program.empty()) GTEST_SKIP() << "set PGBRAID_EXPORTER to pgbouncer_exporter 0.10 or later";
  Pooler pooler;
  Client client = hold_backend(pooler);
  const Port port;
  const Process exporter(
      {{program, "--web.listen-address=127.0.0.1:" + std::to_string(port.number()),
        "--pgBouncer.pid-file=",
        "--pgBouncer.connectionString=" +
            conninfo(pooler.port(), "user=postgres dbname=pgbouncer sslmode=disable")}},
      pooler.directory() / "exporter.log");
  await("the exporter", [&] { return Socket::connect(port.number()).open(); });

  const auto theirs = series_in(http_get(port.number(), "/metrics").body);
  const auto ours = series_in(pooler.get("/metrics").body);
  int compared = 0;
  for (const auto& [name, value] : theirs) {
    // Scraping moves the console's own figures.
    if (!name.starts_with("pgbouncer_") || name.starts_with("pgbouncer_exporter_") ||
        contains(name, "\"pgbouncer\"")) {
      continue;
    }
    ++compared;
    EXPECT_NEAR(ours.contains(name) ? ours.at(name) : -1, value, 1e-9) << name;
  }
  EXPECT_GT(compared, 30);
}

}  // namespace
}  // namespace pgbraid::test
