#include "pgbraid/catalog/classifier.h"

#include <gtest/gtest.h>

#include <utility>

#include "pgbraid/catalog/scan.h"
#include "pgbraid/sql/references.h"
#include "unit/catalog/describe.h"
#include "unit/catalog/snapshot_of.h"

namespace pgbraid::catalog {
namespace {

TEST(Classifier, NeedsNoSnapshotForUniversalTexts) {
  constexpr std::pair<const char*, const char*> kCases[] = {
      {"", "inert free"},
      {"BEGIN; SAVEPOINT a; SHOW x; COMMIT", "inert free"},
      {"SELECT 1 AS one", "inert batch standby free"},
      {"SELECT lastval()", "inert lastval free"},
      {"SELECT pg_backend_pid()", "inert free"},
      {"SET LOCAL a.b = 1", "inert local free"},
      {"SELECT set_config('a.b', $1::text, true)", "inert local free"},
      {"SET a.b = 1", "stateful settings free"},
      {"DISCARD ALL", "stateful settings prepared releases free"},
      {"PREPARE p AS SELECT f()", "stateful prepared free"},
      {"EXECUTE p(1)", "inert free"},
      {"SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL;",
       "stateful settings releases free"},
      {"SELECT 1 + 1", "unknown"},
      {"SELECT 1::mine", "unknown"},
      {"SELECT mine.now()", "unknown"},
      {"TABLE text", "unknown"},
      {"DO 'BEGIN END'", "unknown"},
  };
  Classifier classifier;
  for (const auto& [text, expected] : kCases) {
    EXPECT_EQ(describe(*classifier.classify(text, {}, nullptr)), expected) << text;
  }
}

TEST(Classifier, RemembersByShapeUntilTheSnapshotChanges) {
  const auto plain = snapshot_of({{Source::kRelations, "t"}});
  const auto foreign = snapshot_of({{Source::kRelations, "t", "foreign"}});
  Classifier classifier;
  const auto first = classifier.classify("SELECT 1 FROM t", {}, plain.get());
  EXPECT_EQ(first->kind, Class::kInert);
  EXPECT_EQ(classifier.classify("select 2 from t", {}, plain.get()), first);
  EXPECT_EQ(classifier.classify("SELECT 1 FROM t", {}, foreign.get())->kind, Class::kOpaque);
  EXPECT_EQ(describe(*classifier.classify("COPY t FROM STDIN (FORCE_NULL (a))", {}, plain.get())),
            "inert");
}

TEST(Classifier, RemembersLiteralBoundTextsOneByOneOnceTheyRecur) {
  Classifier classifier;
  EXPECT_EQ(classifier.classify("SELECT current_setting('a.b')", {}, nullptr).use_count(), 1);
  const auto custom = classifier.classify("SELECT current_setting('a.b')", {}, nullptr);
  EXPECT_TRUE(custom->batchable);
  EXPECT_FALSE(classifier.classify("SELECT current_setting('ab')", {}, nullptr)->batchable);
  EXPECT_EQ(classifier.classify("SELECT current_setting('a.b')", {}, nullptr), custom);
}

TEST(Classifier, GivesUpOnATextOfEndlessNames) {
  const auto snapshot = snapshot_of({{Source::kRelations, "t"}});
  std::string text = "SELECT a";
  for (std::size_t i = 0; i < sql::kMostNames; ++i) text += ",a" + std::to_string(i);
  EXPECT_EQ(Classifier().classify(text + " FROM t", {}, snapshot.get())->kind, Class::kUnknown);
}

TEST(Classifier, ForgetsWithAgeAsWellAsWhenFull) {
  Classifier classifier(Duration::zero());
  const auto first = classifier.classify("SELECT 1", {}, nullptr);
  (void)classifier.classify("SELECT 1 AS a", {}, nullptr);
  EXPECT_EQ(first.use_count(), 2);
  (void)classifier.classify("SELECT 1 AS b", {}, nullptr);
  EXPECT_EQ(first.use_count(), 1);
}

TEST(Classifier, ForgetsWhatIsNotUsed) {
  Classifier classifier;
  const auto unused = classifier.classify("SHOW a", {}, nullptr);
  const auto used = classifier.classify("SHOW b", {}, nullptr);
  for (int i = 0; i < 100; ++i) {
    const std::string text = "SET a.b = $$" + std::string(100'000 + i, 'x') + "$$";
    ASSERT_EQ(classifier.classify(text, {}, nullptr)->kind, Class::kStateful);
    ASSERT_GT(classifier.classify(text, {}, nullptr).use_count(), 1);
    ASSERT_EQ(classifier.classify("SHOW b", {}, nullptr), used);
  }
  EXPECT_EQ(unused.use_count(), 1);
}

TEST(Snapshot, MatchesNamesInAnotherEncoding) {
  const auto snapshot = snapshot_of({{Source::kRelations, "caf\xc3\xa9", "foreign"}});
  EXPECT_EQ(Classifier().classify("TABLE caf\xe9", {}, snapshot.get())->kind, Class::kOpaque);
}

TEST(Snapshot, VoidsOnlyWhatDdlNames) {
  const auto snapshot = snapshot_of({{Source::kRelations, "t"}, {Source::kRelations, "u"}});
  const auto classes_after = [&](const char* ddl) {
    const auto next = snapshot->after(sql::redefinitions_of(ddl, {}));
    std::string classes;
    for (const char* text : {"SELECT id FROM t", "SELECT id FROM u"})
      classes += Classifier().classify(text, {}, next.get())->kind == Class::kInert ? "-" : "?";
    return classes;
  };
  constexpr std::pair<const char*, const char*> kCases[] = {
      {"ALTER TABLE IF EXISTS ONLY s.t ADD id d", "?-"},
      {"CREATE UNIQUE INDEX CONCURRENTLY ON u (id)", "-?"},
      {"CREATE INDEX i ON ONLY (u) (id)", "-?"},
      {"ALTER TABLE IF EXISTS ONLY s.t ADD id int", "--"},
      {"ALTER TABLE t ADD COLUMN a numeric(9, 2) DEFAULT 0 NOT NULL, DROP b CASCADE", "--"},
      {"ALTER TABLE t ADD a timestamp(3) with time zone, ALTER COLUMN b DROP DEFAULT", "--"},
      {"ALTER TABLE t ALTER a SET DEFAULT 'x', ALTER a SET NOT NULL, DROP CONSTRAINT c", "--"},
      {"CREATE INDEX CONCURRENTLY IF NOT EXISTS i ON s.t USING btree (a, b DESC)", "--"},
      {"ALTER TABLE t ADD a int; ALTER TABLE u ADD a serial", "-?"},
      {"ALTER TABLE t ADD a int, ADD CHECK (f(a))", "?-"},
      {"ALTER TABLE t ADD a int REFERENCES u", "??"},
      {"ALTER TABLE t ADD a text.d", "?-"},
      {"ALTER TABLE t ADD a int DEFAULT 1 + f()", "?-"},
      {"ALTER TABLE t ADD CONSTRAINT text CHECK (f())", "?-"},
      {"ALTER TABLE t ALTER a SET DEFAULT 'x'::d", "?-"},
      {"ALTER TABLE t ALTER a TYPE int", "?-"},
      {"CREATE INDEX ON t (f(a))", "?-"},
      {"CREATE INDEX ON t (a) WHERE f(a)", "?-"},
      {"CREATE INDEX ON t (a own_ops)", "?-"},
      {"CREATE POLICY p ON t USING (id IN (SELECT 1 FROM u JOIN u v ON v.id))", "?-"},
      {"CREATE CONSTRAINT TRIGGER g AFTER INSERT ON t EXECUTE FUNCTION f()", "?-"},
      {"CREATE OR REPLACE VIEW t AS SELECT * FROM u", "?-"},
      {"CREATE RULE r AS ON SELECT TO u DO INSTEAD SELECT 1", "-?"},
      {"ALTER TABLE x RENAME TO u", "-?"},
      {"CREATE TABLE x (i int REFERENCES t)", "?-"},
      {"CREATE TABLE x () INHERITS (t, u)", "??"},
      {"CREATE TABLE x PARTITION OF u DEFAULT", "-?"},
      {"ALTER TABLE x ATTACH PARTITION u DEFAULT", "-?"},
      {"DROP TABLE x, u", "-?"},
      {"CREATE SCHEMA s; CREATE TEMP TABLE t (); ALTER TYPE e ADD VALUE 'a'", "--"},
      {"CREATE SCHEMA s CREATE VIEW t AS SELECT 1", "??"},
      {"CREATE CAST (a AS b) WITH INOUT", "??"},
      {"ALTER DOMAIN d ADD CHECK (true)", "??"},
      {"DO 'BEGIN ALTER TABLE t ADD i int; END'", "??"},
  };
  for (const auto& [ddl, expected] : kCases) EXPECT_EQ(classes_after(ddl), expected) << ddl;
  EXPECT_FALSE(snapshot->is_changed_by(sql::redefinitions_of("DROP TABLE x", {})));
  EXPECT_TRUE(snapshot->is_changed_by(sql::redefinitions_of("ALTER TABLE t ADD a int", {})));
  const auto defines = sql::redefinitions_of("CREATE FUNCTION f() AS 'SET a.b = 1'", {});
  EXPECT_EQ(snapshot->after(defines)->assigned_settings(), std::vector<std::string>{"a.b"});
}

TEST(Scan, LeavesNothingWatchedOnceOidsHaveWrappedAround) {
  const auto watched = [](const char* counter) {
    Scan scan;
    for (scan.begin(); !scan.done();) {
      std::vector<std::vector<Row>> answers;
      for (const std::string& query : scan.next_step()) {
        const auto has = [&query](const char* text) { return query.find(text) != query.npos; };
        Row row{{}, {}, {}, {}, "0:", {}, {}, {}, {}, {}};
        if (has("WITH TIES")) row = {"0:", "0", {}};
        if (has("next_oid")) row = {counter};
        if (has("txid_current_snapshot"))
          row = {"3:3:", "3", "f", "4000000000", "1", "1", "1", "t"};
        answers.push_back({row});
      }
      assume(scan.accept(answers));
    }
    return Classifier()
        .classify("SELECT 1 + 1", {}, Snapshot::build(scan.take_contents()).get())
        ->watched;
  };
  EXPECT_TRUE(watched("3999999000"));
  EXPECT_FALSE(watched("100000"));
}

TEST(Scan, RefusesRowsItCannotRead) {
  Scan scan;
  scan.begin();
  ASSERT_EQ(scan.next_step().size(), 2);
  EXPECT_FALSE(scan.accept({{}, {}}));
  EXPECT_FALSE(scan.accept({{}, {{"3:3:", "3"}}}));
  ASSERT_TRUE(scan.accept({{}, {{"3:3:", "3", "f", "1", "1", "1", "1", "t"}}}));
  EXPECT_FALSE(scan.accept(std::vector<std::vector<Row>>(scan.next_step().size())));
}

}  // namespace
}  // namespace pgbraid::catalog
