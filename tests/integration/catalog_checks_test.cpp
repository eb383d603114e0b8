// How a running pooler keeps its catalog snapshot, and what that costs its clients.
#include <csignal>

#include "routing_support.h"

namespace pgbraid::test {
namespace {

// The values of one topic in the console's EXPLAIN, joined by commas.
std::string explained(Pooler& pooler, const std::string& sql, const std::string& topic = "class",
                      const std::string& database = "test") {
  Strings values;
  const Table table = pooler.console(fmt::format("EXPLAIN {} '{}'", database, sql));
  for (const Table::Row& row : table.where("topic", topic)) values.push_back(row.at("value"));
  return fmt::to_string(fmt::join(values, ", "));
}

// Checks run only while there is traffic, so this makes some.
void await_class(Pooler& pooler, Client& client, const std::string& sql, const std::string& wanted,
                 const std::string& database = "test") {
  await(sql + " to be " + wanted, [&] {
    client.sql("TABLE plain");
    return explained(pooler, sql, "class", database) == wanted;
  });
}

constexpr const char* kCheckedSchema = R"(
  CREATE TABLE plain (i int); CREATE TABLE t (i int); INSERT INTO t VALUES (1);
  CREATE FUNCTION dynamic() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN EXECUTE 'SELECT 1'; RETURN NEW; END $$;
  CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
  CREATE TRIGGER keep BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION keep())";
constexpr const char* kAttachDynamic =
    "CREATE TRIGGER g AFTER UPDATE ON t EXECUTE FUNCTION dynamic()";
constexpr const char* kCheckedUpdate = "UPDATE t SET i = 2";

TEST(CatalogChecks, AnOrdinaryTriggerCostsNoProbeAndNoScrub) {
  Postgres::shared().setup(kCheckedSchema);
  Pooler pooler(pool_of(1));
  Client a = pooler.connect();
  Client b = pooler.connect();
  await_class(pooler, a, kCheckedUpdate, "inert");
  await("updates that leave nothing to do", [&] {
    const auto work = [&] {
      return pooler.metric("pgbraid_probes_total") + pooler.metric("pgbraid_scrubs_total");
    };
    const double before = work();
    for (Client* client : {&a, &b, &a, &b}) client->sql(kCheckedUpdate);
    return work() == before;
  });
}

TEST(CatalogChecks, AFunctionsPlanDoesNotCarryOneClientsSettingToAnother) {
  Postgres::shared().setup(R"(CREATE TABLE plain (i int);
    CREATE FUNCTION tenant() RETURNS text IMMUTABLE LANGUAGE sql AS $$ SELECT current_setting('a.b') $$;
    CREATE FUNCTION mine() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN tenant(); END')");
  Pooler pooler(pool_of(1));
  Client a = pooler.connect();
  Client b = pooler.connect();
  a.sql("SET a.b = 'a'");
  b.sql("SET a.b = 'b'");
  await_class(pooler, a, "SELECT mine()", "inert");
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(a.sql("SELECT mine()"), "a");
    EXPECT_EQ(b.sql("SELECT mine()"), "b");
  }
}

TEST(CatalogChecks, ExplainShowsTheChainAndAReloadWaivesIt) {
  Postgres::shared().setup(kCheckedSchema);
  Postgres::shared().setup(kAttachDynamic);
  Pooler pooler;
  EXPECT_EQ(explained(pooler, kCheckedUpdate, "because"), "the catalog has not been read");
  Client client = pooler.connect();
  await_class(pooler, client, kCheckedUpdate, "opaque");
  EXPECT_EQ(explained(pooler, kCheckedUpdate, "because"),
            "relation t, trigger g, function dynamic, EXECUTE 'SELECT 1'");
  EXPECT_NE(console_refusal(pooler, "EXPLAIN absent 'SELECT 1'"), "");

  pooler.options().settings["harmless_functions"] = "other.*, public.dynamic";
  pooler.reload();
  await_class(pooler, client, kCheckedUpdate, "inert");
  EXPECT_EQ(explained(pooler, kCheckedUpdate, "writes"), "t, ...");

  client.sql("CREATE DOMAIN d AS text CHECK (set_config('a.b', VALUE, false) <> '')");
  await_class(pooler, client, "TABLE plain", "opaque");
  pooler.await_log("any statement > type d > constraint d_check calls set_config");
}

TEST(CatalogChecks, DdlVoidsOnlyWhatDependsOnIt) {
  Postgres& server = Postgres::shared();
  server.setup(kCheckedSchema);
  Pooler pooler;
  Client client = pooler.connect();
  await_class(pooler, client, kCheckedUpdate, "inert");
  // No check can end while this catalog is locked.
  Client blocker(server.port(), {"postgres"});
  blocker.sql("BEGIN; LOCK pg_sequence");

  client.sql("BEGIN; CREATE TEMP TABLE x (); DROP TABLE x; COMMIT");
  client.sql("CREATE TABLE IF NOT EXISTS t (i int)");
  client.sql("DROP TRIGGER IF EXISTS absent ON t");
  EXPECT_EQ(explained(pooler, kCheckedUpdate), "inert");
  client.sql(R"(CREATE OR REPLACE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN EXECUTE 'SELECT 1'; RETURN NEW; END $$)");
  EXPECT_EQ(explained(pooler, kCheckedUpdate), "unknown");
  EXPECT_EQ(explained(pooler, "TABLE t"), "inert");
  client.sql("DROP TABLE IF EXISTS pg_temp.absent; CREATE POLICY p ON t USING (true)");
  EXPECT_EQ(explained(pooler, "TABLE t"), "unknown");
  client.sql("BEGIN; ALTER TABLE plain ADD CHECK (i > 0)");
  client.sql("DROP TABLE IF EXISTS pg_temp.absent; COMMIT");
  EXPECT_EQ(explained(pooler, "TABLE plain"), "unknown");
  blocker.sql("COMMIT");
  await_class(pooler, client, kCheckedUpdate, "opaque");
}

TEST(CatalogChecks, DdlThatAttachesNoCodeLeavesRequestsBatchedAndRight) {
  Postgres& server = Postgres::shared();
  server.setup(kCheckedSchema);
  Pooler pooler(pool_of(2, {{"batch_reads", "always"}, {"merge_writes", "always"}}));
  Client client = pooler.connect();
  Client direct(server.port());
  await_class(pooler, client, kCheckedUpdate, "inert");
  // No check can end while this catalog is locked.
  Client blocker(server.port(), {"postgres"});
  blocker.sql("BEGIN; LOCK pg_sequence");

  const std::string requests[] = {
      msg::query("SELECT * FROM t WHERE i > 0"),
      msg::extended("SELECT * FROM t WHERE i > $1", {"0"}) + msg::sync(),
      msg::query("UPDATE t SET i = 2 RETURNING *"),
      msg::parse("s", "TABLE t") + msg::describe("s") + msg::sync(),
      msg::run("s") + msg::close("s") + msg::sync()};
  for (const char* step : {"ADD j int NOT NULL DEFAULT 7", "ALTER j DROP DEFAULT, ADD k text"}) {
    client.sql(std::string("ALTER TABLE t ") + step);
    EXPECT_EQ(explained(pooler, kCheckedUpdate), "inert") << step;
    for (int round = 0; round < 3; ++round) {
      for (const std::string& request : requests)
        EXPECT_EQ(client.exchange(request).text(), direct.exchange(request).text()) << step;
    }
  }
  EXPECT_GT(pooler.metric("pgbraid_batched_reads_total"), 0);
}

TEST(CatalogChecks, RunOnThePrimaryThoughAllReadsGoToALaggingReplica) {
  Postgres primary;
  primary.setup(kCheckedSchema);
  const auto replica = primary.standby();
  Pooler pooler(manual_options("sharding", "replica_reads", {primary.port(), replica->port()}));
  Client reader = pooler.connect({"app", "ha"});
  await_class(pooler, reader, kCheckedUpdate, "inert", "ha");
  replica->sql("SELECT pg_wal_replay_pause()");
  primary.setup(kAttachDynamic);
  await_class(pooler, reader, kCheckedUpdate, "opaque", "ha");
  EXPECT_EQ(replica->sql("SELECT count(*) FROM pg_trigger WHERE tgname = 'g'"), "0");
}

}  // namespace
}  // namespace pgbraid::test
