// The Helm chart is linted and rendered, and pgbraid runs on the files that its pod would have.
#include <filesystem>

#include "login_support.h"
#include "manual_pages.h"
#include "process_support.h"

namespace pgbraid::test::chart {
namespace {

using manual::in_repository;
using manual::required;

TEST(HelmChart, RendersAPodThatServesIsProbedAndStops) {
  const std::string helm = environment("PGBRAID_TEST_HELM");
  if (helm.empty()) GTEST_SKIP() << "PGBRAID_TEST_HELM is not set";
  const std::string chart = in_repository("config/helm/pgbraid");
  Launch launch;
  const TempDir& root = launch.directory;
  const Port metrics;
  write_file(root / "manual.yaml", manual_block("operations", "serviceMonitor"));
  write_file(root / "test.yaml",
             fmt::format(R"(
port: {}
metricsPort: {}
databases: {{ app: host=127.0.0.1 port={} dbname=test }}
users: {{ alice: ['a "new" one', old] }}
settings: {{ max_query_statements: 1000000, log_stats: false }}
hba: hostssl app all all scram-sha-256
tls: {{ clientSecret: issued }}
shutdown: {{ gracePeriodSeconds: 1 }}
)",
                         launch.port.number(), metrics.number(), Postgres::shared().port()));
  must_run({{helm, "lint", "--strict", chart}});
  must_run({{helm, "template", "db", chart, "-f", root / "manual.yaml", "-f", root / "test.yaml",
             "--output-dir", root / "rendered"}});

  Authority authority;
  const std::string stem = authority.issue("pooler", "IP:127.0.0.1");
  std::string manifests = fmt::format(
      "{{kind: Secret, metadata: {{name: issued}}, data: {{tls.crt: {}, tls.key: {}}}}}\n",
      must_run({{"base64", "-w0", stem + ".crt"}}), must_run({{"base64", "-w0", stem + ".key"}}));
  for (const auto& file : std::filesystem::directory_iterator(root / "rendered/pgbraid/templates"))
    manifests += "\n" + read_file(file.path());
  write_file(root / "manifests", manifests);
  must_run({{"/usr/bin/python3", in_repository("tests/helm/lay_out_pod.py"), root / "manifests",
             root.path()}});
  must_run({{"promtool", "check", "rules", root / "rules.yml"}});
  EXPECT_PRED2(contains, read_file(root / "rules.yml"), "PgbraidDown");

  const std::string pod = read_file(root / "pod");
  const auto status_of = [&pod](const std::string& request) {
    return http_get(std::stoi(required(pod, request + R"( (\d+))").front()),
                    required(pod, request + R"( \d+ (.*))").front())
        .status;
  };
  Process& process =
      launch.start({{Pooler::program(), required(pod, "argument (.*)").front()},
                    {"PGBRAID_LISTEN_ADDR=127.0.0.1", "PGBRAID_METRICS_ADDR=127.0.0.1"}});
  for (const char* request : {"livenessProbe", "readinessProbe", "scrape"})
    EXPECT_EQ(status_of(request), 200) << request;
  EXPECT_EQ(required(pod, "killedAfter (.*)").front(), "11");

  const auto log_in = [&](const std::string& keywords) {
    return Libpq(conninfo(launch.port.number(), "dbname=app sslmode=require " + keywords));
  };
  EXPECT_EQ(log_in("user=alice password='a \"new\" one'").sql("SELECT current_user"), "alice");
  EXPECT_FALSE(log_in("user=app password=wrong").connected());
  EXPECT_PRED2(contains, log_in("user=alice password=old dbname=pgbouncer").error(),
               "no authentication method");
  Libpq lingering = log_in("user=alice password=old");
  EXPECT_EQ(lingering.sql("SELECT 1"), "1");
  process.signal(SIGINT);  // The image's STOPSIGNAL.
  EXPECT_EQ(process.wait(), 0);
  EXPECT_PRED2(contains, launch.log(), "shutting down when all clients have disconnected");
}

}  // namespace
}  // namespace pgbraid::test::chart
