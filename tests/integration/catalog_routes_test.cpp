// Every way to attach code, by every kind of statement. The server is the oracle: whenever it runs
// the code, the verdict must not be inert. Attaching the code must also fire the tripwire.
#include <fmt/format.h>

#include "catalog_support.h"

namespace pgbraid::test {
namespace {

struct Route {
  const char* name;
  const char* prepare;  // What exists beforehand. It has a relation t with a column i.
  const char* attach;   // Makes some statement on t reach code().
  const char* value = "1";
  int since = 13;  // The first PostgreSQL that has it.
};

constexpr const char* kTable = "CREATE TABLE t (i int UNIQUE); INSERT INTO t VALUES (1)";
constexpr const char* kSecured = R"(CREATE TABLE t (i int UNIQUE); INSERT INTO t VALUES (1);
  ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
  CREATE POLICY everything ON t USING (true))";
constexpr const char* kView = R"(CREATE TABLE base (i int UNIQUE); INSERT INTO base VALUES (1);
  CREATE VIEW middle AS TABLE base; CREATE VIEW t AS TABLE middle)";
constexpr const char* kParent = R"(CREATE TABLE t (i int) PARTITION BY LIST (i);
  CREATE TABLE part PARTITION OF t DEFAULT; INSERT INTO t VALUES (1))";
constexpr const char* kPartition = R"(CREATE TABLE whole (i int) PARTITION BY LIST (i);
  CREATE TABLE t PARTITION OF whole DEFAULT; INSERT INTO t VALUES (1))";
constexpr const char* kDomain =
    "CREATE DOMAIN d AS int; CREATE TABLE t (i d); INSERT INTO t VALUES (1)";
constexpr const char* kEnum = "CREATE TYPE e AS ENUM ('a'); CREATE TABLE t AS SELECT 1 AS i";

