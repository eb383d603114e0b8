#include "pgbraid/session/literal_settings.h"

#include <absl/strings/match.h>

#include <algorithm>

#include "pgbraid/sql/lexer.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::session {

bool depends_on_literal_settings(std::string_view text) {
  const auto opens_dollar_quote = [](char c, char next) {
    return c == '$' && (next < '0' || next > '9');
  };
  return std::ranges::any_of(text, [](char c) { return c == '\'' || !sql::is_ascii(c); }) ||
         std::ranges::adjacent_find(text, opens_dollar_quote) != text.end();
}

void LiteralSettings::note(const catalog::Verdict& verdict, Arguments& arguments) {
  using sql::Verb;
  bool any = (verdict.effects & sql::effect::kAnySetting) != 0;
  for (const std::string& name : verdict.reached_settings) note_assigned(name);
  for (const sql::Command& command : verdict.analysis.commands) {
    any |= command.verb == Verb::kResetAll || command.verb == Verb::kDiscardAll ||
           (changed_ && sql::may_undo_settings(command.verb));
    for (const sql::Assignment& assignment : command.assignments)
      note_assigned(arguments.resolve(assignment.name).text);
  }
  if (any) note_assigned(kLiteralSettings.front());
}

void LiteralSettings::note_assigned(std::string_view name) {
  const auto same = [name](std::string_view setting) {
    return absl::EqualsIgnoreCase({name.data(), name.size()}, {setting.data(), setting.size()});
  };
  if (std::ranges::none_of(kLiteralSettings, same)) return;
  state_ = State::kInDoubt;
  changed_ = true;
}

// SHOW takes no snapshot, so a SET TRANSACTION may still follow.
void LiteralSettings::ask(Backend& backend) {
  if (std::exchange(state_, State::kAsked) == State::kAsked) return;
  for (std::uint32_t index = 0; index < kLiteralSettings.size(); ++index) {
    backend.run_once(
        std::string("SHOW ").append(kLiteralSettings[index]),
        {.receiver = Receiver::kClientOnError, .purpose = Purpose::kShowSetting, .tag = index});
  }
}

void LiteralSettings::on_row(const Entry& entry, std::string_view body, const ReportRef& reported) {
  wire::Reader row(body);
  row.uint16();
  auto report = std::make_shared<Report>(*in_force(reported));
  report->set(kLiteralSettings.at(entry.tag), row.value().value_or(""));
  shown_ = std::move(report);
  if (entry.tag + 1 == kLiteralSettings.size() && state_ == State::kAsked) state_ = State::kKnown;
}

void LiteralSettings::on_ready(bool caught_up) {
  if (!changed_) return;
  shown_.reset();
  state_ = caught_up ? State::kKnown : State::kInDoubt;
}

}  // namespace pgbraid::session
