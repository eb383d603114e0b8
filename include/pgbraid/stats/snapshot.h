#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/stats/counters.h"
#include "pgbraid/stats/incidents.h"
#include "pgbraid/stats/query_row.h"

// The state of the whole process as plain data. The proxy fills it, and the console, the metrics
// and the status page are all rendered from it. Empty text means "not set". Rows come in any order.
namespace pgbraid::stats {

// The parts that cost time in proportion to the load, and are filled only when asked for.
struct Detail {
  bool clients = false;
  bool servers = false;
  bool tenants = false;
  bool client_groups = false;
  std::size_t queries = 0;     // So many of each worker's statement shapes, the busiest first.
  bool check_servers = false;  // First find out whether the servers are there.
  bool cache_shapes = false;
};

// An entry of [databases], or one made by `*`. Sizes and limits are the effective ones.
struct DatabaseRow {
  std::string name;
  std::string host;  // As configured: may be a comma list.
  int port = 0;
  std::string dbname;
  std::string force_user;
  std::string pool_mode;           // Only if the entry sets one.
  std::string load_balance_hosts;  // Only with a host list.
  int pool_size = 0;
  int min_pool_size = 0;
  int reserve_pool_size = 0;
  Duration server_lifetime = {};
  int max_connections = 0;
  int current_connections = 0;
  int max_client_connections = 0;
  int current_client_connections = 0;
  bool paused = false;
  bool disabled = false;
  Counters counters;               // Summed over the workers.
  Figures averages;                // Filled by Averager.
  double recent_transactions = 0;  // A second; filled by RecentLoad.
  bool no_primary = false;         // Its hosts are watched, and none or several are the primary.
};

struct PoolRow {
  std::string database;
  std::string user;
  std::string pool_mode;  // The effective one.
  std::string load_balance_hosts;
  int size = 0;       // The effective pool_size; 0 is unlimited.
  int cl_active = 0;  // Includes idle clients.
  int cl_waiting = 0;
  int cl_active_cancel_req = 0;
  int cl_waiting_cancel_req = 0;
  int sv_active = 0;  // Includes pinned servers.
  int sv_active_cancel = 0;
  int sv_being_canceled = 0;
  int sv_idle = 0;
  int sv_used = 0;
  int sv_tested = 0;
  int sv_login = 0;
  int sv_pinned = 0;
  Duration max_wait = {};
  bool server_down = false;  // The latest login failed, or no_primary is set.
  bool no_primary = false;   // Clients wait for one of its hosts to be the primary.
  std::string host = {};     // "host:port" in Snapshot::host_pools, and otherwise empty.
  std::string error = {};    // Why the latest login failed, in the server's words if it gave any.
};

struct UserRow {
  std::string name;
  int pool_size = -1;  // Negative unless the user sets one.
  int reserve_pool_size = -1;
  std::string pool_mode;
  int max_connections = 0;
  int current_connections = 0;
  int max_client_connections = 0;
  int current_client_connections = 0;
};

struct PeerRow {
  int id = 0;
  std::string host;
  int port = 0;
  int pool_size = 0;
  int cl_active_cancel_req = 0;
  int cl_waiting_cancel_req = 0;
  int sv_active_cancel = 0;
  int sv_login = 0;
};

// A client or server connection. It never holds a secret, nor a statement's values.
struct ConnectionRow {
  std::uint64_t id = 0;    // Unique among clients and servers, and never zero.
  std::uint64_t link = 0;  // The id of the other side, or zero.
  std::string user;
  std::string database;
  const char* replication = "none";  // Or "logical", "physical".
  // A client: active, idle, waiting, active_cancel_req or waiting_cancel_req.
  // A server: active, idle, used, tested, new, active_cancel or being_canceled.
  const char* state = "idle";
  std::string addr;  // "unix" for a unix socket.
  int port = 0;
  std::string local_addr;
  int local_port = 0;
  int fd = -1;
  Time connect_time = {};
  Time request_time = {};
  Duration wait = {};  // How long a waiting client has waited.
  bool close_needed = false;
  int remote_pid = 0;
  std::string tls;
  std::string application_name;
  int prepared_statements = 0;
  std::size_t input_bytes = 0;   // Read and not yet handled.
  std::size_t output_bytes = 0;  // Not yet written.
  std::string tenant;
  std::string pin_reason;  // Empty unless pinned.
  Time pinned_since = {};

