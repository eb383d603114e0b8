#include "keys.h"

namespace pgbraid::config {
namespace {

constexpr DatabaseKey kDatabaseKeys[] = {
    {"host", &Database::host, "",
     "Names, addresses, `/directories` or `@abstract` sockets. Empty: `unix_socket_dir`.",
     Trait::kServer},
    {"port", &Database::port, "5432", "One port, or one for each host.", Trait::kServer,
     kPortBounds},
    {"dbname", &Database::dbname, "", "The database's name on the server. Empty: the line's name.",
     Trait::kServer},
    {"user", &Database::user, "", "Log in to the server as this user, whoever the client is.",
     Trait::kServer},
    {"password", &Database::password, "", "That user's password. Empty: from the userlist.",
     Trait::kServer},
    {"replication_user", &Database::replication_user, "",
     "A role with `REPLICATION`, whose password is in the userlist. It follows the cache's change "
     "feed and moves tenants. Empty: `user`."},
    {"password_command", &Database::password_command, "",
     "A shell command that prints the password for `$PGUSER` at `$PGHOST` and `$PGPORT`.",
     Trait::kServer},
    {"server_tls_sslmode", &Database::server_tls_sslmode, "", "Overrides the setting.",
     Trait::kServer},
    {"server_tls_ca_file", &Database::server_tls_ca_file, "", "Overrides the setting.",
     Trait::kServer},
    {"server_tls_cert_file", &Database::server_tls_cert_file, "", "Overrides the setting.",
     Trait::kServer},
    {"server_tls_key_file", &Database::server_tls_key_file, "", "Overrides the setting.",
     Trait::kServer},
    {"server_tls_protocols", &Database::server_tls_protocols, "", "Overrides the setting.",
     Trait::kServer},
    {"server_tls_ciphers", &Database::server_tls_ciphers, "", "Overrides the setting.",
     Trait::kServer},
    {"server_tls13_ciphers", &Database::server_tls13_ciphers, "", "Overrides the setting.",
     Trait::kServer},
    {"load_balance_hosts", &Database::load_balance_hosts, "round-robin",
     "`round-robin` over the hosts, or `disable` to keep one until it fails.", Trait::kServer},
    {"target_session_attrs", &Database::target_session_attrs, "any",
     "`primary` finds the primary among the hosts and follows a promotion.", Trait::kServer},
    {"connect_query", &Database::connect_query, "",
     "Runs on each new server connection and sets its baseline.", Trait::kServer},
    {"client_encoding", &Database::client_encoding, "", "Startup value on the server.",
     Trait::kServer},
    {"datestyle", &Database::datestyle, "", "Startup value on the server.", Trait::kServer},
    {"timezone", &Database::timezone, "", "Startup value on the server.", Trait::kServer},
    {"application_name", &Database::application_name, "", "Startup value on the server.",
     Trait::kServer},
    {"pool_mode", &Database::pool_mode, "", "Overrides the setting."},
    {"pool_size", &Database::pool_size, "", "Overrides `default_pool_size`.", Trait::kServer},
    {"min_pool_size", &Database::min_pool_size, "", "Overrides the setting.", Trait::kServer},
    {"reserve_pool_size", &Database::reserve_pool_size, "",
     "Overrides the setting. `reserve_pool` is its older name.", Trait::kServer},
    {"max_db_connections", &Database::max_db_connections, "", "Overrides the setting, unless 0.",
     Trait::kServer},
    {"max_db_client_connections", &Database::max_db_client_connections, "",
     "Overrides the setting, unless 0."},
    {"server_lifetime", &Database::server_lifetime, "", "Overrides the setting, unless 0.",
     Trait::kServer},
    {"query_wait_timeout", &Database::query_wait_timeout, "",
     "Overrides the setting; 0 turns it off."},
    {"auth_user", &Database::auth_user, "", "Overrides the setting."},
    {"auth_query", &Database::auth_query, "", "Overrides the setting."},
    {"auth_dbname", &Database::auth_dbname, "", "Overrides the setting."},
    {"tenant_from", &Database::tenant_from, "",
     "Where the tenant is read: `user`, `database`, or the name of any setting."},
    {"tenant_claim", &Database::tenant_claim, "",
     "The claim of a token that names the tenant. `tenant_from` is then the setting that is given "
     "its value."},
    {"tenant_required", &Database::tenant_required, "0", "Refuse a statement that has no tenant."},
    {"tenant_type", &Database::tenant_type, "text",
     "`text`, `bigint` or `uuid`. Equal values are one tenant however they are spelt."},
    {"tenant_column", &Database::tenant_column, "",
     "The column that holds each row's tenant, spelt as in the catalog. Beside `shards`, a "
     "statement with no tenant may use the tables that lack it, on the home shard."},
    {"cache_publication", &Database::cache_publication, "",
     "Cache the results of expensive reads of this publication's tables. On a sharded line it "
     "holds for "
     "each shard."},
    {"replica_reads", &Database::replica_reads, "0",
     "Send safe reads to the replicas among the hosts. Implies `target_session_attrs=primary`.",
     Trait::kServer},
    {"replica_consistency", &Database::replica_consistency, "tenant",
     "A read sees every acknowledged write of its `tenant`, or of the `database`; `eventual` "
     "accepts any healthy replica.",
     Trait::kServer},
    {"replica_max_lag", &Database::replica_max_lag, "5",
     "Leave out a replica that is further behind than this. 0: no limit.", Trait::kServer},
    {"shards", &Database::shards, "",
     "The databases that hold the tenants, each as `name` or `name:weight`. Weight 0 takes only "
     "tenants that are sent there by name."},
    {"shard_by", &Database::shard_by, "ring",
     "`ring` (consistent hashing, with weights), `hash` (as `PARTITION BY HASH`, remainders in the "
     "order of `shards`), `range` or `directory`."},
    {"shard_bounds", &Database::shard_bounds, "",
     "For `range`: the lowest key of each shard but the first, ascending. Text compares by bytes."},
    {"home_shard", &Database::home_shard, "",
     "The shard that runs work with no tenant. Empty: the first of `shards`."},
    {"home_tables", &Database::home_tables, "",
     "Tables whose rows are all on the home shard, even if they have `tenant_column`, each as "
     "`table` or `schema.table`."},
    {"directory_db", &Database::directory_db, "",
     "For `directory`: the database in which the query runs."},
    {"directory_query", &Database::directory_query, "",
     "Takes a tenant as `$1`; returns its shard's name, or no row."},
    {"directory_channel", &Database::directory_channel, "pgbraid_directory",
     "A NOTIFY here drops the remembered shard of the tenant in its payload, or of all if it has "
     "none."},
    {"directory_ttl", &Database::directory_ttl, "60", "How long a tenant's shard is remembered."},
};

constexpr UserKey kUserKeys[] = {
    {"pool_mode", &User::pool_mode, "", "Overrides the database and the setting."},
    {"pool_size", &User::pool_size, "", "Overrides the database and `default_pool_size`."},
    {"reserve_pool_size", &User::reserve_pool_size, "", "Overrides the database and the setting."},
    {"max_user_connections", &User::max_user_connections, "", "Overrides the setting, unless 0."},
    {"max_user_client_connections", &User::max_user_client_connections, "",
     "Overrides the setting, unless 0."},
    {"query_wait_timeout", &User::query_wait_timeout, "",
     "Overrides the database and the setting; 0 turns it off."},
    {"query_timeout", &User::query_timeout, "", "Overrides the setting, unless 0."},
    {"idle_transaction_timeout", &User::idle_transaction_timeout, "",
     "Overrides the setting, unless 0."},
    {"transaction_timeout", &User::transaction_timeout, "", "Overrides the setting, unless 0."},
    {"client_idle_timeout", &User::client_idle_timeout, "", "Overrides the setting, unless 0."},
    {"tenant", &User::tenant, "", "The tenant of this user's clients."},
};

constexpr PeerKey kPeerKeys[] = {
    {"host", &Peer::host, "", "Required. A name, an address or a socket's directory."},
    {"port", &Peer::port, "6432", "The peer's `listen_port`.", Trait::kPlain, kPortBounds},
    {"pool_size", &Peer::pool_size, "",
     "Most cancel requests in flight to the peer. Empty: `default_pool_size`."},
};

constexpr TenantLineKey kTenantKeys[] = {
    {"weight",
     &Tenant::weight,
     "",
     "Share of a busy pool, against 1 for a tenant that has none.",
     Trait::kPlain,
     {1, 1'000'000}},
    {"group", &Tenant::group, "",
     "Share the queue, limits and shard of this name, whose own line sets them."},
    {"shard", &Tenant::shard, "", "Keep the tenant on this database, whatever `shard_by` says."},
    {"max_connections", &Tenant::max_connections, "", "Most server connections in use at once."},
    {"max_rate", &Tenant::max_rate, "", "Transactions a second; more are delayed."},
    {"max_queue", &Tenant::max_queue, "",
     "Most waiting clients; more get an error that they may retry."},
    {"query_wait_timeout", &Tenant::query_wait_timeout, "",
     "Overrides the pool's; 0 turns it off."},
    {"query_timeout", &Tenant::query_timeout, "", "Overrides the pool's; 0 turns it off."},
    {"transaction_timeout", &Tenant::transaction_timeout, "",
     "Overrides the pool's; 0 turns it off."},
    {"idle_transaction_timeout", &Tenant::idle_transaction_timeout, "",
     "Overrides the pool's; 0 turns it off."},
};

}  // namespace

std::span<const DatabaseKey> database_keys() { return kDatabaseKeys; }
std::span<const UserKey> user_keys() { return kUserKeys; }
std::span<const PeerKey> peer_keys() { return kPeerKeys; }
std::span<const TenantLineKey> tenant_keys() { return kTenantKeys; }

}  // namespace pgbraid::config
