#include <fmt/format.h>

#include "draft.h"

namespace pgbraid::config {
namespace {

constexpr std::string_view kFacilities[] = {"auth",   "authpriv", "daemon", "user",
                                            "local0", "local1",   "local2", "local3",
                                            "local4", "local5",   "local6", "local7"};

}  // namespace

Result<> check_settings(Draft& draft) {
  const Settings& s = draft.snapshot.settings;
  struct Rule {
    bool broken;
    std::string_view key, cause;
  };
  const Rule errors[] = {
      {s.client_tls_sslmode != SslMode::kDisable &&
           (s.client_tls_cert_file.empty() || s.client_tls_key_file.empty()),
       "client_tls_sslmode", "TLS for clients needs client_tls_cert_file and client_tls_key_file"},
      {s.auth_type == AuthType::kCert && s.client_tls_sslmode < SslMode::kVerifyCa, "auth_type",
       "auth_type = cert needs client_tls_sslmode = verify-full"},
      {s.auth_type == AuthType::kHba && s.auth_hba_file.empty(), "auth_type",
       "auth_type = hba needs auth_hba_file"},
      {s.auth_type == AuthType::kLdap && s.auth_ldap_options.empty(), "auth_type",
       "auth_type = ldap needs auth_ldap_options"},
      {s.auth_type == AuthType::kJwt && s.auth_jwt_keys.empty(), "auth_type",
       "auth_type = jwt needs auth_jwt_keys"},
      {!s.auth_jwt_keys.empty() && (s.auth_jwt_issuer.empty() || s.auth_jwt_audience.empty()),
       "auth_jwt_keys", "auth_jwt_keys needs auth_jwt_issuer and auth_jwt_audience"},
      {s.auth_jwt_keys.find("://") != std::string::npos && !s.auth_jwt_keys.starts_with("https://"),
       "auth_jwt_keys", "auth_jwt_keys must be a file or an https:// URL"},
      {s.metrics_port != 0 && s.metrics_port == s.listen_port && !s.listen_addr.empty(),
       "metrics_port", "metrics_port and listen_port must differ"},
  };
  for (const Rule& rule : errors) {
    if (rule.broken) return Draft::blame(draft.setting_origins, rule.key, rule.cause);
  }
  if (const auto facility = read_word(s.syslog_facility, kFacilities); s.syslog && !facility) {
    return Draft::blame(draft.setting_origins, "syslog_facility",
                        "syslog_facility: " + facility.error());
  }
  for (const std::string& text : s.proxy_protocol_from) {
    if (const auto network = read_network(text); !network) {
      return Draft::blame(draft.setting_origins, "proxy_protocol_from",
                          "proxy_protocol_from: " + network.error());
    }
  }

  // These are mistakes too, but PgBouncer serves with them.
  const Rule warnings[] = {
      {!s.server_tls_cert_file.empty() && s.server_tls_key_file.empty(), "server_tls_cert_file",
       "no certificate is shown to servers until server_tls_key_file is set"},
      {s.server_tls_cert_file.empty() && !s.server_tls_key_file.empty(), "server_tls_key_file",
       "no certificate is shown to servers until server_tls_cert_file is set"},
      {s.unix_socket_mode > 0777, "unix_socket_mode",
       "unix_socket_mode is read as decimal; octal needs its leading 0, as in 0770"},
  };
  for (const Rule& rule : warnings) {
    if (rule.broken) draft.note(draft.setting_origins, rule.key, rule.cause);
  }
  return {};
}

Result<> check_auth_dbnames(Draft& draft) {
  const Snapshot& snapshot = draft.snapshot;
  const auto check = [&](const std::string& name, const NameMap<std::string>& origins,
                         std::string_view owner) -> Result<> {
    if (name.empty()) return {};
    if (name == kConsoleDatabase)
      return Draft::blame(origins, owner, "auth_dbname cannot be the console");
    if (const auto database = snapshot.database(name)) {
      if (!database->sharded()) return {};
      return Draft::blame(origins, owner, "auth_dbname cannot be sharded; name one shard");
    }
    std::vector<std::string_view> names;
    names.reserve(snapshot.databases.size());
    for (const auto& entry : snapshot.databases) names.push_back(entry.first);
    draft.note(origins, owner,
               fmt::format("auth_query will fail, as auth_dbname {} is not in [databases]{}",
                           shown(name), suggestion(name, names)));
    return {};
  };
  Result<> checked = check(snapshot.settings.auth_dbname, draft.setting_origins, "auth_dbname");
  for (const auto& [name, database] : draft.databases) {
    if (checked) checked = check(database.auth_dbname, draft.database_origins, name);
  }
  return checked;
}

}  // namespace pgbraid::config
