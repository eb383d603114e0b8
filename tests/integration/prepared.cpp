// Prepared statements follow their client, in one namespace for SQL and the protocol.
#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

SCENARIO(Prepared, SameNameMeansEachClientsOwn) {
  a.prepare("s", "SELECT $1::int + 1");
  b.prepare("s", "SELECT $1::int + 100");
  a.run("s", {"1"}).gives("2");
  b.run("s", {"1"}).gives("101");
  a.send(msg::describe("s") + msg::sync()).answers("tTZ");
  c.run("s", {"1"}).fails("26000");
}

SCENARIO(Prepared, ParameterTypesTellStatementsApart) {
  a.send(msg::parse("s", "SELECT pg_typeof($1)", {23}) + msg::sync());
  b.send(msg::parse("s", "SELECT pg_typeof($1)", {25}) + msg::sync());
  a.run("s", {"1"}).gives("integer");
  b.run("s", {std::nullopt}).gives("text");
}

SCENARIO(Prepared, ChangedResultTypeFailsOnlyTheOldStatement) {
  given("CREATE TABLE t AS SELECT 1 AS i");
  a.prepare("s", "SELECT * FROM t");
  a.run("s").gives("1");
  c.sql("ALTER TABLE t ADD j int DEFAULT 2");
  b.prepare("s", "SELECT * FROM t");
  b.run("s").gives("1|2");
  a.run("s").fails("0A000");
  a.run("s").fails("0A000");
  b.run("s").gives("1|2");
  a.send(msg::close("s") + msg::parse("s", "SELECT * FROM t") + msg::run("s") + msg::sync())
      .gives("1|2");
}

SCENARIO(Prepared, MigrationFromElsewhereDoesNotSpoilANewParse) {
  given("CREATE TABLE t AS SELECT 'x'::varchar(5) AS v");
  a.prepare("s", "SELECT v FROM t");
  a.run("s");
  a.run("s");
  outside("ALTER TABLE t ALTER v TYPE varchar(9)");
  b.prepare("s", "SELECT v FROM t");
  b.run("s").gives("x");
  b.run("s").gives("x");
}

SCENARIO(Prepared, TenantsWhoseTablesDiffer) {
  given(
      "CREATE SCHEMA one; CREATE TABLE one.t AS SELECT 1 AS i;"
      "CREATE SCHEMA two; CREATE TABLE two.t AS SELECT 'x' AS c, 2 AS i");
  a.sql("SET search_path = one");
  b.sql("SET search_path = two");
  a.prepare("s", "SELECT * FROM t");
  b.prepare("s", "SELECT * FROM t");
  a.run("s").gives("1");
  b.run("s").gives("x|2");
  a.run("s").gives("1");
  a.sql("SET search_path = two");
  a.run("s").fails("0A000");
}

SCENARIO(Prepared, NewSearchPathResolvesNamesAgain) {
  given("CREATE SCHEMA one; CREATE TABLE one.t AS SELECT 1 AS i; CREATE TABLE t AS SELECT 0 AS i");
  a.prepare("s", "SELECT i FROM t");
  a.run("s").gives("0");
  a.sql("SET search_path = one");
  a.run("s").gives("1");
  b.prepare("s", "SELECT i FROM t");
  b.run("s").gives("0");
}

SCENARIO(Prepared, NewParseSeesATableThatShadowsTheOld) {
  given("CREATE SCHEMA app; CREATE TABLE public.t AS SELECT 1 AS i");
  a.prepare("s", "SELECT i FROM t");
  a.run("s");
  a.run("s").gives("1");
  outside("CREATE TABLE app.t AS SELECT 2 AS i; GRANT SELECT ON app.t TO app");
  b.prepare("s", "SELECT i FROM t");
  b.run("s").gives("2");
  b.run("s").gives("2");
}

SCENARIO(Prepared, NewParseInfersParameterTypesAgain) {
  given("CREATE TABLE t (i int)");
  a.prepare("s", "INSERT INTO t VALUES ($1)");
  a.run("s", {"1"});
  c.sql("ALTER TABLE t ALTER i TYPE text");
  b.send(msg::parse("s", "INSERT INTO t VALUES ($1)") + msg::describe("s") + msg::sync())
      .shows("t 25");
  b.run("s", {"word"});
}

