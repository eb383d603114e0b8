#include "pgbraid/session/server_check.h"

#include <fmt/format.h>

#include "pgbraid/session/messages.h"
#include "pgbraid/session/own_sql.h"
#include "pgbraid/sql/qualify.h"
#include "pgbraid/sql/words.h"

namespace pgbraid::session {
namespace {

constexpr std::size_t kMostFunctionNames = 256;

// The lower bound admits transactions that began after this one, whose age is negative.
constexpr std::string_view kNothingRedefined = R"(NOT EXISTS (SELECT FROM (
  SELECT a.xmin FROM pg_locks AS l JOIN pg_attribute AS a ON a.attrelid = l.relation
    WHERE l.pid = pg_backend_pid() AND l.relation >= 16384::oid
  UNION ALL SELECT xmin FROM pg_proc WHERE proname = ANY ('{{{}}}'::name[]) AND oid >= 16384::oid
  ) AS made (id) WHERE age(id) <= age('{}'::xid) AND age(id) > (0 - 1000000)))";

std::string marker(Check check) {
  return fmt::format("{}refused_for_its_{}", own_prefix(),
                     check == Check::kTenant ? "tenant" : "parameter_types");
}

// Plain SQL has no RAISE, but the error for an unknown setting quotes its name.
std::string check_sql(Check check, std::string_view condition) {
  return fmt::format(
      "SELECT WHERE pg_catalog.current_setting(CASE WHEN {} THEN 'server_version' ELSE '{}' END) "
      "IS NULL",
      condition, marker(check));
}

}  // namespace

std::string tenant_check(std::string_view setting, std::optional<std::string_view> expected,
                         const std::vector<std::string_view>& empty_values) {
  const auto compare = [setting](std::string_view op, std::string_view value) {
    return fmt::format(
        "COALESCE(pg_catalog.current_setting({}, true), '') OPERATOR(pg_catalog.{}) {}",
        quote_server_bytes(setting), op, quote_server_bytes(value));
  };
  std::string condition = empty_values.empty() ? "false" : "true";
  for (const std::string_view value : empty_values) condition += " AND " + compare("<>", value);
  if (expected) condition += " OR " + compare("=", *expected);
  return check_sql(Check::kTenant, condition);
}

std::string parameter_types_check(std::string_view text, sql::Dialect dialect,
                                  std::uint32_t since) {
  const auto names = sql::plain_names(text, dialect, kMostFunctionNames);
  return check_sql(Check::kParameterTypes,
                   sql::qualified(fmt::format(kNothingRedefined, fmt::join(names, ","), since)));
}

wire::Error changed_parameter_types() {
  wire::Error error = changed_result_type();  // Drivers know to prepare again after this one.
  error.message = "the types of the statement's parameters may have changed since it was prepared";
  error.hint = "Prepare it again, or declare the types of the parameters that are sent in binary.";
  return error;
}

std::optional<Check> failed_check(std::string_view error_body) {
  if (error_body.find(own_prefix()) == std::string_view::npos) return std::nullopt;
  for (const Check check : {Check::kTenant, Check::kParameterTypes}) {
    if (error_body.find(marker(check)) != std::string_view::npos) return check;
  }
  return std::nullopt;
}

}  // namespace pgbraid::session
