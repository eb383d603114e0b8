// Mixed traffic with recurring faults, for PGBRAID_TEST_SOAK minutes. See scripts/soak.
#include <filesystem>

#include "harness/issuer.h"
#include "harness/relay.h"
#include "integration/ledger_support.h"
#include "integration/upgrade_support.h"

namespace pgbraid::test {
namespace {

// Every other kind of traffic in turn. Names in SQL recur, or the caches of texts would still be
// filling when the run ends; the names of protocol statements do not.
void mixed_work(int port, Client& client, int round) {
  const auto mark = std::to_string(round % 160);
  const auto expect = [&](const std::string& sql, const std::string& rows) {
    require_rows(client.query(fmt::format(fmt::runtime(sql), mark)), rows);
  };
  switch (round % 16) {
    case 0:
      expect("PREPARE p{0} AS SELECT {0} AS c{0}", "");
      expect("EXECUTE p{0}", mark);
      expect("DEALLOCATE p{0}", "");
      break;
    case 3: {
      const auto name = std::to_string(round);
      require_rows(client.exchange(msg::parse(name, "SELECT " + name) + msg::run(name) +
                                   msg::close(name) + msg::sync()),
                   name);
      break;
    }
    case 6:
      expect("LISTEN c{0}", "");
      expect("NOTIFY c{0}", "");
      expect("UNLISTEN c{0}", "");
      break;
    case 9:
      expect("CREATE TEMP TABLE scratch (i int)", "");
      require_rows(client.exchange(msg::query("COPY scratch FROM STDIN") +
                                   msg::copy_data(mark + "\n") + msg::copy_done()),
                   "");
      expect("TABLE scratch", mark);
      expect("DROP TABLE scratch", "");
      break;
    case 12:
      expect("COPY (SELECT repeat('x', 10000) FROM generate_series(1, 30)) TO STDOUT", "");
      break;
    case 15: {
      Client visitor = Client::unstarted(port);
      require_rows(visitor.start({.parameters = {{"application_name", mark}}}), "");
      require_rows(visitor.query("SELECT current_setting('app.tenant', true) > '' IS TRUE"), "f");
      break;
    }
    default:
      break;
  }
}

// Clients of a second database, whose tenants come from tokens and whose reads are cached. Each
// inserts a row, which may be merged, and must then count it in a transaction that holds no
// backend.
class Dashboards {
 public:
  static constexpr int kClients = 6;

  // Makes the tables, and adds the database `dashboards` to the pooler's options.
  void prepare(Postgres& server, PoolerOptions& options) const {
    server.sql("CREATE ROLE feed LOGIN REPLICATION");
    server.setup(R"(
      CREATE TABLE events (tenant_id int, id serial, PRIMARY KEY (tenant_id, id));
      GRANT ALL ON events, events_id_seq TO bob;
      CREATE PUBLICATION dashboards FOR TABLE events)");
    options.more += fmt::format(
        "dashboards = host=127.0.0.1 port={} dbname=test user=bob pool_size=2 tenant_claim=org "
        "tenant_column=tenant_id cache_publication=dashboards replication_user=feed\n",
        options.server_port);
    options.settings.insert({{"auth_jwt_keys", "{dir}/keys"},
                             {"auth_jwt_issuer", kIssuerUrl},
                             {"auth_jwt_audience", "db"},
                             {"tenant_key_file", "{dir}/seal.key"},
                             {"merge_writes", "always"},
                             {"cache_size", "1MB"}});
    options.files = {{"keys", issuer_.pem()}, {"seal.key", std::string(64, '7')}};
  }

  // The ledger's workload reads pg_stat_get_activity(), which the installation revokes.
  static void install(Postgres& server, const Pooler& pooler) {
    server.sql(must_run(
        {{Pooler::program(), "tenant-sql", pooler.directory() / "pgbraid.ini", "dashboards"}}));
    server.sql(R"(
      GRANT EXECUTE ON FUNCTION pg_stat_get_activity TO app;
      ALTER TABLE events ENABLE ROW LEVEL SECURITY;
      CREATE POLICY own ON events FOR SELECT USING (tenant_id = (SELECT pgbraid.tenant()::int));
      CREATE POLICY ingest ON events FOR INSERT WITH CHECK (true))");
  }

