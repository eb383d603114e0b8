#include "pgbraid/sql/transaction_use.h"

#include <algorithm>
#include <vector>

#include "cursor.h"
#include "pgbraid/sql/references.h"

namespace pgbraid::sql {
namespace {

// The cursor is at a function's name. The result is 0, 1, or 2 for any greater number.
std::size_t count_arguments(Cursor cursor) {
  constexpr int kMostTokens = 64;  // Keeps nested calls from costing quadratic time.
  cursor.advance();
  cursor.advance();
  if (cursor.token().is(')')) return 0;
  const std::size_t inside = cursor.depth();
  for (int i = 0; i < kMostTokens && !cursor.at_end() && cursor.depth() >= inside; ++i) {
    if (cursor.depth() == inside && cursor.token().is(',')) return 2;
    cursor.advance();
  }
  return 1;
}

bool is_at_clock(const Cursor& cursor, const std::string& name, bool after_expression) {
  if (cursor.at_any("current_date current_time current_timestamp localtime localtimestamp"))
    return true;
  if (!reads_clock(name, 0) && !reads_clock(name, 1)) return false;
  if (cursor.peek().is('(')) return reads_clock(name, count_arguments(cursor));
  return after_expression && reads_clock(name, 1);  // (x).age means age(x).
}

// Whether the token can be part of a value that is a time and nothing more.
bool keeps_a_time(const Token& token, const std::string& name) {
  if (token.is_name()) {
    return converts_time(name) ||
           is_among(name,
                    "as at cast day hour interval minute month pg_catalog second with "
                    "without year zone");
  }
  return token.kind != Token::Kind::kOperator || token.is('+') || token.is('-');
}

// Follows the values that one statement stores: those of INSERT's VALUES and of UPDATE's SET.
class StoredValues {
 public:
  // Takes each token in turn. Returns true at the end of a value that holds the clock and is more
  // than a time.
  bool step(const Cursor& cursor, const std::string& name, bool clock) {
    const Token& token = cursor.token();
    const std::size_t depth = cursor.depth();
    if (list_ == List::kNone) {
      if (cursor.at_any("insert update")) write_depth_ = depth;
      if (depth != write_depth_) return false;
      if (token.is("values")) list_ = List::kValues;
      if (token.is("set")) list_ = List::kAssignments;
      return false;
    }
    if (depth == write_depth_ &&
        (token.is(')') || cursor.at_any("from where returning on when union intersect except"))) {
      list_ = List::kNone;
      return end_value();
    }
    const std::size_t value_depth = write_depth_ + (list_ == List::kValues ? 1 : 0);
    if (token.is(',') && depth <= value_depth) return end_value();
    if (list_ == List::kAssignments && !past_column_) {
      past_column_ = token.is('=');
      has_clock_ |= clock;
    } else if (clock) {
      has_clock_ = true;
    } else {
      only_time_ &= keeps_a_time(token, name);
    }
    return false;
  }

  bool end_value() {
    const bool observed = has_clock_ && !only_time_;
    has_clock_ = past_column_ = false;
    only_time_ = true;
    return observed;
  }

  [[nodiscard]] bool inside() const { return list_ != List::kNone; }
  [[nodiscard]] bool before_value() const { return list_ == List::kAssignments && !past_column_; }

 private:
  enum class List : std::uint8_t { kNone, kValues, kAssignments };

  List list_ = List::kNone;
  std::size_t write_depth_ = SIZE_MAX;  // Of the latest INSERT or UPDATE.
  bool past_column_ = false;
  bool has_clock_ = false;
  bool only_time_ = true;
};

bool is_constant(const Token& token) {
  return token.kind == Token::Kind::kString || token.kind == Token::Kind::kNumber ||
         token.kind == Token::Kind::kParameter || token.is("null");
}

// Whether the cursor is at one of these operators, with no constant on either side.
bool relates_columns(const Cursor& cursor, std::string_view operators) {
  return cursor.token().kind == Token::Kind::kOperator &&
         is_among(cursor.token().text, operators) && !is_constant(cursor.previous()) &&
         !is_constant(cursor.peek());
}

void read_transaction_use(Cursor& cursor, TransactionUse& use) {
  bool names_other_version = false;
  bool tells_apart = false;
  StoredValues stored;
  bool updates = false;
  bool after_expression = false;
  use.locks |= cursor.token().is("lock");
  for (; !cursor.at_end(); cursor.advance()) {
    const Token& token = cursor.token();
    const Token& before = cursor.previous();
    const std::string name = token.is_name() ? decode(token, cursor.dialect()).text : "";
    const bool clock = token.is_name() && is_at_clock(cursor, name, after_expression);
    after_expression = token.is('.') && before.is(')');
    names_other_version |= name == "old" || name == "excluded";
    tells_apart |= token.is("distinct") ||
                   (!stored.before_value() && relates_columns(cursor, "= <> != - *= *<>"));
    use.compares_columns |= relates_columns(cursor, "< <= > >=") ||
                            (token.is("between") && !is_constant(cursor.peek()));
    if (stored.step(cursor, name, clock)) use.clock = ClockUse::kObserved;
    if (clock)
      use.clock = std::max(use.clock, stored.inside() ? ClockUse::kStored : ClockUse::kObserved);

    updates |= token.is("update");
    use.locks |= before.is("for") && cursor.at_any("update share no key");
    use.uses_cursor |= before.is("current") && token.is("of");
    use.is_merge |= before.is("merge") && token.is("into");
    use.handles_conflicts |= use.is_merge || (before.is("on") && token.is("conflict"));
    use.returns_update |= updates && token.is("returning");
  }
  if (stored.end_value()) use.clock = ClockUse::kObserved;
  use.compares_columns |= names_other_version && tells_apart;
}

}  // namespace

void TransactionUse::add(const TransactionUse& other) {
  clock = std::max(clock, other.clock);
  locks |= other.locks;
  uses_cursor |= other.uses_cursor;
  handles_conflicts |= other.handles_conflicts;
  catches_timeouts |= other.catches_timeouts;
  returns_update |= other.returns_update;
  compares_columns |= other.compares_columns;
  is_merge |= other.is_merge;
}

TransactionUse transaction_use(std::string_view text, Dialect dialect) {
  TransactionUse use;
  Cursor cursor(text, dialect, Cursor::Mode::kText);
  while (cursor.next_statement()) read_transaction_use(cursor, use);
  return use;
}

bool reads_clock(std::string_view function, std::size_t arguments) {
  return arguments == 0 ? function == "now" || function == "transaction_timestamp"
                        : arguments == 1 && function == "age";
}

bool converts_time(std::string_view function) {
  return is_among(function, "date date_trunc time timestamp timestamptz timetz timezone");
}

bool may_name_the_present(std::string_view text) {
  const auto is_letter = [](char c) { return to_lower(c) >= 'a' && to_lower(c) <= 'z'; };
  for (const auto* at = text.begin(); at != text.end();) {
    const auto* const start = std::find_if(at, text.end(), is_letter);
    at = std::find_if_not(start, text.end(), is_letter);
    const Token word{Token::Kind::kWord, {start, at}};
    const bool is_call = at != text.end() && *at == '(';
    if ((word.is("now") && !is_call) || word.is("today") || word.is("tomorrow") ||
        word.is("yesterday"))
      return true;
  }
  return false;
}

bool names_relative_time(std::string_view value) {
  constexpr std::size_t kLongestTime = 48;
  return value.size() <= kLongestTime && may_name_the_present(value);
}

}  // namespace pgbraid::sql
