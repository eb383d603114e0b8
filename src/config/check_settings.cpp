#include <fmt/format.h>

#include "draft.h"

namespace pgbraid::config {
namespace {

constexpr std::string_view kFacilities[] = {"auth",   "authpriv", "daemon", "user",
                                            "local0", "local1",   "local2", "local3",
                                            "local4", "local5",   "local6", "local7"};

}  // namespace

Result<> check_settings(const Draft& draft) {
  const Settings& s = draft.snapshot.settings;
  const struct {
    bool broken;
    std::string_view key, cause;
  } rules[] = {
      {s.client_tls_sslmode != SslMode::kDisable &&
           (s.client_tls_cert_file.empty() || s.client_tls_key_file.empty()),
       "client_tls_sslmode", "TLS for clients needs client_tls_cert_file and client_tls_key_file"},
      {!s.server_tls_cert_file.empty() && s.server_tls_key_file.empty(), "server_tls_cert_file",
       "server_tls_cert_file needs server_tls_key_file"},
      {s.auth_type == AuthType::kCert && s.client_tls_sslmode < SslMode::kVerifyCa, "auth_type",
       "auth_type = cert needs client_tls_sslmode = verify-full"},
      {s.auth_type == AuthType::kHba && s.auth_hba_file.empty(), "auth_type",
       "auth_type = hba needs auth_hba_file"},
      {s.auth_type == AuthType::kLdap && s.auth_ldap_options.empty(), "auth_type",
       "auth_type = ldap needs auth_ldap_options"},
      {s.unix_socket_mode > 0777, "unix_socket_mode",
       "unix_socket_mode is octal and needs its leading 0, as in 0770"},
      {s.metrics_port != 0 && s.metrics_port == s.listen_port && !s.listen_addr.empty(),
       "metrics_port", "metrics_port and listen_port must differ"},
  };
  for (const auto& rule : rules) {
    if (rule.broken) return Draft::blame(draft.setting_origins, rule.key, rule.cause);
  }
  if (const auto facility = read_word(s.syslog_facility, kFacilities); !facility) {
    return Draft::blame(draft.setting_origins, "syslog_facility",
                        "syslog_facility: " + facility.error());
  }
  return {};
}

Result<> check_auth_dbnames(const Draft& draft) {
  const Snapshot& snapshot = draft.snapshot;
  const auto problem = [&](const std::string& name) -> std::string {
    if (name.empty()) return "";
    if (name == kConsoleDatabase) return "auth_dbname cannot be the console";
    const auto database = snapshot.database(name);
    if (database) return database->sharded() ? "auth_dbname cannot be sharded; name one shard" : "";
    std::vector<std::string_view> names;
    names.reserve(snapshot.databases.size());
    for (const auto& entry : snapshot.databases) names.push_back(entry.first);
    return fmt::format("auth_dbname {} is not in [databases]{}", shown(name),
                       suggestion(name, names));
  };
  if (const auto cause = problem(snapshot.settings.auth_dbname); !cause.empty()) {
    return Draft::blame(draft.setting_origins, "auth_dbname", cause);
  }
  for (const auto& [name, database] : draft.databases) {
    if (const auto cause = problem(database.auth_dbname); !cause.empty()) {
      return Draft::blame(draft.database_origins, name, cause);
    }
  }
  return {};
}

}  // namespace pgbraid::config
