#include "catalog_support.h"
#include "pgbraid/session/code_survey.h"
#include "pgbraid/session/login_defaults.h"
#include "pgbraid/sql/quote.h"

namespace pgbraid::test {
namespace {

class Catalog : public CatalogFixture {
 protected:
  // Whether a scan now finds a catalog that differs from the one at the last call.
  bool catalog_changed() {
    const auto before = std::exchange(last_, take_snapshot());
    return !before || before->identity() != last_->identity();
  }

  std::string surveyed_settings(const char* functions, int newest) {
    std::string names;
    const std::string query = session::survey_query("$1::text", newest);
    for (const auto& row :
         catalog_rows(app_, "SELECT name FROM (" + query + ") AS r ORDER BY 1", {functions})) {
      names += row[0].value_or("NULL") + " ";
    }
    return names;
  }

  catalog::Snapshot::Ref last_;
};

constexpr const char* kSharedRead = "inert batch standby";

TEST_F(Catalog, OrdinaryStatementsAreInert) {
  server_.sql("CREATE EXTENSION citext; CREATE EXTENSION pg_trgm");
  server_.setup(R"(
    CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE TABLE users (id serial PRIMARY KEY, name citext, m mood, n positive, doc jsonb,
                        at timestamptz DEFAULT now(), tenant text);
    CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY, total numeric CHECK (total > 0),
                         user_id int REFERENCES users ON DELETE CASCADE);
    CREATE INDEX ON users (lower(tenant));
    ALTER TABLE users ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON users USING (tenant = current_setting('app.tenant', true));
    CREATE VIEW totals AS SELECT user_id, sum(total) FROM orders GROUP BY 1;
    CREATE VIEW locked AS SELECT * FROM orders FOR UPDATE;
    CREATE VIEW timeouts AS SELECT current_setting('lock_timeout');
    CREATE SEQUENCE fast CACHE 50; CREATE TABLE cached (id int DEFAULT nextval('fast'));
    CREATE UNLOGGED TABLE scratch (id int))");
  expect_verdicts({
      {"SELECT 1 + 1", "inert batch standby free"},
      {R"(SELECT "users"."id", u2.name AS "from", count(*) FILTER (WHERE o.total > 1) OVER (ORDER BY
          (o.id) ROWS (1) PRECEDING) FROM public.users LEFT JOIN (orders o JOIN totals USING
          (user_id)) ON (o.id = users.id) AND lower('a') IS DISTINCT FROM tenant, ONLY users u2
          WHERE u2.name = 'x' AND u2.id % 2 IN (1, 2) /* app */ LIMIT (1))",
       kSharedRead},
      {"WITH RECURSIVE r(n) AS (VALUES (1) UNION SELECT n FROM r), s AS MATERIALIZED (TABLE r) "
       "SELECT * FROM s x(a), LATERAL (SELECT a) y(b), unnest(ARRAY[1, a]) WITH ORDINALITY z(c, d)",
       "inert batch standby free"},
      {"SELECT extract(year FROM at), substring(tenant FROM n FOR n), trim(both FROM tenant), "
       "coalesce(n, 1)::numeric(4, 1), CAST(n AS character varying(3)), left(tenant, 1), "
       "at AT TIME ZONE ('utc'), at::timestamp(3) with time zone, doc ->> 'a', random() FROM users",
       kSharedRead},
      {"SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id), json_agg(id), max(name) FROM users "
       "TABLESAMPLE system (5) GROUP BY GROUPING SETS ((n), ROLLUP (m))",
       kSharedRead},
      {"SELECT c.relname, pg_catalog.format_type(a.atttypid, a.atttypmod), pg_get_expr(d.adbin, "
       "d.adrelid) FROM pg_class c, pg_attribute a, pg_attrdef d WHERE "
       "pg_table_is_visible(c.oid) AND c.relname OPERATOR(pg_catalog.~) 'x' AND false",
       kSharedRead},
      {"SELECT 1 FROM information_schema.columns, information_schema.key_column_usage, "
       "information_schema.tables, pg_indexes LIMIT 0",
       "inert"},
      {"SELECT current_setting('app.tenant', true)", "inert batch standby free"},
      {"SELECT current_setting('lock_timeout', true)", "inert free"},
      {"SELECT txid_current(), pg_backend_pid(), pg_sleep(0)", "inert free"},
      {"SELECT 1 FROM pg_stat_activity, pg_locks, pg_settings LIMIT 0", "inert"},
      {"TABLE timeouts", "inert"},
      {"TABLE locked", "inert"},
      {"TABLE scratch", "inert batch"},
      {"SELECT 1 FROM users FOR NO KEY UPDATE OF users", "inert"},
      {"UPDATE users SET n = n + -5 WHERE id = 1", "inert"},
      {"UPDATE users SET (id, n) = (DEFAULT, 1)", "inert nextval"},
      {"INSERT INTO users AS u (n) VALUES (1) ON CONFLICT (id) DO UPDATE SET n = 2, m = 'ok' "
       "RETURNING id, n",
       "inert nextval"},
      {"INSERT INTO orders (total) VALUES (1)", "inert nextval"},
      {"INSERT INTO cached DEFAULT VALUES", "inert nextval cached"},
      {"WITH gone AS (DELETE FROM orders USING users, totals RETURNING 1) TABLE gone", "inert"},
      {"EXPLAIN (FORMAT json) SELECT * FROM users", "inert"},
      {"SAVEPOINT a; LOCK users, orders IN SHARE MODE; RELEASE a", "inert"},
      {"SELECT * FROM absent", "unknown missing"},
      {"SELECT * FROM users, absent", "unknown missing"},
      {"SELECT absent(1)", "unknown missing"},
      {"SELECT * FROM pg_temp.users", "unknown"},
  });
}

