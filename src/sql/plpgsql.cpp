#include "plpgsql.h"

#include <algorithm>
#include <optional>
#include <span>

#include "keywords.h"
#include "pgbraid/sql/lexer.h"
#include "pgbraid/sql/quote.h"

namespace pgbraid::sql {
namespace {

using Tokens = std::span<const Token>;

// Stands for the two dots in the range of a FOR loop. As text it separates two expressions.
constexpr Token kRange{Token::Kind::kCast, ","};

// The errors that neither a lock timeout nor a read-only transaction can raise.
constexpr std::string_view kDataErrors =
    "assert_failure case_not_found check_violation data_exception datetime_field_overflow "
    "division_by_zero exclusion_violation foreign_key_violation insufficient_privilege "
    "integrity_constraint_violation invalid_datetime_format invalid_parameter_value "
    "invalid_text_representation no_data_found not_null_violation numeric_value_out_of_range "
    "raise_exception string_data_right_truncation too_many_rows undefined_column undefined_object "
    "undefined_table unique_violation";

bool is_any(const Token& token, std::string_view words) {
  bool found = false;
  for_each_word(words, [&](std::string_view word) {
    found = found || token.is(word) || (word.size() == 1 && token.is(word[0]));
  });
  return found;
}

bool is_range(const Token& token) { return token.kind == kRange.kind && token.text == kRange.text; }

std::vector<Token> tokens_of(std::string_view body, Dialect dialect) {
  std::vector<Token> tokens;
  Lexer lexer(body, dialect);
  for (Token token = lexer.next(); token.kind != Token::Kind::kEnd; token = lexer.next()) {
    const auto begin = static_cast<std::size_t>(token.text.data() - body.data());
    // To the server := is one token, whatever operator follows it.
    if (token.text.starts_with('=') && begin > 0 && body[begin - 1] == ':') {
      tokens.push_back({token.kind, token.text.substr(0, 1)});
      lexer = Lexer(body.substr(begin + 1), dialect);
      continue;
    }
    const std::size_t dots = token.kind == Token::Kind::kNumber || token.is('.')
                                 ? body.substr(begin, token.text.size() + 1).find("..")
                                 : std::string_view::npos;
    if (dots == std::string_view::npos) {
      tokens.push_back(token);
      continue;
    }
    if (dots > 0) tokens.push_back({token.kind, token.text.substr(0, dots)});
    tokens.push_back(kRange);
    lexer = Lexer(body.substr(begin + dots + 2), dialect);
  }
  return tokens;
}

std::string joined(Tokens tokens) {
  std::string text;
  for (const Token& token : tokens) text.append(text.empty() ? "" : " ").append(token.text);
  return text;
}

// The position of the first of `words` that is outside all brackets, or the number of tokens.
std::size_t find_outside(Tokens tokens, std::string_view words) {
  int depth = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (depth == 0 && is_any(tokens[i], words)) return i;
    if (is_any(tokens[i], "( [")) ++depth;
    if (is_any(tokens[i], ") ]")) --depth;
  }
  return tokens.size();
}

// Reads a body from front to back. The server has checked its syntax or will refuse to run it, so
// this need only find where each piece of SQL begins and ends.
class BodySplitter {
 public:
  explicit BodySplitter(Tokens tokens) : rest_(tokens) {}

  Result<Body> split(bool procedural) {
    constexpr std::size_t kMostTokensShown = 12;
    while (!rest_.empty()) {
      if (take(";")) continue;
      const Tokens start = rest_;
      if (!(procedural ? procedural_statement() : add_sql(until(";"))))
        return fail(joined(start.first(std::min(find_outside(start, ";"), kMostTokensShown))));
    }
    return std::move(body_);
  }

 private:
  // What a WHEN belongs to.
  enum class Scope : std::uint8_t { kBlock, kHandlers, kCase };

