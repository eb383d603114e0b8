#include "pgbraid/session/own_sql.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "pgbraid/session/code_survey.h"
#include "pgbraid/session/settings.h"
#include "pgbraid/sql/qualify.h"

namespace pgbraid::session {
namespace {

constexpr std::size_t kOwnCount = static_cast<std::size_t>(Own::kEnd);

constexpr int kObjectsSurveyed = 100;

std::string to_bytes(std::string_view text) {
  return fmt::format("pg_catalog.convert_to({}, pg_catalog.getdatabaseencoding())", text);
}

std::string from_bytes(std::string_view parameter) {
  return fmt::format("pg_catalog.convert_from({}, pg_catalog.getdatabaseencoding())", parameter);
}

// The result is dropped, and must not fail for want of a conversion to the client's encoding.
std::string set_config_sql(std::string_view name, std::string_view value, bool local) {
  return fmt::format("pg_catalog.set_config({}, {}, {}) IS NULL", from_bytes(name),
                     from_bytes(value), local);
}

// Just enough of a value to show that it is too long to move.
std::string value_sql(std::string_view value) {
  return to_bytes(fmt::format("pg_catalog.substr({}, 1, {})", value, kLongestMovableValue + 1));
}

std::string read_settings_sql(std::string_view names) {
  return fmt::format("SELECT {}, {} FROM {} s (name)", to_bytes("name"),
                     value_sql("pg_catalog.current_setting(name, true)"), names);
}

std::string build_text(Own statement) {
  switch (statement) {
    case Own::kBegin:
      return "BEGIN";
    case Own::kBeginReadCommitted:
      return "BEGIN ISOLATION LEVEL READ COMMITTED";
    case Own::kBeginReadOnly:
      return "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY";
    case Own::kCommit:
      return "COMMIT";
    case Own::kProbe:
      return "SET transaction_isolation = 'read committed'";
    case Own::kShowStatementTimeout:
      return "SHOW statement_timeout";
    case Own::kSuspendStatementTimeout:
      return "SET LOCAL statement_timeout TO '0'";
    case Own::kSuspendTransactionTimeout:
      return "SET LOCAL transaction_timeout TO '0'";
    case Own::kLimitLockWait:
      return "SELECT WHERE pg_catalog.set_config('lock_timeout', '1', true) IS NULL "
             "OR pg_catalog.set_config('exit_on_error', 'off', true) IS NULL";
    case Own::kSet:
      return "SELECT WHERE " + set_config_sql("$1", "$2", false);
    case Own::kSetLocal:
      return "SELECT WHERE " + set_config_sql("$1", "$2", true);
    case Own::kSetLocalPair:
      return "SELECT WHERE " + set_config_sql("$1", "$2", true) + " OR " +
             set_config_sql("$3", "$4", true);
    case Own::kTakeSnapshot:
      return "SELECT";
    case Own::kSavepoint:
      return "SAVEPOINT pgbraid";
    case Own::kRollBackToSavepoint:
      return "ROLLBACK TO pgbraid";
    case Own::kLimitBatch:
      return "SELECT WHERE pg_catalog.set_config('lock_timeout', $1, true) IS NULL "
             "OR pg_catalog.set_config('statement_timeout', $2, true) IS NULL";
    case Own::kReadRoles:
      return sql::qualified(R"(
        SELECT CASE WHEN (cardinality(members) < 200) AND (cardinality(roles) < 200) THEN true END,
          members, roles
        FROM (SELECT ARRAY(SELECT xmin FROM pg_auth_members LIMIT 200) AS members,
                ARRAY(SELECT CASE WHEN rolsuper OR rolbypassrls OR NOT rolinherit
                        THEN ROW (oid, rolsuper, rolbypassrls, rolinherit) END
                      FROM pg_roles LIMIT 200) AS roles OFFSET 0) AS lists)");
    case Own::kReadRights:
      return sql::qualified(R"(
        SELECT concat((date_part('epoch', pg_postmaster_start_time()) * 1000000)::int8, '/',
          (SELECT sum(hashtextextended(concat(xmin, ':', roleid, ':', member), 0))
           FROM pg_auth_members), ':',
          (SELECT sum(hashtextextended(concat(oid, rolsuper, rolbypassrls, rolinherit, rolname), 0))
           FROM pg_roles)))");
    case Own::kFindRelation:
      return "SELECT pg_catalog.to_regclass($1)";
    case Own::kReadClock:
      return "SELECT pg_catalog.now(), pg_catalog.clock_timestamp()";
    case Own::kCloseAll:
      return "CLOSE ALL";
    case Own::kResetAuthorization:
      return "SET SESSION AUTHORIZATION DEFAULT";
    case Own::kResetRole:
      return "RESET ROLE";
    case Own::kResetAll:
      return "RESET ALL";
    case Own::kUnlistenAll:
      return "UNLISTEN *";
    case Own::kUnlockAndReseed:
      return "SELECT pg_catalog.pg_advisory_unlock_all(), "
             "pg_catalog.setseed($1::pg_catalog.text::pg_catalog.float8)";
    case Own::kDiscardTemp:
      return "DISCARD TEMP";
    case Own::kDiscardSequences:
      return "DISCARD SEQUENCES";
    case Own::kDiscardPlans:
      return "DISCARD PLANS";
    case Own::kReadSettings:
    case Own::kReadOtherSettings:
      return read_settings_sql(
          fmt::format("pg_catalog.unnest(pg_catalog.string_to_array({}, ' '))", from_bytes("$1")));
    case Own::kReadListedSettings:
      // An extension's name with a dot stands for settings that its library has yet to define.
      return fmt::format(
          "SELECT name, CASE WHEN source OPERATOR(pg_catalog.=) 'session' THEN {} END, context "
          "FROM pg_catalog.pg_settings WHERE source OPERATOR(pg_catalog.=) 'session' "
          "OR pg_catalog.strpos(name, '.') OPERATOR(pg_catalog.>) 0 "
          "UNION ALL SELECT pg_catalog.concat(extname, '.'), NULL, '' FROM pg_catalog.pg_extension",
          value_sql("pg_catalog.current_setting(name)"));
    case Own::kReadSummary:
      return fmt::format(
          "SELECT {}, {}, {}, pg_catalog.pg_my_temp_schema() OPERATOR(pg_catalog.<>) "
          "0::pg_catalog.oid, EXISTS (SELECT FROM pg_catalog.pg_cursors WHERE is_holdable), "
          "EXISTS (SELECT FROM pg_catalog.pg_listening_channels())",
          to_bytes("pg_catalog.current_setting('role')"),
          to_bytes("pg_catalog.current_setting('session_authorization')"),
          value_sql("pg_catalog.current_setting('search_path')"));
    case Own::kSurveyCode:
      return survey_query("$1::text", kObjectsSurveyed);
    case Own::kReadLocks:
      return "SELECT FROM pg_catalog.pg_locks WHERE locktype OPERATOR(pg_catalog.=) 'advisory' "
             "AND pid OPERATOR(pg_catalog.=) pg_catalog.pg_backend_pid() LIMIT 1";
    case Own::kReadTemp:
      return "SELECT FROM pg_catalog.pg_depend WHERE refclassid OPERATOR(pg_catalog.=) "
             "'pg_catalog.pg_namespace'::pg_catalog.regclass "
             "AND refobjid OPERATOR(pg_catalog.=) pg_catalog.pg_my_temp_schema() LIMIT 1";
    case Own::kReadCursors:
      return "SELECT FROM pg_catalog.pg_cursors WHERE is_holdable LIMIT 1";
    case Own::kReadChannels:
      return fmt::format("SELECT {} FROM pg_catalog.pg_listening_channels() c", to_bytes("c"));
    case Own::kReadPrepared:
      return fmt::format("SELECT {} FROM pg_catalog.pg_prepared_statements", to_bytes("name"));
    case Own::kReadParameterTypes:
      return "SELECT t::pg_catalog.oid FROM pg_catalog.pg_prepared_statements, "
             "pg_catalog.unnest(parameter_types) t WHERE name OPERATOR(pg_catalog.=) $1";
    case Own::kEnd:
      break;
  }
  return {};
}

struct OwnTable {
  std::array<std::string, kOwnCount> texts;
  std::array<std::string, kOwnCount + kBatchStatements> names;