  void start(int port) {
    for (int tenant = 0; tenant < kClients; ++tenant) {
      const std::string token = issuer_.sign(claims(fmt::format(R"("org":{})", tenant), 86400));
      threads_.emplace_back([=](const std::stop_token& stop) { work(stop, port, tenant, token); });
    }
  }
  void stop() { threads_.clear(); }

 private:
  struct Tally {
    int sent = 0;
    int acknowledged = 0;
  };

  static void work(const std::stop_token& stop, int port, int tenant, const std::string& token) {
    Tally inserts;
    while (!stop.stop_requested()) {
      try {
        Client client = Client::unstarted(port);
        require_rows(client.start({.database = "dashboards"}), "");
        while (!stop.stop_requested()) refresh(client, tenant, token, inserts);
      } catch (const Interrupted&) {
        std::this_thread::sleep_for(Millis(10));
      } catch (const std::exception& error) {
        ADD_FAILURE() << "dashboard " << tenant << ": " << error.what();
        return;
      }
    }
  }

  static void refresh(Client& client, int tenant, const std::string& token, Tally& inserts) {
    ++inserts.sent;
    require_rows(client.query(fmt::format("INSERT INTO events VALUES ({})", tenant)), "");
    ++inserts.acknowledged;
    for (int repeat = 0; repeat < 4; ++repeat) {
      const int counted = count_events(client, tenant, token);
      if (counted < inserts.acknowledged || counted > inserts.sent) {
        throw std::runtime_error(fmt::format("counted {} rows, of {} acknowledged and {} sent",
                                             counted, inserts.acknowledged, inserts.sent));
      }
      std::this_thread::sleep_for(Millis(50));
    }
  }

  // The series makes the read dear enough to be cached.
  static int count_events(Client& client, int tenant, const std::string& token) {
    require_rows(client.query("BEGIN"), "");
    require_rows(client.query("SET LOCAL pgbraid.token = '" + token + "'"), "");
    const Reply reply = client.query(fmt::format(
        "SELECT count(*), (SELECT sum(n) FROM generate_series(1, 30000) AS n) FROM events "
        "WHERE tenant_id = {}",
        tenant));
    if (reply.code() == "40001") throw Interrupted{reply.status()};  // The server has restarted.
    if (!reply.code().empty() || reply.closed()) require_rows(reply, "a count");
    require_rows(client.query("COMMIT"), "");
    return std::stoi(reply.rows());
  }