  [[nodiscard]] bool at(std::string_view words, std::size_t ahead = 0) const {
    return ahead < rest_.size() && is_any(rest_[ahead], words);
  }
  void skip(std::size_t count) { rest_ = rest_.subspan(std::min(count, rest_.size())); }
  bool take(std::string_view words) {
    const bool found = at(words);
    if (found) skip(1);
    return found;
  }
  // Returns the tokens before the first of `words`, and consumes that word too.
  Tokens until(std::string_view words) {
    const Tokens before = rest_.first(find_outside(rest_, words));
    skip(before.size() + 1);
    return before;
  }

  bool add_expression(Tokens tokens, BodyStatement::Role role = {}) {
    // A semicolon here means that the word which should have ended the expression is missing.
    if (std::ranges::any_of(tokens, [](const Token& token) { return token.is(';'); })) return false;
    if (!tokens.empty()) body_.statements.push_back({"SELECT " + joined(tokens), role});
    return true;
  }

  bool add_sql(Tokens tokens) {
    constexpr std::string_view kFirstWords =
        "( select values table with insert update delete merge call lock notify set reset";
    if (tokens.empty() || !is_any(tokens[0], kFirstWords)) return false;
    if (tokens[0].is("set") && find_outside(tokens, "constraints transaction") < tokens.size())
      return false;
    body_.statements.push_back({joined(tokens)});
    return true;
  }

  // Here INTO names variables, unless it follows INSERT or MERGE.
  static std::vector<Token> without_into(Tokens tokens) {
    std::vector<Token> kept;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      if (!tokens[i].is("into") || (i > 0 && is_any(tokens[i - 1], "insert merge"))) {
        kept.push_back(tokens[i]);
        continue;
      }
      i += i + 1 < tokens.size() && tokens[i + 1].is("strict") ? 2 : 1;
      while (i + 1 < tokens.size() && is_any(tokens[i + 1], ". ,")) i += 2;
    }
    return kept;
  }

  bool take_label() {
    const bool label = rest_.size() > 2 && rest_[0].text == "<<" && rest_[2].text == ">>";
    if (label) skip(3);
    return label;
  }

  // Returns how many tokens make up a variable that is being assigned, or 0.
  [[nodiscard]] std::size_t assigned_variable() const {
    if (!rest_[0].is_name() && rest_[0].kind != Token::Kind::kParameter) return 0;
    std::size_t end = 1;
    while (at(". [", end)) end += at(".", end) ? 2 : find_outside(rest_.subspan(end + 1), "]") + 2;
    return at("=", end) || (at(":", end) && at("=", end + 1)) ? end : 0;
  }

  bool assignment(std::size_t variable) {
    const bool column = variable == 3 && at("new");
    if (!add_expression(rest_.first(variable))) return false;
    skip(variable);
    take(":");
    take("=");
    return add_expression(
        until(";"), column ? BodyStatement::Role::kNewColumn : BodyStatement::Role::kOrdinary);
  }

  bool declarations() {
    while (!rest_.empty() && !at("begin")) {
      if (take("declare") || take_label()) continue;
      const Tokens declaration = until(";");
      const bool cursor = find_outside(declaration, "cursor") < declaration.size();
      const std::size_t end = find_outside(declaration, cursor ? "for is" : "= default");
      // Any name before the value may be a type's.
      std::string names;
      for (const Token& token : declaration.first(end)) {
        if (token.kind == Token::Kind::kOperator && !token.is('%')) return false;
        if (token.is_name())
          names += (names.empty() ? "SELECT " : ", ") + quote_identifier(decode(token, {}).text);
      }
      if (names.empty()) return false;
      body_.statements.push_back({std::move(names)});
      const Tokens value = declaration.subspan(std::min(end + 1, declaration.size()));
      if (!(cursor ? add_sql(value) : add_expression(value))) return false;
    }
    return true;
  }

