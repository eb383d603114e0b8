#include "pgbraid/session/literal_settings.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/sql/lexer.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::session {

namespace {

constexpr std::size_t kParserSettings = kLiteralSettings.size() + kUnreportedParserSettings.size();

std::string_view parser_setting(std::size_t number) {
  return number < kLiteralSettings.size()
             ? kLiteralSettings[number]
             : kUnreportedParserSettings.at(number - kLiteralSettings.size());
}

// These take effect with the next text, and not with the next statement of this one.
bool shapes_tokens(std::string_view name) {
  return name == "standard_conforming_strings" || name == "client_encoding" ||
         name == "backslash_quote";
}

}  // namespace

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
  const bool unreported = std::ranges::any_of(kUnreportedParserSettings, same);
  if (!unreported && std::ranges::none_of(kLiteralSettings, same)) return;
  changed_unreported_ |= unreported;
  state_ = State::kInDoubt;
  changed_ = true;
}

// SHOW takes no snapshot, so a SET TRANSACTION may still follow.
void LiteralSettings::ask(Backend& backend) {
  if (std::exchange(state_, State::kAsked) == State::kAsked) return;
  asked_ = changed_unreported_ ? kParserSettings : kLiteralSettings.size();
  for (std::uint32_t index = 0; index < asked_; ++index) {
    backend.run_once(
        std::string("SHOW ").append(parser_setting(index)),
        {.receiver = Receiver::kClientOnError, .purpose = Purpose::kShowSetting, .tag = index});
  }
}

void LiteralSettings::on_row(const Entry& entry, std::string_view body, const ReportRef& reported) {
  wire::Reader row(body);
  row.uint16();
  auto report = std::make_shared<Report>(*in_force(reported));
  report->set(parser_setting(entry.tag), row.value().value_or(""));
  shown_ = std::move(report);
  if (entry.tag + 1 == asked_ && state_ == State::kAsked) state_ = State::kKnown;
}

void LiteralSettings::on_ready(bool caught_up, wire::Status status) {
  if (!changed_) return;
  shown_.reset();
  // Once the transaction is over, the probe reads those that the server does not report.
  const bool unread = changed_unreported_ && status == wire::Status::kInTransaction;
  state_ = caught_up && !unread ? State::kKnown : State::kInDoubt;
}

std::string_view LiteralSettings::query_within_text() {
  static const std::string kQuery = [] {
    std::string query = "SELECT ";
    for (std::size_t number = 0; number < kParserSettings; ++number) {
      query += fmt::format("{}pg_catalog.current_setting('{}')", number > 0 ? ", " : "",
                           parser_setting(number));
    }
    return query;
  }();
  return kQuery;
}

ReportRef LiteralSettings::report_within_text(std::string_view row, const Report& reported) {
  auto report = std::make_shared<Report>(reported);
  wire::Reader values(row);
  values.uint16();
  for (std::size_t number = 0; number < kParserSettings; ++number) {
    const std::string_view value = values.value().value_or("");
    if (!shapes_tokens(parser_setting(number))) report->set(parser_setting(number), value);
  }
  return report;
}

}  // namespace pgbraid::session
