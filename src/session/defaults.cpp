#include "pgbraid/session/defaults.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "pgbraid/session/code_survey.h"
#include "pgbraid/session/login_defaults.h"
#include "pgbraid/session/own_sql.h"

namespace pgbraid::session {
namespace {

// Rows of name, value in hexadecimal, context, whether the session has set it, and its reset value.
constexpr std::string_view kSettingsQuery = R"(
SELECT name, pg_catalog.encode(pg_catalog.convert_to(pg_catalog.current_setting(name, true),
                                                    pg_catalog.getdatabaseencoding()), 'hex'),
       context, changed, reset_val
FROM (VALUES ('role', 'user', true, NULL), ('session_authorization', 'user', true, NULL)
      UNION ALL SELECT n, NULL, true, NULL
                FROM pg_catalog.unnest(pg_catalog.string_to_array($1, ' ')) n
      {}) s (name, context, changed, reset_val))";

constexpr std::string_view kListedSettings =
    "UNION ALL SELECT name, context, source OPERATOR(pg_catalog.=) 'session', reset_val "
    "FROM pg_catalog.pg_settings ";

// Each backend is opened once, so it can afford a wider survey than a probe can.
constexpr int kObjectsSurveyedAtLogin = 1000;

constexpr std::string_view kHasLoginTrigger =
    "EXISTS (SELECT FROM pg_catalog.pg_event_trigger WHERE evtevent OPERATOR(pg_catalog.=) 'login' "
    "AND evtenabled OPERATOR(pg_catalog.<>) 'D')";

// The place of each answer.
enum Answer : std::uint8_t {
  kIsolationSet,
  kShownTimeout,
  kTimeoutSuspended,
  kSettingRows,
  kSessionFacts,
  kLoginFingerprint,
  kLoginHorizon,
  // The rest are asked only where they are needed.
  kStatementNames,
  kAllShown,  // SHOW ALL stands in for pg_settings.
  kDefaultRole,
  kTrialBegun,
  kTrialReset,
  kAllShownAfterReset,
  kTrialUndone,
  kAnswers,
};

std::string from_hex(std::string_view hex) {
  std::string bytes(hex.size() / 2, '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    unsigned char byte = 0;
    std::from_chars(hex.data() + 2 * i, hex.data() + 2 * i + 2, byte, 16);
    bytes[i] = static_cast<char>(byte);
  }
  return bytes;
}

// The rows that kListedSettings would have given. SHOW ALL does not say who may change a setting.
std::vector<wire::Row> as_listed(const std::vector<wire::Row>& shown,
                                 const std::vector<wire::Row>& after_reset) {
  NameTable<std::optional<std::string>> reset_values;
  for (const wire::Row& row : after_reset) {
    if (row.size() >= 2) reset_values[row[0].value_or("")] = row[1];
  }
  std::vector<wire::Row> rows;
  for (const wire::Row& row : shown) {
    if (row.size() < 2) continue;
    const auto reset = reset_values.try_emplace(row[0].value_or(""), row[1]).first->second;
    rows.push_back({row[0], absl::BytesToHexString(row[1].value_or("")), "user",
                    reset == row[1] ? "f" : "t", reset});
  }
  return rows;
}

// One row: whether the role is a superuser, whether the server is a standby, the database's OID,
// and whether it may have a login trigger.
std::string session_facts_query(ServerSupport support, std::string_view has_login_trigger) {
  const std::string_view standby =
      support.has(Feature::kRecovery) ? "pg_catalog.pg_is_in_recovery()" : "false";
  if (!support.has(Feature::kRoles)) {
    return fmt::format(
        "SELECT pg_catalog.current_setting('is_superuser')::pg_catalog.bool, {}, 0, {}", standby,
        has_login_trigger);
  }
  return fmt::format("SELECT r.rolsuper, {}, a.datid, {} {}", standby, has_login_trigger,
                     with_own_backend("FROM {} AS a JOIN pg_roles AS r ON r.oid = a.usesysid"));
}

std::optional<Duration> as_statement_timeout(const std::optional<std::string>& text) {
  return Settings::make({{std::string(kStatementTimeout), text}})->enforced().statement_timeout;
}

}  // namespace

Access access_named(std::string_view context) {
  if (context == "user") return Access::kAnyone;
  return context == "superuser" ? Access::kSuperuser : Access::kNobody;
}

