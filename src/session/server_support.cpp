#include "pgbraid/session/server_support.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "pgbraid/session/code_survey.h"
#include "pgbraid/session/login_defaults.h"
#include "pgbraid/session/own_sql.h"
#include "pgbraid/sql/qualify.h"

namespace pgbraid::session {
namespace {

// The server checks the right to call a function even if it then has no row to call it for.
constexpr std::string_view kOwnSqlTrial = R"(CLOSE ALL; DISCARD PLANS; DISCARD SEQUENCES;
SELECT set_config(n, current_setting(n), true), to_regclass(NULL), encode(convert_to(substr(
  current_setting(convert_from(n::bytea, getdatabaseencoding()), true), 1, 1), 'UTF8'), 'hex')
FROM unnest(string_to_array('', ' ')) AS n)";

constexpr std::string_view kCatalogTrial = R"(SELECT FROM pg_class, pg_attribute, pg_namespace,
  pg_type, pg_depend, pg_inherits, pg_operator, pg_cast, pg_language WHERE false)";

// The role's default isolation level could make a trial wait, and its timeout could end one.
std::string with_preamble(std::string_view query) {
  return fmt::format("{}; {}; {}", text_of(Own::kProbe), text_of(Own::kSuspendStatementTimeout),
                     query);
}

std::vector<FeatureTrial> bare_trials() {
  using enum Feature;
  const auto own = [](Own statement) { return std::string(text_of(statement)); };
  const auto login = [](Feature feature) { return "SELECT " + login_defaults_part(feature); };
  constexpr std::string_view kStaleLogins = "a login may get a role's old defaults and rights";
  constexpr std::string_view kPins =
      "visible use of what cannot be read back pins a client for good";
  return {
      {kOwnSql, "the pooler's own SQL",
       "only what a statement's text shows is followed, and nothing is scrubbed or batched",
       sql::qualified(kOwnSqlTrial)},
      {kCatalog, "the catalog", "every statement is probed and scrubbed",
       sql::qualified(kCatalogTrial) + "; " + survey_query("''", 0)},
      {kSettingsView, "pg_settings", "only settings that some text names are read back",
       login(kSettingsView) + " FROM pg_catalog.pg_extension LIMIT 1"},
      {kRoles, "pg_roles or pg_stat_get_backend_idset()", kStaleLogins,
       login(kRoles) + "; " + role_may_connect_query() + "; " + may_take_default_role_query()},
      {kRoleSettings, "pg_db_role_setting", kStaleLogins, login(kRoleSettings)},
      {kStartTime, "pg_postmaster_start_time()", kStaleLogins, login(kStartTime)},
      {kRecovery, "pg_is_in_recovery()", "a standby is taken for a primary",
       "SELECT pg_catalog.pg_is_in_recovery()"},
      {kEventTriggers, "pg_event_trigger", kStaleLogins,
       "SELECT FROM pg_catalog.pg_event_trigger WHERE false"},
      {kDatabases, "pg_database", kStaleLogins, database_allows_logins_query()},
      {kHorizon, "txid_current_snapshot()", "a Parse answered by the pooler is not checked later",
       horizon_query({})},
      {kLocks, "pg_locks", kPins, own(Own::kReadLocks)},
      {kUnlock, "pg_advisory_unlock_all() or setseed()", "a backend left with a lock is closed",
       "SELECT pg_catalog.pg_advisory_unlock_all(), pg_catalog.setseed(0) LIMIT 0"},
      {kTemp, "pg_depend", kPins, own(Own::kReadTemp)},
      {kCursors, "pg_cursors", kPins, own(Own::kReadCursors)},
      {kChannels, "pg_listening_channels()", "a LISTEN counts even if it is rolled back",
       own(Own::kReadChannels) + "; " + own(Own::kUnlistenAll)},
      {kPrepared, "pg_prepared_statements", kPins, own(Own::kReadPrepared)},
      {kSequences, "pg_sequence", "currval() does not follow its client",
       "SELECT FROM pg_catalog.pg_sequence WHERE false"},
  };
}

}  // namespace

std::span<const FeatureTrial> feature_trials() {
  static const auto kTrials = [] {
    std::vector<FeatureTrial> trials = bare_trials();
    for (FeatureTrial& trial : trials) trial.query = with_preamble(trial.query);
    return trials;
  }();
  return kTrials;
}

const std::string& trial_of_everything() {
  static const std::string kQuery = [] {
    std::vector<std::string> queries;
    for (FeatureTrial& trial : bare_trials()) queries.push_back(std::move(trial.query));
    return with_preamble(fmt::format("{}", fmt::join(queries, ";\n")));
  }();
  return kQuery;
}

bool is_refusal(std::string_view sqlstate) {
  const std::string_view kind = sqlstate.substr(0, 2);
  return kind != "40" && kind != "53" && kind != "57" && kind != "58" && sqlstate != "55P03";
}

std::string describe_step_down(ServerSupport support) {
  std::vector<std::string_view> names;
  std::vector<std::string_view> results;
  for (const FeatureTrial& trial : feature_trials()) {
    if (support.has(trial.feature)) continue;
    names.push_back(trial.name);
    if (std::ranges::count(results, trial.without) == 0) results.push_back(trial.without);
    if (trial.feature == Feature::kOwnSql) break;
  }
  return fmt::format("the server refuses {}; stepping down: {}", fmt::join(names, ", "),
                     fmt::join(results, "; "));
}

}  // namespace pgbraid::session