SCENARIO(Prepared, RoleCannotBorrowAnothersSchemaAccess) {
  given("CREATE SCHEMA vault; CREATE TABLE vault.t AS SELECT 7; GRANT SELECT ON vault.t TO PUBLIC");
  a.prepare("s", "TABLE vault.t");
  a.run("s").gives("7");
  b.sql("SET ROLE alice");
  b.send(msg::parse("s", "TABLE vault.t") + msg::run("s") + msg::sync()).fails("42501");
}

SCENARIO(Prepared, LiteralsAreReadUnderEachClientsSettings) {
  const auto* text =
      "SELECT date_part('month', '01/02/2020'::date), "
      "date_part('epoch', '1970-01-02'::timestamptz), 1 = NULL";
  a.sql("SET DateStyle = DMY; SET TimeZone = 'Asia/Tokyo'; SET transform_null_equals = on");
  a.prepare("s", text);
  b.prepare("s", text);
  a.run("s").gives("2|54000|f");
  b.run("s").gives("1|86400|NULL");
  a.run("s").gives("2|54000|f");
}

SCENARIO(Prepared, NowIsNotFrozenByAnEarlierClient) {
  given("CREATE TABLE marks (at timestamptz)");
  const auto* text = "SELECT count(*) FROM marks WHERE at < 'now'::timestamptz";
  a.prepare("s", text);
  a.run("s");
  a.sql("INSERT INTO marks VALUES (now())");
  b.prepare("s", text);
  b.run("s").gives("1");
}

SCENARIO(Prepared, FalselyImmutableFunctionIsNotFoldedAcrossTenants) {
  given(R"(CREATE FUNCTION tenant() RETURNS text IMMUTABLE LANGUAGE plpgsql AS
           $$BEGIN RETURN current_setting('app.tenant'); END$$)");
  a.sql("SET app.tenant = 1");
  b.sql("SET app.tenant = 2");
  a.prepare("s", "SELECT tenant()");
  b.prepare("s", "SELECT tenant()");
  a.run("s").gives("1");
  b.run("s").gives("2");
  a.run("s").gives("1");
}

SCENARIO(Prepared, UnnamedStatementOutlivesSync) {
  a.send(msg::parse("", "SELECT $1::int + 1") + msg::describe("") + msg::sync());
  b.prepare("", "SELECT $1::int + 100");
  a.run("", {"1"}).gives("2");
  a.prepare("named", "DISCARD ALL");
  a.run("named");
  a.run("", {"2"}).gives("3");
  c.run("", {"1"}).fails("26000");
}

SCENARIO(Prepared, UnnamedStatementEndsAtAQueryAFailedParseOrAClose) {
  for (const auto& ending : {msg::query("SELECT 2"), msg::parse("", "SELEC") + msg::sync(),
                             msg::close("") + msg::sync()}) {
    a.prepare("", "SELECT 1");
    a.send(ending).may_fail();
    a.run("").fails("26000");
  }
}

SCENARIO(Prepared, UnnamedStatementOutlivesAProbe) {
  a.prepare("", "SELECT set_config('work_mem', $1, false)");
  a.run("", {"8MB"});
  a.run("", {"9MB"}).gives("9MB");
}

SCENARIO(Prepared, DeallocateFreesAProtocolStatement) {
  a.send(msg::parse("s1", "SELECT 1") + msg::run("s1") + msg::sync());
  a.sql("DEALLOCATE s1").shows("C DEALLOCATE");
  a.prepare("s1", "SELECT 2");
  a.run("s1").gives("2");
  a.extended("DEALLOCATE PREPARE \"s1\"");
  a.sql("DEALLOCATE s1").fails("26000");
}

SCENARIO(Prepared, DeallocateAllAndDiscardAllSpareOtherClients) {
  b.prepare("s", "SELECT 1");
  for (const auto* sweep : {"DEALLOCATE ALL", "DISCARD ALL"}) {
    a.prepare("s", "SELECT 1");
    b.run("s");
    a.sql(sweep);
    a.run("s").fails("26000");
    b.run("s").gives("1");
  }
}

