#pragma once

#include <array>
#include <csignal>

#include "routing_support.h"

namespace pgbraid::test::moves {

inline constexpr const char* kSchema = R"(
  CREATE TABLE here AS SELECT '{0}' AS name;
  CREATE TABLE plans (id int PRIMARY KEY); INSERT INTO plans VALUES (1);
  CREATE TABLE accounts (tenant_id bigint, id int, balance bigint, plan int DEFAULT 1 REFERENCES plans,
                         PRIMARY KEY (tenant_id, id));
  CREATE TABLE transfers (id bigint GENERATED ALWAYS AS IDENTITY (START {1} INCREMENT 3) PRIMARY KEY,
                          tenant_id bigint, teller int, number int) PARTITION BY HASH (id);
  CREATE TABLE transfers_0 PARTITION OF transfers FOR VALUES WITH (MODULUS 2, REMAINDER 0);
  CREATE TABLE transfers_1 PARTITION OF transfers FOR VALUES WITH (MODULUS 2, REMAINDER 1);
  CREATE TABLE audit (tenant_id bigint, what text);
  ALTER TABLE transfers_0 REPLICA IDENTITY FULL; ALTER TABLE transfers_1 REPLICA IDENTITY FULL;
  ALTER TABLE audit REPLICA IDENTITY FULL;
  ALTER TABLE audit ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
  CREATE POLICY everyone ON audit USING (true);
  CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO public.audit VALUES (coalesce(NEW.tenant_id, OLD.tenant_id), TG_OP); RETURN NULL; END $$;
  CREATE TRIGGER note AFTER INSERT OR DELETE ON transfers FOR EACH ROW EXECUTE FUNCTION note())";

// Tenants below 1000 live on s0, the home shard, and the others on s1.
inline constexpr const char* kByRange =
    "shards=s0,s1,s2:0 shard_by=range shard_bounds=1000 tenant_type=bigint";
inline constexpr const char* kByColumn = " tenant_from=app.tenant_id tenant_column=tenant_id";

// A `pgbraid move` that has suspended itself before a step.
class StoppedMove {
 public:
  StoppedMove(Strings command, const std::string& step) {
    command.insert(command.end(), {"--stop-at", step});
    process_ = std::make_unique<Process>(Command{command}, directory_ / "output");
    const std::string status = fmt::format("/proc/{}/stat", process_->pid());
    const bool stopped = wait_until(
        [&] { return contains(read_file(status), ") T ") || !process_->running(); }, 4 * kPatience);
    if (!stopped || !process_->running())
      throw std::runtime_error("the move did not reach " + step + ":\n" + output());
  }

  [[nodiscard]] std::string output() const { return read_file(directory_ / "output"); }
  void kill() { finish(SIGKILL); }
  // Returns the exit status.
  int finish(int signal = SIGCONT) {
    process_->signal(signal);
    return process_->wait(4 * kPatience).value_or(-1);
  }

 private:
  TempDir directory_;
  std::unique_ptr<Process> process_;
};

// Three shards on two servers: s1 and s2 are databases of the second.
class Moves : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    for (auto& server : servers) {
      server = std::make_unique<Postgres>(
          PostgresOptions{"wal_level = logical\nwal_retrieve_retry_interval = 20ms"});
    }
    servers[1]->sql("CREATE DATABASE third OWNER app");
  }
  static void TearDownTestSuite() { servers = {}; }
  void SetUp() override {
    if (servers[0]->major_version() < 15) GTEST_SKIP() << "row filters came with PostgreSQL 15";
    for (int shard = 0; shard < 3; ++shard) {
      on(shard,
         "DROP SCHEMA IF EXISTS pgbraid, public, acme CASCADE; CREATE SCHEMA public; "
         "GRANT ALL ON SCHEMA public TO PUBLIC; SET ROLE app;" +
             fmt::format(kSchema, fmt::format("s{}", shard), shard + 1));
    }
  }

  static Postgres& server_of(int shard) { return *servers.at(shard == 0 ? 0 : 1); }
  static Client direct(int shard, const std::string& user = "postgres") {
    return Client(server_of(shard).port(), {user, shard == 2 ? "third" : "test"});
  }
  static std::string on(int shard, const std::string& sql) { return direct(shard).sql(sql); }

  static PoolerOptions options(const std::string& keys = std::string(kByRange) + kByColumn) {
    return {.more = fmt::format("s0 = host=127.0.0.1 port={0} dbname=test\n"
                                "s1 = host=127.0.0.1 port={1} dbname=test\n"
                                "s2 = host=127.0.0.1 port={1} dbname=third\n"
                                "app = replication_user=postgres {2}\n",
                                servers[0]->port(), servers[1]->port(), keys),
            .server_port = servers[0]->port()};
  }
  // A loaded machine must not make the command give up its pauses, so they may be long.
  static Strings command(const Pooler& pooler, const std::string& tenant, int shard,
                         const std::string& option = "--max-pause=10000") {
    return {Pooler::program(),         "move", pooler.directory() / "pgbraid.ini", "app", tenant,
            fmt::format("s{}", shard), option};
  }
  static void add_tenant(int shard, int tenant) {
    on(shard,
       fmt::format("INSERT INTO accounts SELECT {}, id, 0 FROM generate_series(0, 1) id", tenant));
  }
  static std::string count_rows(int shard, int tenant) {
    return on(shard, fmt::format("SELECT (SELECT count(*) FROM accounts WHERE tenant_id = {0}) + "
                                 "(SELECT count(*) FROM transfers WHERE tenant_id = {0}) + "
                                 "(SELECT count(*) FROM audit WHERE tenant_id = {0})",
                                 tenant));
  }
  static std::string shard_serving(const Pooler& pooler, const std::string& tenant) {
    return pooler.connect(tenant_login(tenant)).sql("SELECT name FROM here");
  }
  // Spares a purge its wait for the poolers' leases.
  static void age_moves() {
    on(0, "UPDATE pgbraid.moves SET changed_at = now() - interval '1 min'");
  }
  static void expect_no_replication() {
    for (int shard = 0; shard < 3; ++shard) {
      EXPECT_EQ(on(shard,
                   "SELECT slot_name FROM pg_replication_slots UNION ALL SELECT pubname FROM "
                   "pg_publication UNION ALL SELECT subname FROM pg_subscription"),
                "");
    }
  }

  static inline std::array<std::unique_ptr<Postgres>, 2> servers;
};

}  // namespace pgbraid::test::moves
