// Verdicts see through SQL and PL/pgSQL, and say what a text reads, writes and depends on.
#include <fmt/format.h>

#include "catalog_support.h"
#include "pgbraid/catalog/explain.h"

namespace pgbraid::test {
namespace {

class CatalogFunctions : public CatalogFixture {
 protected:
  // Makes a function of each body, and compares the verdict on a call of it.
  void expect_bodies(std::initializer_list<Case> cases,
                     std::string (*describe)(const catalog::Verdict&) = catalog::describe) {
    server_.setup(R"(
      CREATE TABLE t (i int PRIMARY KEY, s text, at timestamptz);
      CREATE FUNCTION bad(int, int) RETURNS int LANGUAGE plpgsql AS
        $$ BEGIN EXECUTE 'SELECT 1'; RETURN 1; END $$;
      CREATE PROCEDURE commits() LANGUAGE plpgsql AS 'BEGIN COMMIT; END')");
    int number = 0;
    for (const auto& [body, expected] : cases) {
      server_.setup(fmt::format(
          "CREATE FUNCTION f{}(n int) RETURNS SETOF int LANGUAGE plpgsql AS $body$ {} $body$",
          ++number, body));
    }
    const auto snapshot = take_snapshot();
    number = 0;
    for (const auto& [body, expected] : cases) {
      EXPECT_EQ(describe(verdict_on(fmt::format("SELECT f{}(1)", ++number), snapshot)), expected)
          << body;
    }
  }

  static std::string traits(const catalog::Verdict& verdict) {
    return fmt::format(
        "{}{}{}{}{}", verdict.batchable ? "batch" : "alone", verdict.uses_clock ? " clock" : "",
        verdict.needs_own_transaction ? " own" : "", verdict.caches_settings ? " caches" : "",
        verdict.changes_rows ? " writes" : "");
  }

  static std::string merging(const catalog::Verdict& verdict) {
    constexpr const char* kNames[] = {"merges", "no write", "not inert", "own",      "system",
                                      "notify", "lastval",  "clock",     "deferred", "settings"};
    return kNames[static_cast<int>(verdict.merge_obstacle)];
  }

  static std::string sets(const catalog::Verdict& verdict) {
    return fmt::format("{} / {}", fmt::join(verdict.reads, " "), fmt::join(verdict.writes, " "));
  }

