#include <array>
#include <csignal>

#include "routing_support.h"

namespace pgbraid::test {
namespace {

class Replicas : public testing::Test {
 protected:
  static constexpr const char* kRead = "SELECT n FROM counter";
  static constexpr const char* kWrite = "UPDATE counter SET n = n + 1 RETURNING n";

  static void SetUpTestSuite() {
    primary = std::make_unique<Postgres>();
    primary->setup(
        "CREATE TABLE counter AS SELECT 0 AS n; CREATE UNLOGGED TABLE scratch AS SELECT 1 AS n; "
        "CREATE TABLE gate AS SELECT 1 AS n; CREATE SEQUENCE ids; CREATE FUNCTION bump() RETURNS "
        "int LANGUAGE sql AS 'UPDATE counter SET n = n + 1 RETURNING n'");
    replica = primary->standby();
  }
  static void TearDownTestSuite() {
    replica.reset();
    primary.reset();
  }
  void TearDown() override { replica->sql("SELECT pg_wal_replay_resume()"); }

  static PoolerOptions reading(const std::string& keys = "replica_max_lag=0") {
    PoolerOptions options =
        manual_options("sharding", "replica_reads", {primary->port(), replica->port()});
    options.more = replaced(options.more, "replica_reads=1", "replica_reads=1 " + keys);
    return options;
  }
  static Client join(const Pooler& pooler, const std::string& tenant) {
    return pooler.connect(tenant.empty() ? Login{"app", "ha"} : tenant_login(tenant, "ha"));
  }
  static double sent(const Pooler& pooler) { return pooler.metric("pgbraid_replica_reads_total"); }
  static bool on_replica(const Pooler& pooler, Client& client, const std::string& script = kRead) {
    const double before = sent(pooler);
    run_lines(client, script);
    return sent(pooler) > before;
  }
  static void await_replica(const Pooler& pooler, Client& client) {
    await("a read on the replica", [&] { return on_replica(pooler, client); });
  }
  // Leaves a read of `gate` blocked on the replica, by a lock that it replays.
  static void block_on_replica(Client& locker, Client& reader) {
    locker.sql("BEGIN; LOCK gate");
    primary->sql("SELECT pg_switch_wal()");
    replica->await_rows("SELECT count(*) FROM pg_locks WHERE relation = 'gate'::regclass", "1");
    reader.send(msg::query("SELECT n FROM gate"));
    replica->await_backends("wait_event_type = 'Lock'", 1);
  }

