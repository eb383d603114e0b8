#include "pgbraid/sql/parameterize.h"

#include <gtest/gtest.h>

#include "pgbraid/sql/transaction_use.h"

namespace pgbraid::sql {
namespace {

TEST(Parameterize, ReplacesALiteralThatIsOneSideOfAComparison) {
  Parameterized out;
  parameterize("SELECT 1 FROM t WHERE (a>=7) AND b = '$1 é'OR c <> ''", {}, out);
  EXPECT_EQ(out.text, "SELECT 1 FROM t WHERE (a>=$1 ) AND b = $2 OR c <> $3 ");
  EXPECT_EQ(out.values, (std::vector<std::string_view>{"7", "$1 é", ""}));
  EXPECT_EQ(out.types, std::string("\0\0\0\27\0\0\0\0\0\0\0\0", 12));
}

TEST(Parameterize, LeavesWhateverAParameterWouldChange) {
  Parameterized out;
  for (const char* text :
       {"a = 2147483648", "a = 1.5", "a = -1", "a = 1 + b", "a = '1'::int", "a = 'x' COLLATE \"C\"",
        "a = 'it''s'", "a = 'x'\n'y'", "a = E'x'", "a = 'x\\y'", "a = B'1'", "f(a => 1)",
        "ORDER BY 1", "a = 1 AND b = $1", "a = 1 AND b = 'open", "a /* = 1 */", "\"a = 1\""}) {
    parameterize("z = 9", {}, out);
    parameterize(text, {}, out);
    EXPECT_EQ(out.text, text);
    EXPECT_TRUE(out.values.empty() && out.types.empty()) << text;
  }
}

TEST(Parameterize, ReplacesOnlyWhereTheServerMatchesNoExpressions) {
  Parameterized out;
  const std::pair<const char*, std::size_t> cases[] = {
      {"SELECT (a > 1) FROM t GROUP BY ROLLUP (a > 1)", 0},
      {"SELECT count(*) FILTER (WHERE a = 1) FROM t HAVING (a = 1) ORDER BY (a = 1)", 0},
      {"SELECT (SELECT b FROM u WHERE a = 1)", 0},
      {"SELECT 1 AS where, t.from, a IS DISTINCT FROM b, (a = 1)", 0},
      {"SELECT 1 FROM t WHERE a = 1and b", 0},
      {"SELECT 1 FROM t JOIN u ON (a = 1) WHERE b IN (SELECT c FROM v WHERE d = 2) AND e = 3", 3},
      {"WITH w AS (SELECT 1 FROM t WHERE a = 1) SELECT (b = 2) FROM w", 1},
  };
  for (const auto& [text, count] : cases) {
    parameterize(text, {}, out);
    EXPECT_EQ(out.values.size(), count) << text;
  }
}

TEST(Parameterize, ReplacesListItemsAndWhatAWriteStores) {
  Parameterized out;
  const std::pair<const char*, const char*> cases[] = {
      {"SELECT 1 FROM t WHERE a IN (1,'x') AND b>'2020-1-1'::date",
       "SELECT 1 FROM t WHERE a IN ($1 ,$2 ) AND b>$3 ::date"},
      {"SELECT 1 FROM t WHERE a IN (SELECT 1,2 ORDER BY 1,2)", nullptr},
      {"SELECT 1 FROM t WHERE a>'2020-1-1'::timestamp(0) OR a IN (1+2,f(3))", nullptr},
      {"INSERT INTO t (a) VALUES (-1,'x',f(2),3+4),(1.5,12345678901) RETURNING 5,6",
       "INSERT INTO t (a) VALUES ($1 ,$2 ,f(2),3+4),($3 ,$4 ) RETURNING 5,6"},
      {"INSERT INTO t VALUES (1) ON CONFLICT (a) WHERE b=2 AND c DO UPDATE SET c=3",
       "INSERT INTO t VALUES ($1 ) ON CONFLICT (a) WHERE b=2 AND c DO UPDATE SET c=3"},
      {"INSERT INTO t SELECT * FROM (VALUES (1)) v ORDER BY 1,2", nullptr},
      {"INSERT INTO t VALUES (2147483648,1e3,'a'::char(1),7-1)", nullptr},
      {"UPDATE t SET a=a + -5,b='x',c=1-2,d=d-3 WHERE e=4",
       "UPDATE t SET a=a + $1 ,b=$2 ,c=1-2,d=d-$3  WHERE e=$4 "},
  };
  for (const auto& [text, replaced] : cases) {
    parameterize(text, {}, out);
    EXPECT_EQ(out.text, replaced == nullptr ? text : replaced);
  }
  parameterize("INSERT INTO t VALUES (-1, 1.5, 12345678901)", {}, out);
  EXPECT_EQ(out.values, (std::vector<std::string_view>{"-1", "1.5", "12345678901"}));
  EXPECT_EQ(out.types, std::string("\0\0\0\27\0\0\6\244\0\0\0\24", 12));
}

TEST(Literals, ThatStandForThePresentAreFound) {
  for (const char* text : {"a < 'now'", "' Today 10:00'", "{yesterday}", "NOW"})
    EXPECT_TRUE(may_name_the_present(text)) << text;
  for (const char* text : {"", "now()", "'snow'", "'known'"})
    EXPECT_FALSE(may_name_the_present(text)) << text;
}

TEST(Parameters, AreComputedWithUnlessOnlyComparedOrCounted) {
  for (const char* text : {"SELECT 1", "a = $1 AND b <> $2 ORDER BY 1 LIMIT $3 OFFSET $4",
                           "a IN ($1, $2) OR b = ANY($3)", "a = $1::int;"})
    EXPECT_FALSE(sql::computes_with_parameters(text, {}, false)) << text;
  for (const char* text : {"SELECT $1", "a = 1 / $1", "a = $1 + 1", "a = lower($1)",
                           "a IN ($1, f($2))", "a IN (1, $1 * 2)", "a = $1::text::int"})
    EXPECT_TRUE(sql::computes_with_parameters(text, {}, false)) << text;
  EXPECT_TRUE(sql::computes_with_parameters("a = $1::int", {}, true));
}

}  // namespace
}  // namespace pgbraid::sql
