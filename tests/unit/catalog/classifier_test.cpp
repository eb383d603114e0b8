#include "pgbraid/catalog/classifier.h"

#include <gtest/gtest.h>

#include <utility>

#include "pgbraid/sql/references.h"
#include "unit/catalog/describe.h"

namespace pgbraid::catalog {
namespace {

Result<std::shared_ptr<const Snapshot>> snapshot_of(std::initializer_list<Row> rows) {
  SnapshotBuilder builder;
  builder.add(0, {"a", "", "horizon", "700", {}});
  builder.add(1, {"a", "", "fingerprint", "1:2", {}});
  for (const Row& row : rows) builder.add(2, row);
  return builder.finish();
}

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
  const auto plain = snapshot_of({{"n", "t", "relation", {}, {}}}).value();
  const auto foreign = snapshot_of({{"n", "t", "relation", "foreign", {}}}).value();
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
  const auto snapshot = snapshot_of({{"n", "t", "relation", {}, {}}}).value();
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
  const auto snapshot = snapshot_of({{"n", "caf\xc3\xa9", "relation", "foreign", {}}}).value();
  EXPECT_EQ(Classifier().classify("TABLE caf\xe9", {}, snapshot.get())->kind, Class::kOpaque);
}

TEST(Snapshot, RefusesRowsItCannotRead) {
  EXPECT_FALSE(SnapshotBuilder().finish());
  EXPECT_FALSE(snapshot_of({{"n", "t"}}));
  EXPECT_FALSE(snapshot_of({{"n", "t", "novel", {}, {}}}));
}

}  // namespace
}  // namespace pgbraid::catalog
