#include <absl/container/flat_hash_map.h>
#include <gtest/gtest.h>

#include <random>
#include <utility>

#include "pgbraid/sql/quote.h"
#include "pgbraid/sql/references.h"
#include "unit/sql/describe.h"

namespace pgbraid::sql {
namespace {

std::string describe(const Operand& operand) {
  if (operand.kind == Operand::Kind::kLiteral) return operand.text;
  if (operand.kind == Operand::Kind::kParameter) return "$" + std::to_string(operand.parameter);
  return operand.kind == Operand::Kind::kDefault ? "DEFAULT" : "?";
}

// Each command as verb, name and assignments, then the effects.
std::string describe(const Analysis& analysis) {
  constexpr const char* kVerbs[] = {"other",        "read",
                                    "write",        "show",
                                    "begin",        "commit",
                                    "rollback",     "chain",
                                    "rollback-to",  "set",
                                    "set-config",   "reset-all",
                                    "discard-all",  "discard-sequences",
                                    "prepare",      "execute",
                                    "deallocate",   "deallocate-all",
                                    "listen",       "unlisten",
                                    "unlisten-all", "copy-in",
                                    "savepoint",    "release"};
  std::string out;
  for (const Command& command : analysis.commands) {
    out += kVerbs[static_cast<int>(command.verb)];
    if (!command.name.empty()) out += " " + command.name;
    for (const std::string& column : command.columns) out += " " + column;
    for (const Assignment& assignment : command.assignments) {
      out += " " + describe(assignment.name) + (assignment.local ? "~" : "=") +
             describe(assignment.value);
    }
    out += ";";
  }
  return out + sql::describe(analysis.effects);
}

void expect_analyses(std::initializer_list<std::pair<const char*, const char*>> cases,
                     Dialect dialect = {}) {
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(describe(analyze(text, dialect)), expected) << text;
  }
}

TEST(Analysis, SplitsStatementsAsTheServerDoes) {
  expect_analyses({
      {" ; -- x\n ;", ""},
      {"SELECT ';', \";\", $a$;$b$;$a$, E'\\';' /* /* ; */ ; */;; SHOW x", "read;show;"},
      {"SELECT '\\'; RESET ALL --'", "read;reset-all; settings"},
      {"SELECT E'a'\n'\\'; RESET ALL --'", "read;"},
      {"SELECT a$$; RESET ALL; SELECT b$$", "read;reset-all;read; settings"},
      {"SELECT 1 +-- x\r; RESET ALL", "read;reset-all; settings"},
      {"CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2); END", "other;commit; temp ddl"},
      {"CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; SELECT 1 end; "
       "END; END",
       "other;commit; temp ddl"},
      {"SELECT 'open", "read; any locks temp cursors"},
  });
  expect_analyses({{"SELECT '\\'; RESET ALL --'", "read;"}}, {false});
  expect_analyses({{"SELECT E'\x95\\'; RESET ALL --'", "read;reset-all; settings"},
                   {"SELECT E'\xb1\\'; RESET ALL --'", "read;"}},
                  {true, encoding_named("Shift_JIS")});
}

TEST(Analysis, NamesVerbsAndEffects) {
  expect_analyses({
      {"(SELECT update, 1 AS into FROM t) UNION VALUES (1)", "read;"},
      {"SELECT 1 FROM t FOR KEY SHARE", "write;"},
      {"WITH a AS (UPDATE t SET x = 1 RETURNING 1) TABLE a", "write;"},
      {"SELECT t.as, insert INTO x FROM t", "write; temp ddl"},
      {"SELECT 1 INTO LOCAL TEMP x", "write; temp"},
      {"start transaction; ROLLBACK WORK TO s; END AND CHAIN; ABORT AND NO CHAIN",
       "begin START TRANSACTION;rollback-to s;chain;rollback;"},
      {"PREPARE TRANSACTION 'x'; COMMIT PREPARED 'x'", "commit;other;"},
      {"PREPARE \"P\" AS SELECT setseed(0)", "prepare P; prepared"},
      {"EXPLAIN (ANALYZE) EXECUTE p(nextval('s'))", "execute p; nextval"},
      {"CREATE TEMP TABLE t AS EXECUTE p", "execute p; temp"},
      {"DEALLOCATE PREPARE ALL; DEALLOCATE prepare", "deallocate-all;deallocate prepare; prepared"},
      {"LISTEN Jobs; NOTIFY jobs", "listen jobs;other; listen notify"},
      {"SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL;",
       "read;other;unlisten-all;reset-all; settings releases"},
      {"DECLARE c CURSOR WITH HOLD FOR SELECT 1", "other; cursors"},
      {"DECLARE c CURSOR WITHOUT HOLD FOR SELECT 1; FETCH c", "other;other;"},
      {"COPY s.t (a) FROM STDIN (FORMAT csv); COPY (SELECT setseed(0)) TO STDOUT",
       "copy-in;other; seed"},
      {"CREATE FUNCTION pg_temp.f() RETURNS void AS 'LOAD ''x'''; DROP TABLE pg_temp.t",
       "other;other; temp"},
      {"DROP TABLE pg_temp.t, u", "other; temp ddl"},
      {"TRUNCATE t; VACUUM t; COMMENT ON TABLE t IS ''; CREATE ROLE r", "other;other;other;other;"},
      {"ALTER ROLE r SET work_mem = 1", "other; login"},
      {"LOAD 'x'", "other; immovable"},
  });
}

TEST(Analysis, ReadsAssignments) {
  expect_analyses({
      {"SET SESSION App.T = Acme", "set app.t=acme; settings"},
      {"SET LOCAL local.x TO 007", "set local.x~7; local"},
      {"SET session.id = 1", "set session.id=1; settings"},
      {"SET LOCAL a.b = user", "set a.b~?; local"},
      {"SET LOCAL a.b = 1, 2", "set a.b~?; local"},
      {"SET LOCAL seed = 0.5", "set seed~0.5; local seed"},
      {"SET DateStyle = ISO, 'MDY'", "set datestyle=iso, MDY; settings"},
      {"SET TIME ZONE LOCAL", "set timezone=DEFAULT; settings"},
      {"SET TIME ZONE INTERVAL '1' HOUR", "set timezone=?; settings"},
      {"SET NAMES 'utf8'", "set client_encoding=utf8; settings"},
      {"SET LOCAL ROLE Bob", "set role~bob; local"},
      {"SET SESSION AUTHORIZATION DEFAULT", "set session_authorization=DEFAULT; settings"},
      {"RESET SESSION AUTHORIZATION", "set session_authorization=DEFAULT; settings"},
      {"SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
       "set default_transaction_read_only=on; settings"},
      {"SET TRANSACTION READ ONLY", "other; local"},
      {"SELECT set_config('a.b', '1', true), set_config('c.d', $1, true) x",
       "set-config set_config x a.b~1 c.d~$1; local"},
      {"SAVEPOINT A; RELEASE SAVEPOINT \"B\"; RELEASE c", "savepoint a;release B;release c;"},
      {"SELECT pg_catalog.set_config('A.b', CAST($2 AS text), TRUE) AS t",
       "set-config t a.b~$2; local"},
      {"SELECT U&\"set\\005fconfig\"($1::text, NULL, false)",
       "set-config set_config $1=DEFAULT; settings"},
      {"SELECT set_config('a.b', '1', true AND x)", "read a.b=1; settings local"},
      {"SELECT set_config('a' || 'b', f(1, 2), false)", "read ?=?; any"},
      {"SELECT set_config('a.b', set_config('c.d', 'x', true), false)",
       "read a.b=? c.d~x; settings local"},
      {"SELECT mine.set_config('a.b', '', true)", "read a.b~; local"},
  });
}

TEST(Analysis, LooksInsideCode) {
  expect_analyses({
      {"DO $$ BEGIN IF x THEN SET a.b = 1; END IF; UPDATE t SET c = 1; END $$",
       "other a.b=?; settings"},
      {"DO $$ BEGIN EXECUTE 'SET a.b = ' || x; RAISE 'listen up'; END $$", "other a.b=?; settings"},
      {"DO $$ BEGIN EXECUTE format('SET %I = 1', x); END $$", "other ?=?; any"},
      {"DO 'BEGIN CREATE TEMP TABLE t (); SELECT 1 INTO x; reset := 1; END'", "other; temp"},
      {"DO LANGUAGE plpython3u $$ plpy.execute(\"select pg_advisory_lock(1)\") $$", "other; locks"},
  });
}

TEST(Analysis, KeepsPiecesOfTheText) {
  const Command prepare =
      analyze("PREPARE p (int, numeric(4, 1)) AS SELECT $1 ;", {}).commands.at(0);
  EXPECT_EQ(prepare.body, "SELECT $1");
  EXPECT_EQ(prepare.parameter_types, (std::vector<std::string>{"int", "numeric(4, 1)"}));
  EXPECT_EQ(prepare.end, 43U);

  const std::string text = "SELECT pg_catalog.lastval( ), currval(f('s', 1))";
  std::string reads;
  for (const SequenceRead& read : analyze(text, {}).sequence_reads) {
    reads += text.substr(read.begin, read.end - read.begin) + "<" + read.argument + ">";
  }
  EXPECT_EQ(reads, "pg_catalog.lastval( )<>currval(f('s', 1))<f('s', 1)>");
  EXPECT_TRUE(analyze("CREATE VIEW v AS SELECT lastval()", {}).sequence_reads.empty());

  EXPECT_TRUE(analyze("BEGIN READ ONLY", {}).commands.at(0).read_only);
  EXPECT_FALSE(
      analyze("BEGIN READ ONLY, ISOLATION LEVEL SERIALIZABLE", {}).commands.at(0).read_only);
}

TEST(Shape, IgnoresOnlyLiteralsAndLayout) {
  const auto same = [](const std::string& a, const std::string& b) {
    return shape_of(a, {}) == shape_of(b, {});
  };
  EXPECT_TRUE(same("SELECT a FROM t WHERE b=1 AND c='x'",
                   "select A /**/ from t where b = 2.5 and c=$$y$$"));
  EXPECT_FALSE(same("SELECT \"A\"", "SELECT \"a\""));
  EXPECT_FALSE(same("SELECT a b", "SELECT ab"));
  EXPECT_FALSE(same("SELECT $1", "SELECT $2"));
  const std::string tail = std::string(5000, ',') + std::string(5000, 'x');
  EXPECT_FALSE(same("a" + tail, "b" + tail));
  EXPECT_FALSE(same(tail + "a", tail + "b"));
}

// Another process has worked these out, so they change only if the format does.
TEST(Shape, IsTheSameInEveryProcess) {
  const Digest shape = shape_of("SELECT a FROM t WHERE b = 1", {});
  EXPECT_EQ(shape, (Digest{0xc8f44c6a5c08f193, 0xfee0938b9ea3eaf0}));
  EXPECT_EQ(stable_chain(shape, shape), (Digest{0xb50c3a52a8ca7ea3, 0xc58cc8f9247fda20}));
}

TEST(Shape, KeyIgnoresLiteralsAndComments) {
  EXPECT_EQ(shape_key("SELECT t1.a FROM t1 WHERE b=1 AND c=E'x\\'' /* 1 */", {}),
            shape_key("SELECT t1.a FROM t1 WHERE b=.5e3 AND c=$$y$$ -- 2", {}));
  const std::string tail = std::string(5000, ',') + " 1 " + std::string(5000, 'x');
  EXPECT_NE(shape_key("a" + tail, {}), shape_key("b" + tail, {}));
  EXPECT_NE(shape_key(tail + "a", {}), shape_key(tail + "b", {}));
}

// The classifier's cache rests on this. It tries short texts of the bytes that matter.
TEST(Shape, IsDecidedByItsKey) {
  using namespace std::string_view_literals;
  constexpr std::string_view kPieces[] = {"e", "u&",   "1",    ".",    "'", "''", "\"",
                                          "$", "$$$$", " ",    "\n",   "-", "/*", "*/",
                                          "+", "\\",   "\x81", "\0"sv, "\4"};
  constexpr std::size_t kCount = std::size(kPieces);
  absl::flat_hash_map<Digest, Digest> shapes;
  const auto check = [&shapes](const std::string& text, Dialect dialect) {
    const Digest shape = shape_of(text, dialect);
    return shapes.try_emplace(shape_key(text, dialect), shape).first->second == shape;
  };
  std::mt19937_64 random(1);
  for (std::size_t round = 0; round < 40'000; ++round) {
    // First every text of up to three pieces, and then longer ones.
    const bool in_order = round < kCount * kCount * kCount;
    std::string text;
    for (auto rest = in_order ? round : random() % 50'000'000; rest > 0; rest /= kCount)
      text += kPieces[rest % kCount];
    ASSERT_TRUE(check(text, {})) << text;
    ASSERT_TRUE(check(text, {.standard_strings = false, .encoding = Dialect::Encoding::kShiftJis}))
        << text;
  }
}

// The classifier's cache rests on this.
TEST(Shape, DecidesTheAnalysisUnlessLiteralBound) {
  constexpr const char* kPieces[] = {"?",
                                     "?",
                                     "(",
                                     ")",
                                     ",",
                                     ";",
                                     ".",
                                     "::",
                                     "=",
                                     "SELECT",
                                     "SET",
                                     "LOCAL",
                                     "set_config(",
                                     "currval(",
                                     "current_setting(",
                                     "a",
                                     "DO",
                                     "PREPARE",
                                     "EXECUTE",
                                     "AS",
                                     "WITH",
                                     "INTO",
                                     "FROM",
                                     "UPDATE",
                                     "CREATE FUNCTION",
                                     "BEGIN ATOMIC",
                                     "END",
                                     "COPY",
                                     "LOAD",
                                     "LOCK",
                                     "true",
                                     "$1",
                                     "U&\"a\"",
                                     "UESCAPE"};
  std::mt19937 random(1);  // NOLINT(cert-msc*): repeatable.
  for (int round = 0; round < 3000; ++round) {
    std::string one;
    std::string other;
    for (auto count = random() % 12; count > 0; --count) {
      const std::string piece = kPieces[random() % std::size(kPieces)];
      one += (piece == "?" ? "'a.b'" : piece) + " ";
      other += (piece == "?" ? "$$SET seed = 1$$" : piece) + " ";
    }
    const Analysis analysis = analyze(one, {});
    if (analysis.literal_bound || shape_of(one, {}) != shape_of(other, {})) continue;
    ASSERT_EQ(describe(analysis), describe(analyze(other, {}))) << one;
  }
}

TEST(Quote, WritesAndSplitsNames) {
  EXPECT_EQ(quote_identifier("a\"b"), "\"a\"\"b\"");
  EXPECT_EQ(quote_literal("it's"), "'it''s'");
  EXPECT_EQ(quote_literal("\\$q$"), " $qq$\\$q$$qq$");
  EXPECT_EQ(split_identifier_list(" \"A \"\"b\" ,Public,$user"),
            (std::vector<std::string>{"A \"b", "public", "$user"}));
  for (const char* list : {"a,", "a b", "\"a", ",a"})
    EXPECT_FALSE(split_identifier_list(list)) << list;
}

}  // namespace
}  // namespace pgbraid::sql
