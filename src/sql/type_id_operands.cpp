#include "pgbraid/sql/type_id_operands.h"

#include <map>
#include <set>

#include "pgbraid/base/text.h"
#include "pgbraid/sql/lexer.h"
#include "pgbraid/sql/references.h"

namespace pgbraid::sql {
namespace {

// Holds the tokens of a text, and marks those that stand for a type's OID. Any index may be asked
// about; one outside the text has a kEnd token.
class TypeIdFinder {
 public:
  TypeIdFinder(std::string_view text, Dialect dialect) : dialect_(dialect) {
    Lexer lexer(text, dialect);
    for (Token token = lexer.next(); token.kind != Token::Kind::kEnd; token = lexer.next())
      tokens_.push_back(token);
    for (std::size_t i = 0; i < tokens_.size(); ++i) {
      const std::string catalog = name(i);
      if (!is_catalog(i)) continue;
      const bool has_types = catalog == "pg_type";
      aliases_[catalog] = has_types;
      aliases_[name(at(i + 1).is("as") ? i + 2 : i + 1)] |= has_types;
    }
  }

  TypeIdOperands find() {
    for (std::size_t i = 0; i < tokens_.size(); ++i) {
      if (is_catalog(i)) last_catalog_ = name(i);
      if (is_operand(i) && cast_of(i) == "regtype") marked_.insert(i);
      if (name(i) == "format_type" && at(i + 1).is('(')) mark(i + 2);
      if (holds_type_ids(i)) mark_compared_with(i);
    }
    TypeIdOperands found;
    for (const std::size_t i : marked_) {
      if (at(i).kind != Token::Kind::kParameter) {
        found.literals.push_back(at(i).text);
      } else if (const auto number = parse_integer<std::size_t>(at(i).text.substr(1))) {
        found.parameters.push_back(*number);
      }
    }
    return found;
  }

 private:
  [[nodiscard]] Token at(std::size_t i) const { return i < tokens_.size() ? tokens_[i] : Token{}; }
  [[nodiscard]] std::string name(std::size_t i) const {
    return at(i).is_name() ? decode(at(i), dialect_).text : "";
  }
  [[nodiscard]] bool is_catalog(std::size_t i) const {
    return name(i).starts_with("pg_") && !at(i + 1).is('.') && !at(i + 1).is('(');
  }
  [[nodiscard]] bool is_operand(std::size_t i) const {
    using enum Token::Kind;
    return at(i).kind == kNumber || at(i).kind == kString || at(i).kind == kParameter;
  }

  // The index of the last token of the type in the cast at `i`, which is `::` or AS.
  [[nodiscard]] std::size_t type_after(std::size_t i) const {
    return at(i + 2).is('.') ? i + 3 : i + 1;
  }
  [[nodiscard]] bool is_cast(std::size_t i) const {
    return at(i).kind == Token::Kind::kCast || at(i).is("as");
  }
  // The type to which the token at `i` is cast first; empty if there is none.
  [[nodiscard]] std::string cast_of(std::size_t i) const {
    return is_cast(i + 1) ? name(type_after(i + 1)) : "";
  }

  // Every catalog has a column `oid`. A qualifier that is no catalog's is that of a subquery.
  [[nodiscard]] bool holds_type_ids(std::size_t i) const {
    const std::string column = name(i);
    if (column != "oid") return is_type_id_column(column);
    if (is_cast(i - 1) || name(i - 2) == "pg_catalog") return false;
    if (!at(i - 1).is('.')) return last_catalog_ == "pg_type";
    const auto alias = aliases_.find(name(i - 2));
    return alias != aliases_.end() ? alias->second : aliases_.contains("pg_type");
  }

  void mark(std::size_t i) {
    if (is_operand(i) && !is_among(cast_of(i), "text name varchar regclass")) marked_.insert(i);
  }

  void mark_compared_with(std::size_t column) {
    std::size_t before = column - 1;
    while (at(before).is('.')) before -= 2;
    if (at(before).is('=')) mark(before - 1);

    std::size_t i = column + 1;
    while (at(i).kind == Token::Kind::kCast) i = type_after(i) + 1;
    if (at(i).is("not")) ++i;
    if (at(i).is('=') || at(i).is("in") || at(i).text == "<>" || at(i).text == "!=")
      mark_list(i + 1);
  }

  // Marks one operand, or a list as in IN (1, 2) and ANY (ARRAY[$1::oid]).
  void mark_list(std::size_t i) {
    for (int depth = 0;; ++i) {
      const Token token = at(i);
      if (token.is('(') || token.is('[')) {
        ++depth;
      } else if (token.is(')') || token.is(']')) {
        if (--depth <= 0) return;
      } else if (is_operand(i)) {
        mark(i);
        if (depth == 0) return;
      } else if (is_cast(i)) {
        i = type_after(i);
      } else if (!token.is(',') && !is_among(name(i), "any all array cast")) {
        return;
      }
    }
  }

  Dialect dialect_;
  std::vector<Token> tokens_;
  std::map<std::string, bool> aliases_;  // Of the catalogs, and whether each is pg_type's.
  std::string last_catalog_;
  std::set<std::size_t> marked_;
};

}  // namespace

TypeIdOperands type_id_operands(std::string_view text, Dialect dialect) {
  return TypeIdFinder(text, dialect).find();
}

bool is_type_id_column(std::string_view name) {
  return is_among(name,
                  "atttypid enumtypid oid rngmultitypid rngsubtype rngtypid typarray typbasetype "
                  "typelem");
}

}  // namespace pgbraid::sql
