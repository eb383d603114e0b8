#include "pgbraid/sql/parameterize.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <utility>

#include "pgbraid/sql/lexer.h"

namespace pgbraid::sql {
namespace {

constexpr std::size_t kMostParameters = 64;
constexpr std::size_t kMostInt4Digits = 9;
constexpr std::string_view kInt4Type{"\0\0\0\27", 4};
constexpr std::string_view kUnknownType{"\0\0\0\0", 4};

bool compares(const Token& token) {
  const std::string_view text = token.text;
  return token.kind == Token::Kind::kOperator && (text == "=" || text == "<" || text == ">" ||
                                                  text == "<=" || text == ">=" || text == "<>");
}

bool ends_comparison(const Token& token) {
  return token.kind == Token::Kind::kEnd || token.is(';') || token.is(')') || token.is("and") ||
         token.is("or") || token.is("order") || token.is("group") || token.is("limit");
}

// Follows whether the tokens read so far lie in a FROM or WHERE clause at every level of
// parentheses. Elsewhere the server matches expressions with one another, as it does those of the
// select list, GROUP BY and ORDER BY, and two equal literals would become unequal parameters.
class FilterClauses {
 public:
  [[nodiscard]] bool inside() const { return inside_; }

  void see(const Token& token, const Token& before) {
    if (token.is('(') || token.is('[')) {
      enclosing_.push_back(inside_);
    } else if ((token.is(')') || token.is(']')) && !enclosing_.empty()) {
      inside_ = enclosing_.back();
      enclosing_.pop_back();
    } else if (token.is("select") || token.is("group") || token.is("having") ||
               token.is("window") || token.is("order")) {
      inside_ = false;
    } else if (token.is("from") || token.is("where")) {
      // These words also serve as labels and column names, and in IS DISTINCT FROM.
      if (before.is("as") || before.is('.') || before.is("distinct")) return;
      inside_ = enclosing_.empty() || enclosing_.back();
    }
  }

 private:
  absl::InlinedVector<bool, 32> enclosing_;  // The value of `inside_` at each open parenthesis.
  bool inside_ = true;
};

// PostgreSQL 15 and later refuse a number that runs into a word, as in "1and".
bool runs_into(const Token& number, const Token& next) {
  return next.is_name() && number.text.data() + number.text.size() == next.text.data();
}

bool is_small_integer(const Token& token) {
  return token.kind == Token::Kind::kNumber && token.text.size() <= kMostInt4Digits &&
         std::all_of(token.text.begin(), token.text.end(), is_digit);
}

bool is_plain_string(const Token& token) {
  return token.kind == Token::Kind::kString && token.text.front() == '\'' &&
         token.text.find_first_of("'\\", 1) == token.text.size() - 1;
}

}  // namespace

void parameterize(std::string_view text, Dialect dialect, Parameterized& out) {
  out.text.clear();
  out.types.clear();
  out.values.clear();
  const char* copied = text.data();
  Lexer lexer(text, dialect);
  FilterClauses filters;
  Token before;
  for (Token token = lexer.next(); token.kind != Token::Kind::kEnd;) {
    if (token.kind == Token::Kind::kParameter || token.kind == Token::Kind::kBad) {
      out = {std::string(text)};  // The server must find the text as wrong as it is.
      return;
    }
    const Token after = lexer.next();
    filters.see(token, before);
    const bool integer = is_small_integer(token) && !runs_into(token, after);
    // The blank keeps "='a'or" apart once the literal is a parameter.
    if (filters.inside() && (integer || is_plain_string(token)) && compares(before) &&
        ends_comparison(after) && out.values.size() < kMostParameters) {
      out.values.push_back(integer ? token.text : token.text.substr(1, token.text.size() - 2));
      out.types += integer ? kInt4Type : kUnknownType;
      out.text.append(copied, token.text.data())
          .append("$")
          .append(std::to_string(out.values.size()))
          .append(" ");
      copied = token.text.data() + token.text.size();
    }
    before = token;
    token = after;
  }
  out.text.append(copied, text.data() + text.size());
}

bool computes_with_parameters(std::string_view text, Dialect dialect, bool typed) {
  Lexer lexer(text, dialect);
  Token before;
  bool in_list = false;  // Of IN or ANY, with nothing but parameters so far.
  for (Token token = lexer.next(); token.kind != Token::Kind::kEnd;) {
    Token after = lexer.next();
    if (token.kind == Token::Kind::kParameter) {
      if (after.kind == Token::Kind::kCast && !typed && lexer.next().is_name())
        after = lexer.next();
      const bool starts = in_list || compares(before) || before.is("limit") || before.is("offset");
      if (!starts || !(ends_comparison(after) || after.is(',') || after.is("offset"))) return true;
    } else if (!token.is(',')) {
      in_list = token.is('(') && (before.is("in") || before.is("any"));
    }
    before = std::exchange(token, after);
  }
  return false;
}

}  // namespace pgbraid::sql
