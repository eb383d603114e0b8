#include "pgbraid/session/client_session.h"

#include <array>

#include "pgbraid/sql/lexer.h"

namespace pgbraid::session {

std::string describe_pins(Pins pins) {
  constexpr std::array<std::pair<Pins, std::string_view>, 9> kNames{
      {{pin::kLocks, "advisory lock"},
       {pin::kTemp, "temp object"},
       {pin::kCursors, "held cursor"},
       {pin::kSetting, "privileged setting"},
       {pin::kHugeSetting, "huge setting"},
       {pin::kUnnamedSetting, "setting with a computed name"},
       {pin::kPrepared, "statement prepared by a function"},
       {pin::kUnread, "unreadable state"},
       {pin::kForever, "seed or loaded library"}}};
  std::string text;
  for (const auto& [bit, name] : kNames) {
    if ((pins & bit) != 0) text.append(text.empty() ? "" : ", ").append(name);
  }
  return text;
}

bool scrub_removes(Pins pins, ServerSupport support) {
  if (!support.has(Feature::kOwnSql)) return pins == 0;
  const Pins locks = support.has(Feature::kUnlock) ? 0 : pin::kLocks;
  return (pins & (pin::kForever | pin::kUnread | pin::kPrepared | locks)) == 0;
}

Pins pins_removed_by(std::string_view reset_query) {
  Pins pins = 0;
  sql::Lexer lexer(reset_query, {});
  sql::Token before;
  for (sql::Token word = lexer.next(); word.kind != sql::Token::Kind::kEnd; word = lexer.next()) {
    const bool everything = before.is("discard") && word.is("all");
    if (everything || word.is("pg_advisory_unlock_all")) pins |= pin::kLocks;
    if (everything || (before.is("discard") && (word.is("temp") || word.is("temporary"))))
      pins |= pin::kTemp;
    if (everything || (before.is("close") && word.is("all"))) pins |= pin::kCursors;
    if (everything || (before.is("reset") && word.is("all"))) pins |= pin::kUnnamedSetting;
    before = word;
  }
  return pins;
}

const StatementRef& ClientSession::statement(std::string_view name) const {
  static const StatementRef kMissing;
  if (name.empty()) return unnamed;
  if (!extras) return kMissing;
  const auto found = extras->statements.find(significant(name));
  return found == extras->statements.end() ? kMissing : found->second;
}

void ClientSession::put(std::string_view name, StatementRef statement) {
  const auto found = ensure_extras().statements.find(significant(name));
  if (found != ensure_extras().statements.end())
    ensure_extras().statement_bytes -= found->second->text.size();
  if (statement) {
    ensure_extras().statement_bytes += statement->text.size();
    ensure_extras().statements.insert_or_assign(std::string(significant(name)),
                                                std::move(statement));
  } else {
    ensure_extras().statements.erase(significant(name));
  }
}

void ClientSession::drop_statements() {
  ensure_extras().statements.clear();
  ensure_extras().statement_bytes = 0;
}

}  // namespace pgbraid::session
