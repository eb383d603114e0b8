#include "pgbraid/sql/shape_text.h"

#include <gtest/gtest.h>

namespace pgbraid::sql {
namespace {

TEST(ShapeText, HasNoValueAndNoComment) {
  const std::pair<const char*, const char*> cases[] = {
      {" SELECT a,\n\t'x' /* y */ FROM \"T\" WHERE b=-1.5e3 AND c = $1 -- z",
       "SELECT a, ? FROM \"T\" WHERE b=-? AND c = $1"},
      {"SELECT E'\\'', $a$x$a$, U&'x', x'ff', 'a'\n'b'", "SELECT ?, ?, ?, ?, ?"},
      {"ALTER ROLE r PASSWORD 'x'", "ALTER ROLE r PASSWORD ?"},
      {"SET LOCAL a.b TO word, \"x\"; UPDATE t SET a = b",
       "SET LOCAL a.b TO ?, ?; UPDATE t SET a = b"},
      {"SELECT 'never closed, x", "SELECT ?"},
      {"SELECT 0xDEAD, 4111_1111.2_5 a, 0b11+1", "SELECT ?, ? a, ?+?"},
      {"ALTER ROLE r SET a.b = \"x\"", "ALTER ROLE r SET a.b = ?"},
      {"SELECT f(\"0123456789012345678901234567890123456789012345678901234567890123\")",
       "SELECT f(?)"},
      {"", ""},
  };
  for (const auto& [text, shown] : cases) EXPECT_EQ(shape_text(text, {}).text, shown);
}

TEST(ShapeText, IsCut) {
  std::string text = "SELECT 1";
  while (text.size() < 100'000) text += ", 1";
  const std::string shown = shape_text(text, {}).text;
  EXPECT_LE(shown.size(), kLongestShapeText + 4);
  EXPECT_TRUE(shown.ends_with("..."));
}

}  // namespace
}  // namespace pgbraid::sql
