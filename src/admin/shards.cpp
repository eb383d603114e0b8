#include "pgbraid/admin/shards.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "pgbraid/admin/diagnosis.h"

namespace pgbraid::admin {

std::vector<ShardLoad> shard_loads(const stats::Snapshot& snapshot) {
  absl::flat_hash_map<std::string, ShardLoad> load_of;
  for (const auto& host : snapshot.hosts) load_of[host.database].hosts.push_back(host);
  for (const auto& pool : snapshot.pools) {
    load_of[pool.database].active += pool.sv_active;
    load_of[pool.database].waiting += pool.cl_waiting;
  }
  for (const auto& tenant : snapshot.tenants) {
    ShardLoad& load = load_of[tenant.shard.empty() ? tenant.database : tenant.shard];
    ++load.tenants;
    if (backends_held(tenant) > load.recent_top_backends) {
      load.recent_top_tenant = tenant.name;
      load.recent_top_backends = backends_held(tenant);
    }
    if (tenant.backend_time > load.top_tenant_time) {
      load.top_tenant = tenant.name;
      load.top_tenant_time = tenant.backend_time;
    }
  }

  std::vector<stats::ShardRow> listed = snapshot.shards;
  absl::flat_hash_set<std::string> shards;
  for (const auto& row : listed) shards.insert(row.shard);
  for (const auto& database : snapshot.databases) {
    ShardLoad& load = load_of[database.name];
    load.transactions = database.counters.transaction.count();
    load.recent_transactions = database.recent_transactions;
    load.transaction_time = database.counters.transaction.sum;
    if (load.hosts.size() > 1 && !shards.contains(database.name)) {
      listed.push_back({database.name, database.name});
    }
  }

  std::vector<ShardLoad> result;
  for (const auto& row : listed) {
    ShardLoad& load = result.emplace_back(load_of[row.shard]);
    load.database = row.database;
    load.shard = row.shard;
  }
  return result;
}

}  // namespace pgbraid::admin
