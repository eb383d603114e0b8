// The checked workload under each kind of fault.
#include <sys/resource.h>

#include "harness/relay.h"
#include "integration/ledger_support.h"
#include "integration/process_support.h"

namespace pgbraid::test {
namespace {

// Prime, so that successive faults fall on different bytes of an exchange.
constexpr std::size_t kRelayStride = 37;

void strike_again_and_again(Relay& relay, Fault::Kind kind, int times, const Bank& bank) {
  for (int time = 0; time < times; ++time) {
    relay.arm({kind, static_cast<Fault::Direction>(time % 2), time * kRelayStride});
    await("the fault", [&] { return relay.struck() || bank.stopped(); });
    bank.await_service();
  }
}

// Short ones are set only for the fault itself, as a slow machine could meet them elsewhere.
void set_timeouts(Pooler& pooler, double seconds) {
  for (const auto* timeout : {"query_timeout", "cancel_wait_timeout", "server_connect_timeout"})
    pooler.console(fmt::format("SET {} = {}", timeout, seconds));
}

TEST(Ledger, BackendsAreKilled) {
  auto& server = Postgres::shared();
  Pooler pooler(Bank::prepare(server));
  Bank bank(pooler.port(), {});
  await("a batch", [&] { return pooler.metric("pgbraid_batch_size_count") > 0; });
  for (int time = 0; time < 15; ++time) {
    bank.await_service();
    kill_backends(server, 1 + time % Bank::kPoolSize);
  }
  bank.audit(server);
  EXPECT_GT(bank.interruptions(), 0);
  pooler.expect_settled();
}

TEST(Ledger, TheServerStopsAndCrashes) {
  Postgres server({.settings = "synchronous_commit = on"});
  // Service comes back only if neither refusal nor recovery counts as a rejected login.
  Pooler pooler(Bank::prepare(server, {{"server_login_retry", "600"}}));
  Bank bank(pooler.port(), {});
  for (const auto end : {&Postgres::stop, &Postgres::crash}) {
    bank.await_service();
    (server.*end)();
    server.start();
  }
  bank.audit(server);
  pooler.expect_settled();
}

TEST(Ledger, ServerConnectionsAreResetHalfClosedAndBlackHoled) {
  auto& server = Postgres::shared();
  Relay relay(server.port());
  auto options = Bank::prepare(server, {{"server_login_retry", "0.05"}});
  options.server_port = relay.port();
  Pooler pooler(options);
  Bank bank(pooler.port(), {});
  strike_again_and_again(relay, Fault::Kind::kReset, 12, bank);
  strike_again_and_again(relay, Fault::Kind::kHalfClose, 12, bank);
  set_timeouts(pooler, 0.3);
  strike_again_and_again(relay, Fault::Kind::kBlackHole, 4, bank);
  bank.await_service();
  set_timeouts(pooler, 10);
  bank.audit(server);
  EXPECT_GT(bank.interruptions(), 0);
  pooler.expect_settled();
}

TEST(Silence, EndsTheListenersAndThePoolersOwnWork) {
  Relay relay(Postgres::shared().port());
  auto options = pool_of(1);
  options.server_port = relay.port();
  Pooler pooler(options);
  auto listener = pooler.connect();
  listener.sql("LISTEN a");
  auto deserter = hold_backend(pooler);
  set_timeouts(pooler, 0.5);
  relay.arm({.kind = Fault::Kind::kBlackHole});
  deserter.socket().close();
  pooler.await_log("did not answer in time");

  // The pool's backend is held, so only the listener's connection has anything to say.
  set_timeouts(pooler, 10);
  const auto holder = hold_backend(pooler);
  auto newcomer = pooler.connect();
  set_timeouts(pooler, 0.5);
  relay.arm({.kind = Fault::Kind::kBlackHole});
  newcomer.query("LISTEN b");
  EXPECT_PRED2(contains, listener.read_until().error(), "did not answer in time");
}

TEST(Silence, EndsAClientWhoseStateIsBeingRead) {
  Relay relay(Postgres::shared().port());
  auto options = pool_of(1);
  options.server_port = relay.port();
  Pooler pooler(options);
  auto client = hold_backend(pooler);
  client.sql("SET work_mem = '9MB'");
  pooler.console("SET query_timeout = 0.5");
  const auto answer = msg::frame('C', std::string("COMMIT") + '\0') + msg::frame('Z', "I");
  relay.arm({.kind = Fault::Kind::kBlackHole, .after = answer.size()});
  client.sql("COMMIT");
  EXPECT_PRED2(contains, client.query("SELECT 1").error(), "query timeout");
}

TEST(Ledger, ClientConnectionsAreResetAndHalfClosed) {
  auto& server = Postgres::shared();
  Pooler pooler(Bank::prepare(server));
  Relay relay(pooler.port());
  Bank bank(relay.port(), {});
  strike_again_and_again(relay, Fault::Kind::kReset, 12, bank);
  strike_again_and_again(relay, Fault::Kind::kHalfClose, 12, bank);
  bank.audit(server);
  EXPECT_GT(bank.disconnections(), 0);
  pooler.expect_settled();
}

TEST(Ledger, TheServerIsOutOfSlots) {
  auto& server = Postgres::shared();
  Pooler pooler(Bank::prepare(server, {{"server_login_retry", "0.05"}}));
  Bank bank(pooler.port(), {});
  bank.await_service();
  server.sql("ALTER DATABASE test CONNECTION LIMIT 0");
  kill_backends(server);
  pooler.await_log("too many connections");
  // The test's own connection takes a slot, which leaves fewer than the pool would like.
  server.sql("ALTER DATABASE test CONNECTION LIMIT 3");
  for (int time = 0; time < 5; ++time) bank.await_service();
  server.sql("ALTER DATABASE test CONNECTION LIMIT -1");
  bank.audit(server);
  pooler.expect_settled();
}

TEST(Ledger, ReloadsAndPausesDisturbNobody) {
  auto& server = Postgres::shared();
  Pooler pooler(Bank::prepare(server));
  Bank bank(pooler.port(), {});
  for (int time = 0; time < 8; ++time) {
    pooler.options().settings["default_pool_size"] = std::to_string(1 + time % Bank::kPoolSize);
    pooler.options().database = time % 3 == 0 ? "application_name=other" : "";
    pooler.reload();
    pooler.signal(SIGHUP);
    for (const auto* command : {"PAUSE", "RESUME", "RECONNECT", "PAUSE test", "RESUME test"})
      pooler.console(command);
    bank.await_service();
  }
  bank.audit(server);
  EXPECT_EQ(bank.interruptions() + bank.disconnections(), 0);
  pooler.expect_settled();
}

TEST(Ledger, CancelsComeInAStorm) {
  auto& server = Postgres::shared();
  Pooler pooler(Bank::prepare(server));
  Bank bank(pooler.port(), {});
  bank.await_service();
  int sent = 0;
  await("cancels to land", [&] {
    for (int burst = 0; burst < 20; ++burst) bank.cancel(sent++);
    return sent >= 100 && bank.interruptions() >= 5;
  });
  bank.audit(server);
  pooler.expect_settled();
}

TEST(Ledger, ThePoolerIsOutOfDescriptors) {
  auto& server = Postgres::shared();
  Pooler pooler(Bank::prepare(server, {{"server_login_retry", "0.05"}}));
  Bank bank(pooler.port(), {});
  bank.await_service();
  rlimit plenty{};
  ASSERT_EQ(prlimit(pooler.process().pid(), RLIMIT_NOFILE, nullptr, &plenty), 0);
  const rlimit none{8, plenty.rlim_max};
  ASSERT_EQ(prlimit(pooler.process().pid(), RLIMIT_NOFILE, &none, nullptr), 0);
  const auto newcomer = Client::unstarted(pooler.port());
  bank.await_service();
  kill_backends(server);
  pooler.await_log("oo many open files");
  pooler.signal(SIGHUP);
  ASSERT_EQ(prlimit(pooler.process().pid(), RLIMIT_NOFILE, &plenty, nullptr), 0);
  bank.audit(server);
  pooler.expect_settled();
}

TEST(Ledger, TheLogsDiskIsFull) {
  auto& server = Postgres::shared();
  Pooler pooler(Bank::prepare(server, {{"logfile", "/dev/full"}, {"verbose", "1"}}));
  Bank bank(pooler.port(), {});
  for (int time = 0; time < 4; ++time) {
    bank.await_service();
    kill_backends(server);
    pooler.reload();
  }
  bank.audit(server);
  pooler.expect_settled();
}

TEST(Ledger, TheServersNameStopsResolving) {
  auto& server = Postgres::shared();
  Bank::prepare(server);
  Launch launch;
  const Strings wrapper = launch.seeing_hosts("127.0.0.1 db.test\n");
  if (wrapper.empty()) GTEST_SKIP() << "needs a mount namespace";
  launch.configure(fmt::format(
      "dns_max_ttl = 0.02\ndns_nxdomain_ttl = 0.02\nserver_login_retry = 0.05\nworkers = 4\n"
      "batch_reads = always\ndefault_pool_size = {}\n[databases]\ntest = host=db.test port={}",
      Bank::kPoolSize, server.port()));
  launch.start(launch.command({}, wrapper));
  Bank bank(launch.port.number(), {});
  bank.await_service();
  launch.set_hosts("");
  await("a lookup to fail", [&] {
    kill_backends(server, 1);
    return contains(launch.log(), "db.test\"");
  });
  launch.set_hosts("127.0.0.1 db.test\n");
  bank.audit(server);
}

}  // namespace
}  // namespace pgbraid::test
