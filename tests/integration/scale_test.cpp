// Measurements at a tenth and at full size, for docs/reliability.md. They check the answers and
// print the figures, and run only if PGBRAID_TEST_SCALE is set.
#include <sys/resource.h>

#include "harness/crowd.h"
#include "integration/process_support.h"

namespace pgbraid::test {
namespace {

using ScaleClock = std::chrono::steady_clock;

double milliseconds_for(const std::function<void()>& work) {
  const auto start = ScaleClock::now();
  work();
  return std::chrono::duration<double, std::milli>(ScaleClock::now() - start).count();
}

// A line of the daemon's /proc status, in megabytes.
long status_megabytes(Pooler& pooler, std::string_view field) {
  const auto status = read_file(fmt::format("/proc/{}/status", pooler.process().pid()));
  return std::stol(status.substr(status.find(':', status.find(field)) + 1)) / 1024;
}

double cpu_milliseconds(Pooler& pooler) {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(pooler.process().pid(), &clock) != 0 || clock_gettime(clock, &used) != 0)
    throw std::runtime_error("the daemon is gone");
  return static_cast<double>(used.tv_sec) * 1e3 + static_cast<double>(used.tv_nsec) / 1e6;
}

// Prints the cost of some work, and the slowest query of a client that is busy meanwhile.
void measure(Pooler& pooler, const std::string& what, const std::function<void()>& work) {
  double worst = 0;
  double wall = 0;
  double cpu = 0;
  {
    const Crowd busy(pooler.port(), 1, [&](Client& client, int number, int round) {
      worst = std::max(worst, milliseconds_for([&] { read_own_number(client, number, round); }));
      std::this_thread::sleep_for(Millis(1));
    });
    busy.await_rounds(1);
    const double before = cpu_milliseconds(pooler);
    wall = milliseconds_for(work);
    cpu = cpu_milliseconds(pooler) - before;
  }
  std::cout << fmt::format("{:<44} {:6.0f} ms, CPU {:5.0f} ms, peak {:4} MB, stall {:4.0f} ms\n",
                           what, wall, cpu, status_megabytes(pooler, "VmHWM"), worst)
            << std::flush;
}

void measure_reports(Pooler& pooler, std::initializer_list<const char*> commands) {
  for (const std::string command : commands)
    measure(pooler, "  " + command, [&] { pooler.console(command); });
  measure(pooler, "  /metrics", [&] { EXPECT_EQ(pooler.get("/metrics").status, 200); });
  measure(pooler, "  RELOAD", [&] { pooler.console("RELOAD"); });
}

// All log in before any is waited for, and then all run a query.
std::vector<Client> log_in_together(Pooler& pooler, int count,
                                    const std::function<Parameters(int)>& startup) {
  std::vector<Client> clients;
  for (int i = 0; i < count; ++i)
    clients.emplace_back(Client::unstarted(pooler.port())).send(msg::startup(startup(i)));
  for (Client& client : clients) require_equal("login", client.read_until().error(), "");
  for (int i = 0; i < count; ++i) clients[i].send(msg::query(fmt::format("SELECT {}", i)));
  for (int i = 0; i < count; ++i)
    require_equal("query", clients[i].read_until().rows(), std::to_string(i));
  return clients;
}

// The parameter is the size, in tenths.
class Scale : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    if (environment("PGBRAID_TEST_SCALE").empty()) GTEST_SKIP() << "set PGBRAID_TEST_SCALE";
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }

  static int scaled(int full) { return full / 10 * GetParam(); }
  static PoolerOptions roomy() {
    return pool_of(20, {{"max_client_conn", "16000"}, {"listen_backlog", "4096"}});
  }
};

INSTANTIATE_TEST_SUITE_P(Tenths, Scale, testing::Values(1, 10), testing::PrintToStringParamName());

