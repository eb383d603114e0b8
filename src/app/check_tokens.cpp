#include "check_tokens.h"

#include <fmt/core.h>

#include <ctime>

#include "pgbraid/token/authority.h"
#include "pgbraid/token/seal.h"

namespace pgbraid::app {
namespace {

// Without user= on the line, the role that was tried may be one that no client uses there.
void check_role(TestConnection& connection, const config::Database& database, CheckReport& report) {
  const Result<std::string> objection = connection.query(token::role_objection_query());
  if (!objection) return report.problem("checking the role: " + objection.error());
  if (objection->empty()) return;
  const std::string finding = "this role cannot be used with tenant_claim: " + *objection;
  if (database.user.empty()) return report.warning(finding);
  report.problem(finding, "give user= a role that row security binds");
}

// The seal names no tenant, so it is worth nothing to whoever reads the server's log.
Result<std::string> try_seal(TestConnection& connection, const token::SealKey& key,
                             const std::string& claim) {
  session::Grant grant;
  grant.claim = claim;
  grant.expires = std::time(nullptr);
  return connection.query(
      fmt::format("SELECT pgbraid.tenant() FROM pg_catalog.set_config('{}', $1, true)",
                  session::kSealSetting),
      key.seal(grant).c_str());
}

}  // namespace

void check_tokens(TestConnection& connection, const config::Snapshot& snapshot,
                  const config::Database& database, CheckReport& report) {
  if (!database.confines_tenants || snapshot.settings.tenant_key_file.empty()) return;
  const Result<token::SealKey> key = token::SealKey::read(snapshot.settings.tenant_key_file);
  if (!key) return report.problem("tenant_key_file: " + key.error(), "correct that file");
  check_role(connection, database, report);
  for (const std::string& claim : token::claims_served_with(snapshot, database)) {
    if (const auto tried = try_seal(connection, *key, claim); !tried) {
      return report.problem("pgbraid.tenant() does not accept a seal: " + tried.error(),
                            "run the output of `pgbraid tenant-sql` there, as a superuser");
    }
  }
  report.ok("pgbraid.tenant() accepts the seals of tenant_key_file");
}

}  // namespace pgbraid::app