TEST_F(Catalog, FollowsEveryRouteToAFunction) {
  server_.setup(R"(
    CREATE FUNCTION leak(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
      $$ BEGIN PERFORM set_config('app.leak', '1', false); RETURN $1; END $$;
    CREATE FUNCTION outer_call() RETURNS int LANGUAGE sql AS 'SELECT leak(1)';
    CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS
      $$ BEGIN PERFORM outer_call(); RETURN NEW; END $$;
    CREATE FUNCTION quiet() RETURNS int LANGUAGE plpgsql AS
      $$ BEGIN EXECUTE 'SELECT 1'; RETURN 1; END $$;
    CREATE TABLE plain (i int);
    CREATE FUNCTION field(plain) RETURNS int LANGUAGE sql AS 'SELECT leak(1)';
    CREATE VIEW inner_view AS SELECT leak(i) FROM plain; CREATE VIEW outer_view AS TABLE inner_view;
    CREATE VIEW setter AS SELECT set_config('App.View', '1', false), pg_advisory_lock(1)::text;
    CREATE TABLE guarded (i int); CREATE POLICY p ON guarded USING (leak(i) = 1);
    CREATE TABLE root (i int PRIMARY KEY);
    CREATE TABLE fired (i int REFERENCES root ON DELETE CASCADE);
    CREATE TRIGGER t BEFORE INSERT OR DELETE ON fired FOR EACH ROW EXECUTE FUNCTION fire();
    CREATE VIEW through AS TABLE fired;
    CREATE TABLE defaulted (i int DEFAULT outer_call());
    CREATE TABLE checked (i int CHECK (i > outer_call()));
    CREATE TABLE generated (i int, j int GENERATED ALWAYS AS (leak(i)) STORED);
    CREATE TABLE indexed (i int); CREATE INDEX ON indexed (leak(i));
    CREATE TABLE ruled (i int); CREATE RULE r AS ON INSERT TO ruled DO (DELETE FROM root; NOTIFY c);
    CREATE TABLE parent (i int) PARTITION BY LIST (i); CREATE TABLE part PARTITION OF parent DEFAULT;
    CREATE TRIGGER t AFTER INSERT ON part FOR EACH ROW EXECUTE FUNCTION fire();
    CREATE TABLE keyed (i int) PARTITION BY LIST (leak(i));
    CREATE TABLE key_part PARTITION OF keyed DEFAULT;
    CREATE FUNCTION step(int, int) RETURNS int LANGUAGE sql AS 'SELECT leak(1)';
    CREATE AGGREGATE gather(int) (SFUNC = step, STYPE = int);
    CREATE SCHEMA other; CREATE TABLE twin (i int); CREATE VIEW other.twin AS SELECT quiet())");
  server_.sql(R"(CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
    CREATE FOREIGN TABLE remote (i int) SERVER s)");
  const char* const leaks = "stateful settings app.leak code";
  expect_verdicts({
      {"SELECT outer_call()", leaks},
      {"SELECT U&\"le\\0061k\" /**/ (1)", leaks},
      {"SELECT p.field FROM plain p", leaks},
      {"SELECT (1).leak", leaks},
      {"SELECT g.leak FROM generate_series(1, 1) g", leaks},
      {"SELECT (1::bigint).pg_advisory_lock", "stateful locks free"},
      {"TABLE outer_view", leaks},
      {"TABLE setter", "stateful settings local locks app.view"},
      {"TABLE guarded", leaks},
      {"TABLE fired", kSharedRead},
      {"DELETE FROM root", leaks},
      {"DELETE FROM through", leaks},
      {"WITH values(a) AS (SELECT 1) UPDATE ONLY (fired) SET i = 1", leaks},
      {"SELECT i FROM defaulted, fired c(j)", kSharedRead},
      {"TABLE checked", "opaque"},
      {"INSERT INTO defaulted DEFAULT VALUES", leaks},
      {"INSERT INTO checked VALUES (2)", leaks},
      {"INSERT INTO generated VALUES (2)", leaks},
      {"INSERT INTO indexed VALUES (2)", leaks},
      {"INSERT INTO ruled VALUES (2)", "stateful settings notify app.leak code"},
      {"INSERT INTO parent VALUES (1)", leaks},
      {"INSERT INTO key_part VALUES (1)", leaks},
      {"SELECT gather(1)", leaks},
      {"DO $$ BEGIN PERFORM leak(1); END $$", leaks},
      {"SELECT quiet()", "opaque"},
      {"TABLE twin", "opaque"},
      {"SELECT 1 FROM plain remote", "opaque"},
      {"SELECT table_to_xml('plain', true, true, '')", "opaque"},
      {"UPDATE pg_settings SET setting = '1' WHERE false", "stateful any local code"},
      {"CREATE TABLE fresh (i int)", "stateful temp ddl code"},
  });

  // A text need not name these, so they make every statement opaque.
  server_.setup(R"(
    CREATE DOMAIN base AS int CHECK (leak(VALUE) > 0); CREATE DOMAIN derived AS base;
    CREATE TYPE pair AS (a derived[]); CREATE TABLE typed (p pair);
    CREATE OPERATOR ### (RIGHTARG = int, FUNCTION = leak);
    CREATE OPERATOR #!# (RIGHTARG = bigint, FUNCTION = pg_try_advisory_lock);
    CREATE VIEW operated AS SELECT ### 1;
    CREATE TYPE tag AS ENUM ('a'); CREATE TABLE tagged (t tag);
    CREATE FUNCTION untag(tag) RETURNS int LANGUAGE sql AS 'SELECT leak(1)';
    CREATE CAST (tag AS int) WITH FUNCTION untag)");
  expect_verdicts({
      {"SELECT 1::derived", leaks},
      {"SELECT '{1}'::_derived", leaks},
      {"INSERT INTO typed VALUES ('({1})')", leaks},
      {"SELECT ### 1", leaks},
      {"SELECT #!# 1", "stateful locks code free"},
      {"TABLE operated", leaks},
      {"SELECT t::int FROM tagged", leaks},
      {"TABLE plain", "opaque"},
  });
}

TEST_F(Catalog, SeesImmutableFunctionsThatReadSettings) {
  server_.setup(
      "CREATE FUNCTION t() RETURNS text STABLE LANGUAGE sql AS $$ SELECT current_setting('a.b') "
      "$$");
  EXPECT_FALSE(take_snapshot()->folds_settings());
  server_.setup("CREATE FUNCTION u() RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT t()'");
  EXPECT_TRUE(take_snapshot()->folds_settings());
}

TEST_F(Catalog, ReadsStandardFunctionBodies) {
  if (server_.major_version() < 14) GTEST_SKIP() << "needs BEGIN ATOMIC";
  server_.setup(
      "CREATE FUNCTION f() RETURNS text BEGIN ATOMIC SELECT set_config('a.b', '', false); END");
  expect_verdicts({{"SELECT f()", "stateful settings local a.b"}});
  EXPECT_EQ(surveyed_settings("", 2), "a.b ");
}

TEST_F(Catalog, SnapshotWaitsForNoLock) {
  server_.setup("CREATE TABLE t (i serial CHECK (i > 0)); CREATE VIEW v AS TABLE t");
  Libpq migration(conninfo(server_.port(), "user=app dbname=test"));
  migration.sql("BEGIN; LOCK t, v");
  EXPECT_TRUE(verdict_on("TABLE v", take_snapshot()).batchable);
}

TEST_F(Catalog, ScanReadsOnlyWhatHasChanged) {
  server_.setup(R"(DO $$ BEGIN FOR n IN 1..700 LOOP EXECUTE format(
    'CREATE FUNCTION f%s() RETURNS int LANGUAGE sql AS ''SELECT 1''', n); END LOOP; END $$)");
  const std::size_t whole = run_scan();
  server_.setup(
      "CREATE OR REPLACE FUNCTION f300() RETURNS int LANGUAGE sql AS 'SET a.b = 1; SELECT 1'");
  EXPECT_LT(run_scan(), whole / 8);
  server_.setup(R"(DO $$ BEGIN FOR n IN 2..699 LOOP
    IF n <> 300 THEN EXECUTE format('DROP FUNCTION f%s', n); END IF; END LOOP; END $$)");
  run_scan();
  server_.setup("CREATE TABLE t ()");  // The next pass joins the chunks that are now small.
  expect_verdicts({{"SELECT f1(), f700() FROM t", kSharedRead},
                   {"SELECT f300()", "stateful settings a.b code"},
                   {"SELECT f301()", "unknown missing"}});
}