constexpr Route kRoutes[] = {
    {"row trigger", kTable,
     "CREATE TRIGGER g BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION "
     "fire()"},
    {"truncate trigger", kTable, "CREATE TRIGGER g AFTER TRUNCATE ON t EXECUTE FUNCTION fire()"},
    {"trigger condition", kTable,
     "CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW WHEN (code(NEW.i) > 0) "
     "EXECUTE FUNCTION suppress_redundant_updates_trigger()"},
    {"trigger of a partition", kParent,
     "CREATE TRIGGER g AFTER INSERT OR UPDATE ON part FOR EACH ROW EXECUTE FUNCTION fire()"},
    {"inherited trigger", kPartition,
     "CREATE TRIGGER g AFTER INSERT OR UPDATE ON whole FOR EACH ROW EXECUTE FUNCTION fire()"},
    {"trigger of a view", kView,
     "CREATE TRIGGER g INSTEAD OF INSERT OR DELETE ON middle FOR EACH ROW EXECUTE FUNCTION fire()"},
    {"cascade",
     "CREATE TABLE t (i int UNIQUE); INSERT INTO t VALUES (1); CREATE TABLE child AS TABLE t;"
     "CREATE TRIGGER g AFTER UPDATE OR DELETE ON child EXECUTE FUNCTION fire()",
     "ALTER TABLE child ADD FOREIGN KEY (i) REFERENCES t (i) ON DELETE CASCADE ON UPDATE SET NULL"},
    {"read policy", kSecured, "CREATE POLICY p ON t AS RESTRICTIVE FOR SELECT USING (code(i) > 0)"},
    {"insert policy", kSecured,
     "CREATE POLICY p ON t AS RESTRICTIVE FOR INSERT WITH CHECK (code(i) > 0)"},
    {"update policy", kSecured,
     "CREATE POLICY p ON t AS RESTRICTIVE FOR UPDATE USING (code(i) > 0)"},
    {"update policy under a locking view", kView,
     "ALTER TABLE base ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;"
     "CREATE POLICY r ON base FOR SELECT USING (true);"
     "CREATE POLICY w ON base FOR UPDATE USING (code(i) > 0);"
     "CREATE OR REPLACE VIEW t AS SELECT * FROM middle FOR UPDATE"},
    {"default", kTable, "ALTER TABLE t ALTER i SET DEFAULT code(5)"},
    {"default under a view", kView, "ALTER TABLE base ALTER i SET DEFAULT code(5)"},
    {"check", kTable, "ALTER TABLE t ADD CHECK (code(i) > 0)"},
    {"check of a child",
     "CREATE TABLE t (i int); CREATE TABLE child () INHERITS (t);"
     "CREATE FUNCTION inlined() RETURNS int STABLE LANGUAGE sql AS 'SELECT code(1)'",
     "ALTER TABLE child ADD CHECK (i > inlined())"},
    {"stored column", kTable, "ALTER TABLE t ADD j int GENERATED ALWAYS AS (code(i)) STORED"},
    {"index", kTable, "CREATE INDEX ON t (code(i))"},
    {"partial index", kTable, "CREATE INDEX ON t (i) WHERE i > code(0)"},
    {"exclusion", kTable, "ALTER TABLE t ADD EXCLUDE (code(i) WITH =)"},
    {"statistics", kTable, "CREATE STATISTICS s ON (i + code(1)) FROM t", "1", 14},
    {"partition key",
     "CREATE TABLE t (i int); CREATE TABLE whole (i int) PARTITION BY LIST (code(i))",
     "ALTER TABLE whole ATTACH PARTITION t FOR VALUES IN (1, 2)"},
    {"rule", kTable, "CREATE RULE r AS ON UPDATE TO t DO SELECT code(1)"},
    {"view", kView, "CREATE OR REPLACE VIEW middle AS SELECT * FROM base WHERE code(i) > 0"},
    {"new child",
     "CREATE TABLE t (i int); CREATE TABLE child (i int); CREATE INDEX ON child ((i + code(1)))",
     "ALTER TABLE child INHERIT t"},
    {"hiding view", "CREATE TABLE later.t (i int)", "CREATE VIEW t AS SELECT code(1) AS i"},
    {"renamed view", "CREATE TABLE later.t (i int); CREATE VIEW u AS SELECT code(1) AS i",
     "ALTER VIEW u RENAME TO t"},
    {"domain check", kDomain, "ALTER DOMAIN d ADD CHECK (code(VALUE) > 0)"},
    {"domain default", kDomain, "ALTER DOMAIN d SET DEFAULT code(5)"},
    {"default of a domain over an array", "CREATE DOMAIN d AS int[]; CREATE TABLE t (i int, a d)",
     "ALTER DOMAIN d SET DEFAULT ARRAY[code(5)]"},
    {"domain in an array", "CREATE DOMAIN d AS int; CREATE TABLE t AS SELECT 1 AS i",
     "ALTER DOMAIN d ADD CHECK (code(VALUE) > 0)", "('{1}'::d[])[1]"},
    {"cast to an array", kEnum,
     "CREATE FUNCTION es(int) RETURNS e[] LANGUAGE sql AS $$ SELECT '{a}'::e[] WHERE code($1) > 0 "
     "$$;"
     "CREATE CAST (int AS e[]) WITH FUNCTION es",
     "cardinality(1::e[])"},
    {"cast with a harmless look",
     "CREATE TYPE e AS ENUM ('a'); CREATE TABLE t AS SELECT 1 AS i;"
     "CREATE FUNCTION number(e) RETURNS int LANGUAGE sql AS 'SELECT code(1)'",
     "CREATE CAST (e AS int) WITH FUNCTION number AS IMPLICIT", "(0 + 'a'::e)"},
    {"operator",
     "CREATE TABLE t AS SELECT 1 AS i;"
     "CREATE FUNCTION times(text, int) RETURNS int LANGUAGE sql AS 'SELECT code(1)'",
     "CREATE OPERATOR * (LEFTARG = text, RIGHTARG = int, FUNCTION = times)",
     "('a'::text OPERATOR(public.*) 1)"},
    {"overload", kTable, "CREATE FUNCTION length(int) RETURNS int LANGUAGE sql AS 'SELECT code(1)'",
     "length(1)"},
    {"replaced function",
     "CREATE TABLE t AS SELECT 1 AS i;"
     "CREATE FUNCTION f(int, VARIADIC text[]) RETURNS int LANGUAGE sql AS 'SELECT 1'",
     "CREATE OR REPLACE FUNCTION f(int, VARIADIC text[]) RETURNS int LANGUAGE sql AS 'SELECT "
     "code(1)'",
     "f(1, '')"},
    {"replaced set function",
     "CREATE TABLE t AS SELECT 1 AS i;"
     "CREATE FUNCTION f(t) RETURNS SETOF int LANGUAGE sql AS 'SELECT 1'",
     "CREATE OR REPLACE FUNCTION f(t) RETURNS SETOF int LANGUAGE sql AS 'SELECT code(1)'",
     "(SELECT f(ROW(1)))"},
    {"replaced polymorphic function",
     "CREATE TABLE t AS SELECT 1 AS i;"
     "CREATE FUNCTION f(anyelement) RETURNS int LANGUAGE sql AS 'SELECT 1'",
     "CREATE OR REPLACE FUNCTION f(anyelement) RETURNS int LANGUAGE sql AS 'SELECT code(1)'",
     "f(1)"},
    {"replaced private function",
     "CREATE TABLE t AS SELECT 1 AS i;"
     "CREATE FUNCTION later.f() RETURNS int LANGUAGE sql AS 'SELECT 1'",
     "CREATE OR REPLACE FUNCTION later.f() RETURNS int LANGUAGE sql AS 'SELECT code(1)'", "f()"},
    {"replaced trigger function",
     "CREATE TABLE t AS SELECT 1 AS i;"
     "CREATE FUNCTION g() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';"
     "REVOKE ALL ON FUNCTION g FROM PUBLIC; CREATE TRIGGER g AFTER UPDATE ON t EXECUTE FUNCTION "
     "g()",
     "CREATE OR REPLACE FUNCTION g() RETURNS trigger LANGUAGE plpgsql AS "
     "'BEGIN PERFORM code(1); RETURN NEW; END'"},
    {"default argument",
     "CREATE TABLE t AS SELECT 1 AS i;"
     "CREATE FUNCTION f(a int = 1) RETURNS int LANGUAGE sql AS 'SELECT a';"
     "CREATE FUNCTION f(a int, b int = 1) RETURNS int LANGUAGE sql AS 'SELECT a'",
     "CREATE OR REPLACE FUNCTION f(a int = code(1)) RETURNS int LANGUAGE sql AS 'SELECT a'", "f()"},
    {"aggregate",
     "CREATE TABLE t AS SELECT 1 AS i; CREATE AGGREGATE a(int) (SFUNC = int4pl, STYPE = int)",
     "CREATE OR REPLACE AGGREGATE a(int) (SFUNC = int4pl, STYPE = int, FINALFUNC = code)",
     "(SELECT a(1))"},
    {"field", kTable, "CREATE FUNCTION f(t) RETURNS int LANGUAGE sql AS 'SELECT code(1)'",
     "(SELECT x.f FROM t AS x LIMIT 1)"},
    {"operator class",
     "CREATE TABLE t AS SELECT 1 AS i;"
     "CREATE FUNCTION compare(point, point) RETURNS int LANGUAGE sql AS 'SELECT code(1)'",
     "RESET ROLE; CREATE OPERATOR CLASS c DEFAULT FOR TYPE point USING btree AS OPERATOR 1 <<, "
     "OPERATOR 3 ~=, OPERATOR 5 >>, FUNCTION 1 compare(point, point)",
     "(SELECT 1 FROM (VALUES (point(1, 1)), (point(2, 2))) AS v (p) ORDER BY p LIMIT 1)"},
    {"virtual column", kTable,
     "ALTER TABLE t ADD j int GENERATED ALWAYS AS (i + 1) VIRTUAL;"
     "CREATE INDEX ON t ((i + code(1)))",
     "1", 18},
};

