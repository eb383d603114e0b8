// Which hosts the monitor believes, when their histories differ or they withhold what it asks.
#include "routing_support.h"

namespace pgbraid::test {
namespace {

class HostHistory : public testing::Test {
 protected:
  static constexpr const char* kReadOwn = "SELECT n FROM t";

  HostHistory() {
    a_.setup("CREATE TABLE t AS SELECT 0 AS n; CREATE TABLE noise (n int)");
    b_ = a_.standby();
  }

  // The database `test` leads to these servers.
  static PoolerOptions over(const std::vector<const Postgres*>& servers, const std::string& keys) {
    std::vector<int> ports;
    ports.reserve(servers.size());
    for (const Postgres* server : servers) ports.push_back(server->port());
    return {.database = fmt::format("host={} port={} {}",
                                    fmt::join(Strings(ports.size(), "127.0.0.1"), ","),
                                    fmt::join(ports, ","), keys),
            .server_port = ports.front()};
  }
  static PoolerOptions following(const std::vector<const Postgres*>& servers) {
    return over(servers, "target_session_attrs=primary");
  }
  static PoolerOptions reading(const std::vector<const Postgres*>& servers,
                               const std::string& max_lag = "0") {
    return over(servers, "replica_reads=1 replica_max_lag=" + max_lag);
  }

  static bool writes_to(Client& client, const Postgres& server) {
    return client.sql("UPDATE t SET n = n + 1 RETURNING inet_server_port()") ==
           std::to_string(server.port());
  }
  static bool reads_from(Client& client, const Postgres& server) {
    return run_lines(client, "BEGIN READ ONLY\nTABLE t\nSELECT inet_server_port()\nCOMMIT") ==
           std::to_string(server.port());
  }
  static void await_reads_from(Client& client, const Postgres& server) {
    await("a read on the standby", [&] { return reads_from(client, server); });
  }
  static void await_host_log(const Pooler& pooler, const Postgres& server, std::string_view text) {
    pooler.await_log(fmt::format(":{} of test {}", server.port(), text));
  }
  static void await_catch_up(Postgres& standby, Postgres& primary) {
    standby.await_rows(fmt::format("SELECT pg_last_wal_replay_lsn() >= '{}'",
                                   primary.sql("SELECT pg_current_wal_flush_lsn()")),
                       "t");
  }
  // With no upstream server, the standby stays where it is.
  static void repoint(Postgres& standby, const Postgres* upstream) {
    standby.sql(
        fmt::format("ALTER SYSTEM SET primary_conninfo = '{}'",
                    upstream == nullptr
                        ? ""
                        : fmt::format("host=127.0.0.1 port={} user=postgres", upstream->port())));
    standby.sql("SELECT pg_reload_conf()");
    if (upstream == nullptr) standby.await_rows("SELECT count(*) FROM pg_stat_wal_receiver", "0");
  }
  static void end_monitor(Postgres& server) {
    server.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = "
        "'pgbraid'");
  }
  static void await_one_waiting(Pooler& pooler) {
    await("a client to wait",
          [&] { return pooler.console("SHOW CLIENTS").where("state", "waiting").size() == 1; });
  }
  void revoke(std::string_view name_pattern) {
    a_.sql(fmt::format(
        "DO $$DECLARE f regprocedure; BEGIN FOR f IN SELECT oid FROM pg_proc WHERE proname ~ '{}' "
        "LOOP EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', f); END LOOP; END$$",
        name_pattern));
    await_catch_up(*b_, a_);
  }