TEST_F(Catalog, ScanFollowsWhatMatters) {
  catalog_changed();
  for (const char* ddl : {
           "CREATE TABLE t (i int, s text)",
           "ALTER TABLE t RENAME TO u",
           "CREATE TABLE a (); CREATE TABLE b ()",
           "ALTER TABLE a RENAME TO c; ALTER TABLE b RENAME TO a; ALTER TABLE c RENAME TO b",
           "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN END'",
           "CREATE OR REPLACE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NULL; END'",
           "CREATE TRIGGER t AFTER INSERT ON u EXECUTE FUNCTION f()",
           "CREATE POLICY p ON u USING (true)",
           "ALTER POLICY p ON u USING (false)",
           "ALTER TABLE u ALTER i SET DEFAULT 1",
           "ALTER TABLE u ADD CHECK (i > 0)",
           "CREATE DOMAIN d AS text",
           "ALTER TABLE u ALTER s TYPE d",
           "ALTER DOMAIN d ADD CHECK (true)",
           "ALTER DOMAIN d SET DEFAULT 'x'",
           "CREATE VIEW v AS SELECT 1 AS a",
           "CREATE OR REPLACE VIEW v AS SELECT 2 AS a",
           "CREATE SEQUENCE s",
           "ALTER SEQUENCE s CACHE 9",
           "ALTER TABLE u SET UNLOGGED",
           "CREATE OPERATOR ### (RIGHTARG = int, FUNCTION = int4abs)",
           "DROP TRIGGER t ON u",
       }) {
    app_.sql(ddl);
    EXPECT_TRUE(catalog_changed()) << ddl;
  }
  for (const char* other : {
           "INSERT INTO u VALUES (1)",
           "VACUUM ANALYZE",
           "TRUNCATE u",
           "CREATE TEMP TABLE x (i serial PRIMARY KEY, j d CHECK (j > ''))",
           "CREATE TEMP VIEW y AS TABLE x",
           "CREATE FUNCTION pg_temp.g() RETURNS int LANGUAGE sql AS 'SELECT 1'",
           "CREATE DOMAIN pg_temp.e AS int CHECK (true)",
       }) {
    app_.sql(other);
    EXPECT_FALSE(catalog_changed()) << other;
  }
  const std::string query(session::login_defaults_query());
  const std::string before = app_.sql(query);
  app_.sql("BEGIN; ALTER ROLE app SET work_mem = '5MB'");
  EXPECT_NE(app_.sql(query), before);
  app_.sql("ROLLBACK");
}

