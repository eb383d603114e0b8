#include "pgbraid/session/defaults.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "pgbraid/catalog/queries.h"
#include "pgbraid/session/login_defaults.h"
#include "pgbraid/session/own_sql.h"

namespace pgbraid::session {
namespace {

// Rows of name, value in hexadecimal, context, whether the session has set it, and its reset value.
constexpr std::string_view kSettingsQuery = R"(
SELECT name, pg_catalog.encode(pg_catalog.convert_to(pg_catalog.current_setting(name, true),
                                                    pg_catalog.getdatabaseencoding()), 'hex'),
       context, changed, reset_val
FROM (SELECT name, context, source OPERATOR(pg_catalog.=) 'session', reset_val
      FROM pg_catalog.pg_settings
      UNION ALL VALUES ('role', 'user', true, NULL), ('session_authorization', 'user', true, NULL)
      UNION ALL SELECT n, NULL, true, NULL
      FROM pg_catalog.unnest(pg_catalog.string_to_array($2, ' ')) n
      {}) s (name, context, changed, reset_val))";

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
  kStatementNames,  // Asked only after a connect_query.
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

std::optional<Duration> as_statement_timeout(const std::optional<std::string>& text) {
  return Settings::make({{std::string(kStatementTimeout), text}})->enforced().statement_timeout;
}

}  // namespace

Access access_named(std::string_view context) {
  if (context == "user") return Access::kAnyone;
  return context == "superuser" ? Access::kSuperuser : Access::kNobody;
}

std::vector<Question> Defaults::questions(const std::string& names, bool after_connect_query,
                                          bool may_have_login_trigger) {
  // Login triggers, and functions that connect_query calls, may set further names.
  const std::string reached =
      after_connect_query || may_have_login_trigger
          ? fmt::format("UNION ALL SELECT name, NULL, true, NULL FROM ({}) r WHERE {}",
                        catalog::recent_settings_query(),
                        after_connect_query ? "true" : kHasLoginTrigger)
          : "UNION ALL SELECT $1, NULL, false, NULL";
  // The role's own isolation level and timeout could make these wait or fail.
  std::vector<Question> questions{
      {std::string(text_of(Own::kProbe))},
      {std::string(text_of(Own::kShowStatementTimeout))},
      {std::string(text_of(Own::kSuspendStatementTimeout))},
      {fmt::format(kSettingsQuery, reached), {"", names}},
      {fmt::format("SELECT r.rolsuper, pg_catalog.pg_is_in_recovery(), a.datid, {} "
                   "FROM pg_catalog.pg_stat_get_activity(pg_catalog.pg_backend_pid()) a "
                   "JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) a.usesysid",
                   may_have_login_trigger ? kHasLoginTrigger : "false")},
      {std::string(login_defaults_query())}};
  if (after_connect_query)
    questions.push_back({"SELECT name FROM pg_catalog.pg_prepared_statements"});
  return questions;
}

Defaults::Defaults(const RowSets& answers) {
  const bool after_connect_query = answers.size() > kStatementNames;
  for (const wire::Row& row : answers.at(kSessionFacts)) {
    if (row.size() != 4) continue;
    superuser_ = row[0] == "t";
    standby_ = row[1] == "t";
    database_oid_ = row[2].value_or("");
    base_from_triggers_ = row[3] == "t" && !after_connect_query;
  }
  std::vector<Setting> values;
  std::vector<Setting> base;
  for (const wire::Row& row : answers.at(kSettingRows)) {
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
  if (!after_connect_query) return;
  for (const wire::Row& row : answers[kStatementNames]) {
    if (!row.empty()) statements_.push_back(row[0].value_or(""));
  }
}

SettingsRef Defaults::after_login_triggers(const SettingsRef& parameters) const {
  if (!base_from_triggers_) return parameters;
  std::vector<std::string_view> overridden;
  for (const Setting& setting : base_->all()) {
    if (!is_identity(setting.name)) overridden.push_back(setting.name);
  }
  return parameters->without(overridden);
}

bool Defaults::prepares(std::string_view name) const {
  return std::find(statements_.begin(), statements_.end(), name) != statements_.end();
}

// These cannot be read back, or last only as long as a transaction.
NameTable<Access> Defaults::fleeting_settings() {
  NameTable<Access> table;
  for (const char* name : {"seed", "is_superuser", "transaction_isolation", "transaction_read_only",
                           "transaction_deferrable"}) {
    table.emplace(name, Access::kNobody);
  }
  return table;
}

Access Defaults::access(std::string_view name) const {
  const auto found = access_.find(name);
  return found == access_.end() ? Access::kUnlisted : found->second;
}

}  // namespace pgbraid::session
