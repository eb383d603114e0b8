#include "pgbraid/login/setup.h"

#include <algorithm>
#include <map>

#include "pgbraid/auth/external.h"
#include "pgbraid/config/server_tls.h"
#include "pgbraid/token/authority.h"

namespace pgbraid::login {
namespace {

Result<> check_ldap_options(const config::Snapshot& snapshot) {
  const config::Settings& settings = snapshot.settings;
  const auto check = [](const std::string& text, const std::string& place) -> Result<> {
    const auto options = auth::read_ldap_options(text);
    if (!options) return fail(place + ": " + options.error());
    return {};
  };
  if (settings.auth_type == config::AuthType::kLdap) {
    return check(settings.auth_ldap_options, "auth_ldap_options");
  }
  for (const config::HbaRule& rule : snapshot.hba) {
    if (rule.method != config::AuthType::kLdap) continue;
    auto checked = check(rule.ldap_options.empty() ? settings.auth_ldap_options : rule.ldap_options,
                         settings.auth_hba_file + ":" + std::to_string(rule.line));
    if (!checked) return checked;
  }
  return {};
}

bool admits_by_certificate(const config::Snapshot& snapshot) {
  const auto by_cert = [](const auto& rule) { return rule.method == config::AuthType::kCert; };
  return snapshot.settings.auth_type == config::AuthType::kCert ||
         (snapshot.settings.auth_type == config::AuthType::kHba &&
          std::any_of(snapshot.hba.begin(), snapshot.hba.end(), by_cert));
}

net::TlsVerify verification(config::SslMode mode, net::TlsVerify otherwise) {
  if (mode == config::SslMode::kVerifyFull) return net::TlsVerify::kFull;
  return mode == config::SslMode::kVerifyCa ? net::TlsVerify::kCa : otherwise;
}

net::TlsOptions toward_clients(const config::Snapshot& snapshot) {
  const config::Settings& settings = snapshot.settings;
  // Only a CA that the operator named may vouch for a user who was not required to show one.
  const bool ask = admits_by_certificate(snapshot) && !settings.client_tls_ca_file.empty();
  return {.role = net::TlsRole::kAccept,
          .verify = verification(settings.client_tls_sslmode,
                                 ask ? net::TlsVerify::kOptional : net::TlsVerify::kNone),
          .ca_file = settings.client_tls_ca_file,
          .cert_file = settings.client_tls_cert_file,
          .key_file = settings.client_tls_key_file,
          .protocols = settings.client_tls_protocols,
          .ciphers = settings.client_tls_ciphers,
          .tls13_ciphers = settings.client_tls13_ciphers,
          .dh_params = settings.client_tls_dheparams,
          .ecdh_curve = settings.client_tls_ecdhcurve};
}

net::TlsOptions toward_servers(const config::ServerTls& tls) {
  const bool has_pair = !tls.cert_file.empty() && !tls.key_file.empty();
  return {.role = net::TlsRole::kConnect,
          .verify = verification(tls.sslmode, net::TlsVerify::kNone),
          .ca_file = tls.ca_file,
          .cert_file = has_pair ? tls.cert_file : "",
          .key_file = has_pair ? tls.key_file : "",
          .protocols = tls.protocols,
          .ciphers = tls.ciphers,
          .tls13_ciphers = tls.tls13_ciphers};
}

Result<ServerTlsTable> prepare_server_tls(const config::Snapshot& snapshot,
                                          std::vector<net::TlsFile>& files) {
  std::map<config::ServerTls, ServerTlsTable::Entry> made;
  const auto fill = [&](ServerTlsTable::Entry& entry, const config::Database& line) -> Result<> {
    const config::ServerTls tls = config::server_tls(snapshot.settings, line);
    const auto [known, is_new] = made.try_emplace(tls, ServerTlsTable::Entry{tls.sslmode, nullptr});
    if (is_new && tls.sslmode != config::SslMode::kDisable) {
      auto context = net::TlsContext::create(toward_servers(tls));
      const std::string whose = line.name.empty() ? "" : " of database " + line.name;
      if (!context) return fail("server TLS" + whose + ": " + context.error());
      for (net::TlsFile& file : (*context)->files()) files.push_back(std::move(file));
      known->second.context = std::move(*context);
    }
    entry = known->second;
    return {};
  };
  ServerTlsTable table;
  Result<> filled = fill(table.others, {});  // The settings must be usable on their own.
  if (filled && snapshot.fallback) filled = fill(table.others, *snapshot.fallback);
  for (const auto& [name, line] : snapshot.databases) {
    if (filled) filled = fill(table.listed[name], *line);
  }
  if (!filled) return fail(filled.error());
  return table;
}

}  // namespace

Result<LoginSetup> prepare_logins(const config::Snapshot& snapshot) {
  if (const auto checked = check_ldap_options(snapshot); !checked) return fail(checked.error());
  LoginSetup setup;
  if (snapshot.settings.client_tls_sslmode != config::SslMode::kDisable) {
    auto context = net::TlsContext::create(toward_clients(snapshot));
    if (!context) return fail("client TLS: " + context.error());
    setup.tls_files = (*context)->files();
    setup.client_tls = std::move(*context);
  }
  auto server_tls = prepare_server_tls(snapshot, setup.tls_files);
  if (!server_tls) return fail(server_tls.error());
  setup.server_tls = std::make_shared<const ServerTlsTable>(std::move(*server_tls));
  auto tokens = token::Authority::create(snapshot.settings);
  if (!tokens) return fail(tokens.error());
  setup.tokens = std::move(*tokens);
  return setup;
}

net::SocketOptions socket_options(const config::Settings& settings) {
  return {settings.tcp_keepalive, settings.tcp_keepcnt,      settings.tcp_keepidle,
          settings.tcp_keepintvl, settings.tcp_user_timeout, settings.tcp_socket_buffer};
}

net::SocketOptions with_server_defaults(net::SocketOptions configured) {
  // Both ways of noticing take 45 s: long enough to ride out a brief loss of the network.
  constexpr int kIdleSeconds = 15;
  constexpr int kIntervalSeconds = 5;
  constexpr int kProbes = 6;
  constexpr std::chrono::seconds kSilenceLimit{kIdleSeconds + kProbes * kIntervalSeconds};
  if (configured.keepalive_idle_seconds == 0) configured.keepalive_idle_seconds = kIdleSeconds;
  if (configured.keepalive_interval_seconds == 0)
    configured.keepalive_interval_seconds = kIntervalSeconds;
  if (configured.keepalive_count == 0) configured.keepalive_count = kProbes;
  if (configured.user_timeout_ms == 0) configured.silence_limit = kSilenceLimit;
  return configured;
}

}  // namespace pgbraid::login
