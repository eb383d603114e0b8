#include "pgbraid/sql/parameterize.h"

#include <absl/container/inlined_vector.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "pgbraid/sql/lexer.h"

namespace pgbraid::sql {
namespace {

constexpr std::size_t kMostParameters = 64;
constexpr std::size_t kMostInt8Digits = 18;
constexpr std::string_view kInt8Type{"\0\0\0\24", 4};
constexpr std::string_view kNumericType{"\0\0\6\244", 4};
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
         token.is("or") || token.is("order") || token.is("group") || token.is("limit") ||
         token.is("returning");
}

// Follows which clause the tokens read so far lie in.
class Clauses {
 public:
  // Whether they are in a FROM or WHERE clause at every level of parentheses. Elsewhere the server
  // matches expressions with one another, as it does those of the select list, GROUP BY and ORDER
  // BY, and two equal literals would become unequal parameters.
  [[nodiscard]] bool in_filter() const { return level_.filter && part_ != Part::kConflictTarget; }
  [[nodiscard]] bool in_list() const { return level_.list; }
  [[nodiscard]] bool in_inserted_row() const {
    return part_ == Part::kValues && enclosing_.size() == 1;
  }
  [[nodiscard]] bool in_assignments() const { return part_ == Part::kSet && enclosing_.empty(); }

  void see(const Token& token, const Token& before) {
    if (token.is('(') || token.is('[')) {
      enclosing_.push_back(level_);
      level_.list = before.is("in");
    } else if ((token.is(')') || token.is(']')) && !enclosing_.empty()) {
      level_ = enclosing_.back();
      enclosing_.pop_back();
    } else if (token.kind == Token::Kind::kWord) {
      see_word(token, before);
    }
  }

 private:
  // The parts of an INSERT or UPDATE, outside all parentheses.
  enum class Part : std::uint8_t {
    kOther,
    kInsertTarget,
    kValues,
    kConflictTarget,
    kUpdateTarget,
    kSet
  };
  struct Level {
    bool filter = true;
    bool list = false;  // The parentheses of IN, with no keyword in them so far.
  };

  void see_word(const Token& word, const Token& before) {
    level_.list = false;
    if (word.is("select") || word.is("group") || word.is("having") || word.is("window") ||
        word.is("order")) {
      level_.filter = false;
    } else if (word.is("from") || word.is("where")) {
      // These words also serve as labels and column names, and in IS DISTINCT FROM.
      if (!before.is("as") && !before.is('.') && !before.is("distinct"))
        level_.filter = enclosing_.empty() || enclosing_.back().filter;
    }
    if (enclosing_.empty()) part_ = part_after(word, before);
    if (part_ == Part::kValues && !enclosing_.empty() && word.is("select")) part_ = Part::kOther;
  }

  [[nodiscard]] Part part_after(const Token& word, const Token& before) const {
    const bool first = before.kind == Token::Kind::kEnd;
    if (first && word.is("insert")) return Part::kInsertTarget;
    if (first && word.is("update")) return Part::kUpdateTarget;
    // The server must see the predicate of a partial index as it is written. For what follows that,
    // see has_conflict_parameters().
    if (before.is("on") && word.is("conflict")) return Part::kConflictTarget;
    switch (part_) {
      case Part::kInsertTarget:
        if (word.is("select")) return Part::kOther;
        return word.is("values") ? Part::kValues : part_;
      case Part::kUpdateTarget:
        return word.is("set") ? Part::kSet : part_;
      case Part::kSet:
        return word.is("from") || word.is("where") || word.is("returning") ? Part::kOther : part_;
      case Part::kConflictTarget:
        return part_;
      default:
        return Part::kOther;
    }
  }

  absl::InlinedVector<Level, 32> enclosing_;  // The level outside each open parenthesis.
  Level level_;
  Part part_ = Part::kOther;
};

// PostgreSQL 15 and later refuse a number that runs into a word, as in "1and".
bool runs_into(const Token& first, const Token& next) {
  return first.text.data() + first.text.size() == next.text.data();
}

bool is_digits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, is_digit);
}

