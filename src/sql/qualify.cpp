#include "pgbraid/sql/qualify.h"

#include "pgbraid/sql/lexer.h"
#include "pgbraid/sql/references.h"

namespace pgbraid::sql {
namespace {

// Words that come before a parenthesis in our queries and are no function.
constexpr std::string_view kNotFunctions =
    "AND ALL ANY ARRAY AS COALESCE ELSE EXISTS FILTER FROM IN JOIN LATERAL MATERIALIZED NOT ON OR "
    "SELECT THEN VALUES WHEN WHERE";

}  // namespace

std::string qualified(std::string_view query) {
  using Kind = Token::Kind;
  std::string out;
  const char* copied = query.data();
  Lexer lexer(query, {});
  Token before;
  for (Token token = lexer.next(); token.kind != Kind::kEnd; token = lexer.next()) {
    out.append(copied, token.text.data());
    copied = token.text.data() + token.text.size();
    // A call has no blank before its parenthesis; a list of column names has one.
    const bool call = copied != query.data() + query.size() && *copied == '(' &&
                      !is_among(token.text, kNotFunctions);
    const bool type = before.kind == Kind::kCast;
    if (token.kind == Kind::kOperator) {
      out.append("OPERATOR(pg_catalog.").append(token.text).append(")");
    } else if (token.kind == Kind::kWord && (call || type || token.text.starts_with("pg_"))) {
      out.append("pg_catalog.").append(token.text);
    } else {
      out += token.text;
    }
    before = token;
  }
  return out;
}

}  // namespace pgbraid::sql
