// A prepared statement means the same on every backend: its types, its literals and its plan.
#include "harness/harness.h"
#include "harness/scenario.h"

namespace pgbraid::test {
namespace {

SCENARIO(Meaning, DeclaredUserTypesAreKept) {
  given(
      "CREATE TYPE level AS ENUM ('low', 'high'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);"
      "CREATE TABLE t (n int)");
  a.sql("PREPARE lower(level) AS SELECT $1 < 'high'");
  a.sql("PREPARE store(positive) AS INSERT INTO t VALUES ($1)");
  b.sql("TABLE t");
  a.sql("EXECUTE lower('low')").gives("t");
  a.sql("EXECUTE store(-5)").fails("23514");
  a.run("store", {"-5"}).fails("23514");
}

SCENARIO(Meaning, InferredUserTypesOutliveAMigration) {
  given("CREATE DOMAIN cents AS int; CREATE TABLE t (amount cents)");
  const std::string insert = "INSERT INTO t VALUES ($1)";
  a.send(msg::parse("s", insert) + msg::describe("s") + msg::sync());
  c.send(msg::parse("", insert) + msg::describe("") + msg::sync());
  b.sql("ALTER TABLE t ALTER amount TYPE real");
  b.prepare("s", insert);
  a.send(msg::bind("s", {msg::int32(42)}, "", 1) + msg::execute() + msg::sync());
  c.send(msg::bind("", {msg::int32(43)}, "", 1) + msg::execute() + msg::sync());
  b.run("s", {"0.5"});
  b.sql("SELECT amount FROM t ORDER BY 1").gives("0.5,42,43");
}

SCENARIO(Meaning, AResultThatChangesToAnotherUserTypeIsRefused) {
  given("CREATE TYPE one AS ENUM ('x'); CREATE TYPE two AS (n int); CREATE TABLE t (v one)");
  a.send(msg::parse("s", "SELECT v FROM t") + msg::describe("s") + msg::sync());
  b.sql("ALTER TABLE t ALTER v TYPE two USING NULL");
  b.prepare("s", "SELECT v FROM t");
  a.run("s").fails("0A000");
}

SCENARIO(Meaning, FloatDigitsFoldedIntoAPlanAreNotShared) {
  a.sql("SET extra_float_digits = -12");
  b.prepare("s", "SELECT pi()::text");
  a.prepare("s", "SELECT pi()::text");
  a.run("s").gives("3.14");
  b.run("s").gives("3.141592653589793");
}

SCENARIO(Meaning, AnySettingThatAnImmutableFunctionFoldsIsNotShared) {
  given(
      "CREATE FUNCTION who() RETURNS text IMMUTABLE LANGUAGE sql AS "
      "$$SELECT current_setting('application_name')$$");
  a.sql("SET application_name = first");
  b.sql("SET application_name = second");
  b.prepare("s", "SELECT who()");
  a.prepare("s", "SELECT who()");
  a.run("s").gives("first");
  b.run("s").gives("second");
}

constexpr const char* kHiddenAssignment =
    R"(SELECT 'it\'s', set_config($$app.secret$$, $$mine$$, false), 'it\'s')";
constexpr const char* kShowSecret = "SELECT coalesce(current_setting('app.secret', true), '')";

TEST(Meaning, ATextIsReadUnderTheSettingsThatItsPipelineHasMade) {
  using namespace msg;
  const std::string hidden = extended(kHiddenAssignment);
  const std::string set = "SET standard_conforming_strings = off";
  const std::string in_block = query("BEGIN; SET LOCAL standard_conforming_strings = off") +
                               hidden + msg::sync() + query("COMMIT");
  for (const std::string& pipeline :
       {extended(set) + hidden + msg::sync(),
        extended("SELECT set_config($1, $2, false)", {"Standard_Conforming_Strings", "off"}) +
            hidden + msg::sync(),
        in_block}) {
    Scenario s;
    s.a.sql("SET escape_string_warning = off");
    s.a.send(pipeline);
    s.b.sql(kShowSecret).gives("");
    s.a.sql(kShowSecret).gives("mine");
    s.compare();
  }
}

TEST(Meaning, ALocalDialectEndsWithItsSyncInAPipeline) {
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  client.send(msg::extended("SELECT set_config('standard_conforming_strings', 'off', true)") +
              msg::extended("SELECT 'x'") + msg::sync() +
              msg::extended(R"(SELECT '\', set_config($$app.secret$$, $$mine$$, false), '\')") +
              msg::sync());
  client.read_until();
  EXPECT_EQ(client.read_until().error(), "");
  EXPECT_EQ(pooler.connect().sql(kShowSecret), "");
  EXPECT_EQ(client.sql(kShowSecret), "mine");
}

SCENARIO(Meaning, ALiteralKeepsItsTimeZoneWhenPlansAreDiscarded) {
  given(
      "CREATE FUNCTION f() RETURNS int LANGUAGE plpgsql AS $$BEGIN EXECUTE 'SELECT 1'; RETURN 1; "
      "END$$");
  const std::string text = "SELECT extract(epoch FROM '2020-01-02'::timestamptz)::int";
  a.sql("SET TimeZone = 'UTC'");
  a.prepare("s", text);
  a.sql("PREPARE q AS " + text);
  a.sql("SET TimeZone = 'Asia/Tokyo'");
  for (int round = 0; round < 3; ++round) {
    a.run("s").gives("1577923200");
    a.sql("EXECUTE q").gives("1577923200");
    b.sql("SELECT f()");
  }
}

SCENARIO(Meaning, ADollarQuotedLiteralKeepsItsTimeZone) {
  const std::string text = "SELECT extract(epoch FROM $$2020-01-02$$::timestamptz)::int";
  a.sql("SET TimeZone = 'UTC'");
  a.prepare("s", text);
  a.sql("SET TimeZone = 'Asia/Tokyo'");
  b.sql("SET TimeZone = 'Asia/Tokyo'");
  b.prepare("s", text);
  a.run("s").gives("1577923200");
}

SCENARIO(Meaning, ATextIsReadInItsClientsDialectAndNotTheBackends) {
  a.sql("SET standard_conforming_strings = off; SET escape_string_warning = off");
  b.sql("SELECT 1");
  a.send(msg::extended("SELECT 1") + msg::extended(kHiddenAssignment) + msg::sync());
  b.sql(kShowSecret).gives("");
  a.sql(kShowSecret).gives("mine");
}

SCENARIO(Meaning, LiteralsKeepTheTimeZoneOfTheirParse) {
  const std::string noon = "SELECT extract(epoch FROM '1970-01-01 12:00'::timestamptz)::int";
  a.sql("SET TimeZone = 'UTC'");
  a.send(msg::extended("SET TimeZone = 'Etc/GMT-2'") + msg::parse("piped", noon) + msg::sync());
  a.sql("PREPARE typed AS " + noon);
  a.sql("SET TimeZone = 'Etc/GMT-3'");
  b.sql("SELECT 1");
  a.run("piped").gives("36000");
  a.sql("EXECUTE typed").gives("36000");
  a.sql("SHOW TimeZone").gives("Etc/GMT-3");
}

SCENARIO(Meaning, APrepareKeepsWhatItsOwnTextHasSet) {
  a.sql(
      "SET TimeZone = 'Asia/Tokyo'; "
      "PREPARE s AS SELECT extract(epoch FROM '1970-01-02'::timestamptz)::int; "
      "SET TimeZone = 'UTC'");
  a.sql("EXECUTE s").gives("54000");
}

SCENARIO(Meaning, SettingsThatTheServerDoesNotReportAreKeptToo) {
  a.sql("SET transform_null_equals = on");
  a.sql("PREPARE equal AS SELECT NULL::int = NULL");
  a.sql("RESET transform_null_equals");
  a.sql("BEGIN; SET LOCAL array_nulls = off");
  a.prepare("array", "SELECT ('{NULL}'::text[])[1] IS NULL");
  a.sql("COMMIT");
  a.sql("EXECUTE equal").gives("t");
  a.run("array").gives("f");
  a.sql("SHOW array_nulls; SHOW transform_null_equals").gives("on,off");
}

SCENARIO(Meaning, TheUnnamedStatementKeepsItsTypesOverAMigration) {
  given("CREATE TABLE t (amount int)");
  a.prepare("", "INSERT INTO t VALUES ($1)");
  b.sql("ALTER TABLE t ALTER amount TYPE real");
  a.send(msg::bind("", {msg::int32(42)}, "", 1) + msg::execute() + msg::sync());
  b.sql("TABLE t").gives("42");
}

TEST(Meaning, ReadingBackAPrepareWaitsForNoMigration) {
  Postgres& server = Postgres::shared();
  server.setup("CREATE TABLE t (i int); CREATE DOMAIN positive AS int CHECK (VALUE > 0)");
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  client.sql("BEGIN; PREPARE add(positive) AS INSERT INTO t VALUES ($1)");
  Client migration(server.port());
  migration.send(msg::query("BEGIN; LOCK t"));
  server.await_backends("wait_event_type = 'Lock'", 1);
  client.sql("COMMIT");
  EXPECT_EQ(pooler.connect().sql("SELECT 1"), "1");
  migration.read_until();
  migration.sql("ROLLBACK");
  EXPECT_EQ(client.query("EXECUTE add(-5)").code(), "23514");
}

TEST(KnownParse, IsDescribedWhileEveryBackendIsInATransaction) {
  Postgres::shared().setup("CREATE TABLE t (amount int)");
  Pooler pooler(pool_of(1));
  for (const char* name : {"s", ""}) {
    const std::string prepare = msg::parse(name, "INSERT INTO t VALUES ($1) RETURNING *") +
                                msg::describe(name) + msg::sync();
    auto client = pooler.connect();
    const Reply described = pooler.connect().exchange(prepare);
    auto holder = hold_backend(pooler);
    EXPECT_EQ(client.exchange(prepare).text(), described.text());
    holder.sql("COMMIT");
    EXPECT_EQ(client.exchange(msg::run(name, {"7"}) + msg::sync()).rows(), "7");
  }
}

// The client waits for each reply, as it would on the thread that also drives the holder.
TEST(KnownParse, KeepsItsParameterTypesOverAMigration) {
  Postgres::shared().setup("CREATE TABLE t (amount int)");
  Pooler pooler(pool_of(1));
  const std::string prepare = msg::parse("s", "INSERT INTO t VALUES ($1)") + msg::sync();
  auto client = pooler.connect();
  await("a catalog snapshot", [&] {
    client.sql("TABLE t");
    return !pooler.console("EXPLAIN test 'TABLE t'").where("value", "inert").empty();
  });
  pooler.connect().exchange(prepare);
  auto holder = hold_backend(pooler);
  client.exchange(prepare);
  holder.sql("ALTER TABLE t ALTER amount TYPE real; COMMIT");
  client.exchange(msg::bind("s", {msg::int32(42)}, "", 1) + msg::execute() + msg::sync());
  EXPECT_EQ(client.sql("TABLE t"), "42");
}

TEST(FirstParse, RefusesABinaryValueThatAMigrationMayHaveRetyped) {
  Postgres& server = Postgres::shared();
  server.setup("CREATE TABLE kept (amount int); CREATE TABLE retyped (amount int)");
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  auto holder = hold_backend(pooler);
  client.exchange(msg::parse("kept", "INSERT INTO kept VALUES ($1)") +
                  msg::parse("retyped", "INSERT INTO retyped VALUES ($1)") + msg::sync());
  server.sql("ALTER TABLE retyped ALTER amount TYPE real");
  holder.sql("COMMIT");
  const auto add = [&client](const char* name) {
    return client.exchange(msg::bind(name, {msg::int32(42)}, "", 1) + msg::execute() + msg::sync())
        .code();
  };
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_EQ(add("kept"), "");
    EXPECT_EQ(add("retyped"), "0A000");
  }
  EXPECT_EQ(client.sql("TABLE kept; TABLE retyped"), "42,42");
}

TEST(FirstParse, IsAnsweredWhileEveryBackendIsInATransaction) {
  using namespace msg;
  Pooler pooler(pool_of(1));
  auto client = pooler.connect();
  auto holder = hold_backend(pooler);
  EXPECT_EQ(client.exchange(parse("one", "SELECT 1") + msg::sync()).types(), "1Z");
  client.send(parse("two", "SELECT 2") + flush());
  EXPECT_EQ(client.read_until('1').types(), "1");
  client.sql("BEGIN");
  EXPECT_EQ(client
                .exchange(parse("bad", "SELEC") + msg::close("none") + parse("", "SELECT 3") +
                          msg::sync())
                .text(),
            "1\n3\n1\nZ T\n");
  holder.sql("COMMIT");
  EXPECT_EQ(client.exchange(run("") + run("one") + run("two") + msg::sync()).rows(), "3,1,2");
  EXPECT_EQ(client.exchange(run("bad") + msg::sync()).code(), "42601");
  client.sql("ROLLBACK");
  EXPECT_EQ(client.exchange(parse("bad", "SELECT 4") + run("bad") + msg::sync()).rows(), "4");
}
}  // namespace
}  // namespace pgbraid::test