  bool handler() {
    body_.use.handles_conflicts = true;
    for (const Token& token : until("then")) {
      const std::string code = decode(token, {}).text;
      const bool data_error =
          token.kind == Token::Kind::kString
              ? code.starts_with("22") || code.starts_with("23") || code.starts_with("P0")
              : is_any(token, "or sqlstate") || is_any(token, kDataErrors);
      body_.use.catches_timeouts |= !data_error;
    }
    return true;
  }

  bool end() {
    if (!take("if loop")) {
      if (scopes_.empty()) return false;
      scopes_.pop_back();
      take("case");
    }
    return until(";").size() <= 1;
  }

  bool for_loop() {
    until("in");
    take("reverse");
    const Tokens source = until("loop");
    if (source.empty() || source[0].is("execute")) return false;
    if (std::ranges::any_of(source, is_range)) return add_expression(source);
    if (add_sql(source)) return true;
    // What remains is a cursor, whose query was in its declaration, with its arguments.
    body_.use.uses_cursor = true;
    return (source.size() == 1 || source[1].is('(')) && !source[0].is("explain") &&
           add_expression(source.subspan(1));
  }

  bool open() {
    body_.use.uses_cursor = true;
    skip(1);
    const Tokens statement = until(";");
    const std::size_t query = find_outside(statement, "for");
    return query < statement.size() ? add_sql(statement.subspan(query + 1))
                                    : add_expression(statement);
  }

  bool procedural_statement() {
    if (take_label()) return true;
    if (take("#")) {  // A compiler option and its value.
      skip(2);
      return true;
    }
    if (const std::size_t variable = assigned_variable()) return assignment(variable);
    if (take("declare")) return declarations();
    if (take("else loop null")) return true;
    if (take("begin")) {
      scopes_.push_back(Scope::kBlock);
      return true;
    }
    if (take("case")) {
      scopes_.push_back(Scope::kCase);
      return add_expression(until("when")) && add_expression(until("then"));
    }
    if (scopes_.empty()) return false;
    if (take("exception")) {
      scopes_.back() = Scope::kHandlers;
      return true;
    }
    if (scopes_.back() == Scope::kHandlers && take("when")) return handler();
    if (take("end")) return end();
    return executable_statement();
  }

  bool executable_statement() {
    if (take("if elsif elseif when")) return add_expression(until("then"));
    if (take("while foreach")) return add_expression(until("loop"));
    if (take("for")) return for_loop();
    if (take("open")) return open();
    if (take("fetch move close")) {
      body_.use.uses_cursor = true;
      const Tokens statement = until(";");
      return add_expression(statement.first(find_outside(statement, "from in into")));
    }
    if (take("raise")) return add_expression(until(";"), BodyStatement::Role::kMessage);
    if (take("return")) {
      if (take("query")) return add_sql(until(";"));
      take("next");
      return add_expression(until(";"));
    }
    if (take("perform assert exit continue get")) return add_expression(until(";"));
    return add_sql(without_into(until(";")));
  }

  Tokens rest_;
  std::vector<Scope> scopes_;
  Body body_;
};

Result<Body> split_body(std::string_view body, bool procedural) {
  const std::vector<Token> tokens = tokens_of(body, {});
  // The server reads a body under its caller's standard_conforming_strings.
  const auto same = [](const Token& a, const Token& b) { return a.text == b.text; };
  const auto is_bad = [](const Token& token) { return token.kind == Token::Kind::kBad; };
  if (std::ranges::any_of(tokens, is_bad)) return fail("an unterminated string or comment");
  if (body.find("\\'") != std::string_view::npos &&
      !std::ranges::equal(tokens, tokens_of(body, {.standard_strings = false}), same)) {
    return fail("a string whose end depends on standard_conforming_strings");
  }
  return BodySplitter(tokens).split(procedural);
}

}  // namespace

Result<Body> split_plpgsql(std::string_view body) { return split_body(body, true); }

Result<Body> split_sql(std::string_view body) { return split_body(body, false); }

}  // namespace pgbraid::sql