TEST_P(Scale, Clients) {
  Pooler pooler(roomy());
  const auto as_app = [](int) { return Parameters{{"user", "app"}, {"database", "test"}}; };
  std::vector<Client> clients;
  measure(pooler, fmt::format("{} clients log in and query", scaled(15'000)),
          [&] { clients = log_in_together(pooler, scaled(15'000), as_app); });
  measure_reports(pooler, {"SHOW CLIENTS", "SHOW POOLS"});
  measure(pooler, fmt::format("{} of them reconnect at once", scaled(5000)), [&] {
    clients.erase(clients.end() - scaled(5000), clients.end());
    log_in_together(pooler, scaled(5000), as_app);
  });
}

// Each has a pool of its own, and all share 20 backends, so each costs the server a login.
TEST_P(Scale, DatabasesAndUsers) {
  const int count = scaled(5000);
  Postgres::shared().sql(fmt::format(
      "DO $$ BEGIN FOR i IN 0..{} LOOP EXECUTE 'CREATE USER u' || i; END LOOP; END $$", count - 1));
  for (const bool databases : {true, false}) {
    auto options = roomy();
    options.settings["max_server_connections"] = "20";
    options.settings["client_login_timeout"] = "0";
    for (int i = 0; i < count; ++i) {
      if (databases) options.more += alias_of_test(fmt::format("d{}", i));
      if (!databases) options.userlist += fmt::format("\"u{}\" \"\"\n", i);
    }
    Pooler pooler(options);
    std::vector<Client> clients;
    measure(pooler,
            fmt::format("{} {} each serve a client", count, databases ? "databases" : "users"),
            [&] {
              for (int i = 0; i < count; ++i) {
                const Login login =
                    databases ? Login{"app", fmt::format("d{}", i)} : Login{fmt::format("u{}", i)};
                read_own_number(clients.emplace_back(pooler.port(), login), 0, i);
              }
            });
    measure_reports(pooler, {"SHOW POOLS", "SHOW STATS"});
  }
}

TEST_P(Scale, ListedDatabases) {
  auto options = roomy();
  for (int i = 0; i < scaled(50'000); ++i) options.more += alias_of_test(fmt::format("d{}", i));
  Pooler pooler(options);
  measure(pooler, fmt::format("RELOAD of {} unused databases", scaled(50'000)),
          [&] { pooler.console("RELOAD"); });
  EXPECT_EQ(pooler.connect({"app", "d7"}).sql("SELECT 1"), "1");
}

TEST_P(Scale, DistinctStatements) {
  Pooler pooler(roomy());
  std::vector<Client> clients;
  measure(pooler, fmt::format("{} statements prepared and run", scaled(100'000)), [&] {
    for (int i = 0; i < scaled(100'000); ++i) {
      if (i % 10'000 == 0) clients.push_back(pooler.connect());
      const auto name = std::to_string(i);
      const auto request = msg::parse(name, fmt::format("SELECT {0} AS c{0}", i)) + msg::run(name);
      require_equal("run", clients.back().exchange(request + msg::sync()).rows(), name);
    }
  });
}

TEST_P(Scale, LargeValue) {
  Pooler pooler(roomy());
  auto client = pooler.connect();
  const int megabytes = scaled(500);
  const std::string value(std::size_t{1'000'000} * megabytes, 'x');
  measure(pooler, fmt::format("{} MB to the server and back", megabytes), [&] {
    const Reply reply = client.exchange(msg::extended("SELECT $1::text", {value}) + msg::sync());
    EXPECT_TRUE(reply.messages.at(3).body.ends_with(value));
  });
}

TEST_P(Scale, LongTexts) {
  const std::pair<const char*, int> texts[] = {{";a", 5'000'000},
                                               {"SELECT {0};", 100'000},
                                               {"SET a.s{0} = 1;", 1000},
                                               {"LISTEN c{0};", 10'000},
                                               {"PREPARE p{0} AS SELECT 1; EXECUTE p{0};", 1000},
                                               {"DEALLOCATE p{0};", 100'000},
                                               {"SELECT currval('s{0}');", 100'000},
                                               {",c{0}", 1'000'000}};
  for (const auto& [pattern, full] : texts) {
    Pooler pooler(roomy());
    auto client = pooler.connect();
    std::string text;
    for (int i = 0; i < scaled(full); ++i) text += fmt::format(fmt::runtime(pattern), i);
    measure(pooler, fmt::format("{} x {:.30}", scaled(full), pattern), [&] {
      EXPECT_EQ(client.query(text).status(), 'I');
      read_own_number(client, 0, 0);
    });
  }
}

// Beyond its size at rest, the daemon may map no more than three times max_buffered_bytes.
TEST_P(Scale, HoardersUnderAMemoryCap) {
  auto options = roomy();
  options.settings["max_buffered_bytes"] = "64MB";
  Pooler pooler(options);
  read_own_number(*std::make_unique<Client>(pooler.port()), 0, 0);
  const auto most = static_cast<rlim_t>(status_megabytes(pooler, "VmSize") + 3L * 64) << 20U;
  const rlimit cap{most, most};
  ASSERT_EQ(prlimit(pooler.process().pid(), RLIMIT_AS, &cap, nullptr), 0);
  for (const auto& [full, kilobytes] : {std::pair{100, 20'000}, {15'000, 30}}) {
    const auto unfinished =
        'Q' + msg::int32(100 << 20) + std::string(std::size_t{1000} * kilobytes, ' ');
    const int count = scaled(full);
    std::vector<Client> hoarders;
    measure(pooler, fmt::format("{} unfinished queries of {} kB", count, kilobytes), [&] {
      for (int i = 0; i < count; ++i) hoarders.emplace_back(pooler.port()).send(unfinished);
    });
  }
  pooler.expect_settled();
}

TEST_P(Scale, ServiceAfterARestart) {
  Postgres server;
  auto options = roomy();
  options.server_port = server.port();
  Pooler pooler(options);
  auto clients = log_in_together(
      pooler, scaled(5000), [](int) { return Parameters{{"user", "app"}, {"database", "test"}}; });
  server.crash();
  pooler.await_pools("sv_idle", 0);
  for (Client& client : clients) client.send(msg::query("SELECT 1"));
  pooler.await_log("server login failed");
  server.start();
  const double wall = milliseconds_for([&] {
    for (Client& client : clients) require_equal("query", client.read_until().rows(), "1");
  });
  std::cout << fmt::format("{} waiting clients served {:.0f} ms after the server's return\n",
                           clients.size(), wall);
}

}  // namespace
}  // namespace pgbraid::test
