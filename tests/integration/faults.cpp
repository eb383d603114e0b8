// Bad bytes, slow peers and lost connections harm only the connection that they are on.
#include "harness/crowd.h"
#include "harness/harness.h"
#include "harness/relay.h"

namespace pgbraid::test {
namespace {

PoolerOptions one_backend_at(int server_port) {
  auto options = pool_of(1);
  options.server_port = server_port;
  return options;
}

TEST(Faults, BadFramesEndOnlyTheirClient) {
  Pooler pooler(pool_of(1, {{"max_packet_size", "100000"}}));
  const Crowd bystander(pooler.port(), 1, read_own_number);
  const Strings frames = {'Q' + msg::int32(3),
                          'Q' + msg::int32(-1),
                          'B' + msg::int32(200'000),
                          msg::frame('?', "x"),
                          msg::frame(0),
                          msg::frame('p', "secret"),
                          msg::startup({{"user", "app"}})};
  for (const auto* before : {"SELECT 1", "BEGIN; SELECT 1"}) {
    for (const auto& frame : frames) {
      auto client = pooler.connect();
      client.sql(before);
      client.send(frame);
      EXPECT_EQ(client.read_until().types(), "E$") << Message{'>', frame}.text();
    }
  }
  bystander.await_rounds(2);
}

TEST(Faults, AServerThatStaysDownIsLoggedOnce) {
  const Port closed;
  Pooler pooler(one_backend_at(closed.number()));
  auto client = Client::unstarted(pooler.port());
  client.send(msg::startup({{"user", "app"}, {"database", "test"}}));
  await("several attempts",
        [&] { return pooler.metric("pgbraid_server_connect_failures_total") >= 3; });
  const std::string log = pooler.log();
  const auto closing = log.find("closing because", log.find("server login failed"));
  ASSERT_NE(closing, std::string::npos);
  EXPECT_FALSE(contains(log.substr(closing), "S-0x"));
}

// PostgreSQL answers these with an ERROR; ending the connection is as good.
TEST(Faults, MalformedBodiesAreErrors) {
  Pooler pooler(pool_of(1));
  const Crowd bystander(pooler.port(), 1, read_own_number);
  for (const auto& whole :
       {msg::query("SELECT 1"), msg::parse("p", "SELECT $1", {23}), msg::bind("s", {"1"}),
        msg::describe("s"), msg::execute(), msg::close("s"), msg::function_call(2880, {"1"})}) {
    const auto body = whole.substr(wire::kHeaderSize);
    for (std::size_t size = 0; size < body.size(); ++size) {
      auto client = pooler.connect();
      client.exchange(msg::parse("s", "SELECT $1::int") + msg::sync());
      const auto reply = client.exchange(msg::frame(whole[0], body.substr(0, size)) + msg::sync());
      ASSERT_EQ(reply.code(), "08P01") << whole[0] << " cut to " << size << "\n" << reply.text();
    }
  }
  bystander.await_rounds(2);
}

TEST(Faults, BadBytesFromAServerCloseIt) {
  Relay relay(Postgres::shared().port());
  Pooler pooler(one_backend_at(relay.port()));
  for (const auto& bytes : {'D' + msg::int32(2), msg::frame('?', "x"), msg::frame('Z', "?"),
                            msg::frame('Z'), msg::frame('1'), msg::frame('R', msg::int32(0))}) {
    auto client = hold_backend(pooler);
    const auto backend = client.sql("SELECT pg_backend_pid()");
    relay.arm({.kind = Fault::Kind::kInject, .bytes = bytes});
    EXPECT_EQ(client.query("SELECT 1").types(), "E$") << Message{'<', bytes}.text();
    EXPECT_NE(pooler.connect().sql("SELECT pg_backend_pid()"), backend);
  }
}

TEST(Faults, ClientMayVanishAtAnyPointOfARequest) {
  auto& server = Postgres::shared();
  server.setup("CREATE TABLE t (i int)");
  Pooler pooler(pool_of(1));
  auto bystander = pooler.connect();
  const auto request = msg::query("BEGIN") + msg::extended("INSERT INTO t VALUES ($1)", {"1"}) +
                       msg::sync() + msg::query("COPY t FROM STDIN") + msg::copy_data("2\n");
  for (std::size_t size = 1; size <= request.size(); size += 7) {
    pooler.connect().send(request.substr(0, size));
    ASSERT_EQ(bystander.sql("SELECT count(*) FROM t"), "0") << size;
  }
  pooler.expect_settled();
}

TEST(Faults, RequestFollowedAtOnceByTerminateStillRuns) {
  Postgres::shared().setup("CREATE TABLE t (i int)");
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  client.send(msg::query("INSERT INTO t VALUES (1)") + msg::frame('X'));
  EXPECT_EQ(client.read_until('X').types(), "CZ$");
  EXPECT_EQ(Postgres::shared().sql("TABLE t"), "1");
}

TEST(Faults, WriteIsNeverRepeatedNorFalselyAcknowledged) {
  auto& server = Postgres::shared();
  server.setup("CREATE TABLE t (i int)");
  Relay relay(server.port());
  Pooler pooler(one_backend_at(relay.port()));
  int id = 0;
  for (const auto kind : {Fault::Kind::kReset, Fault::Kind::kHalfClose}) {
    for (const auto direction : {Fault::Direction::kToServer, Fault::Direction::kToClient}) {
      // Every byte of the request, and of the reply.
      for (std::size_t after = 0; after <= (direction == Fault::Direction::kToServer ? 32 : 22);
           ++after) {
        const auto value = std::to_string(++id);
        auto client = pooler.connect();
        client.sql("SELECT 1");
        relay.arm({kind, direction, after});
        const auto reply = client.query("INSERT INTO t VALUES (" + value + ")");
        relay.arm({});
        if (contains(reply.types(), "C")) server.await_rows("SELECT max(i) FROM t", value);
      }
    }
  }
  pooler.expect_settled();
  EXPECT_EQ(server.sql("SELECT count(*) - count(DISTINCT i) FROM t"), "0");
}

TEST(Faults, SilentServerIsGivenUpAtTheQueryTimeout) {
  Relay relay(Postgres::shared().port());
  auto options = one_backend_at(relay.port());
  options.settings.insert({{"query_timeout", "0.2"}, {"cancel_wait_timeout", "0.2"}});
  Pooler pooler(options);
  auto client = hold_backend(pooler);
  relay.arm({.kind = Fault::Kind::kBlackHole});
  EXPECT_PRED2(contains, client.query("SELECT 1").error(), "timeout");
  EXPECT_TRUE(wait_until([&] { return pooler.connect().query("SELECT 1").error().empty(); }));
}

TEST(Faults, KilledBackendEndsOnlyItsTransaction) {
  Pooler pooler(pool_of(1));
  auto idle = pooler.connect();
  idle.sql("SET work_mem = '9MB'");
  auto victim = hold_backend(pooler);
  Postgres::shared().wipe();
  EXPECT_EQ(victim.read_until().text(),
            "E FATAL 57P01 terminating connection due to administrator command\n$\n");
  EXPECT_EQ(idle.sql("SHOW work_mem"), "9MB");
}

TEST(Faults, IdleClientsKeepTheirStateThroughARestart) {
  Postgres server;
  Pooler pooler({.server_port = server.port()});
  auto idle = pooler.connect();
  idle.sql("SET app.tenant = 7; PREPARE p AS SELECT current_setting('app.tenant')");
  for (const auto end : {&Postgres::stop, &Postgres::crash}) {
    auto pinned = pooler.connect();
    auto listener = pooler.connect();
    pinned.sql("SELECT pg_advisory_lock(1)");
    listener.sql("LISTEN ch");
    (server.*end)();
    EXPECT_TRUE(pinned.read_until().closed());
    EXPECT_TRUE(listener.read_until().closed());
    idle.send(msg::query("EXECUTE p"));
    server.start();
    EXPECT_EQ(idle.read_until().rows(), "7");
  }
}

TEST(BackPressure, SlowReaderStallsItsBackend) {
  Pooler pooler(pool_of(2));
  auto slow = pooler.connect();
  slow.send(msg::query("SELECT generate_series(1, 100000), repeat('x', 100000)"));
  // Ten gigabytes: only a pooler that has stopped reading leaves the server at one spot.
  Postgres::shared().await_backends("wait_event = 'ClientWrite'", 1);
  auto bystander = pooler.connect();
  for (int round = 0; round < 50; ++round) read_own_number(bystander, 0, round);
  EXPECT_FALSE(slow.read_until('D', 100).closed());
  Postgres::shared().await_backends("wait_event = 'ClientWrite'", 1);
  slow.socket().reset();
  pooler.expect_settled();
}

TEST(BackPressure, EndlessPipelineIsNotSwallowed) {
  Pooler pooler(pool_of(1));
  std::string chunk;
  while (chunk.size() < 1'000'000) chunk += msg::query("SELECT '" + std::string(1000, 'x') + "'");
  const auto stalls = [&] {
    auto client = pooler.connect();
    for (int megabytes = 0; megabytes < 200; ++megabytes) {
      if (client.socket().send_until_blocked(chunk, Millis(100)) < chunk.size()) return true;
    }
    return false;
  };
  EXPECT_TRUE(stalls()) << "with a backend";
  const auto holder = hold_backend(pooler);
  EXPECT_TRUE(stalls()) << "in the queue";
}

TEST(Faults, ClientThatSaysGoodbyeAheadOfALargeReplyFreesItsBackend) {
  Pooler pooler(pool_of(1));
  pooler.connect().send(msg::query("SELECT repeat('x', 1000) FROM generate_series(1, 20000)") +
                        msg::frame(wire::front::kTerminate));
  EXPECT_EQ(pooler.connect().sql("SELECT 1"), "1");
}

}  // namespace
}  // namespace pgbraid::test
