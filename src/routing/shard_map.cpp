#include "pgbraid/routing/shard_map.h"

#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/config/text.h"

namespace pgbraid::routing {

using config::ShardBy;
using config::TenantKey;

ShardMap::ShardMap(config::SnapshotPtr snapshot, config::DatabasePtr database)
    : snapshot_(std::move(snapshot)), database_(std::move(database)) {
  for (std::size_t i = 0; i < shards().size(); ++i) {
    indexes_[shards()[i].name] = i;
    if (shards()[i].weight > 0) weighted_.push_back(i);
  }
  if (database_->shard_by == ShardBy::kRing) ring_ = Ring(shards());
  for (const auto& bound : database_->shard_bounds) {
    if (const auto key = TenantKey::parse(database_->tenant_type, bound)) bounds_.push_back(*key);
  }
}

ShardRoute ShardMap::route(std::string_view tenant) const {
  const auto on = [](std::size_t shard) { return ShardRoute{ShardRoute::Kind::kShard, shard, {}}; };
  const auto type = database_->tenant_type;
  if (tenant.empty()) return {};
  const auto own_key = TenantKey::parse(type, tenant);
  if (!own_key) return {ShardRoute::Kind::kBadKey, 0, {}};

  const auto rule = config::tenant_rule(*snapshot_, own_key->text(), type);
  if (const auto named = index_of(rule.shard)) return on(*named);
  if (database_->shard_by == ShardBy::kRing) return on(ring_.owner(rule.name));

  const auto key = rule.name == own_key->text() ? own_key : TenantKey::parse(type, rule.name);
  if (!key) return {ShardRoute::Kind::kBadKey, 0, {}};
  if (database_->shard_by == ShardBy::kDirectory)
    return {ShardRoute::Kind::kNeedsDirectory, 0, *key};
  if (database_->shard_by == ShardBy::kHash)
    return on(weighted_[hash_remainder(*key, weighted_.size())]);
  const auto above = std::upper_bound(bounds_.begin(), bounds_.end(), *key);
  return on(weighted_[static_cast<std::size_t>(above - bounds_.begin())]);
}

std::string ShardMap::refusal(std::string_view tenant) const {
  const auto name = config::shown(database_->name);
  if (!tenant.empty()) {
    return fmt::format("tenant {} is not a valid {}, as database {} requires",
                       config::shown(tenant), name_of(database_->tenant_type), name);
  }
  const std::string& from = database_->tenant_from;
  return fmt::format("database {} is sharded and this statement has no tenant: {}", name,
                     from.empty() ? "give the user tenant= in [users]"
                                  : fmt::format("run SET {} = '...' first", from));
}

std::optional<std::size_t> ShardMap::index_of(std::string_view shard) const {
  if (shard.empty()) return std::nullopt;
  const auto found = indexes_.find(shard);
  if (found == indexes_.end()) return std::nullopt;
  return found->second;
}

}  // namespace pgbraid::routing