// The type that the server gives a number, or nothing if it has an unusual form.
std::string_view type_of_number(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  if (const std::size_t point = text.find('.'); point != std::string_view::npos)
    return is_digits(text.substr(0, point)) && is_digits(text.substr(point + 1)) ? kNumericType
                                                                                 : "";
  if (!is_digits(text) || text.size() > kMostInt8Digits) return {};
  if (text.size() <= kMostInt4Digits) return kInt4Type;
  // Ten digits may be either, and so may more with zeros in front.
  return text.size() > kMostInt4Digits + 1 && text.front() != '0' ? kInt8Type : "";
}

bool is_plain_string(const Token& token) {
  return token.kind == Token::Kind::kString && token.text.front() == '\'' &&
         token.text.find_first_of("'\\", 1) == token.text.size() - 1;
}

// Drivers that write values into the text cast strings to these.
bool is_usual_cast(const Token& type) {
  return type.is("timestamptz") || type.is("timestamp") || type.is("date") || type.is("uuid") ||
         type.is("jsonb");
}

// A literal, and what stands on either side of it and of its cast.
struct Literal {
  Token two_before;
  Token before;
  Token after;
  std::string_view type;
};

bool is_replaceable(const Literal& literal, const Clauses& clauses) {
  const auto& [two_before, before, after, type] = literal;
  const bool is_item = (before.is('(') || before.is(',')) && (after.is(',') || after.is(')'));
  if (clauses.in_inserted_row()) return is_item;
  if (clauses.in_assignments()) {
    const bool added =
        (before.is('+') || before.is('-')) && two_before.is_name() && type != kUnknownType;
    return (before.is('=') || added) &&
           (after.is(',') || after.is("where") || ends_comparison(after));
  }
  if (!clauses.in_filter() || (type != kInt4Type && type != kUnknownType)) return false;
  return (compares(before) && ends_comparison(after)) || (clauses.in_list() && is_item);
}

}  // namespace

void parameterize(std::string_view text, Dialect dialect, Parameterized& out) {
  out.text.clear();
  out.types.clear();
  out.values.clear();
  const char* copied = text.data();
  Lexer lexer(text, dialect);
  Clauses clauses;
  Token two_before;
  Token before;
  for (Token token = lexer.next(); token.kind != Token::Kind::kEnd;) {
    if (token.kind == Token::Kind::kParameter || token.kind == Token::Kind::kBad) {
      out = {std::string(text)};  // The server must find the text as wrong as it is.
      return;
    }
    Token after = lexer.next();
    clauses.see(token, before);
    if (token.is('-') && after.kind == Token::Kind::kNumber && runs_into(token, after) &&
        (clauses.in_inserted_row() || clauses.in_assignments()) && !before.is_name()) {
      token = {after.kind, {token.text.data(), after.text.size() + 1}};
      after = lexer.next();
    }
    Literal literal{two_before, before, after};
    if (token.kind == Token::Kind::kNumber && !(after.is_name() && runs_into(token, after))) {
      literal.type = type_of_number(token.text);
    } else if (is_plain_string(token)) {
      literal.type = kUnknownType;
      if (Lexer ahead = lexer; after.kind == Token::Kind::kCast && is_usual_cast(ahead.next()))
        literal.after = ahead.next();
    }
    if (!literal.type.empty() && out.values.size() < kMostParameters &&
        is_replaceable(literal, clauses)) {
      const bool quoted = literal.type == kUnknownType;
      out.values.push_back(quoted ? token.text.substr(1, token.text.size() - 2) : token.text);
      out.types += literal.type;
      out.text.append(copied, token.text.data());
      // The blank keeps "='a'or" apart once the literal is a parameter.
      absl::StrAppend(&out.text, "$", out.values.size(), " ");
      copied = token.text.data() + token.text.size();
    }
    two_before = std::exchange(before, token);
    token = after;
  }
  out.text.append(copied, text.data() + text.size());
}

bool has_conflict_parameters(std::string_view text, Dialect dialect) {
  Lexer lexer(text, dialect);
  Token before;
  bool in_update = false;
  for (Token token = lexer.next(); token.kind != Token::Kind::kEnd;
       before = std::exchange(token, lexer.next())) {
    if (in_update && token.kind == Token::Kind::kParameter) return true;
    in_update |= before.is("do") && token.is("update");
  }
  return false;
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
