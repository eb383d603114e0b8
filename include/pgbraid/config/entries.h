#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/config/settings.h"
#include "pgbraid/config/tenant_key.h"

// The lines of [databases], [users], [peers] and [tenants]. An empty optional inherits.
namespace pgbraid::config {

enum class LoadBalance : std::uint8_t { kRoundRobin, kDisable };
enum class TargetSession : std::uint8_t { kAny, kPrimary };
enum class ReplicaConsistency : std::uint8_t { kTenant, kDatabase, kEventual };
enum class ShardBy : std::uint8_t { kRing, kHash, kRange, kDirectory };

[[nodiscard]] std::string_view name_of(LoadBalance value);
[[nodiscard]] std::string_view name_of(ShardBy value);

struct Endpoint {
  std::string host;  // A name, an address, /directory or @abstract.
  int port = 0;

  [[nodiscard]] bool is_unix() const { return host.starts_with('/') || host.starts_with('@'); }
  bool operator==(const Endpoint&) const = default;
};

struct Shard {
  std::string name;  // A database that is not itself sharded.
  int weight = 1;    // 0: holds only the tenants that are sent to it by name.

  bool operator==(const Shard&) const = default;
};

// What a database's result cache follows. Its own line's values come first, and then those of a
// sharded line that lists it.
struct CacheSource {
  std::string publication;  // Empty if it has no cache.
  std::string user;
  std::string tenant_column;

  bool operator==(const CacheSource&) const = default;
};

struct Database {
  std::string name;
  bool automatic = false;  // Made from the `*` line.

  // As written; connect to `endpoints`.
  Names host;
  std::vector<int> port;
  // One for each host; with no host, unix_socket_dir. Empty only if the database is sharded.
  std::vector<Endpoint> endpoints;
  std::string dbname, user, password;
  std::string password_command;
  std::string connect_query, client_encoding, datestyle, timezone, application_name;
  std::string replication_user;  // Read it through replication_role().
  LoadBalance load_balance_hosts{};
  TargetSession target_session_attrs{};

  // Read these through server_tls().
  std::optional<SslMode> server_tls_sslmode;
  std::optional<std::string> server_tls_ca_file, server_tls_cert_file, server_tls_key_file;
  std::optional<std::string> server_tls_protocols, server_tls_ciphers, server_tls13_ciphers;

  // Read these through effective().
  std::string auth_user, auth_query, auth_dbname;
  std::optional<PoolMode> pool_mode;
  std::optional<int> pool_size, min_pool_size, reserve_pool_size;
  std::optional<int> max_db_connections, max_db_client_connections;
  std::optional<Duration> server_lifetime, query_wait_timeout;

  std::string tenant_from;  // In lower case: "", "user", "database" or a setting's name.
  std::string tenant_claim;
  bool confines_tenants = false;  // It has a tenant_claim, or is a shard of a database that has.
  bool tenant_required = false;
  TenantType tenant_type{};
  std::string tenant_column;  // As the catalog spells it, with no quotes.

  std::string cache_publication;  // As written; read `cache_source`.
  CacheSource cache_source;       // Empty for a sharded database, as each shard has its own.

  bool replica_reads = false;
  ReplicaConsistency replica_consistency{};
  Duration replica_max_lag{};

  std::vector<Shard> shards;  // Includes every shard that [tenants] names for this database.
  ShardBy shard_by{};
  Names shard_bounds;  // Normalised and ascending.
  std::string directory_db, directory_query, directory_channel;
  Duration directory_ttl{};
  std::string home_shard;  // As written; read it through home().
  Names home_tables;       // As written; ask is_home_table().

  [[nodiscard]] bool sharded() const { return !shards.empty(); }
  // The index in `shards` of the home shard, which is the first unless one is named.
  [[nodiscard]] std::size_t home() const;
  // Whether statements with no tenant may use tables, on the home shard.
  [[nodiscard]] bool shares_tables() const {
    return sharded() && !tenant_required && (!tenant_column.empty() || !home_shard.empty());
  }
  // Whether home_tables lists it, as `table` or `schema.table`, in any letter case.
  [[nodiscard]] bool is_home_table(std::string_view schema, std::string_view table) const;
  bool operator==(const Database&) const = default;
};

// The role that replicates from `server`: its line's replication_user, else that of the sharded
// line `parent`, if there is one, else its line's user. Empty if there is none of these.
[[nodiscard]] inline const std::string& replication_role(const Database& server,
                                                         const Database* parent = nullptr) {
  if (!server.replication_user.empty()) return server.replication_user;
  return parent != nullptr && !parent->replication_user.empty() ? parent->replication_user
                                                                : server.user;
}

// What in the line keeps its cache from being used; empty if nothing does.
[[nodiscard]] inline std::string_view cache_obstacle(const Database& database) {
  if (database.cache_source.user.empty()) return "its line needs replication_user= or user=";
  if (database.endpoints.size() > 1 && database.target_session_attrs != TargetSession::kPrimary)
    return "with several hosts, its line needs target_session_attrs=primary";
  return "";
}

// Whether a server connection made for one is as good as one made for the other.
// Sizes and timeouts may differ.
[[nodiscard]] bool same_target(const Database& a, const Database& b);

struct User {
  std::optional<PoolMode> pool_mode;
  std::optional<int> pool_size, reserve_pool_size;
  std::optional<int> max_user_connections, max_user_client_connections;
  std::optional<Duration> query_timeout, query_wait_timeout, idle_transaction_timeout;
  std::optional<Duration> transaction_timeout, client_idle_timeout;
  std::string tenant;
};

struct Peer {
  std::string host;
  int port = 0;
  std::optional<int> pool_size;
};

// Read it through tenant_rule().
struct Tenant {
  std::string group, shard;
  std::optional<int> weight, max_connections, max_queue;
  std::optional<double> max_rate;
  std::optional<Duration> query_wait_timeout, query_timeout;
  std::optional<Duration> transaction_timeout, idle_transaction_timeout;

  bool operator==(const Tenant&) const = default;
};

}  // namespace pgbraid::config