  Issuer issuer_;
  std::vector<std::jthread> threads_;
};

long resident_kilobytes(pid_t pid) {
  const auto status = read_file(fmt::format("/proc/{}/status", pid));
  return std::stol(status.substr(status.find(':', status.find("VmRSS")) + 1));
}

long open_descriptors(pid_t pid) {
  return std::distance(std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", pid)), {});
}

// The lowest of the samples in one quarter of the run: the level, without passing peaks.
long level_in_quarter(const std::vector<long>& samples, std::size_t quarter) {
  const auto size = static_cast<std::ptrdiff_t>(samples.size() / 4);
  const auto first = samples.begin() + size * static_cast<std::ptrdiff_t>(quarter);
  return *std::min_element(first, first + size);
}

TEST(Soak, MemoryAndDescriptorsStayFlat) {
  const int minutes = std::stoi(environment("PGBRAID_TEST_SOAK", "0"));
  if (minutes <= 0) GTEST_SKIP() << "run by scripts/soak";
  constexpr Millis kBetweenFaults{2000};

  Postgres server({.settings = "autovacuum = on\nwal_level = logical"});
  Relay relay(server.port());
  // Clients wait out a restart of the server; a black hole ends at a timeout.
  auto options = Bank::prepare(server, {{"query_timeout", "3"},
                                        {"cancel_wait_timeout", "1"},
                                        {"server_connect_timeout", "3"},
                                        {"server_login_retry", "0.2"}});
  options.server_port = relay.port();
  Dashboards dashboards;
  dashboards.prepare(server, options);
  Upgradable daemon(options);
  Pooler& pooler = daemon.pooler;
  Dashboards::install(server, pooler);
  dashboards.start(pooler.port());
  Bank bank(pooler.port(), {.pause = Millis(100), .extra = [&](Client& client, int round) {
                              mixed_work(pooler.port(), client, round);
                            }});

  std::size_t turn = 0;
  const auto strike = [&](Fault::Kind kind) {
    relay.arm({kind, static_cast<Fault::Direction>(turn % 2), turn * 37 % 1000});
  };
  const std::function<void()> faults[] = {[&] { kill_backends(server, 2); },
                                          [&] { strike(Fault::Kind::kReset); },
                                          [&] { pooler.reload(); },
                                          [&] { strike(Fault::Kind::kHalfClose); },
                                          [&] {
                                            for (int cancel = 0; cancel < 50; ++cancel)
                                              bank.cancel(cancel);
                                          },
                                          [&] { strike(Fault::Kind::kBlackHole); },
                                          [&] { pooler.console("RECONNECT"); },
                                          [&] { EXPECT_EQ(pooler.get("/metrics").status, 200); },
                                          [&] {
                                            turn % 2 == 0 ? server.stop() : server.crash();
                                            server.start();
                                          }};

  std::vector<long> kilobytes;
  std::vector<long> descriptors;
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(minutes);
  // An upgrade would hide a leak, so they stop before the quarters that are compared.
  const auto upgrades_end = std::chrono::steady_clock::now() + std::chrono::seconds(minutes * 10);
  int upgrades = 0;
  for (; std::chrono::steady_clock::now() < end && !HasFailure(); ++turn) {
    if (std::chrono::steady_clock::now() < upgrades_end && turn % 4 == 3) {
      daemon.upgrade();
      ++upgrades;
    }
    faults[turn % std::size(faults)]();
    std::this_thread::sleep_for(kBetweenFaults);
    bank.await_service();
    kilobytes.push_back(resident_kilobytes(daemon.pid()));
    descriptors.push_back(open_descriptors(daemon.pid()));
    if (turn % std::size(faults) != 0) continue;
    std::cout << fmt::format("turn {}: {} kB, {} descriptors\n", turn, kilobytes.back(),
                             descriptors.back())
              << std::flush;
  }
  relay.arm({});
  dashboards.stop();
  const int committed = bank.audit(server);
  pooler.expect_settled();
  std::cout << fmt::format("{} turns, {} upgrades, {} transfers committed, {} connections lost\n",
                           turn, upgrades, committed, bank.disconnections());
  for (const char* counter : {"pgbraid_cache_hits_total", "pgbraid_merged_writes_total",
                              "pgbraid_backendless_transactions_total"}) {
    std::cout << fmt::format("{} {}\n", counter, pooler.metric(counter));
    EXPECT_GT(pooler.metric(counter), 0) << counter;
  }

  // The first quarter fills caches. A few descriptors come and go with the pool's backends.
  ASSERT_GE(turn, 4U);
  const auto level = level_in_quarter;
  std::cout << fmt::format("second to last quarter: {} to {} kB, {} to {} descriptors\n",
                           level(kilobytes, 1), level(kilobytes, 3), level(descriptors, 1),
                           level(descriptors, 3));
  EXPECT_LE(level(kilobytes, 3), level(kilobytes, 1) * 11 / 10);
  EXPECT_LE(level(descriptors, 3), level(descriptors, 1) + Bank::kPoolSize);
}

}  // namespace
}  // namespace pgbraid::test
