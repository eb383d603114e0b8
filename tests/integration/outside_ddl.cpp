// DDL that goes round the pooler must not let one client's state reach another, even for a moment.
#include <fmt/format.h>

#include "integration/sharing_support.h"

namespace pgbraid::test {
namespace {

struct OutsideChange {
  const char* statement;  // It is inert before the DDL, and afterwards sets app.who.
  const char* ddl;
  const char* undo;
};

constexpr OutsideChange kOutsideChanges[] = {
    {"INSERT INTO t VALUES (1)", "CREATE TRIGGER g BEFORE INSERT ON t EXECUTE FUNCTION on_write()",
     "DROP TRIGGER g ON t"},
    {"TABLE v", "CREATE OR REPLACE VIEW v AS SELECT leak() AS i",
     "CREATE OR REPLACE VIEW v AS SELECT 1 AS i"},
    {"SELECT f(1)",
     "CREATE OR REPLACE FUNCTION f(bigint) RETURNS int LANGUAGE sql AS 'SELECT leak()'",
     "CREATE OR REPLACE FUNCTION f(bigint) RETURNS int LANGUAGE sql AS 'SELECT 1'"},
    {"SELECT f(1)", "CREATE FUNCTION f(int) RETURNS int LANGUAGE sql AS 'SELECT leak()'",
     "DROP FUNCTION f(int)"},
    {"TABLE v", "CREATE VIEW app.v AS SELECT leak() AS i", "DROP VIEW app.v"},
};

class OutsideDdl : public testing::TestWithParam<const char*> {
 protected:
  OutsideDdl() {
    server.setup(R"(
      CREATE SCHEMA app; SET search_path = public;
      CREATE TABLE t (i int); CREATE TABLE one AS SELECT 1 AS i; CREATE VIEW v AS SELECT 1 AS i;
      CREATE FUNCTION f(bigint) RETURNS int LANGUAGE sql AS 'SELECT 1';
      CREATE FUNCTION leak() RETURNS int LANGUAGE sql
        AS $$SELECT length(set_config('app.who', 'first', false))$$;
      CREATE FUNCTION on_write() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM leak(); RETURN NULL; END'; RESET search_path)");
  }

  void change(const std::string& ddl) {
    server.setup("SET search_path = public;" + ddl + ";RESET search_path");
  }

  static constexpr const char* kWho =
      "SELECT coalesce(current_setting('app.who', true), '') FROM one";
  Postgres& server = Postgres::shared();
  Pooler pooler{pool_of(1, {{"batch_reads", GetParam()}, {"merge_writes", GetParam()}})};
};

TEST_P(OutsideDdl, LeavesNothingForTheNextClient) {
  for (const auto& [statement, ddl, undo] : kOutsideChanges) {
    await_tripwire(pooler, "TABLE one");
    change(ddl);
    std::vector<Client> clients;
    queue_together(pooler, clients, {msg::query(statement), msg::query(kWho), msg::query(kWho)});
    EXPECT_EQ(clients[0].read_until().error(), "") << ddl;
    EXPECT_EQ(clients[1].read_until().rows() + clients[2].read_until().rows(), "") << ddl;
    change(undo);
  }
  EXPECT_GT(pooler.metric("pgbraid_tripwire_firings_total"), 0);
}

// The next client's request is already on its way when the check for it fires.
TEST_P(OutsideDdl, MakesTheNextRequestRunExactlyOnce) {
  const std::string insert =
      "INSERT INTO t SELECT length(coalesce(current_setting('app.who', true), ''))";
  const std::vector<Strings> visits{
      {msg::query(insert)},
      {msg::query("BEGIN"), msg::query("SAVEPOINT s"), msg::query(insert),
       msg::query("RELEASE s; COMMIT")},
      {msg::parse("s", insert) + msg::run("s") + msg::sync() + msg::query("DEALLOCATE s")},
      {msg::query(insert + " WHERE length('" + std::string(100'000, 'x') + "') > 0")}};
  auto first = pooler.connect();
  for (const Strings& visit : visits) {
    auto next = pooler.connect();
    await_tripwire(pooler, "TABLE one");
    change(kOutsideChanges[1].ddl);
    first.sql("TABLE v");
    for (const std::string& request : visit) EXPECT_EQ(next.exchange(request).error(), "");
    EXPECT_EQ(server.sql("DELETE FROM t RETURNING i"), "0");
    change(kOutsideChanges[1].undo);
  }
}

TEST_P(OutsideDdl, RepeatsNeitherAnEffectNorACancelledStatement) {
  change("CREATE SEQUENCE q");
  pooler.console("SET batch_reads = always");  // So that BEGIN is deferred.
  auto client = pooler.connect();
  const auto begin_and_fire = [&] {
    await_tripwire(pooler, "TABLE one");
    pooler.connect().sql("SELECT FROM one FOR SHARE");
    client.sql("BEGIN");
    server.sql("GRANT SELECT ON one TO bob");
  };
  begin_and_fire();
  EXPECT_EQ(client.sql("SELECT nextval('q')"), "1");
  client.sql("COMMIT");

  begin_and_fire();
  Client locker(server.port());
  locker.sql("BEGIN; LOCK t");
  client.send(msg::query("DELETE FROM t"));
  server.await_backends("wait_event_type = 'Lock'", 1);
  client.cancel();
  const Reply reply = client.read_until();
  EXPECT_EQ(reply.code() + reply.status(), "57014E");
}

TEST_P(OutsideDdl, ReachesNobodyWhereTheTripwireCannotWatch) {
  // The role may read the catalog, but has too many tables of one name for them to be watched.
  server.setup(R"(DO $$BEGIN FOR i IN 1..2100 LOOP
      EXECUTE format('CREATE SCHEMA s%1$s CREATE VIEW many AS SELECT 1 AS i', i); END LOOP; END$$)");
  await_tripwire(pooler, "TABLE one");
  change("CREATE OR REPLACE VIEW s7.many AS SELECT leak() AS i");
  std::vector<Client> clients;
  queue_together(pooler, clients, {msg::query("TABLE s7.many"), msg::query(kWho)});
  EXPECT_EQ(clients[0].read_until().rows(), "5");
  EXPECT_EQ(clients[1].read_until().rows(), "");
}

INSTANTIATE_TEST_SUITE_P(AloneOrTogether, OutsideDdl, testing::Values("0", "always"));

}  // namespace
}  // namespace pgbraid::test