  OwnTable() {
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (i < kOwnCount) texts[i] = build_text(static_cast<Own>(i));
      names[i] = fmt::format("{}own{}", own_prefix(), i);
    }
  }
};

const OwnTable& own_table() {
  static const OwnTable kTable;
  return kTable;
}

}  // namespace

std::string marked(std::string_view text) { return std::string(kOwnComment).append(text); }

std::string_view text_of(Own statement) {
  return own_table().texts[static_cast<std::size_t>(statement)];
}

std::string_view name_of(Own statement) {
  return own_table().names[static_cast<std::size_t>(statement)];
}

std::string_view batch_statement_name(std::size_t slot) {
  return own_table().names[kOwnCount + slot];
}

bool is_own_statement(std::string_view name) {
  const auto& names = own_table().names;
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::string_view own_prefix() {
  // A keyed digest is random, and stays the same across an upgrade.
  static const std::string kPrefix = fmt::format("pb{:05x}_", digest("own prefix").low & 0xfffffU);
  return kPrefix;
}

std::string copy_name(std::uint32_t id) { return fmt::format("{}{:x}", own_prefix(), id); }

std::string quote_server_bytes(std::string_view bytes) {
  std::string body;
  for (const char byte : bytes) {
    const bool plain = byte >= ' ' && byte <= '~' && byte != '\'' && byte != '\\';
    body +=
        plain ? std::string(1, byte) : fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  }
  return "E'" + body + "'";
}

}  // namespace pgbraid::session