std::vector<Question> Defaults::questions(const DefaultsInquiry& inquiry) {
  const ServerSupport support = inquiry.support;
  const bool may_have_base = inquiry.after_connect_query || inquiry.may_have_login_trigger;
  std::string_view has_trigger = support.has(Feature::kEventTriggers) ? kHasLoginTrigger : "true";
  if (!inquiry.may_have_login_trigger) has_trigger = "false";

  Question settings{"", {inquiry.settings}};
  std::string more(support.has(Feature::kSettingsView) ? kListedSettings : "");
  // Login triggers, and functions that connect_query calls, may set further names.
  if (may_have_base && support.has(Feature::kCatalog)) {
    more += fmt::format(
        "UNION ALL SELECT name, NULL, true, NULL FROM ({}) r WHERE {} AND finding "
        "OPERATOR(pg_catalog.=) 'a' AND pg_catalog.strpos(name, '.') OPERATOR(pg_catalog.>) 0",
        survey_query("$2::text", kObjectsSurveyedAtLogin),
        inquiry.after_connect_query ? "true" : has_trigger);
    settings.parameters.push_back(inquiry.functions);
  }
  settings.text = fmt::format(kSettingsQuery, more);

  std::vector<Question> questions(kAnswers);
  // The role's own isolation level and timeout could make these wait or fail.
  questions[kIsolationSet].text = text_of(Own::kProbe);
  questions[kShownTimeout].text = text_of(Own::kShowStatementTimeout);
  questions[kTimeoutSuspended].text = text_of(Own::kSuspendStatementTimeout);
  questions[kSettingRows] = std::move(settings);
  questions[kSessionFacts].text = session_facts_query(support, has_trigger);
  questions[kLoginFingerprint].text = login_defaults_query(support);
  questions[kLoginHorizon].text = horizon_query(support);
  if (inquiry.after_connect_query && support.has(Feature::kPrepared))
    questions[kStatementNames].text = "SELECT name FROM pg_catalog.pg_prepared_statements";
  if (!support.has(Feature::kSettingsView)) questions[kAllShown].text = "SHOW ALL";
  if (inquiry.may_have_login_trigger)
    questions[kDefaultRole].text = "SELECT pg_catalog.set_config('role', NULL, true)";
  if (!support.has(Feature::kSettingsView) && may_have_base) {
    questions[kTrialBegun].text = "BEGIN";
    questions[kTrialReset].text = "RESET ALL";
    questions[kAllShownAfterReset].text = "SHOW ALL";
    questions[kTrialUndone].text = "ROLLBACK";
  }
  while (questions.back().text.empty()) questions.pop_back();
  return questions;
}

const std::vector<wire::Row>& Defaults::horizon_among(const RowSets& answers) {
  return answers.at(kLoginHorizon);
}

Defaults::Defaults(const Report& report)
    : support_(ServerSupport::none()), standby_(report.standby()) {
  std::vector<Setting> values;
  for (const auto& [name, value] : report.all()) values.push_back({lower_case(name), value});
  values_ = Settings::make(std::move(values));
}

Defaults::Defaults(const RowSets& answers, const DefaultsInquiry& inquiry)
    : support_(inquiry.support) {
  const bool after_connect_query = inquiry.after_connect_query;
  const auto optional_answer = [&answers](Answer place) {
    return place < answers.size() ? answers[place] : std::vector<wire::Row>();
  };
  for (const wire::Row& row : answers.at(kSessionFacts)) {
    if (row.size() != 4) continue;
    superuser_ = row[0] == "t";
    standby_ = row[1] == "t";
    database_oid_ = row[2].value_or("");
    base_from_triggers_ = row[3] == "t" && !after_connect_query;
  }
  std::vector<Setting> values;
  std::vector<Setting> base;
  std::vector<wire::Row> rows =
      as_listed(optional_answer(kAllShown), optional_answer(kAllShownAfterReset));
  rows.insert(rows.end(), answers.at(kSettingRows).begin(), answers.at(kSettingRows).end());
  for (const wire::Row& row : rows) {
    if (row.size() != 5 || !row[1]) continue;
    bool changed = row[3] == "t";
    Setting setting{lower_case(row[0].value_or("")), from_hex(row[1].value_or(""))};
    if (setting.name == kStatementTimeout) {  // These questions have themselves set it.
      setting.value = sole_value(answers[kShownTimeout]);
      changed = as_statement_timeout(setting.value) != as_statement_timeout(row[4]);
    }
    if (row[2]) access_.emplace(setting.name, access_named(row[2].value_or("")));
    if (access(setting.name) == Access::kNobody) continue;
    if ((after_connect_query || base_from_triggers_) && changed) {
      base.push_back(setting);
      has_privileged_base_ |= access(setting.name) == Access::kSuperuser && !superuser_;
    }
    values.push_back(setting);
  }
  values_ = Settings::make(std::move(values));
  base_ = Settings::make(std::move(base));
  fingerprint_ = sole_value(answers.at(kLoginFingerprint));
  role_from_triggers_ =
      base_from_triggers_ && base_->value(kRole) != sole_value(optional_answer(kDefaultRole));
  for (const wire::Row& row : optional_answer(kStatementNames)) {
    if (!row.empty()) statements_.push_back(row[0].value_or(""));
  }
}

SettingsRef Defaults::after_login_triggers(const SettingsRef& parameters) const {
  if (!base_from_triggers_) return parameters;
  std::vector<std::string_view> overridden;
  for (const Setting& setting : base_->all()) {
    if (setting.name == kRole ? role_from_triggers_ : !is_identity(setting.name))
      overridden.push_back(setting.name);
  }
  return parameters->without(overridden);
}

bool Defaults::prepares(std::string_view name) const {
  return std::find(statements_.begin(), statements_.end(), name) != statements_.end();
}

// These cannot be read back, or last only as long as a transaction.
NameTable<Access> Defaults::fleeting_settings() {
  NameTable<Access> table;
  for (const char* name : {"seed", "in_hot_standby", "is_superuser", "transaction_isolation",
                           "transaction_read_only", "transaction_deferrable"}) {
    table.emplace(name, Access::kNobody);
  }
  return table;
}

Access Defaults::access(std::string_view name) const {
  const auto found = access_.find(name);
  return found == access_.end() ? Access::kUnlisted : found->second;
}

}  // namespace pgbraid::session
