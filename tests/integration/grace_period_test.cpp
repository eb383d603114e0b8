// A shutdown that closes clients between transactions, and the metrics port in a rolling restart.
#include "manual_support.h"
#include "process_support.h"

namespace pgbraid::test::grace_period {
namespace {

constexpr const char* kAdminShutdown = "57P01";

TEST(GracePeriod, ClosesEachKindOfClientBetweenTransactions) {
  Postgres::shared().setup("CREATE TABLE rows (n int)");
  Launch launch;
  launch.configure(replaced(manual_block("operations", "shutdown_grace_period"), "30", "2") +
                   "[databases]\n" + alias_of_test("sessions", "pool_mode=session"));
  Process& process = launch.start();
  const Login in_session_mode{.database = "sessions"};
  std::vector<Client> idle;
  for (int i = 0; i < 4; ++i) {
    idle.emplace_back(launch.port.number(), i == 0 ? in_session_mode : Login{}).sql("SELECT 1");
  }
  Client pinned = launch.connect();
  pinned.sql("SELECT pg_advisory_lock(1)");
  Client writers[] = {launch.connect(), Client(launch.port.number(), in_session_mode)};
  for (Client& writer : writers) writer.sql("BEGIN; INSERT INTO rows VALUES (1)");
  Client busy = launch.connect();

  process.signal(SIGTERM);
  await("the shutdown", [&] { return contains(launch.log(), "shutting down"); });
  EXPECT_FALSE(Socket::connect(launch.port.number()).open());
  for (Client& writer : writers) EXPECT_EQ(writer.query("COMMIT").code(), "");
  int written = 2;
  std::string code;
  while ((code = busy.query("INSERT INTO rows VALUES (1)").code()).empty()) ++written;
  EXPECT_EQ(code, kAdminShutdown);
  for (Client& client : idle) EXPECT_EQ(client.read_until().code(), kAdminShutdown);
  for (Client& writer : writers) EXPECT_EQ(writer.read_until().code(), kAdminShutdown);
  EXPECT_EQ(pinned.read_until().code(), kAdminShutdown);
  EXPECT_EQ(process.wait(), 0);
  EXPECT_FALSE(contains(launch.log(), "pooler error"));
  // The request that got the error has not run, and every other has.
  EXPECT_EQ(Postgres::shared().sql("SELECT count(*) FROM rows"), std::to_string(written));
}

TEST(GracePeriod, AnOpenTransactionAndAnUnreadReplyAreServedUntilItsEnd) {
  Pooler pooler({.settings = {{"shutdown_grace_period", "0.5"}, {"tcp_socket_buffer", "4096"}}});
  Client holder = hold_backend(pooler);
  Client slow_reader = pooler.connect();
  slow_reader.send(msg::query("SELECT repeat('x', 240000)"));
  ASSERT_TRUE(slow_reader.socket().readable(kPatience));
  pooler.console("SHUTDOWN WAIT_FOR_CLIENTS");
  EXPECT_EQ(pooler.process().wait(), 0);
  EXPECT_PRED2(contains, pooler.log(), "shutdown_grace_period is over, with 2 clients left");
}

TEST(RollingRestart, TheMetricsPortSpeaksForTheOldProcessOnlyUntilThereIsANewOne) {
  const Port port;
  const Port metrics;
  Launch before;
  Launch after;
  for (const Launch* launch : {&before, &after}) {
    launch->configure(fmt::format("so_reuseport = 1\nlisten_port = {}\nmetrics_port = {}",
                                  port.number(), metrics.number()));
  }
  Process& old = before.start();
  Client lingering(port.number());
  old.signal(SIGTERM);
  await("the shutdown", [&] { return contains(before.log(), "shutting down"); });
  EXPECT_EQ(http_get(metrics.number(), "/readyz").status, 503);

  after.start();
  await("the port to change hands", [&] { return contains(after.log(), "serving metrics"); });
  EXPECT_EQ(http_get(metrics.number(), "/readyz").status, 200);
  EXPECT_PRED2(contains, http_get(metrics.number(), "/metrics").body, "\npgbraid_draining 0");
  EXPECT_EQ(lingering.sql("SELECT 1"), "1");
  lingering.socket().close();
  EXPECT_EQ(old.wait(), 0);
}

}  // namespace
}  // namespace pgbraid::test::grace_period
