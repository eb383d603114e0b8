// Mixed traffic with recurring faults, for PGBRAID_TEST_SOAK minutes. See scripts/soak.
#include <filesystem>

#include "harness/relay.h"
#include "integration/ledger_support.h"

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

  Postgres server({.settings = "autovacuum = on"});
  Relay relay(server.port());
  // Clients wait out a restart of the server; a black hole ends at a timeout.
  auto options = Bank::prepare(server, {{"query_timeout", "3"},
                                        {"cancel_wait_timeout", "1"},
                                        {"server_connect_timeout", "3"},
                                        {"server_login_retry", "0.2"}});
  options.server_port = relay.port();
  Pooler pooler(options);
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
  const auto open_files = fmt::format("/proc/{}/fd", pooler.process().pid());
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(minutes);
  for (; std::chrono::steady_clock::now() < end && !bank.stopped(); ++turn) {
    faults[turn % std::size(faults)]();
    std::this_thread::sleep_for(kBetweenFaults);
    bank.await_service();
    kilobytes.push_back(pooler.resident_kilobytes());
    descriptors.push_back(std::distance(std::filesystem::directory_iterator(open_files), {}));
    if (turn % std::size(faults) != 0) continue;
    std::cout << fmt::format("turn {}: {} kB, {} descriptors\n", turn, kilobytes.back(),
                             descriptors.back())
              << std::flush;
  }
  relay.arm({});
  const int committed = bank.audit(server);
  pooler.expect_settled();
  std::cout << fmt::format("{} turns, {} transfers committed, {} connections lost\n", turn,
                           committed, bank.disconnections());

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