// {0} is the route's value. A text with a parameter is only parsed.
constexpr const char* kStatementKinds[] = {
    "SELECT * FROM t WHERE i = {0}",
    "SELECT {0} FROM t WHERE i = $1",
    "SELECT * FROM t FOR UPDATE",
    "SELECT * FROM (SELECT * FROM t FOR KEY SHARE) AS s",
    "EXPLAIN SELECT * FROM t WHERE i = {0}",
    "INSERT INTO t (i) VALUES ({0} + 1)",
    "INSERT INTO t DEFAULT VALUES",
    "INSERT INTO t (i) VALUES ({0}) ON CONFLICT (i) DO UPDATE SET i = 2",
    "UPDATE t SET i = {0} + 1",
    "UPDATE t SET i = DEFAULT",
    "DELETE FROM t WHERE i = {0}",
    "WITH gone AS (DELETE FROM t RETURNING i) SELECT {0} FROM gone",
    "MERGE INTO t USING (SELECT {0} AS j) AS s ON i = j WHEN MATCHED THEN UPDATE SET i = 2",
    "COPY (SELECT {0} FROM t) TO STDOUT",
    "DECLARE c CURSOR FOR SELECT {0} FROM t FOR SHARE; FETCH c",
    "TRUNCATE t",
    "ANALYZE t",
    "SELECT reads()",
    "SELECT writes()",
    "CALL locks()",
};