  Postgres a_{{.settings = "wal_writer_delay = 10s\nwal_retrieve_retry_interval = 50ms"}};
  std::unique_ptr<Postgres> b_;
};

TEST_F(HostHistory, AStandbyOfTheDeposedPrimaryServesNoReads) {
  const auto c = a_.standby();
  await_catch_up(*b_, a_);
  await_catch_up(*c, a_);
  b_->promote();
  Pooler pooler(reading({b_.get(), c.get()}));
  Client client = pooler.connect();
  await("the standby to be found out", [&] {
    const std::string written = client.sql("UPDATE t SET n = n + 1 RETURNING n");
    a_.sql("INSERT INTO noise SELECT generate_series(1, 5000)");
    EXPECT_EQ(client.sql(kReadOwn), written);
    return contains(pooler.log(), "does not replay the primary's WAL");
  });
  EXPECT_FALSE(reads_from(client, *c));
}

TEST_F(HostHistory, AStandbyThatIsRepointedAfterAFailoverServesReadsAgain) {
  const auto c = a_.standby();
  Pooler pooler(reading({&a_, b_.get(), c.get()}));
  Client client = pooler.connect();
  await("a read on either standby", [&] { return !reads_from(client, a_); });
  a_.stop();
  b_->promote();
  EXPECT_TRUE(writes_to(client, *b_));
  EXPECT_TRUE(reads_from(client, *b_));
  repoint(*c, b_.get());
  await_reads_from(client, *c);
  EXPECT_EQ(pooler.metric("pgbraid_failover_losses_total"), 0);
}

TEST_F(HostHistory, ACascadedStandbyServesReadsUntilItsUpstreamIsPromoted) {
  const auto c = a_.standby();
  await_catch_up(*b_, a_);
  repoint(*c, b_.get());
  b_->await_rows("SELECT state FROM pg_stat_replication", "streaming");
  Pooler pooler(reading({&a_, c.get()}));
  Client client = pooler.connect();
  await_reads_from(client, *c);
  b_->promote();
  b_->sql("INSERT INTO noise SELECT generate_series(1, 5000)");
  await_host_log(pooler, *c, "is not used");
  EXPECT_TRUE(writes_to(client, a_));
  EXPECT_TRUE(reads_from(client, a_));
}

TEST_F(HostHistory, AStandbyOfAnotherClusterServesNoReads) {
  // All the tests' clusters come from one initdb, so this one has the same system identifier.
  Postgres other;
  other.setup("CREATE TABLE t AS SELECT generate_series(1, 200000) AS n");
  const auto stranger = other.standby();
  Pooler pooler(reading({&a_, stranger.get()}));
  Client client = pooler.connect();
  await_host_log(pooler, *stranger, "is not used");
  EXPECT_TRUE(reads_from(client, a_));
}

TEST_F(HostHistory, ASiblingOfThePrimaryIsNotFollowed) {
  const auto c = a_.standby();
  Pooler pooler(following({&a_, b_.get(), c.get()}));
  Client client = pooler.connect();
  a_.stop();
  b_->promote();
  EXPECT_TRUE(writes_to(client, *b_));
  b_->stop();
  c->promote();
  await_host_log(pooler, *c, "is not used: it is on the same timeline");

  // A reload that replaces the monitor does not make it forget.
  pooler.options() = reading({&a_, b_.get(), c.get()});
  pooler.reload();
  client.send(msg::query(kReadOwn));
  await_one_waiting(pooler);
  c->stop();
  b_->start();
  EXPECT_EQ(client.read_until().rows(), "1");
}

TEST_F(HostHistory, AStandbyThatLacksWritesIsFollowedAndTheLossCounted) {
  repoint(*b_, nullptr);
  a_.sql("UPDATE t SET n = 100");
  Pooler pooler(following({&a_, b_.get()}));
  Client client = pooler.connect();
  a_.crash();
  b_->promote();
  EXPECT_EQ(client.sql(kReadOwn), "0");
  await_host_log(pooler, *b_, "has become the primary without the last");
  EXPECT_EQ(pooler.metric("pgbraid_failover_losses_total"), 1);
  EXPECT_GT(pooler.metric("pgbraid_failover_lost_wal_bytes_total"), 0);
}

TEST_F(HostHistory, FollowingNeedsNoFunctionButPgIsInRecovery) {
  revoke("wal|^pg_control|^txid_|^pg_logical");
  Pooler pooler(reading({&a_, b_.get()}));
  Client client = pooler.connect();
  for (int i = 0; i < 20; ++i) EXPECT_TRUE(reads_from(client, a_));
  a_.stop();
  b_->promote();
  EXPECT_TRUE(writes_to(client, *b_));
  const std::string log = pooler.log();
  const std::string complaint = fmt::format("{} of test does not tell its WAL", a_.port());
  EXPECT_PRED2(contains, log, complaint);
  EXPECT_EQ(log.find(complaint), log.rfind(complaint));
}

TEST_F(HostHistory, AStandbyThatCannotBeVerifiedServesNoReads) {
  revoke("^txid_current$");
  Pooler pooler(reading({&a_, b_.get()}));
  Client client = pooler.connect();
  await_host_log(pooler, a_, "does not let its standbys be verified");
  EXPECT_TRUE(writes_to(client, a_));
  EXPECT_TRUE(reads_from(client, a_));
}

TEST_F(HostHistory, UnflushedWalHoldsBackOnlyReadsThatNeedIt) {
  Pooler pooler(reading({&a_, b_.get()}, "0.3"));
  Client client = pooler.connect();
  await_reads_from(client, *b_);
  Client open(a_.port());
  open.sql("BEGIN; INSERT INTO noise VALUES (1)");
  // This server leaves an asynchronous commit unflushed for ten seconds.
  client.sql("SET synchronous_commit = off");
  const std::string written = client.sql("UPDATE t SET n = n + 1 RETURNING n");
  await("a read on the standby", [&] {
    open.sql("INSERT INTO noise VALUES (1)");
    EXPECT_EQ(client.sql(kReadOwn), written);
    return reads_from(client, *b_);
  });

  // Once the last flush is older than replica_max_lag, the standby is still in use.
  await("a read on the standby while WAL is unflushed", [&] {
    open.sql("INSERT INTO noise VALUES (1)");
    b_->await_rows("SELECT now() - pg_last_xact_replay_timestamp() > '0.5 s'", "t");
    return reads_from(client, *b_) &&
           a_.sql("SELECT pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn()") == "t";
  });
}

TEST_F(HostHistory, ADelayedStandbyServesOnlyWhatItHasApplied) {
  Pooler pooler(reading({&a_, b_.get()}));
  Client client = pooler.connect();
  await_reads_from(client, *b_);
  b_->sql("ALTER SYSTEM SET recovery_min_apply_delay = '1h'");
  b_->restart();
  const std::string written = client.sql("UPDATE t SET n = n + 1 RETURNING n");
  b_->await_rows(fmt::format("SELECT pg_last_wal_receive_lsn() >= '{}'",
                             a_.sql("SELECT pg_current_wal_flush_lsn()")),
                 "t");
  await("its return", [&] { return pooler.metric("pgbraid_host_down") == 0; });
  EXPECT_EQ(client.sql(kReadOwn), written);
  b_->sql("ALTER SYSTEM RESET recovery_min_apply_delay");
  b_->sql("SELECT pg_reload_conf()");
  await_reads_from(client, *b_);
}

TEST_F(HostHistory, TheMonitorIgnoresTheDefaultsOfItsRole) {
  a_.sql(
      "CREATE FUNCTION public.pg_is_in_recovery() RETURNS bool LANGUAGE sql AS 'SELECT true'; "
      "ALTER ROLE alice SET search_path = public, pg_catalog; "
      "ALTER ROLE alice SET default_transaction_isolation = serializable; "
      "ALTER ROLE alice SET default_transaction_read_only = on; "
      "ALTER ROLE alice SET exit_on_error = on");
  revoke("^pg_control");
  Pooler pooler(reading({&a_, b_.get()}));
  const Client first = pooler.connect({"alice"});
  Client client = pooler.connect();
  await_reads_from(client, *b_);
  for (Postgres* server : {&a_, b_.get()})
    EXPECT_EQ(server->backends("application_name = 'pgbraid' AND usename = 'alice'"), 1);
}

TEST_F(HostHistory, ARefusedMonitorIsNoDeadPrimaryAndHidesNoPromotion) {
  Pooler pooler(reading({&a_, b_.get()}));
  Client client = pooler.connect();
  await_reads_from(client, *b_);
  a_.sql("ALTER ROLE app NOLOGIN");
  await_catch_up(*b_, a_);
  for (Postgres* server : {&a_, b_.get()}) {
    end_monitor(*server);
    await_host_log(pooler, *server, "refuses the monitor as app");
  }
  EXPECT_TRUE(writes_to(client, a_));

  // The pool's backend on the standby is all that can tell of its promotion.
  a_.stop();
  b_->promote();
  pooler.await_log(fmt::format("the primary of test is 127.0.0.1:{}", b_->port()));
  EXPECT_TRUE(writes_to(client, *b_));
}

TEST_F(HostHistory, AFailoverIsFollowedUnderACapWithNoRoomForEveryMonitor) {
  Pooler pooler(over({&a_, b_.get()}, "target_session_attrs=primary max_db_connections=2"));
  Client client = pooler.connect();
  EXPECT_TRUE(writes_to(client, a_));
  a_.stop();
  b_->promote();
  EXPECT_TRUE(writes_to(client, *b_));
}

TEST_F(HostHistory, TheMonitorOutlivesTheRoleThatOpenedIt) {
  Pooler pooler(following({&a_, b_.get()}));
  pooler.connect({"alice"}).sql("SELECT 1");
  Client client = pooler.connect();
  a_.sql("DROP ROLE alice");
  await_catch_up(*b_, a_);
  for (Postgres* server : {&a_, b_.get()}) {
    end_monitor(*server);
    server->await_backends("application_name = 'pgbraid' AND usename = 'app'", 1);
  }
  a_.stop();
  b_->promote();
  EXPECT_TRUE(writes_to(client, *b_));
}

}  // namespace
}  // namespace pgbraid::test
