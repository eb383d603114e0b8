// Several processes that serve as one: cancel forwarding and rolling restarts.
#include "harness/crowd.h"
#include "process_support.h"

namespace pgbraid::test {
namespace {

void expect_cancel_through(int port, Client& client) {
  client.send(msg::query("SELECT pg_sleep(60)"));
  Postgres::shared().await_backends("wait_event = 'PgSleep'", 1);
  send_cancel(port, client.key());
  EXPECT_EQ(client.read_until().code(), "57014");
}

PoolerOptions peer_options(int id, int peer, int peer_port, std::string_view more = {}) {
  return {.settings = {{"peer_id", std::to_string(id)}},
          .more = fmt::format("[peers]\n{} = host=127.0.0.1 port={} {}", peer, peer_port, more)};
}

TEST(Peers, ACancelFindsItsProcessThroughOthers) {
  const Pooler owner({.settings = {{"peer_id", "16383"}}});
  const Pooler near(peer_options(2, 16383, owner.port()));
  const Pooler far(peer_options(3, 16383, near.port()));
  for (const auto protocol : {wire::kProtocol30, wire::kProtocol32}) {
    auto client = owner.connect({.protocol = protocol});
    for (const Pooler* entry : {&owner, &near, &far}) expect_cancel_through(entry->port(), client);
  }
}

TEST(Peers, ACancelThatGoesInACircleIsDropped) {
  const Pooler owner({.settings = {{"peer_id", "1"}}});
  Pooler confused({.settings = {{"peer_id", "2"}}});
  confused.options().more = peer_options(2, 1, confused.port()).more;
  confused.reload();
  send_cancel(confused.port(), owner.connect().key());
  confused.await_log("dropped a cancel request for peer 1");
}

TEST(Peers, ASilentPeerHoldsNoMoreThanItsPoolSizeUntilTheTimeout) {
  const Pooler owner({.settings = {{"peer_id", "1"}}});
  const std::string key = owner.connect().key();
  Port silent;
  silent.listen();
  Pooler pooler(peer_options(2, 1, silent.number(), "pool_size=1"));
  Socket first = Socket::connect(pooler.port());
  first.send(msg::frame(0, msg::int32(wire::kCancelRequestCode) + key).substr(1));
  Socket held = silent.accept();
  send_cancel(pooler.port(), key);
  pooler.await_log("pool_size of 1");
  held.close();
  first.receive_rest();

  pooler.console("SET cancel_wait_timeout = 0.05");
  send_cancel(pooler.port(), key);
  pooler.await_log("could not pass a cancel request to peer 1");
}

TEST(RollingRestart, CostsNoClientAnErrorAndKeepsCancelsWorking) {
  const Port port;
  const Port metrics;
  Launch before;
  Launch after;
  int id = 0;
  for (const Launch* launch : {&before, &after}) {
    launch->configure(fmt::format(
        "so_reuseport = 1\nlisten_port = {0}\nmetrics_port = {1}\npeer_id = {2}\n[peers]\n"
        "1 = host={3} port={0}\n2 = host={4} port={0}",
        port.number(), metrics.number(), ++id, before.directory.path(), after.directory.path()));
  }
  Process& old = before.start();
  {
    Client lingering(port.number());
    const Crowd crowd(port.number(), 4, read_own_number);
    after.start();
    old.signal(SIGTERM);
    await("the old listener to close", [&] { return contains(before.log(), "shutting down"); });
    crowd.await_rounds(100);
    for (int i = 0; i < 10; ++i) EXPECT_EQ(Client(port.number()).sql("SELECT 1"), "1");
    expect_cancel_through(port.number(), lingering);
  }
  EXPECT_EQ(old.wait(), 0);
  await("the metrics port to be taken over",
        [&] { return Socket::connect(metrics.number()).open(); });
  EXPECT_EQ(http_get(metrics.number(), "/readyz").status, 200);
}

}  // namespace
}  // namespace pgbraid::test