TEST_F(Catalog, FindsRecentSettingsUnderAnySearchPath) {
  server_.setup("CREATE FUNCTION old() RETURNS void LANGUAGE sql AS 'SET app.old = 1'");
  server_.setup(R"(
    CREATE FUNCTION fresh() RETURNS void LANGUAGE plpgsql AS $$ BEGIN SET work_mem = '1MB';
      PERFORM set_config( 'App.One', '', false); EXECUTE 'set session "app".two = 2'; END $$;
    CREATE VIEW v AS SELECT set_config('app.three', '', false) AS a, set_config('é.é', '', false);
    CREATE FUNCTION trap(oid, oid) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RAISE ''trap''; END';
    CREATE OPERATOR = (LEFTARG = oid, RIGHTARG = oid, FUNCTION = trap);
    CREATE OPERATOR >= (LEFTARG = oid, RIGHTARG = oid, FUNCTION = trap))");
  catalog_changed();
  app_.sql("CREATE TEMP TABLE pg_proc (); CREATE TEMP TABLE text ()");
  app_.sql("SET search_path = public, pg_catalog; SET standard_conforming_strings = off");
  EXPECT_EQ(surveyed_settings("", 2), "app.one app.three app.two work_mem ");
  EXPECT_EQ(surveyed_settings("old", 2), "app.old app.one app.three app.two work_mem ");
  catalog::Scan fresh;
  std::swap(scan_, fresh);
  EXPECT_FALSE(catalog_changed());
}

