// lastval() and currval(), which the pooler reads back and writes into the statement that asks.
#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

SCENARIO(Sequences, LastvalAndCurrvalAreTheClientsOwn) {
  given("CREATE TABLE t (i serial)");
  a.sql("INSERT INTO t DEFAULT VALUES");
  b.sql("SELECT lastval()").fails("55000");
  b.sql("SELECT currval('t_i_seq')").fails("55000");
  b.sql("INSERT INTO t DEFAULT VALUES");
  a.sql("SELECT lastval()").gives("1");
  b.extended("SELECT lastval()").gives("2");
  a.sql("SELECT currval('t_i_seq')").gives("1");
}

SCENARIO(Sequences, LastvalOutlivesARollback) {
  given("CREATE SEQUENCE s");
  a.sql("BEGIN; SELECT nextval('s'); ROLLBACK");
  b.sql("SELECT nextval('s')").gives("2");
  a.sql("SELECT lastval()").gives("1");
}

SCENARIO(Sequences, ExecuteGivesTheClientsOwnValue) {
  given("CREATE TABLE t (i serial); CREATE TABLE child (id serial, parent int8)");
  a.sql("PREPARE last AS SELECT lastval()");
  a.sql(
      "PREPARE add(int) AS INSERT INTO child (parent) VALUES (currval('t_i_seq') * $1) "
      "RETURNING parent");
  for (const char* drawn : {"1", "3"}) {
    a.sql("INSERT INTO t DEFAULT VALUES");
    b.sql("INSERT INTO t DEFAULT VALUES");
    a.sql("EXECUTE last").gives(drawn);
    a.extended("EXECUTE last").gives(drawn);
    a.sql("EXECUTE add(1)").gives(drawn);
  }
}

SCENARIO(Sequences, AStatementThatDrawsSeesOldValuesUntilItReplacesThem) {
  given("CREATE SEQUENCE s START 10; CREATE TABLE child (id serial, parent int8)");
  a.sql("SELECT nextval('s')");
  b.sql("SELECT nextval('s')");
  a.sql("INSERT INTO child (parent) VALUES (currval('s')) RETURNING *").gives("1|10");
  a.sql("BEGIN");
  a.sql("INSERT INTO child (parent) VALUES (currval('s')) RETURNING *").gives("2|10");
  a.extended("INSERT INTO child (parent) VALUES (currval('s')) RETURNING *").gives("3|10");
  a.sql("COMMIT");
  a.sql("SELECT lastval(), currval('s'), nextval('s') FROM generate_series(1, 2)")
      .gives("3|10|12,12|12|13");
  a.sql("SELECT nextval('s'), currval('s'), lastval()").gives("14|14|14");
  a.sql("SELECT nextval('s'); COMMIT; SELECT currval('s')").gives("15,15");
}

SCENARIO(Sequences, ADrawByDynamicSqlReplacesTheValue) {
  given(
      "CREATE SEQUENCE s; CREATE FUNCTION draw() RETURNS void LANGUAGE plpgsql AS "
      "$$BEGIN EXECUTE 'SELECT next' || 'val(''s'')'; END$$");
  for (int i = 0; i < 12; ++i) b.sql("SELECT count(*) >= 0 FROM pg_am");
  a.sql("SELECT nextval('s')");
  a.sql("SELECT lastval()").gives("1");
  a.sql("SELECT draw()");
  a.sql("SELECT lastval()").gives("2");
  a.sql("BEGIN; SELECT draw()");
  a.sql("SELECT lastval(); COMMIT").gives("3");
}

TEST(Sequences, ExecuteNeverGivesAnotherClientsValue) {
  Postgres::shared().setup("CREATE SEQUENCE s");
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  client.sql("PREPARE last AS SELECT lastval(); PREPARE current AS SELECT currval('s')");
  for (const char* execute : {"EXECUTE last", "EXECUTE current"}) {
    for (int round = 0; round < 5; ++round) {
      pooler.connect().sql("SELECT nextval('s')");
      EXPECT_EQ(client.query(execute).code(), "55000");
    }
  }
}

TEST(Sequences, HandOverKeepsCachedValues) {
  Postgres::shared().setup("CREATE SEQUENCE s CACHE 50");
  Pooler pooler(pool_of(1));
  std::string values;
  for (int i = 0; i < 3; ++i) {
    values += pooler.connect().sql("SET work_mem = '9MB'; SELECT nextval('s')");
  }
  EXPECT_EQ(values, "123");
}

