#include <algorithm>
#include <set>

#include "pgbraid/routing/plan.h"
#include "pgbraid/routing/same_server.h"
#include "pgbraid/routing/shard_map.h"

namespace pgbraid::routing {
namespace {

// The shards that a scheme picks from. Their order matters except on a ring.
std::vector<config::Shard> scheme_shards(const config::Database& database) {
  auto shards = database.shards;
  std::erase_if(shards, [](const auto& shard) { return shard.weight == 0; });
  if (database.shard_by == config::ShardBy::kRing) {
    std::sort(shards.begin(), shards.end(),
              [](const auto& a, const auto& b) { return a.name < b.name; });
  }
  return shards;
}

bool same_scheme(const config::Database& a, const config::Database& b) {
  if (a.sharded() != b.sharded() || a.shard_by != b.shard_by || a.tenant_type != b.tenant_type ||
      a.tenant_from != b.tenant_from) {
    return false;
  }
  // The shared tables are the home shard's.
  if (a.shares_tables() && b.shares_tables() && a.shards[a.home()].name != b.shards[b.home()].name)
    return false;
  // A directory names each tenant's shard, so adding a shard moves nobody.
  if (a.shard_by == config::ShardBy::kDirectory) {
    return a.directory_db == b.directory_db && a.directory_query == b.directory_query;
  }
  return a.shard_bounds == b.shard_bounds && scheme_shards(a) == scheme_shards(b);
}

// The result is equal for two maps only if the tenant is sure to stay on its shard.
std::pair<ShardRoute::Kind, std::string> placement_of(const ShardMap& map,
                                                      std::string_view tenant) {
  const ShardRoute route = map.route(tenant);
  if (route.kind == ShardRoute::Kind::kShard) return {route.kind, map.shards()[route.shard].name};
  return {route.kind, std::string(route.directory_key.text())};
}

// While the scheme stays the same, only a tenant that has or had a line in [tenants] can move.
std::vector<std::string> moved_by_their_lines(const config::SnapshotPtr& before,
                                              const config::SnapshotPtr& after,
                                              const std::string& name) {
  if (before->tenants.empty() && after->tenants.empty()) return {};
  const ShardMap old_map(before, before->database(name));
  const ShardMap new_map(after, after->database(name));
  std::set<std::string> moved;
  for (const auto* snapshot : {before.get(), after.get()}) {
    for (const auto& line : snapshot->tenants) {
      const auto key = config::TenantKey::parse(new_map.database().tenant_type, line.first);
      if (key && placement_of(old_map, line.first) != placement_of(new_map, line.first))
        moved.emplace(key->text());
    }
  }
  return {moved.begin(), moved.end()};
}

// Whether the scheme leaves every tenant on the home shard.
bool places_all_at_home(const config::Database& database) {
  const auto weighted = scheme_shards(database);
  return database.shard_by != config::ShardBy::kDirectory && weighted.size() == 1 &&
         weighted.front().name == database.shards[database.home()].name;
}

std::vector<std::string> sent_from_home_by_their_lines(const config::SnapshotPtr& snapshot,
                                                       const config::DatabasePtr& database) {
  const ShardMap map(snapshot, database);
  std::set<std::string> moved;
  for (const auto& line : snapshot->tenants) {
    const auto key = config::TenantKey::parse(database->tenant_type, line.first);
    if (key && placement_of(map, line.first).second != database->shards[database->home()].name)
      moved.emplace(key->text());
  }
  return {moved.begin(), moved.end()};
}

}  // namespace

std::vector<std::string> sharded_names(const config::Snapshot& before,
                                       const config::Snapshot& after) {
  std::set<std::string> names;
  for (const auto* snapshot : {&before, &after}) {
    for (const auto& [name, database] : snapshot->databases) {
      if (database->sharded()) names.insert(name);
    }
  }
  return {names.begin(), names.end()};
}

std::vector<Rehoming> rehomed(const config::SnapshotPtr& before, const config::SnapshotPtr& after) {
  std::vector<Rehoming> changes;
  for (const std::string& name : sharded_names(*before, *after)) {
    const auto old_database = before->database(name);
    const auto new_database = after->database(name);
    if (!old_database || !new_database) continue;
    if (became_home_shard(*old_database, *new_database, *after) &&
        places_all_at_home(*new_database)) {
      if (auto moved = sent_from_home_by_their_lines(after, new_database); !moved.empty())
        changes.push_back({name, false, std::move(moved)});
    } else if (!same_scheme(*old_database, *new_database)) {
      changes.push_back({name, true, {}});
    } else if (auto moved = moved_by_their_lines(before, after, name); !moved.empty()) {
      changes.push_back({name, false, std::move(moved)});
    }
  }
  return changes;
}

Rehoming unplaced(const config::Snapshot& before, const config::Snapshot& after,
                  const std::string& database, const PlacementView& placements) {
  const auto entry = after.database(database);
  if (!entry || placements.table->empty()) return {database, false, {}};
  if (!is_movable(*entry)) return {database, is_movable(*before.database(database)), {}};
  const auto shard_under = [&](const config::Snapshot& snapshot, std::string_view key) {
    const StoredPlacement* stored =
        placements.find(key, config::tenant_rule(snapshot, key, entry->tenant_type).name);
    return stored == nullptr ? std::string() : stored->shard;
  };
  std::set<std::string> moved;
  for (const auto* snapshot : {&before, &after}) {
    for (const auto& line : snapshot->tenants) {
      const auto key = config::TenantKey::parse(entry->tenant_type, line.first);
      if (key && shard_under(before, key->text()) != shard_under(after, key->text()))
        moved.emplace(key->text());
    }
  }
  return {database, false, {moved.begin(), moved.end()}};
}

}  // namespace pgbraid::routing