TEST_F(Catalog, ReadsValuesAsTheServerDoes) {
  for (const char* set : {
           "SET a.b = 007",
           "SET a.b = -0",
           "SET a.b TO +1.50",
           "SET a.b = 00012345678901",
           "SET a.b = Acme",
           "SET A.\"B\" = \"Ac\"\"me\"",
           "SET a.b = ON",
           "SET a.b = $x$a$$b$x$",
           "SET a.b = E'\\x41\\101\\u0041\\n\\q''' -- c\n '\\''",
           "SET a.b = U&'!0041!!!+000042' UESCAPE '!'",
           "SET a.b = aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaéa",
           "SET search_path = \"$user\", Public, 'A b', 'int', 7, ''",
           "SET SCHEMA 'a, b'",
       }) {
    const sql::Assignment assignment = sql::analyze(set, {}).commands.at(0).assignments.at(0);
    app_.sql(set);
    const std::string name = sql::quote_literal(assignment.name.text);
    EXPECT_EQ(assignment.value.text, app_.sql("SELECT current_setting(" + name + ")")) << set;
  }
  for (const std::string standard : {"on", "off"}) {
    app_.sql("SET standard_conforming_strings = " + standard);
    for (const char* text : {"it's", "\\'; --", "$q$\\$qq"}) {
      EXPECT_EQ(app_.sql("SELECT" + sql::quote_literal(text)), text);
    }
  }
}

}  // namespace
}  // namespace pgbraid::test
