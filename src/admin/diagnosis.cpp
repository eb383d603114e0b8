#include "pgbraid/admin/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "pgbraid/admin/text.h"
#include "pgbraid/config/snapshot.h"
#include "pgbraid/pool/limits.h"

namespace pgbraid::admin {
namespace {

using stats::kLongTransaction;
using Servers = std::vector<const stats::ConnectionRow*>;

// What the servers of a pool are doing, and who wants them.
struct PoolActivity {
  Servers leased;
  Servers pinned;
  Servers idle_in_transaction;
  Servers long_transactions;  // With those that have only just followed a long one.
  Duration longest = {};
  bool longest_is_open = true;
  std::set<std::string_view> pin_reasons;
  const stats::DatabaseRow* database = nullptr;
  const stats::TenantRow* busiest = nullptr;    // By backends held.
  const stats::TenantRow* held_back = nullptr;  // One with at least half of the waiting clients.
  int tenants = 0;
  double held_by_tenants = 0;
};

void add_server(const stats::ConnectionRow& server, PoolActivity& found) {
  if (server.link != 0) found.leased.push_back(&server);
  if (!server.pin_reason.empty()) {
    found.pinned.push_back(&server);
    found.pin_reasons.insert(server.pin_reason);
  }
  const bool is_long = server.transaction_age >= kLongTransaction;
  if (is_long && server.idle_in_transaction) found.idle_in_transaction.push_back(&server);
  if (!is_long && (server.link == 0 || server.last_long_use == Duration::zero())) return;
  found.long_transactions.push_back(&server);
  const Duration took = is_long ? server.transaction_age : server.last_long_use;
  if (took > found.longest)
    std::tie(found.longest, found.longest_is_open) = std::pair(took, is_long);
}

PoolActivity collect(const stats::Snapshot& snapshot, const stats::PoolRow& pool) {
  PoolActivity found;
  for (const auto& database : snapshot.databases) {
    if (database.name == pool.database) found.database = &database;
  }
  // A tenant's figures cover all of a database's pools, and it may be busy in another.
  std::set<std::string_view> here;
  std::set<std::string_view> elsewhere;
  for (const auto& server : snapshot.servers) {
    if (server.database != pool.database) continue;
    const bool own = server.user == pool.user && (pool.host.empty() || server.host == pool.host);
    (own ? here : elsewhere).insert(server.tenant);
    if (own) add_server(server, found);
  }
  for (const auto& tenant : snapshot.tenants) {
    if (tenant.database != pool.database && tenant.shard != pool.database) continue;
    ++found.tenants;
    if (tenant.waiting > 0 && 2 * tenant.waiting >= pool.cl_waiting &&
        (found.held_back == nullptr || tenant.paused))
      found.held_back = &tenant;
    if (elsewhere.contains(tenant.name) && !here.contains(tenant.name)) continue;
    found.held_by_tenants += backends_held(tenant);
    if (found.busiest == nullptr || backends_held(tenant) > backends_held(*found.busiest))
      found.busiest = &tenant;
  }
  return found;
}

// Such as "; tenant acme holds 3 of them", if one name is behind at least half of the servers.
std::string name_holder(const Servers& servers, std::string_view kind,
                        std::string stats::ConnectionRow::* field) {
  std::map<std::string_view, std::size_t> counts;
  for (const stats::ConnectionRow* server : servers) {
    if (!(server->*field).empty()) ++counts[server->*field];
  }
  const auto top = std::ranges::max_element(counts, {}, [](auto& each) { return each.second; });
  if (top == counts.end() || 2 * top->second < servers.size()) return "";
  return fmt::format("; {} {} holds {}", kind, brief(top->first),
                     servers.size() == 1 ? "it" : fmt::format("{} of them", top->second));
}

std::string name_holders(const Servers& servers) {
  return name_holder(servers, "tenant", &stats::ConnectionRow::tenant) +
         name_holder(servers, "application", &stats::ConnectionRow::application_name);
}

std::string describe_outage(const stats::PoolRow& pool) {
  const std::string what = pool.no_primary ? "no host is known to be the primary"
                                           : "the server is down or refusing connections";
  return pool.error.empty() ? what : fmt::format("{} ({})", what, brief_error(pool.error));
}

// A sharded database has no server of its own: its clients wait for a shard's.
std::optional<std::string> find_shard_outage(const stats::Snapshot& snapshot,
                                             const stats::PoolRow& pool) {
  for (const stats::ShardRow& shard : snapshot.shards) {
    if (shard.database != pool.database) continue;
    for (const stats::PoolRow& other : snapshot.pools) {
      if (other.database == shard.shard && other.server_down)
        return fmt::format("on shard {}, {}", brief(shard.shard), describe_outage(other));
    }
  }
  return std::nullopt;
}

// Causes that stop a pool whatever its servers are doing.
std::optional<std::string> find_outage(const stats::Snapshot& snapshot, const stats::PoolRow& pool,
                                       const PoolActivity& activity) {
  if (snapshot.state != stats::State::kActive) return "the pooler is paused";
  if (activity.database != nullptr && activity.database->paused) return "the database is paused";
  if (activity.held_back != nullptr && activity.held_back->paused)
    return fmt::format("tenant {} is paused", brief(activity.held_back->name));
  if (auto outage = find_shard_outage(snapshot, pool)) return outage;
  if (pool.server_down || !pool.error.empty()) return describe_outage(pool);
  return std::nullopt;
}

std::string describe(const stats::TenantRow& tenant) {
  const auto lately = std::lround(tenant.recent_backends);
  return fmt::format("tenant {} {} {} and has {} waiting", brief(tenant.name),
                     lately > tenant.active ? "has lately held" : "holds",
                     counted(std::max<long>(lately, tenant.active), "backend", "backends"),
                     tenant.waiting);
}

// While the pool has room, what its backends are doing keeps nobody waiting.
std::string find_limit(const stats::PoolRow& pool, const PoolActivity& activity) {
  if (pool.sv_login > 0) return "new backends are still connecting";
  const auto* database = activity.database;
  if (database != nullptr && database->max_connections > 0 &&
      database->current_connections >= database->max_connections) {
    return fmt::format("the database is at max_db_connections ({}){}", database->max_connections,
                       name_holders(activity.leased));
  }
  if (activity.held_back != nullptr) {
    return describe(*activity.held_back) +
           "; the pool has room, so its limits or its share may be the cause";
  }
  return "the pool has room, so a user, server or tenant limit may be the cause";
}

// Only a tenant's limit can keep a waiting client from an idle backend. Without tenants, an idle
// backend is about to be assigned.
bool has_room(const stats::PoolRow& pool, const PoolActivity& activity) {
  const int changing_hands = activity.tenants == 0 ? pool.sv_idle + pool.sv_used : 0;
  const int taken = pool.sv_active + pool.sv_tested + pool.sv_being_canceled + changing_hands;
  const int kept_for_others = activity.tenants > 1 ? pgbraid::pool::headroom(pool.size) : 0;
  return pool.size == 0 || taken + kept_for_others < pool.size;
}

std::string find_crowding(const stats::PoolRow& pool, const PoolActivity& activity) {
  const auto most = [&](auto servers) { return servers > 0 && 2 * servers >= pool.sv_active; };
  const auto share = [&](auto servers) {
    return fmt::format("{} of {} in use {}", servers,
                       counted(pool.sv_active, "backend", "backends"), servers == 1 ? "is" : "are");
  };
  if (pool.pool_mode == "session") {
    return "in session mode every backend stays with its client until that client disconnects" +
           name_holders(activity.leased);
  }
  if (most(pool.sv_pinned)) {
    return fmt::format("{} pinned ({}){}", share(pool.sv_pinned),
                       fmt::join(activity.pin_reasons, "; "), name_holders(activity.pinned));
  }
  if (const Servers& idle = activity.idle_in_transaction; most(std::ssize(idle)))
    return share(idle.size()) + " idle in transaction" + name_holders(idle);
  if (activity.tenants > 1 && activity.busiest != nullptr &&
      2 * backends_held(*activity.busiest) > activity.held_by_tenants) {
    return describe(*activity.busiest);
  }
  if (const Servers& slow = activity.long_transactions; most(std::ssize(slow))) {
    const char* const open =
        slow.size() == 1 ? "a long transaction, open for" : "long transactions, the oldest for";
    return fmt::format(
        "{} in {} {} s{}", share(slow.size()),
        activity.longest_is_open ? open : "long transactions, which have lately taken",
        std::chrono::round<std::chrono::seconds>(activity.longest).count(), name_holders(slow));
  }
  // Transactions are known to be short only once some have come and gone during a wait.
  const auto untried = std::ranges::count_if(activity.leased, [&](const auto* server) {
    return server->transaction_age > pool.max_wait && server->transaction_age < kLongTransaction;
  });
  if (most(untried))
    return share(untried) + " in transactions that have only just begun" +
           name_holders(activity.leased);
  if (pool.sv_active >= pool.size)
    return "every backend is busy with short transactions" + name_holders(activity.leased);
  return fmt::format("short transactions hold {} of {} backends, and the rest are {}",
                     pool.sv_active, pool.size,
                     activity.tenants > 1 ? "kept for quiet tenants" : "changing hands");
}

std::string name_pool(const stats::PoolRow& pool) {
  return fmt::format("{} as {}{}", brief(pool.database), brief(pool.user),
                     pool.host.empty() ? "" : " on " + pool.host);
}

}  // namespace

bool is_sharded(const stats::Snapshot& snapshot, std::string_view database) {
  return std::ranges::find(snapshot.shards, database, &stats::ShardRow::database) !=
         snapshot.shards.end();
}

std::vector<stats::PoolRow> pools_by_host(const stats::Snapshot& snapshot) {
  using Name = std::pair<std::string_view, std::string_view>;
  std::map<Name, std::vector<const stats::PoolRow*>> parts;
  for (const auto& part : snapshot.host_pools) parts[{part.database, part.user}].push_back(&part);
  std::vector<stats::PoolRow> rows;
  for (const stats::PoolRow& pool : snapshot.pools) {
    if (pool.database == config::kConsoleDatabase) continue;
    const auto found = parts.find({pool.database, pool.user});
    if (found == parts.end() || found->second.size() == 1) {
      rows.push_back(pool);
      continue;
    }
    int parked = pool.cl_waiting;
    for (const stats::PoolRow* part : found->second) {
      parked -= part->cl_waiting;
      // A client belongs to no host while it is idle.
      rows.emplace_back(*part).cl_active = pool.cl_active;
    }
    if (parked == 0 && !pool.no_primary) continue;
    stats::PoolRow& rest = rows.emplace_back(pool);
    rest.cl_waiting = parked;
    rest.sv_active = rest.sv_pinned = 0;
  }
  std::ranges::stable_sort(rows, std::greater{}, [](const stats::PoolRow& row) {
    return std::tuple(row.cl_waiting, row.server_down, row.size > 0 && row.sv_active >= row.size,
                      row.sv_active > 0, row.cl_active > 0);
  });
  return rows;
}

std::string diagnose_waiting(const stats::Snapshot& snapshot, const stats::PoolRow& pool) {
  const PoolActivity activity = collect(snapshot, pool);
  auto why = find_outage(snapshot, pool, activity);
  if (!why)
    why = has_room(pool, activity) ? find_limit(pool, activity) : find_crowding(pool, activity);
  return printable(fmt::format("{} waiting for {}: {}.",
                               counted(pool.cl_waiting, "client is", "clients are"),
                               name_pool(pool), *why));
}

std::string diagnose_full(const stats::Snapshot& snapshot, const stats::PoolRow& pool) {
  return printable(fmt::format("The pool of {} is full, though no client is waiting yet: {}.",
                               name_pool(pool), find_crowding(pool, collect(snapshot, pool))));
}

}  // namespace pgbraid::admin
