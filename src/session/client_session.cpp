#include "pgbraid/session/client_session.h"

#include <array>

namespace pgbraid::session {

std::string describe_pins(Pins pins) {
  constexpr std::array<std::pair<Pins, std::string_view>, 8> kNames{
      {{pin::kLocks, "advisory lock"},
       {pin::kTemp, "temp object"},
       {pin::kCursors, "held cursor"},
       {pin::kSetting, "privileged setting"},
       {pin::kHugeSetting, "huge setting"},
       {pin::kPrepared, "statement prepared by a function"},
       {pin::kUnread, "unreadable state"},
       {pin::kForever, "seed or loaded library"}}};
  std::string text;
  for (const auto& [bit, name] : kNames) {
    if ((pins & bit) != 0) text.append(text.empty() ? "" : ", ").append(name);
  }
  return text;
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