  // The rest is for servers only.
  bool idle_in_transaction = false;
  Duration transaction_age = {};  // Since its transaction began there; zero if it has none.
  const char* activity = "idle";  // What it is doing, as docs/console.md lists.
  Duration last_long_use = {};  // How long its last use took, if that was long and has just ended.
  std::string host = {};        // As its pool's PoolRow::host.
  std::string client_addr = {};
  std::uint64_t query_id = 0;  // Of the statement that it is running, or else its client's last.
  std::string query = {};
};

// A count of the clients that share these fields. Several rows may stand for one group.
struct ClientGroupRow {
  std::string database;
  std::string user;
  std::string application_name;
  const char* state = "idle";
  int clients = 1;
};

// One row for each database and tenant (or group of tenants).
struct TenantRow {
  std::string database;
  std::string name;
  std::string shard;
  double weight = 1;
  int active = 0;  // Servers held now.
  int waiting = 0;
  bool paused = false;
  std::uint64_t transactions = 0;
  std::uint64_t refusals = 0;
  Duration backend_time = {};
  TimeHistogram wait;

  // These cover the last few seconds; filled by RecentLoad.
  double recent_backends = 0;      // The average number held.
  double recent_transactions = 0;  // A second.
  std::uint64_t recent_refusals = 0;
  Duration recent_wait = {};  // The average for a transaction.
};

// One server address behind a database.
struct HostRow {
  std::string database;
  std::string host;
  int port = 0;
  const char* role = "unknown";  // Or "primary", "replica".
  bool up = true;
  Duration lag = {};         // Of a replica.
  bool passed_over = false;  // It is a replica that should serve reads, and is not fit to.
  std::string error = {};    // Why it is not up, if that is known.
  int active = 0;            // Servers in use there.
  int waiting = 0;           // Clients queued for this very host.
};

// A sharded database and one of its shards, which has its own DatabaseRow, pools and hosts.
struct ShardRow {
  std::string database;
  std::string shard;
};

// A tenant that is being moved, or whose old rows have yet to be purged.
struct MoveRow {
  std::string database, tenant, source, target, state;
  bool running = false;  // Its `pgbraid move` is alive.
  std::string slot;      // The replication slot that the source holds for it, if any.
  std::int64_t slot_bytes = 0;
};

// The result cache of a database that has one. Its hits are among the DatabaseRow's counters.
struct CacheRow {
  std::string database;
  std::string obstacle;  // Why it is not in use; empty if it is.
  std::size_t entries = 0;
  std::size_t bytes = 0;
  std::uint64_t evictions = 0;
  std::uint64_t lag_bytes = 0;  // These two are of its change feed.
  Duration lag = {};
  Duration missed_for = {};  // As in cache::FeedStatus.
};

// One shape of read in such a database.
struct CacheShapeRow {
  std::string database;
  std::uint64_t id = 0;
  std::string text;
  std::string remark;  // Why it is not cached, or why it is voided more often than it might be.
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  Duration saved = {};
};

struct DnsRow {
  std::string hostname;
  Duration ttl = {};  // What is left of it.
  std::string addrs;  // Comma-separated address:port.
};

struct ReloadStatus {
  std::uint64_t failures = 0;
  bool failing = false;  // What is on disk was refused, so older files are in force.
};

// A transaction that holds a backend for this long is a long one.
inline constexpr Duration kLongTransaction = std::chrono::seconds(1);

enum class State : std::uint8_t { kActive, kPaused, kSuspended };

struct Snapshot {
  Time now = Clock::now();
  std::chrono::system_clock::time_point wall = std::chrono::system_clock::now();
  State state = State::kActive;
  bool draining = false;  // A shutdown has begun; filled by admin.
  int workers = 0;
  int login_clients = 0;  // Connected and not yet in a pool.
  int dns_queries = 0;    // In flight.
  ReloadStatus reloads;
  std::uint64_t password_command_failures = 0;
  std::map<std::string, std::int64_t> certificate_expiries;  // By file, in seconds since 1970.
  bool at_max_clients = false;                               // max_client_conn is reached.

  std::vector<DatabaseRow> databases;
  std::vector<PoolRow> pools;
  // Where hosts' roles are watched, each has pools of its own. `pools` has only their sums.
  std::vector<PoolRow> host_pools;
  std::vector<UserRow> users;
  std::vector<PeerRow> peers;
  std::vector<HostRow> hosts;
  std::vector<ShardRow> shards;
  std::vector<MoveRow> moves;
  std::vector<DnsRow> dns_hosts;
  std::vector<CacheRow> caches;
  std::vector<CacheShapeRow> cache_shapes;    // With Detail::cache_shapes. The busiest is first.
  std::vector<ConnectionRow> clients;         // With Detail::clients.
  std::vector<ConnectionRow> servers;         // With Detail::servers.
  std::vector<TenantRow> tenants;             // With Detail::tenants.
  std::vector<ClientGroupRow> client_groups;  // With Detail::client_groups.
  std::vector<QueryRow> queries;              // With Detail::queries.
  std::vector<IncidentRow> incidents;

  Figures averages;  // Over all databases; filled by Averager.
};

}  // namespace pgbraid::stats