SCENARIO(Sequences, SetvalChangesLastvalOnlyForTheSequenceLastDrawnFrom) {
  given("CREATE SEQUENCE s; CREATE SEQUENCE other START 10");
  a.sql("SELECT nextval('other')");
  a.sql("SELECT nextval('s')");
  a.sql("SELECT setval('s', 99)");
  a.sql("SELECT lastval(), currval('s'), currval('other')").gives("99|99|10");
  a.sql("SELECT setval('other', 50)");
  a.sql("SELECT lastval(), currval('other')").gives("99|50");
}

SCENARIO(Sequences, ACallMeansTheSameWhereverItStands) {
  given("CREATE SEQUENCE s START 42; CREATE PROCEDURE p(INOUT n int8) LANGUAGE sql AS 'SELECT n'");
  a.sql("SELECT nextval('s')");
  b.sql("SELECT nextval('s')");
  a.sql("SELECT * FROM lastval()").gives("42");
  a.sql("SELECT id FROM currval('s') AS id").gives("42");
  a.sql("SELECT lastval.lastval, ordinality FROM pg_catalog.lastval() WITH ORDINALITY")
      .gives("42|1");
  a.sql("SELECT * FROM ROWS FROM (lastval(), currval('s'))").gives("42|42");
  a.sql("SELECT currval(n || 's') FROM (VALUES ('')) v (n) GROUP BY n || 's'").gives("42");
  a.sql("WITH currval(n) AS (SELECT 1) SELECT n FROM currval").gives("1");
  a.sql("SELECT n FROM (SELECT 1) AS lastval(n)").gives("1");
  a.sql("BEGIN; SELECT lastval(); COMMIT").gives("42");
  a.extended("SELECT currval($1)", {"s"}).gives("42");
  a.sql("SELECT currval()").fails("42883");
  a.sql("SELECT lastval('s')").fails("42883");
}

SCENARIO(Sequences, AValueGoesWithItsSequence) {
  given("CREATE SEQUENCE s");
  a.sql("SELECT nextval('s')");
  a.sql("SELECT nextval('s')");
  b.sql("DROP SEQUENCE s");
  a.sql("SELECT lastval()").fails("55000");
}

SCENARIO(Sequences, AreReadBackUnderExitOnError) {
  given("CREATE TABLE t (i serial); CREATE SEQUENCE untouched");
  a.sql("SET exit_on_error = on");
  a.sql("INSERT INTO t DEFAULT VALUES");
  b.sql("INSERT INTO t DEFAULT VALUES");
  a.sql("SELECT lastval(), current_setting('exit_on_error')").gives("1|on");
}

TEST(Sequences, LastvalNeedsNoPlpgsql) {
  Postgres server;
  server.setup("CREATE TABLE t (i serial)");
  server.sql("REVOKE USAGE ON LANGUAGE plpgsql FROM PUBLIC");
  PoolerOptions options = pool_of(1);
  options.server_port = server.port();
  Pooler pooler(options);
  auto first = pooler.connect();
  auto second = pooler.connect();
  first.sql("INSERT INTO t DEFAULT VALUES");
  second.sql("INSERT INTO t DEFAULT VALUES");
  EXPECT_EQ(first.sql("SELECT lastval()"), "1");
  EXPECT_EQ(second.sql("SELECT lastval()"), "2");
}

TEST(Sequences, ReadingThemBackWaitsForNoMigration) {
  Postgres::shared().setup("CREATE TABLE t (i serial); CREATE TABLE unrelated (i serial)");
  Pooler pooler(pool_of(1));
  Client migration(Postgres::shared().port());
  migration.sql("BEGIN; TRUNCATE unrelated RESTART IDENTITY");
  auto client = pooler.connect();
  client.sql("INSERT INTO t DEFAULT VALUES");
  pooler.connect().sql("INSERT INTO t DEFAULT VALUES");
  EXPECT_EQ(client.sql("SELECT lastval(), currval('t_i_seq')"), "1|1");
}

TEST(Sequences, AValueThatCouldNotBeReadBackIsNotAnsweredWithAnOlderOne) {
  Postgres& server = Postgres::shared();
  server.setup("CREATE SEQUENCE s");
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  client.sql("SELECT nextval('s')");
  client.sql("BEGIN; SELECT nextval('s')");
  Client migration(server.port());
  migration.send(msg::query("BEGIN; ALTER SEQUENCE s MAXVALUE 100"));
  server.await_backends("wait_event_type = 'Lock'", 1);
  client.sql("COMMIT");
  EXPECT_EQ(client.sql("SELECT 1"), "1");
  migration.read_until();
  migration.sql("ROLLBACK");
  pooler.connect().sql("SELECT nextval('s')");
  const Reply reply = client.query("SELECT lastval()");
  EXPECT_TRUE(reply.code() == "55000" || reply.rows() == "2") << reply.text();
}

}  // namespace
}  // namespace pgbraid::test
