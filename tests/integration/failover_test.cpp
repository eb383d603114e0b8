#include <array>

#include "routing_support.h"

namespace pgbraid::test {
namespace {

class Failover : public testing::Test {
 protected:
  Failover() {
    old_.setup("CREATE TABLE t (n int)");
    new_ = old_.standby();
  }

  // The standby is listed first.
  PoolerOptions following() {
    return manual_options("sharding", "target_session_attrs", {new_->port(), old_.port()});
  }
  static std::string write(int n) {
    return fmt::format("INSERT INTO t VALUES ({}) RETURNING inet_server_port()", n);
  }
  static void await_waiting(Pooler& pooler, std::size_t clients) {
    await("clients to wait", [&] {
      return pooler.console("SHOW CLIENTS").where("state", "waiting").size() == clients;
    });
  }
  static std::string role_of(Pooler& pooler, const Postgres& server) {
    return pooler.console("SHOW SHARDS")
        .where("port", std::to_string(server.port()))
        .at(0)
        .at("role");
  }
  static std::string port_of(const Postgres& server) { return std::to_string(server.port()); }

  Postgres old_;
  std::unique_ptr<Postgres> new_;
  const Login ha_{"app", "ha"};
};

TEST_F(Failover, FollowsAPromotionAndReplaysNothing) {
  PoolerOptions options = following();
  options.settings = {{"default_pool_size", "2"}};
  Pooler pooler(options);
  Client idle = pooler.connect(ha_);
  Client queued = pooler.connect(ha_);
  Client pinned = pooler.connect(ha_);
  idle.sql("SET work_mem = '7MB'");
  EXPECT_EQ(idle.sql(write(1)), port_of(old_));
  EXPECT_EQ(role_of(pooler, old_) + role_of(pooler, *new_), "primaryreplica");
  pooler.console("PAUSE ha");
  pooler.console("RESUME ha");
  new_->await_rows("TABLE t", "1");
  pinned.sql("SELECT pg_advisory_lock(1)");
  Client in_flight = hold_backend(pooler, ha_);
  in_flight.sql(write(2));
  queued.send(msg::query(write(3)));
  await_waiting(pooler, 1);

  old_.crash();
  EXPECT_NE(in_flight.read_until(Message::kEnd).error(), "");
  EXPECT_NE(pinned.read_until(Message::kEnd).error(), "");
  new_->promote();
  EXPECT_EQ(queued.read_until().rows(), port_of(*new_));
  EXPECT_EQ(idle.sql(write(4)), port_of(*new_));
  EXPECT_EQ(idle.sql("SHOW work_mem"), "7MB");
  EXPECT_EQ(new_->sql("SELECT n FROM t ORDER BY n"), "1,3,4");
  EXPECT_TRUE(
      Libpq(conninfo(pooler.port(), "dbname=ha target_session_attrs=read-write")).connected());

  // The old primary comes back believing that it still is one, and then is the only one to answer.
  Client working = pooler.connect(ha_);
  working.sql("BEGIN; " + write(6));
  old_.start();
  pooler.await_log("more than one primary");
  working.sql("COMMIT");
  EXPECT_EQ(pooler.connect(ha_).sql(write(7)), port_of(*new_));
  new_->stop();
  await("the new primary to be missed", [&] { return role_of(pooler, *new_) == "unknown"; });
  idle.send(msg::query(write(5)));
  await_waiting(pooler, 1);
  EXPECT_EQ(old_.sql("TABLE t"), "1");
  old_.stop();
  await("the old one to be missed", [&] { return role_of(pooler, old_) == "unknown"; });
  new_->start();
  EXPECT_EQ(idle.read_until().rows(), port_of(*new_));
}

TEST_F(Failover, WritesToNeitherOfTwoPrimaries) {
  Pooler pooler(following());
  Client client = pooler.connect(ha_);
  Client pinned = pooler.connect(ha_);
  pinned.sql("SELECT pg_advisory_lock(1)");
  new_->promote();
  pooler.await_log("more than one primary");
  EXPECT_NE(pinned.read_until(Message::kEnd).error(), "");
  client.send(msg::query(write(1)));
  await_waiting(pooler, 1);
  EXPECT_EQ(old_.sql("TABLE t") + new_->sql("TABLE t"), "");
  old_.demote();
  EXPECT_EQ(client.read_until().rows(), port_of(*new_));
  EXPECT_EQ(pooler.connect(ha_).sql(write(2)), port_of(*new_));
}

TEST_F(Failover, WhoeverWaitsForAPrimaryIsCountedAndTheCauseNamed) {
  old_.stop();
  Pooler pooler(following());
  std::vector<Client> waiters;
  for (const Parameters& more :
       {Parameters{{"application_name", std::string(5000, 'n')}},
        Parameters{{"application_name", "copy"}, {"replication", "database"}}}) {
    Parameters startup{{"user", "postgres"}, {"database", "ha"}};
    startup.insert(more.begin(), more.end());
    waiters.emplace_back(Client::unstarted(pooler.port())).send(msg::startup(startup));
  }
  await("the cause", [&] {
    return contains(pooler.get("/status.json").body,
                    "2 clients are waiting for ha as postgres: no host is known to be the primary");
  });
  EXPECT_GT(pooler.metric("pgbouncer_pools_client_maxwait_seconds"), 0);
  EXPECT_EQ(pooler.metric("pgbraid_server_down"), 1);
  for (const std::string& name : {std::string(63, 'n'), std::string("copy")})
    EXPECT_EQ(pooler.console("SHOW CLIENTS").where("application_name", name).size(), 1U);

  new_->promote();
  for (Client& waiter : waiters) EXPECT_EQ(waiter.read_until().status(), 'I');
  EXPECT_EQ(pooler.metric("pgbraid_cl_waiting") + pooler.metric("pgbraid_server_down"), 0);
}

TEST_F(Failover, AReaderInBatchesLearnsOfADemotionToo) {
  Pooler pooler({.settings = {{"batch_reads", "always"}}, .server_port = old_.port()});
  Client reader = pooler.connect();
  old_.demote();
  Client newcomer = pooler.connect();
  await("a batch", [&] {
    newcomer.sql("TABLE t");
    return pooler.metric("pgbraid_batched_reads_total") > 0;
  });
  EXPECT_EQ(reader.query("TABLE t").code(), "57P01");
}

// Here drivers pick the host, and each pooler stands for one server.
TEST_F(Failover, APoolerInFrontOfOneHostReportsItsChangeOfRole) {
  Pooler before_old({.server_port = old_.port()});
  Pooler before_new({.server_port = new_->port()});
  const auto takes_writes = [](const Pooler& pooler) {
    return Libpq(conninfo(pooler.port(), "target_session_attrs=read-write")).connected();
  };
  Client idle = before_old.connect();
  idle.sql(write(1));
  EXPECT_TRUE(takes_writes(before_old));
  EXPECT_FALSE(takes_writes(before_new));
  old_.demote();
  new_->promote();
  EXPECT_TRUE(takes_writes(before_new));
  EXPECT_FALSE(takes_writes(before_old));
  const Reply reply = idle.query(write(2));
  EXPECT_EQ(reply.code(), "57P01");
  EXPECT_TRUE(reply.closed());
}

TEST_F(Failover, ABackendFromBeforeAPromotionIsNoSignOfADemotion) {
  const Pooler pooler({.server_port = new_->port()});
  Client early = hold_backend(pooler);
  for (Client& client : std::array{hold_backend(pooler), hold_backend(pooler)})
    client.sql("COMMIT");
  new_->promote();
  // The writer meets the two idle backends, a new one, and then the oldest.
  Client writer = pooler.connect();
  std::vector<Client> holders;
  while (holders.size() < 3) {
    EXPECT_EQ(writer.sql(write(1)), port_of(*new_));
    holders.push_back(hold_backend(pooler));
  }
  early.sql("COMMIT");
  EXPECT_EQ(writer.sql(write(2)), port_of(*new_));
}

}  // namespace
}  // namespace pgbraid::test
