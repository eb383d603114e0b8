#include "pgbraid/sql/routine.h"

#include <algorithm>

#include "pgbraid/sql/lexer.h"
#include "plpgsql.h"

namespace pgbraid::sql {
namespace {

// A date or time has several numbers, as in '1/2/26', or one long one. '1 day' has neither.
bool may_be_date(std::string_view value) {
  constexpr std::ptrdiff_t kShortestPackedDate = 6;
  const auto* const first = std::ranges::find_if(value, is_digit);
  const auto* const past = std::find_if_not(first, value.end(), is_digit);
  return past - first >= kShortestPackedDate || std::any_of(past, value.end(), is_digit);
}

void note_constants(std::string_view statement, Routine& routine) {
  Lexer lexer(statement, {});
  for (Token token = lexer.next(); token.kind != Token::Kind::kEnd; token = lexer.next()) {
    if (token.kind != Token::Kind::kString) continue;
    const std::string value = decode(token, {}).text;
    const bool relative = names_relative_time(value);
    if (relative) routine.use.clock = ClockUse::kObserved;
    routine.has_fragile_constant |=
        relative || may_be_date(value) ||
        (token.text.starts_with('\'') && value.find('\\') != std::string::npos);
  }
}

void adopt_reading(const Reading& reading, Routine& routine) {
  routine.references.add(reading.references);
  routine.effects |= reading.analysis.effects;
  for (const Command& command : reading.analysis.commands) {
    for (const Assignment& assignment : command.assignments) {
      const bool named = assignment.name.kind == Operand::Kind::kLiteral;
      routine.settings.push_back(named ? assignment.name.text : "");
    }
  }
}

Result<Routine> read_statements(const Body& body) {
  Routine routine{.use = body.use};
  for (const auto& [text, role] : body.statements) {
    const Reading reading = read_text(text, {});
    if (reading.references.opaque || reading.references.names_temp ||
        (reading.analysis.effects & effect::kLasting) != 0) {
      return fail(text);
    }
    adopt_reading(reading, routine);
    // A trigger that assigns a column of NEW stores the value, just as an UPDATE would.
    const bool stores = role == BodyStatement::Role::kNewColumn;
    routine.use.add(
        transaction_use(stores ? "UPDATE t SET a =" + text.substr(text.find(' ')) : text, {}));
    if (role != BodyStatement::Role::kMessage) note_constants(text, routine);
  }
  return routine;
}

}  // namespace

Routine read_routine(std::string_view body, RoutineLanguage language) {
  constexpr std::size_t kLongestObstacle = 160;
  Result<Routine> exact = fail("it is not written in SQL or PL/pgSQL");
  if (language != RoutineLanguage::kOther) {
    exact = (language == RoutineLanguage::kSql ? split_sql(body) : split_plpgsql(body))
                .and_then(read_statements);
  }
  if (exact) return std::move(*exact);

  Routine routine{.obstacle = exact.error().empty() ? "?" : exact.error()};
  if (const std::size_t blank = routine.obstacle.find(' ', kLongestObstacle);
      blank != std::string::npos) {
    routine.obstacle.replace(blank, std::string::npos, " ...");
  }
  const bool foreign = language == RoutineLanguage::kOther;
  adopt_reading(read_code(body, foreign ? Language::kOther : Language::kSql), routine);
  routine.use = transaction_use(body, {});
  routine.use.catches_timeouts = routine.references.names.contains("others");
  return routine;
}

}  // namespace pgbraid::sql