  void create_application() {
    server_.setup(R"(
      CREATE FUNCTION tenant() RETURNS int STABLE LANGUAGE sql AS
        $$ SELECT nullif(current_setting('app.tenant', true), '')::int $$;
      CREATE TABLE issues (id int PRIMARY KEY, owner int, n int, updated timestamptz DEFAULT now());
      CREATE TABLE log (what jsonb, at timestamptz DEFAULT CURRENT_TIMESTAMP);
      CREATE TABLE events (id serial, at timestamptz DEFAULT now(), PRIMARY KEY (id, at));
      ALTER TABLE issues ENABLE ROW LEVEL SECURITY;
      CREATE POLICY own ON issues USING (owner = tenant());
      CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN NEW.updated := now(); RETURN NEW; END $$;
      CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
        SET search_path = public AS $$ BEGIN INSERT INTO log (what) VALUES (to_jsonb(NEW));
        RETURN NULL; END $$;
      CREATE TRIGGER touch BEFORE UPDATE ON issues FOR EACH ROW EXECUTE FUNCTION touch();
      CREATE TRIGGER audit AFTER INSERT OR UPDATE ON issues FOR EACH ROW EXECUTE FUNCTION audit())");
  }
};

TEST_F(CatalogFunctions, EveryPlpgsqlStatementIsRead) {
  const char* const read = "inert batch standby";
  expect_bodies({
      {R"(#variable_conflict use_column
          <<outer>> DECLARE a t.i%TYPE := 1; r t%ROWTYPE; b CONSTANT int[] NOT NULL DEFAULT '{}';
            c ALIAS FOR n; d int[];
          BEGIN
            SELECT i, s INTO STRICT a, r.s FROM t WHERE i = n; SELECT INTO a count(*) FROM t;
            d[a + 1] = (CASE WHEN a > 1 THEN 2 ELSE 3 END); r.i := -1;
            IF a > 1 THEN NULL; ELSIF (a < 0) THEN RAISE NOTICE 'a % b', a; ELSE ASSERT a = 0; END IF;
            CASE a WHEN 1, 2 THEN PERFORM 1 FROM t; ELSE RETURN NEXT a; END CASE;
            <<inner>> FOR j IN REVERSE 10..abs(n) BY 2 LOOP CONTINUE inner WHEN j = 3; END LOOP inner;
            FOR r IN SELECT * FROM t LOOP EXIT; END LOOP;
            FOREACH a IN ARRAY b LOOP WHILE false LOOP END LOOP; END LOOP;
            GET DIAGNOSTICS a := ROW_COUNT; RETURN QUERY SELECT i FROM t;
          EXCEPTION WHEN no_data_found OR SQLSTATE '22012' THEN
            CASE WHEN true THEN RETURN; END CASE;
            WHEN too_many_rows THEN RAISE EXCEPTION USING ERRCODE = '23505';
          END outer)",
       read},
      {"BEGIN IF n > 0 THEN PERFORM f2(n - 1); END IF; END", read},
      {"BEGIN INSERT INTO t VALUES (1) RETURNING i INTO n; END", "inert"},
      {"BEGIN PERFORM set_config('app.a', '', true); SET LOCAL app.b = 1; END",
       "inert local app.a app.b"},
      {"BEGIN PERFORM set_config('app.a', '', false); END", "stateful settings app.a code"},
      {"BEGIN NOTIFY c; END", "inert notify"},
      {"BEGIN EXECUTE 'SELECT 1'; END", "opaque"},
      {"BEGIN RETURN QUERY EXECUTE 'SELECT 1'; END", "opaque"},
      {"DECLARE r record; BEGIN FOR r IN EXECUTE 'SELECT 1' LOOP END LOOP; END", "opaque"},
      {"DECLARE r record; BEGIN FOR r IN EXPLAIN (ANALYZE) SELECT 1 LOOP END LOOP; END", "opaque"},
      {"DECLARE c refcursor; BEGIN OPEN c FOR EXECUTE 'SELECT 1'; END", "opaque"},
      {"BEGIN SET CONSTRAINTS ALL DEFERRED; END", "opaque local"},
      {"BEGIN TRUNCATE t; END", "opaque"},
      {"BEGIN CALL commits(); END", "opaque"},
      {"BEGIN PERFORM 1 FROM absent; END", "opaque"},
      {"BEGIN PERFORM 1 FROM pg_temp.t; END", "opaque"},
      {R"(BEGIN PERFORM '\', '; SELECT 1 --'; END)", "opaque"},
      {"DECLARE a int := bad(1, 1); BEGIN END", "opaque"},
      {"DECLARE a int:=@bad(1, 1); BEGIN END", "opaque"},
      {"DECLARE a int:=~n; BEGIN a:=@a; END", read},
      {"DECLARE c CURSOR FOR SELECT bad(1, 1); BEGIN END", "opaque"},
      {"DECLARE a int[]; BEGIN a[bad(1, 1)] := 1; END", "opaque"},
      {"BEGIN FOR j IN 1..bad(1, 1) LOOP END LOOP; END", "opaque"},
      {"BEGIN FOR j IN n..bad(1, 1) LOOP END LOOP; END", "opaque"},
      {"BEGIN CASE n WHEN 1 THEN WHEN bad(1, 1) THEN END CASE; END", "opaque"},
      {"BEGIN RAISE NOTICE 'a' USING HINT = bad(1, 1); END", "opaque"},
      {"BEGIN EXCEPTION WHEN raise_exception THEN CASE WHEN false THEN WHEN bad(1, 1) = 1 THEN "
       "END CASE; END",
       "opaque"},
      {"DECLARE c refcursor; BEGIN FETCH ABSOLUTE bad(1, 1) FROM c INTO n; END", "opaque"},
  });
}

TEST_F(CatalogFunctions, ACallIsFoundAfterAWithThatStartsNoQuery) {
  const auto snapshot = take_snapshot();
  for (const char* before : {"'{}' IS JSON WITH UNIQUE KEYS", "1 WITH unheard_of"}) {
    const std::string text = fmt::format("SELECT {}, set_config('a.b', '', false)", before);
    EXPECT_EQ(verdict_on(text, snapshot).kind, catalog::Class::kStateful) << text;
  }
}

TEST_F(CatalogFunctions, HaveTheTraitsOfTheirBodies) {
  expect_bodies(
      {
          {"BEGIN PERFORM clock_timestamp(), interval '1 day', age(at, at) FROM t; END", "batch"},
          {"BEGIN PERFORM age(at) FROM t; END", "batch clock"},
          {"BEGIN PERFORM CURRENT_DATE; END", "batch clock"},
          {"BEGIN PERFORM 'now'::text::date; END", "alone clock caches"},
          {"BEGIN PERFORM '1/2/26'::date; END", "alone caches"},
          {"BEGIN PERFORM txid_current(); END", "alone own"},
          {"BEGIN PERFORM current_query(); END", "alone own"},
          {"BEGIN PERFORM 1 FROM pg_locks; END", "alone own"},
          {"BEGIN PERFORM current_setting('lock_timeout'); END", "alone own"},
          {"BEGIN EXCEPTION WHEN OTHERS THEN NULL; END", "alone own"},
          {"BEGIN EXCEPTION WHEN SQLSTATE '55P03' THEN NULL; END", "alone own"},
          {"DECLARE c refcursor; BEGIN OPEN c FOR TABLE t; END", "alone own"},
          {"BEGIN PERFORM 1 FROM t FOR KEY SHARE; END", "alone own writes"},
          {"BEGIN LOCK t; END", "alone own writes"},
          {"BEGIN DELETE FROM t; END", "alone writes"},
      },
      traits);
}

TEST_F(CatalogFunctions, StandardBodiesAreSeenThrough) {
  if (server_.major_version() < 14) GTEST_SKIP() << "needs BEGIN ATOMIC";
  server_.setup(R"(
    CREATE TABLE a (i int); CREATE TABLE b (i int);
    CREATE FUNCTION copies() RETURNS void BEGIN ATOMIC INSERT INTO b SELECT i FROM a; END;
    CREATE FUNCTION counts() RETURNS bigint RETURN (SELECT count(*) FROM a WHERE now() IS NULL);
    CREATE FUNCTION sets() RETURNS text RETURN set_config('a.b', lower('X'), true))");
  expect_verdicts({{"SELECT copies()", "a b / b"}, {"SELECT counts()", "a / "}}, sets);
  expect_verdicts({{"SELECT copies()", "alone writes"}, {"SELECT counts()", "batch clock"}},
                  traits);
  expect_verdicts({{"SELECT sets()", "inert local a.b"}});
}

TEST_F(CatalogFunctions, PoliciesAndTriggersLeaveStatementsInert) {
  create_application();
  expect_verdicts({{"TABLE issues", "inert batch standby"}, {"UPDATE issues SET n = 1", "inert"}});
  expect_verdicts(
      {{"TABLE issues", "issues / "}, {"UPDATE issues SET n = 1", "issues log / issues log"}},
      sets);
  const auto before = take_snapshot();
  EXPECT_TRUE(verdict_on("TABLE issues", before).plan_keeps);
  EXPECT_FALSE(verdict_on("TABLE issues", before).is_volatile);
  EXPECT_TRUE(verdict_on("SELECT random()", before).is_volatile);

  server_.setup("ALTER FUNCTION tenant IMMUTABLE");
  const auto after = take_snapshot();
  EXPECT_FALSE(verdict_on("TABLE issues", after).plan_keeps);
  EXPECT_NE(verdict_on("TABLE issues", after).basis, verdict_on("TABLE issues", before).basis);
  EXPECT_EQ(verdict_on("TABLE log", after).basis, verdict_on("TABLE log", before).basis);
}

TEST_F(CatalogFunctions, WritesMergeUnlessTheyCouldTell) {
  create_application();
  server_.setup(R"(
    CREATE TABLE late (i int UNIQUE DEFERRABLE INITIALLY DEFERRED);
    CREATE TABLE fresh (at timestamptz CHECK (at < now()));
    CREATE TABLE epochs (i bigint DEFAULT extract(epoch FROM now()));
    CREATE TABLE plain (i int); CREATE VIEW versions AS SELECT i, xmin AS v FROM plain;
    CREATE FUNCTION hurry() RETURNS int LANGUAGE sql AS
      'SET LOCAL synchronous_commit = off; SELECT 1';
    CREATE FUNCTION mark() RETURNS text LANGUAGE sql AS $$ SELECT set_config('a.b', '', true) $$)");
  expect_verdicts(
      {
          {"INSERT INTO issues (id) VALUES (1) RETURNING id", "merges"},
          {"INSERT INTO issues (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET n = 1", "merges"},
          {"INSERT INTO events DEFAULT VALUES", "merges"},
          {"UPDATE issues SET n = n + 1 WHERE id = 1", "merges"},
          {"UPDATE issues SET n = 1, updated = now() + interval '1 day' WHERE id < 1", "merges"},
          {"INSERT INTO log VALUES (NULL, CURRENT_DATE), (to_jsonb(mark()), now())", "merges"},
          {"DELETE FROM plain", "merges"},
          {"INSERT INTO events DEFAULT VALUES ON CONFLICT DO NOTHING", "clock"},
          {"UPDATE issues SET n = 1 RETURNING updated", "clock"},
          {"UPDATE issues SET n = (updated < now())::int", "clock"},
          {"DELETE FROM log WHERE at < now()", "clock"},
          {"INSERT INTO plain VALUES (1) RETURNING now()", "clock"},
          {"INSERT INTO fresh VALUES (NULL)", "clock"},
          {"INSERT INTO epochs DEFAULT VALUES", "clock"},
          {"INSERT INTO plain VALUES (1) RETURNING xmin", "system"},
          {"DELETE FROM versions WHERE v = '1'", "system"},
          {"INSERT INTO plain VALUES (txid_current() % 2)", "own"},
          {"DELETE FROM plain WHERE pg_try_advisory_xact_lock(i)", "own"},
          {"DELETE FROM plain RETURNING pg_notify('c', '')", "notify"},
          {"DELETE FROM plain WHERE i = lastval()", "lastval"},
          {"INSERT INTO late VALUES (NULL)", "deferred"},
          {"INSERT INTO plain VALUES (hurry())", "settings"},
          {"DELETE FROM plain WHERE pg_try_advisory_lock(i)", "not inert"},
          {"DELETE FROM plain; DELETE FROM plain", "no write"},
          {"SELECT 1 FROM plain FOR UPDATE", "no write"},
      },
      merging);
}

TEST_F(CatalogFunctions, DangerIsExplainedAndCanBeWaived) {
  create_application();
  server_.setup(R"(CREATE OR REPLACE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN EXECUTE format('SELECT %s', 1); RETURN NULL; END $$)");
  const char* const update = "UPDATE issues SET n = 1";
  Strings chain;
  for (const auto& [topic, value] : catalog::explain(update, take_snapshot().get())) {
    if (topic == "because") chain.push_back(value);
  }
  EXPECT_EQ(chain, (Strings{"relation issues", "trigger audit", "function audit",
                            "EXECUTE format ( 'SELECT %s' , 1 )"}));
  for (const char* pattern : {"audit", "public.audit", "public.*"})
    EXPECT_EQ(describe(verdict_on(update, take_snapshot({pattern}))), "inert") << pattern;
  EXPECT_EQ(describe(verdict_on(update, take_snapshot({"other.*", "aud"}))), "opaque");
}

TEST_F(CatalogFunctions, ExtensionsLeavePlainReadsInert) {
  // Those that need a library at start-up, or a language, may fail.
  server_.sql(R"(DO $$ DECLARE e text; BEGIN
    FOR e IN SELECT name FROM pg_available_extensions WHERE name !~ '^pl|_pl|-3$|^postgis_' LOOP
      BEGIN EXECUTE format('CREATE EXTENSION IF NOT EXISTS %I CASCADE', e);
      EXCEPTION WHEN OTHERS THEN NULL; END;
    END LOOP; END $$)");
  server_.setup(R"(
    CREATE TABLE t (id int, name citext, tags hstore, path ltree, place earth, code isbn, n int[]);
    CREATE INDEX ON t USING gin (name gin_trgm_ops); CREATE INDEX ON t USING gist (path))");
  EXPECT_EQ(take_snapshot()->database_mark(), Strings{});
  expect_verdicts({
      {"SELECT id + 1, tags -> 'a', similarity(name, 'a'), replace(name, 'a', 'b'), digest('a', "
       "'md5'), uuid_generate_v4(), unaccent('a'), earth_distance(place, place) FROM t "
       "WHERE name = 'a' AND path <@ 'a' AND n && '{1}' ORDER BY name",
       "inert batch standby"},
      {"SELECT set_limit(0.3)", "opaque"},
  });
  const std::string installed = server_.sql("SELECT extname FROM pg_extension");
  if (installed.find("postgis") != std::string::npos) {
    server_.setup(
        "CREATE TABLE places (g geometry, e geography); CREATE INDEX ON places USING gist (g)");
    expect_verdicts(
        {{"SELECT ST_AsText(g), ST_Distance(e, e), ST_Buffer(g, 1) FROM places WHERE "
          "ST_DWithin(g, ST_Point(1, 1), 1) AND ST_Intersects(g, g) ORDER BY g <-> g",
          "inert batch standby"}});
  }
  if (installed.find("vector") != std::string::npos) {
    server_.setup(
        "CREATE TABLE items (v vector(2)); CREATE INDEX ON items USING hnsw (v vector_l2_ops)");
    expect_verdicts(
        {{"SELECT avg(v) OVER () FROM items ORDER BY v <-> '[1,2]'", "inert batch standby"}});
  }
}

}  // namespace
}  // namespace pgbraid::test