  static inline std::unique_ptr<Postgres> primary;
  static inline std::unique_ptr<Postgres> replica;
};

TEST_F(Replicas, ServeWhatAStandbyAccepts) {
  const std::pair<const char*, bool> cases[] = {
      {kRead, true},
      {"SET app.tenant_id = b\nSET work_mem = '5MB'\nSELECT n FROM counter", true},
      {"BEGIN READ ONLY\nSELECT n FROM counter\nSELECT pg_sleep(0)\nCOMMIT", true},
      {"BEGIN READ ONLY\nSET LOCAL app.tenant_id = c\nTABLE counter\nCOMMIT", true},
      {"BEGIN READ ONLY; TABLE counter; COMMIT", true},
      {"BEGIN\nTABLE counter\nCOMMIT", false},
      {"BEGIN\nSET TRANSACTION READ ONLY\nTABLE counter\nCOMMIT", true},
      {"BEGIN READ ONLY ISOLATION LEVEL SERIALIZABLE\nTABLE counter\nCOMMIT", false},
      {"BEGIN READ ONLY\nSET TRANSACTION ISOLATION LEVEL SERIALIZABLE\nTABLE counter\nEND", false},
      {"BEGIN READ ONLY\nTABLE scratch\nCOMMIT", false},
      {"SET default_transaction_isolation = serializable\nTABLE counter", false},
      {"TABLE scratch", false},
      {"SELECT n FROM counter FOR UPDATE", false},
      {"SELECT bump()", false},
      {"SELECT nextval('ids')", false},
      {"SELECT txid_current()", false},
      {"BEGIN READ ONLY; COMMIT; SELECT bump()", false},
  };
  Pooler pooler(reading("replica_max_lag=0 replica_consistency=eventual"));
  for (const auto& [script, expected] : cases) {
    Client client = join(pooler, "a");
    await_replica(pooler, client);
    EXPECT_EQ(on_replica(pooler, client, script), expected) << script;
  }
  EXPECT_EQ(pooler.metric("pgbraid_replica_retries_total"), 0);
}

TEST_F(Replicas, AReadSeesEveryAcknowledgedWriteOfItsTenant) {
  const std::string write = kWrite;
  const Strings ways = {
      write,
      "SELECT bump()",
      "BEGIN\n" + write + "\nCOMMIT",
      "BEGIN READ ONLY\nSET TRANSACTION READ WRITE\nSELECT bump()\nCOMMIT",
      "BEGIN READ ONLY; COMMIT; SELECT bump()",
      "SELECT pg_advisory_lock(1)\n" + write,
      "SET app.tenant_id = z\nBEGIN\nTABLE counter\nSET LOCAL app.tenant_id = @\n" + write +
          "\nEND",
      "SET app.tenant_id = ''\n" + write,  // Counts for everyone, so it comes last.
  };
  Pooler pooler(reading());
  Client bystander = join(pooler, "bystander");
  await_replica(pooler, bystander);
  replica->pause_replay();
  const std::string stale = replica->sql(kRead);
  for (std::size_t way = 0; way < ways.size(); ++way) {
    SCOPED_TRACE(ways[way]);
    // Naming a tenant, and reading in a transaction, are no writes.
    run_lines(bystander, "RESET ALL\nSET app.tenant_id = bystander\nBEGIN\nTABLE counter\nCOMMIT");
    EXPECT_EQ(bystander.sql(kRead), stale);
    const std::string tenant = fmt::format("t{}", way);
    Client writer = join(pooler, tenant);
    const std::string written = run_lines(writer, replaced(ways[way], "@", tenant));
    Client reader = join(pooler, tenant);
    EXPECT_EQ(reader.sql(kRead), written);
    EXPECT_EQ(run_lines(reader, "BEGIN READ ONLY\nTABLE counter\nCOMMIT"), written);
    EXPECT_EQ(join(pooler, "").sql(kRead), written);
  }
  EXPECT_NE(bystander.sql(kRead), stale);
  replica->sql("SELECT pg_wal_replay_resume()");
  await_replica(pooler, bystander);
}

TEST_F(Replicas, ATransactionCannotChangeToATenantThatItsReplicaLacks) {
  PoolerOptions options = reading();
  options.more += "[tenants]\nb = group=g\nc = group=g";
  options.settings["batch_reads"] = "0";  // With no backend, it would move to the primary.
  Pooler pooler(options);
  Client client = join(pooler, "a");
  await_replica(pooler, client);
  replica->pause_replay();
  const std::string written = join(pooler, "b").sql(kWrite);
  EXPECT_EQ(join(pooler, "c").sql(kRead), written);
  run_lines(client, "BEGIN READ ONLY\nTABLE counter\n" + set_tenant("b", "LOCAL"));
  EXPECT_EQ(client.query(kRead).code(), "40001");

  // Nor does a client that has become pinned there read on past a write.
  run_lines(client,
            "ROLLBACK\nBEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ\nTABLE counter\nSELECT "
            "setseed(0)\nCOMMIT");
  join(pooler, "a").sql(kWrite);
  EXPECT_EQ(client.query(kRead).code(), "40001");
}

TEST_F(Replicas, WritesCountThatBeganBeforeAReloadOrEndInAnotherSession) {
  PoolerOptions options = reading();
  options.more = replaced(options.more, "replica_reads=1", "target_session_attrs=primary");
  Pooler pooler(options);
  Client early = hold_backend(pooler, tenant_login("a", "ha"));
  pooler.options() = reading();
  pooler.reload();
  Client reader = join(pooler, "a");
  await_replica(pooler, reader);
  replica->pause_replay();
  std::string written = early.sql(std::string(kWrite) + "; COMMIT");
  EXPECT_EQ(reader.sql(kRead), written);

  written = early.sql(fmt::format("BEGIN; {}; PREPARE TRANSACTION 'x'", kWrite));
  replica->sql("SELECT pg_wal_replay_resume()");
  await_replica(pooler, reader);
  replica->pause_replay();
  join(pooler, "a").sql("COMMIT PREPARED 'x'");
  EXPECT_EQ(reader.sql(kRead), written);
}

TEST_F(Replicas, RowsCopiedDuringAPauseAreSeenAfterIt) {
  Pooler pooler(reading());
  Client client = join(pooler, "a");
  for (const std::string what : {" TENANT a", " ha", ""}) {
    await_replica(pooler, client);
    replica->pause_replay();
    pooler.console("PAUSE" + what);
    const std::string written = primary->sql(kWrite);
    pooler.console("RESUME" + what);
    EXPECT_EQ(client.sql(kRead), written) << what;
    replica->sql("SELECT pg_wal_replay_resume()");
  }
}

TEST_F(Replicas, RowsOfATenantThatTheDirectoryHasMovedAreSeen) {
  primary->setup(manual_block("sharding", "CREATE TABLE homes"));
  primary->sql("INSERT INTO homes VALUES ('a', 'test')");
  PoolerOptions options = reading();
  options.more +=
      "app = shards=test,ha tenant_from=app.tenant_id shard_by=directory directory_db=test "
      "directory_query='SELECT shard FROM homes WHERE tenant = $1'";
  Pooler pooler(options);
  Client client = pooler.connect(tenant_login("a"));
  Client bystander = join(pooler, "b");
  client.sql(kRead);
  await_replica(pooler, bystander);
  replica->pause_replay();
  const std::string written = primary->sql(kWrite);
  primary->sql("UPDATE homes SET shard = 'ha'");
  await("the move", [&] {
    EXPECT_EQ(client.sql(kRead), written);
    return tenant_figure(pooler, "a", "shard") == "ha";
  });
  EXPECT_EQ(client.sql(kRead), written);
}

TEST_F(Replicas, WritesCountAcrossAChangeOfGroup) {
  Pooler pooler(reading());
  Client client = join(pooler, "a");
  await_replica(pooler, client);
  replica->pause_replay();
  std::string written = client.sql(kWrite);
  pooler.options().more += "[tenants]\na = group=g";
  pooler.reload();
  EXPECT_EQ(client.sql(kRead), written);

  Client early = hold_backend(pooler, tenant_login("a", "ha"));
  pooler.options() = reading();
  pooler.reload();
  replica->sql("SELECT pg_wal_replay_resume()");
  await_replica(pooler, client);
  replica->pause_replay();
  written = early.sql(std::string(kWrite) + "; COMMIT");
  EXPECT_EQ(client.sql(kRead), written);
}

// `test` names the primary alone, and has no tenants.
TEST_F(Replicas, WritesCountThroughAnotherNameForTheSameRows) {
  for (const char* keys : {"", "pool_mode=session tenant_from=app.tenant_id"}) {
    PoolerOptions options = reading();
    options.database = keys;
    Pooler pooler(options);
    Client reader = join(pooler, "a");
    await_replica(pooler, reader);
    replica->pause_replay();
    const std::string written = pooler.connect(tenant_login("a", "test")).sql(kWrite);
    EXPECT_EQ(reader.sql(kRead), written) << keys;
    replica->sql("SELECT pg_wal_replay_resume()");
  }
}

TEST_F(Replicas, OtherLevelsOfConsistency) {
  for (const std::string level : {"database", "eventual"}) {
    Pooler pooler(reading("replica_max_lag=0 replica_consistency=" + level));
    Client reader = join(pooler, "a");
    await_replica(pooler, reader);
    replica->pause_replay();
    const std::string written = join(pooler, level == "database" ? "b" : "a").sql(kWrite);
    EXPECT_EQ(reader.sql(kRead) == written, level == "database");
    replica->sql("SELECT pg_wal_replay_resume()");
  }
}

TEST_F(Replicas, ReadsFollowWritesUnderLoad) {
  Pooler pooler(reading());
  const Crowd crowd(pooler.port(), 4,
                    [](Client& client, int number, int round) {
                      client.sql(set_tenant(fmt::format("t{}.{}", number, round)));
                      const int written = std::stoi(client.sql(kWrite));
                      for (int read = 0; read < 20; ++read) {
                        if (std::stoi(client.sql(kRead)) < written)
                          throw std::runtime_error("a read missed a write");
                      }
                    },
                    {"app", "ha"});
  Client reader = join(pooler, "reader");
  await_replica(pooler, reader);
  crowd.await_rounds(40);
}

TEST_F(Replicas, OneThatLagsIsDroppedAndTakenBack) {
  Pooler pooler(reading("replica_max_lag=0.3"));
  Client client = join(pooler, "a");
  await_replica(pooler, client);
  replica->pause_replay();
  const std::string written = primary->sql(kWrite);
  await("the replica to be dropped", [&] { return client.sql(kRead) == written; });
  EXPECT_GE(std::stol(pooler.console("SHOW SHARDS").where("role", "replica").at(0).at("lag")),
            300'000);
  replica->sql("SELECT pg_wal_replay_resume()");
  await_replica(pooler, client);
}

TEST_F(Replicas, AReadThatOneFailsIsRetriedOnThePrimary) {
  PoolerOptions options = reading();
  options.settings = {{"batch_reads", "0"}};
  Pooler pooler(options);
  Client client = join(pooler, "a");
  Client locker(primary->port());
  for (const bool dies : {false, true}) {
    await_replica(pooler, client);
    block_on_replica(locker, client);
    if (dies) {
      replica->crash();
    } else {
      replica->sql(
          "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event_type = 'Lock'");
    }
    locker.sql("COMMIT");
    const Reply reply = client.read_until();
    EXPECT_EQ(reply.types(), "TDCZ") << reply.text();
    if (!dies) replica->await_rows("TABLE gate", "1");
  }
  EXPECT_EQ(pooler.metric("pgbraid_replica_retries_total"), 2);
  EXPECT_EQ(client.sql(kRead), primary->sql(kRead));
  replica->start();
  await_replica(pooler, client);
}

TEST_F(Replicas, TwoShareTheReadsAndEitherMayStop) {
  const auto second = primary->standby();
  Pooler pooler(
      {.database = fmt::format("host=127.0.0.1,127.0.0.1,127.0.0.1 port={},{},{} "
                               "replica_reads=1 replica_max_lag=0 replica_consistency=eventual",
                               primary->port(), replica->port(), second->port()),
       .server_port = primary->port()});
  std::array readers{pooler.connect(), pooler.connect()};
  await("a transaction on each replica", [&] {
    for (Client& reader : readers) run_lines(reader, "BEGIN READ ONLY\nTABLE counter");
    const char* const open = "state = 'idle in transaction' AND query = 'TABLE counter'";
    const bool shared = replica->backends(open) == 1 && second->backends(open) == 1;
    for (Client& reader : readers) reader.sql("COMMIT");
    return shared;
  });

  const std::string count = primary->sql(kRead);
  for (Postgres* server : {replica.get(), second.get()}) server->await_rows(kRead, count);
  const Crowd crowd(pooler.port(), 4, [&](Client& client, int /*number*/, int /*round*/) {
    require_equal("the counter", client.sql(kRead), count);
  });
  const auto await_reads = [&] {
    const double before = sent(pooler);
    await("reads on a replica", [&] { return sent(pooler) >= before + 50; });
  };
  for (Postgres* server : {replica.get(), second.get()}) {
    await_reads();
    server->stop();
    EXPECT_NO_THROW({
      await("its loss to be seen", [&] { return pooler.metric("pgbraid_host_down") == 1; });
      await_reads();
    });
    server->start();
    await("its return", [&] { return pooler.metric("pgbraid_host_down") == 0; });
  }
}

TEST_F(Replicas, AReadThatHangsWithOneIsRetriedOnThePrimary) {
  Pooler pooler(reading());
  Client client = join(pooler, "a");
  await_replica(pooler, client);
  const Table backends =
      Libpq(conninfo(replica->port()))
          .table(
              "SELECT pid FROM pg_stat_activity WHERE usename = 'app' AND pid <> pg_backend_pid()");
  const auto signal_all = [&](int signal) {
    for (const auto& row : backends.rows) kill(std::stoi(row.at("pid")), signal);
  };
  signal_all(SIGSTOP);
  EXPECT_NO_THROW(EXPECT_EQ(client.sql(kRead), primary->sql(kRead)));
  signal_all(SIGCONT);
  await_replica(pooler, client);
}

TEST_F(Replicas, WhenTheyAreFullReportsWaitAndShortReadsUseThePrimary) {
  const std::string report = "SELECT count(*) FROM generate_series(1, 1000000)";
  Pooler pooler(reading("replica_max_lag=0 pool_size=1"));
  Client client = join(pooler, "a");
  Client holder = join(pooler, "a");
  await_replica(pooler, client);
  client.sql(report);
  await("the replica to be held",
        [&] { return on_replica(pooler, holder, "ROLLBACK\nBEGIN READ ONLY\nTABLE counter"); });
  EXPECT_FALSE(on_replica(pooler, client, "TABLE gate"));
  client.send(msg::query(report));
  await_tenant(pooler, "a", "waiting", 1);
  holder.sql("COMMIT");
  EXPECT_EQ(client.read_until().rows(), "1000000");
}

TEST_F(Replicas, AShardHasItsOwn) {
  PoolerOptions options = reading();
  options.more = replaced(options.more, "tenant_from=app.tenant_id", "") +
                 "app = shards=test,ha shard_by=range shard_bounds=m tenant_from=app.tenant_id";
  Pooler pooler(options);
  Client client = pooler.connect(tenant_login("x"));
  await_replica(pooler, client);
  replica->pause_replay();
  const std::string written = pooler.connect(tenant_login("y")).sql(kWrite);
  EXPECT_NE(client.sql(kRead), written);
  EXPECT_FALSE(on_replica(pooler, client, set_tenant("a") + "\nTABLE counter"));
  EXPECT_EQ(run_lines(client, set_tenant("y") + "\nTABLE counter"), written);
}

TEST_F(Replicas, OneThatRefusesALoginCostsTheClientNothing) {
  Pooler pooler(reading());
  Client client = join(pooler, "a");
  await_replica(pooler, client);
  const std::string hba = replica->directory() / "data/pg_hba.conf";
  const std::string rules = read_file(hba);
  write_file(hba, "host all alice all reject\n" + rules);
  replica->sql("SELECT pg_reload_conf()");
  await("the new rule",
        [&] { return !Libpq(conninfo(replica->port(), "user=alice")).connected(); });
  EXPECT_EQ(pooler.connect({"alice", "ha"}).sql("SELECT 1"), "1");
  EXPECT_GE(pooler.metric("pgbraid_server_connect_failures_total"), 1);
}

}  // namespace
}  // namespace pgbraid::test
