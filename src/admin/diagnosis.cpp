#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>

#include "pgbraid/admin/status.h"
#include "pgbraid/admin/text.h"
#include "pgbraid/pool/limits.h"

namespace pgbraid::admin {
namespace {

using stats::kLongTransaction;

std::string counted(int count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

// What the servers of a pool are doing, and who wants them.
struct PoolActivity {
  int idle_in_transaction = 0;
  int long_transactions = 0;
  Duration oldest = {};
  std::set<std::string_view> pin_reasons;
  const stats::DatabaseRow* database = nullptr;
  const stats::TenantRow* busiest = nullptr;    // By servers held and wanted.
  const stats::TenantRow* held_back = nullptr;  // One with at least half of the waiting clients.
  int tenants = 0;
  int tenant_demand = 0;
};

PoolActivity collect(const stats::Snapshot& snapshot, const stats::PoolRow& pool) {
  PoolActivity found;
  for (const auto& database : snapshot.databases) {
    if (database.name == pool.database) found.database = &database;
  }
  for (const auto& server : snapshot.servers) {
    if (server.database != pool.database || server.user != pool.user) continue;
    if (!server.pin_reason.empty()) found.pin_reasons.insert(server.pin_reason);
    if (server.transaction_age < kLongTransaction) continue;
    ++found.long_transactions;
    found.idle_in_transaction += server.idle_in_transaction ? 1 : 0;
    found.oldest = std::max(found.oldest, server.transaction_age);
  }
  const auto demand = [](const stats::TenantRow& row) { return row.active + row.waiting; };
  for (const auto& tenant : snapshot.tenants) {
    if (tenant.database != pool.database && tenant.shard != pool.database) continue;
    ++found.tenants;
    found.tenant_demand += demand(tenant);
    if (found.busiest == nullptr || demand(tenant) > demand(*found.busiest))
      found.busiest = &tenant;
    if (2 * tenant.waiting >= pool.cl_waiting && (found.held_back == nullptr || tenant.paused))
      found.held_back = &tenant;
  }
  return found;
}

// Causes that stop a pool whatever its servers are doing.
std::optional<std::string> find_outage(const stats::Snapshot& snapshot, const stats::PoolRow& pool,
                                       const PoolActivity& activity) {
  if (snapshot.state != stats::State::kActive) return "the pooler is paused";
  if (activity.database != nullptr && activity.database->paused) {
    return "the database is paused";
  }
  if (activity.held_back != nullptr && activity.held_back->paused) {
    return fmt::format("tenant {} is paused", activity.held_back->name);
  }
  if (pool.no_primary) return "no host is known to be the primary";
  if (pool.server_down) return "the server is down or refusing connections";
  return std::nullopt;
}

std::string describe(const stats::TenantRow& tenant) {
  return fmt::format("tenant {} holds {} and has {} waiting", tenant.name,
                     counted(tenant.active, "backend", "backends"), tenant.waiting);
}

// While the pool has room, what its backends are doing keeps nobody waiting.
std::string find_limit(const stats::PoolRow& pool, const PoolActivity& activity) {
  if (pool.sv_login > 0) return "new backends are still connecting";
  const auto* database = activity.database;
  if (database != nullptr && database->max_connections > 0 &&
      database->current_connections >= database->max_connections) {
    return fmt::format("the database is at max_db_connections ({})", database->max_connections);
  }
  if (activity.held_back != nullptr) {
    return describe(*activity.held_back) +
           "; the pool has room, so its limits or its share may be the cause";
  }
  return "the pool has room, so a user, server or tenant limit may be the cause";
}

std::string find_crowding(const stats::PoolRow& pool, const PoolActivity& activity) {
  const auto most = [&](int servers) { return servers > 0 && 2 * servers >= pool.sv_active; };
  const auto share = [&](int servers) {
    return fmt::format("{} of {} in use {}", servers,
                       counted(pool.sv_active, "backend", "backends"), servers == 1 ? "is" : "are");
  };
  const auto oldest = activity.oldest / std::chrono::seconds(1);
  // Only a tenant's limit can keep a waiting client from an idle backend. Without tenants, an idle
  // backend is about to be assigned.
  const int changing_hands = activity.tenants == 0 ? pool.sv_idle + pool.sv_used : 0;
  const int taken = pool.sv_active + pool.sv_tested + pool.sv_being_canceled + changing_hands;
  const int kept_for_others = activity.tenants > 1 ? pgbraid::pool::headroom(pool.size) : 0;
  if (pool.size == 0 || taken + kept_for_others < pool.size) return find_limit(pool, activity);

  if (pool.pool_mode == "session") {
    return "in session mode every backend stays with its client until that client disconnects";
  }
  if (most(pool.sv_pinned)) {
    return fmt::format("{} pinned ({})", share(pool.sv_pinned),
                       fmt::join(activity.pin_reasons, "; "));
  }
  if (most(activity.idle_in_transaction)) {
    return share(activity.idle_in_transaction) + " idle in transaction";
  }
  if (const auto* tenant = activity.busiest;
      activity.tenants > 1 && 2 * (tenant->active + tenant->waiting) > activity.tenant_demand) {
    return describe(*tenant);
  }
  if (most(activity.long_transactions)) {
    return fmt::format("{} in {} for {} s", share(activity.long_transactions),
                       activity.long_transactions == 1 ? "a long transaction, open"
                                                       : "long transactions, the oldest",
                       oldest);
  }
  return "every backend is busy with short transactions";
}

// Clients of a server that is down may be refused rather than kept waiting.
std::string describe_no_waiting(const stats::Snapshot& snapshot) {
  for (const auto& pool : snapshot.pools) {
    if (!pool.server_down) continue;
    return printable(
        fmt::format("No client is waiting, but the latest attempt to reach {} as {} failed.",
                    pool.database, pool.user));
  }
  return "No client is waiting.";
}

}  // namespace

std::string diagnose(const stats::Snapshot& snapshot) {
  const auto pool = std::max_element(snapshot.pools.begin(), snapshot.pools.end(),
                                     [](auto& a, auto& b) { return a.cl_waiting < b.cl_waiting; });
  if (pool == snapshot.pools.end() || pool->cl_waiting == 0) return describe_no_waiting(snapshot);
  const PoolActivity activity = collect(snapshot, *pool);
  const std::string why =
      find_outage(snapshot, *pool, activity).value_or(find_crowding(*pool, activity));
  return printable(fmt::format("{} waiting for {} as {}: {}.",
                               counted(pool->cl_waiting, "client is", "clients are"),
                               pool->database, pool->user, why));
}

}  // namespace pgbraid::admin