SCENARIO(Prepared, NameInUseOrUnknownIsAnOrdinaryError) {
  a.prepare("s", "SELECT 1");
  a.prepare("s", "SELECT 2").fails("42P05").shows("Z I");
  a.run("s").gives("1");
  a.run("never").fails("26000");
  a.send(msg::describe("never") + msg::sync()).fails("26000");
  a.send(msg::close("never") + msg::sync()).answers("3Z");
}

SCENARIO(Prepared, NameErrorAbortsTheTransaction) {
  given("CREATE TABLE t (i int)");
  a.send(msg::extended("INSERT INTO t VALUES (1)") + msg::run("never") + msg::sync())
      .fails("26000");
  a.sql("BEGIN; INSERT INTO t VALUES (2)");
  a.run("never").fails("26000").shows("Z E");
  a.sql("SELECT 1").fails("25P02");
  a.sql("COMMIT").shows("C ROLLBACK");
  a.sql("TABLE t").gives("");
}

SCENARIO(Prepared, PreparedRollbackEndsAnAbortedTransaction) {
  a.prepare("undo", "ROLLBACK");
  a.prepare("s", "SELECT 1");
  a.sql("BEGIN; SELECT 1/0").fails("22012");
  a.run("s").fails("25P02");
  a.run("undo").shows("Z I");
  a.run("s").gives("1");
}

SCENARIO(Prepared, FailedParseIsForgotten) {
  a.prepare("s", "SELECT * FROM later").fails("42P01");
  a.run("s").fails("26000");
  a.sql("CREATE TABLE later AS SELECT 7");
  a.send(msg::parse("s", "SELECT * FROM later") + msg::run("s") + msg::sync()).gives("7");
}

SCENARIO(Prepared, StatementWhoseTableIsGoneFailsUntilItIsBack) {
  given("CREATE TABLE t AS SELECT 1 AS i");
  a.prepare("s", "TABLE t");
  b.sql("DROP TABLE t");
  a.run("s").fails("42P01");
  b.sql("CREATE TABLE t AS SELECT 2 AS i");
  a.run("s").gives("2");
}

SCENARIO(Prepared, ErrorKeepsEarlierParsesAndSkipsLaterOnes) {
  a.prepare("kept", "SELECT 1");
  a.send(msg::parse("early", "SELECT 2") + msg::extended("SELECT 1/0") +
         msg::parse("late", "SELECT 3") + msg::close("kept") + msg::sync())
      .fails("22012");
  a.run("kept").gives("1");
  a.run("early").gives("2");
  a.run("late").fails("26000");
}

SCENARIO(Prepared, SkippedParseIsUndoneBeforeThePipelineGoesOn) {
  a.send(msg::extended("SELECT 1/0") + msg::parse("s", "SELECT 1") + msg::sync() +
         msg::parse("s", "SELECT 2") + msg::run("s") + msg::sync())
      .fails("22012")
      .shows("D 2");
}

SCENARIO(Prepared, OnlySixtyThreeBytesOfANameCount) {
  const std::string stem(63, 'n');
  a.prepare(stem + "a", "SELECT 1");
  a.run(stem + "b").gives("1");
  a.prepare(stem + "c", "SELECT 2").fails("42P05").in_other_words();
}

SCENARIO(Prepared, WrongNumberOfParameters) {
  a.prepare("s", "SELECT $1::int");
  a.run("s").fails("08P01").in_other_words();
  a.run("s", {"x"}).fails("22P02");
  a.run("s", {"1"}).gives("1");
}