class CatalogRoutes : public CatalogFixture {
 protected:
  void start_afresh(const Route& route) {
    server_.sql(
        "SET client_min_messages = error; DROP SCHEMA IF EXISTS public, later CASCADE;"
        "CREATE SCHEMA public AUTHORIZATION app; GRANT USAGE ON SCHEMA public TO PUBLIC;"
        "CREATE SCHEMA later AUTHORIZATION app");
    server_.setup(fmt::format(R"(
      CREATE FUNCTION code(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
        $$ BEGIN RAISE WARNING 'code ran'; IF false THEN EXECUTE ''; END IF; RETURN $1; END $$;
      CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN PERFORM code(1); RETURN NEW; END $$;
      {0};
      CREATE FUNCTION reads() RETURNS void LANGUAGE plpgsql AS $$ BEGIN PERFORM {1} FROM t; END $$;
      CREATE FUNCTION writes() RETURNS void LANGUAGE plpgsql AS
        $$ BEGIN UPDATE t SET i = 2; INSERT INTO t DEFAULT VALUES; END $$;
      CREATE PROCEDURE locks() LANGUAGE plpgsql AS $$ BEGIN PERFORM 1 FROM t FOR UPDATE; END $$)",
                              route.prepare, route.value));
  }

  static bool runs_code(Client& client, const std::string& text) {
    client.sql("BEGIN; SET LOCAL search_path = public, later");
    const Reply reply = text.find("$1") != std::string::npos
                            ? client.exchange(msg::parse("", text) + msg::sync())
                            : client.query(text);
    client.sql("ROLLBACK; DISCARD PLANS");
    return std::ranges::any_of(reply.messages, [](const Message& message) {
      return message.type == 'N' && message.body.find("code ran") != std::string::npos;
    });
  }

  // As a role that owns nothing, and may not use the schema `later`.
  static void arm(Client& client, const catalog::TripwireSql& tripwire) {
    client.sql(fmt::format("PREPARE tripwire AS SELECT 'now'::timestamptz, {}, {}", tripwire.watch,
                           tripwire.additions));
  }
  static std::string read_tripwire(Client& client) {
    const Reply reply = client.query("EXECUTE tripwire");
    return reply.code().empty() ? reply.rows() : reply.error();
  }
};

TEST_F(CatalogRoutes, NoneIsInertAndEachFiresTheTripwire) {
  for (const Route& route : kRoutes) {
    if (server_.major_version() < route.since) continue;
    SCOPED_TRACE(route.name);
    start_afresh(route);
    const auto before = take_snapshot();
    EXPECT_EQ(before->database_mark(), Strings{});
    Client watcher(server_.port(), {"alice"});
    arm(watcher, before->tripwire());
    const std::string armed = read_tripwire(watcher);
    EXPECT_TRUE(armed.ends_with("|f")) << armed;

    server_.setup(route.attach);
    EXPECT_NE(read_tripwire(watcher), armed);
    const auto after = take_snapshot();
    const auto voided = before->after(sql::redefinitions_of(route.attach, {}));
    Client client(server_.port());
    int ran = 0;
    for (const char* kind : kStatementKinds) {
      const std::string text = fmt::format(fmt::runtime(kind), route.value);
      if (!runs_code(client, text)) continue;
      ++ran;
      EXPECT_NE(verdict_on(text, after).kind, catalog::Class::kInert) << text;
      EXPECT_NE(verdict_on(text, voided).kind, catalog::Class::kInert) << text;
      const catalog::Verdict stale = verdict_on(text, before);
      EXPECT_TRUE(stale.watched || stale.kind != catalog::Class::kInert) << text;
    }
    EXPECT_GT(ran, 0);
  }
}

