#include "pgbraid/session/client.h"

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

const StatementRef& Client::statement(std::string_view name) const {
  static const StatementRef kMissing;
  if (name.empty()) return unnamed;
  if (!belongings) return kMissing;
  const auto found = belongings->statements.find(significant(name));
  return found == belongings->statements.end() ? kMissing : found->second;
}

void Client::put(std::string_view name, StatementRef statement) {
  const auto found = own().statements.find(significant(name));
  if (found != own().statements.end()) own().statement_bytes -= found->second->text.size();
  if (statement) {
    own().statement_bytes += statement->text.size();
    own().statements.insert_or_assign(std::string(significant(name)), std::move(statement));
  } else {
    own().statements.erase(significant(name));
  }
}

void Client::drop_statements() {
  own().statements.clear();
  own().statement_bytes = 0;
}

}  // namespace pgbraid::session
