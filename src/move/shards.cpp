#include "shards.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "pgbraid/auth/secret.h"
#include "pgbraid/config/server_tls.h"
#include "pgbraid/config/text.h"
#include "pgbraid/login/password_command.h"
#include "pgbraid/routing/placement_table.h"

namespace pgbraid::move {

// libpq takes what is left empty from its environment: PGUSER, PGPASSWORD and ~/.pgpass.
Keywords Shards::address(const std::string& shard) const {
  const config::DatabasePtr entry = config_->database(shard);
  if (!entry) throw Failure(fmt::format("[databases] has no shard {}", config::shown(shard)));
  const std::string& user = config::replication_role(*entry, database_.get());
  const auto address_of = [&](const std::vector<config::Endpoint>& endpoints,
                              const std::string& password) {
    Strings hosts;
    std::vector<int> ports;
    for (const config::Endpoint& endpoint : endpoints) {
      hosts.push_back(endpoint.host);
      ports.push_back(endpoint.port);
    }
    return Keywords{
        {"host", fmt::format("{}", fmt::join(hosts, ","))},
        {"port", fmt::format("{}", fmt::join(ports, ","))},
        {"dbname", entry->dbname},
        {"user", user},
        {"password", password},
        {"target_session_attrs", "primary"},
        {"sslmode",
         std::string(config::name_of(config::server_tls(config_->settings, *entry).sslmode))}};
  };

  // A command's password holds for one host, so libpq cannot be left to find the primary.
  for (const config::Endpoint& endpoint : entry->endpoints) {
    const auto request = login::password_request(*entry, endpoint, user);
    if (!request || user.empty()) break;
    try {
      const auto password =
          login::run_password_command(*request, config_->settings.password_command_timeout);
      if (!password) throw Failure(fmt::format("shard {}: {}", shard, password.error()));
      Keywords found = address_of({endpoint}, *password);
      if (entry->endpoints.size() > 1) (void)connect(shard, found);
      return found;
    } catch (const Failure&) {
      if (&endpoint == &entry->endpoints.back()) throw;
    }
  }

  std::string password = user == entry->user ? entry->password : "";
  if (const std::string* listed = config_->secret(user); password.empty() && listed != nullptr)
    password = *listed;
  if (auth::kind_of(password) != auth::SecretKind::kPlain) password.clear();
  return address_of(entry->endpoints, password);
}

Connection Shards::open(const std::string& shard, const Keywords& more) const {
  return connect(shard, address(shard), more);
}

Connection Shards::connect(const std::string& shard, Keywords keywords,
                           const Keywords& more) const {
  const config::ServerTls tls = config::server_tls(config_->settings, *config_->database(shard));
  keywords.insert(keywords.end(), {{"sslrootcert", tls.ca_file},
                                   {"sslcert", tls.cert_file},
                                   {"sslkey", tls.key_file},
                                   {"client_encoding", "UTF8"},
                                   {"connect_timeout", "10"},
                                   {"keepalives_idle", "10"},
                                   {"tcp_user_timeout", "30000"},
                                   {"application_name", "pgbraid move"}});
  keywords.insert(keywords.end(), more.begin(), more.end());
  return {shard, keywords};
}

Connection& Shards::at(const std::string& shard) {
  const auto found = kept_.find(shard);
  return found != kept_.end() ? found->second : kept_.emplace(shard, open(shard)).first->second;
}

Connection& Shards::locked(const std::string& shard) {
  Connection& connection = at(shard);
  try {
    connection.query(fmt::format("SET LOCAL lock_timeout = '5s'; SELECT pg_advisory_lock({}, 0)",
                                 routing::move_lock::kMover));
  } catch (const Failure& error) {
    if (!error.is_lock_conflict()) throw;
    throw Failure(fmt::format("another `pgbraid move` is running on shard {}", shard));
  }
  return connection;
}

std::string Shards::conninfo(const std::string& shard) {
  std::string text;
  for (auto [key, value] : address(shard)) {
    if (key == "password" && value.empty()) value = at(shard).password();
    if (key == "user") value = at(shard).value("SELECT session_user");
    if (value.empty()) continue;
    text +=
        fmt::format("{}='{}' ", key, absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"'", "\\'"}}));
  }
  return text;
}

}  // namespace pgbraid::move