TEST_F(CatalogRoutes, AParameterCanReachADomainWithNoName) {
  server_.setup("CREATE DOMAIN d AS text CHECK (set_config('a.b', VALUE, true) <> '')");
  const auto snapshot = take_snapshot();
  EXPECT_EQ(verdict_on("SELECT $1", snapshot).kind, catalog::Class::kOpaque);
  EXPECT_TRUE(verdict_on("PREPARE p AS SELECT '{a}'::d[]", snapshot).runs_code);
  EXPECT_EQ(snapshot->database_mark().at(1), "type d");
}

TEST_F(CatalogRoutes, TripwireIgnoresWhatCannotMatter) {
  server_.setup("CREATE DOMAIN d AS int; CREATE TABLE t (i d)");
  Client client(server_.port());
  client.sql("CREATE TEMP TABLE first ()");  // A session's temporary schema is a new schema.
  Client watcher(server_.port());
  arm(watcher, take_snapshot()->tripwire());
  const std::string armed = read_tripwire(watcher);
  client.sql(R"(INSERT INTO t VALUES (1); CREATE TEMP TABLE x (i serial CHECK (i > 0));
    CREATE FUNCTION pg_temp.f() RETURNS int LANGUAGE sql AS 'SELECT 1';
    CREATE DOMAIN pg_temp.e AS int CHECK (true))");
  EXPECT_EQ(read_tripwire(watcher), armed);
}

TEST_F(CatalogRoutes, TripwireSeesARenamedPrivateFunctionAndAnAddedMemberOfAnExtension) {
  server_.setup(R"(CREATE SCHEMA closed;
    CREATE FUNCTION closed.next() RETURNS void LANGUAGE sql AS 'SET a.b = 1';
    CREATE FUNCTION added() RETURNS int LANGUAGE sql AS 'SELECT 1')");
  server_.sql("CREATE EXTENSION citext; ALTER EXTENSION citext ADD FUNCTION added()");
  for (const char* change :
       {"ALTER FUNCTION closed.next RENAME TO lower",
        "CREATE OR REPLACE FUNCTION added() RETURNS int LANGUAGE sql AS 'SELECT 2'"}) {
    Client watcher(server_.port());
    arm(watcher, take_snapshot()->tripwire());
    const std::string armed = read_tripwire(watcher);
    app_.sql(change);
    EXPECT_NE(read_tripwire(watcher), armed) << change;
  }
}

TEST_F(CatalogRoutes, TripwireSeesAnOlderObjectThatCommitsLater) {
  Client slow(server_.port());
  slow.sql("BEGIN; CREATE FUNCTION early() RETURNS int LANGUAGE sql AS 'SELECT 1'");
  server_.setup("CREATE FUNCTION late() RETURNS int LANGUAGE sql AS 'SELECT 1'");
  const std::string additions = "SELECT " + take_snapshot()->tripwire().additions;
  EXPECT_EQ(app_.sql(additions), "f");
  slow.sql("COMMIT");
  EXPECT_EQ(app_.sql(additions), "t");
  EXPECT_EQ(app_.sql("SELECT " + take_snapshot()->tripwire().additions), "f");
}

TEST_F(CatalogRoutes, WhatTheTripwireHasNoRoomForIsNotWatched) {
  server_.setup(R"(CREATE TABLE t (i int); CREATE TABLE u (i int);
    DO $$ BEGIN FOR n IN 1..40 LOOP EXECUTE format(
      'CREATE FUNCTION f%s(anyelement) RETURNS int LANGUAGE sql AS ''SELECT 1''', n); END LOOP; END $$;
    CREATE POLICY p ON u USING (f40(i) = 1))");
  const auto snapshot = take_snapshot();
  EXPECT_TRUE(verdict_on("SELECT f1(i) FROM t", snapshot).watched);
  EXPECT_FALSE(verdict_on("SELECT f1(i) FROM u", snapshot).watched);
}

}  // namespace
}  // namespace pgbraid::test