SCENARIO(Prepared, SqlPrepareFollowsAndSharesTheNamespace) {
  a.sql("BEGIN; PREPARE p (int) AS SELECT $1 + 1; SELECT 'tail'; ROLLBACK");
  b.sql("PREPARE p AS SELECT 'other'");
  a.sql("EXECUTE p (1)").gives("2");
  a.run("p", {"2"}).gives("3");
  a.prepare("p", "SELECT 1").fails("42P05");
  b.extended("EXECUTE p").gives("other");
  c.sql("EXECUTE p").fails("26000");
  a.prepare("q", "SELECT 9");
  a.sql("EXECUTE q").gives("9");
  a.sql("PREPARE q AS SELECT 1").fails("42P05");
  a.send(msg::close("p") + msg::sync());
  a.sql("EXECUTE p (1)").fails("26000");
}

SCENARIO(Prepared, ExecuteInsideOtherStatements) {
  a.sql("PREPARE p AS SELECT 7 AS i; EXECUTE p").gives("7");
  a.sql("EXPLAIN (COSTS OFF) EXECUTE p").gives("Result");
  a.sql("CREATE TABLE t AS EXECUTE p");
  a.sql("DEALLOCATE p; PREPARE p AS SELECT i + 1 FROM t");
  a.sql("EXECUTE p").gives("8");
}

SCENARIO(Prepared, ExecuteOfAStatementThatSets) {
  a.sql("PREPARE p (text) AS SELECT set_config('app.tenant', $1, false)");
  a.sql("EXECUTE p ('5')");
  a.sql("SHOW app.tenant").gives("5");
}

SCENARIO(Prepared, MoreStatementsThanABackendKeeps) {
  settings["max_prepared_statements"] = "2";
  std::string run_all;
  for (const std::string number : {"1", "2", "3", "4", "5"}) {
    a.prepare("s" + number, "SELECT " + number);
    run_all += msg::run("s" + number);
  }
  a.send(run_all + run_all + msg::sync()).gives("1,2,3,4,5,1,2,3,4,5");
  a.send(msg::extended("SELECT 1/0") + run_all + msg::sync()).fails("22012");
  a.send(run_all + msg::sync()).gives("1,2,3,4,5");
}

TEST(Prepared, KnownParseIsAnsweredWhileEveryBackendIsHeld) {
  Pooler pooler(pool_of(1));
  const auto prepare = msg::parse("s", "SELECT $1::int") + msg::sync();
  auto client = pooler.connect();
  pooler.connect().exchange(prepare);
  auto holder = hold_backend(pooler);
  EXPECT_EQ(client.exchange(prepare).types(), "1Z");
  holder.sql("COMMIT");
  EXPECT_EQ(client.exchange(msg::run("s", {"7"}) + msg::sync()).rows(), "7");
}

SCENARIO(Prepared, ExecutedByDynamicSql) {
  a.sql("PREPARE q AS SELECT 7");
  a.sql("DO $$DECLARE i int; BEGIN EXECUTE 'EXECUTE q' INTO i; RAISE NOTICE '%', i; END$$");
}

TEST(Prepared, ErrorOfAReparseKeepsItsPosition) {
  Postgres::shared().setup("CREATE TABLE t (i int)");
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  client.sql("PREPARE p AS SELECT * FROM t");
  pooler.connect().sql("DROP TABLE t");
  client.send(msg::query("EXECUTE p"));
  EXPECT_NE(client.read().body.find(std::string("\0P28\0", 5)), std::string::npos);
}

SCENARIO(Prepared, LiteralsKeepTheMeaningTheyHadAtTheParse) {
  a.sql("SET TimeZone = 'UTC'");
  a.prepare("s",
            "SELECT extract(epoch FROM '2020-01-01 00:00'::timestamptz)::int8, "
            "current_setting('TimeZone')");
  a.run("s").gives("1577836800|UTC");
  a.sql("SET TimeZone = 'Asia/Tokyo'");
  a.run("s").gives("1577836800|Asia/Tokyo");
}

TEST(Prepared, PreparingWithAFlushAloneHoldsNoBackend) {
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  client.send(msg::parse("s", "SELECT 2") + msg::describe("s") + msg::flush());
  client.read_until(wire::back::kRowDescription);
  EXPECT_EQ(pooler.connect().sql("SELECT 1"), "1");
  EXPECT_EQ(client.exchange(msg::bind("s") + msg::execute() + msg::sync()).rows(), "2");
}

}  // namespace
}  // namespace pgbraid::test
