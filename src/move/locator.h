#pragma once

#include <set>
#include <string>

#include "pgbraid/move/command.h"
#include "pgbraid/routing/placement_table.h"
#include "pgbraid/routing/shard_map.h"
#include "shards.h"

namespace pgbraid::move {

// Finds who moves with a tenant, and where they live, by the same rules as a pooler.
class Locator {
 public:
  Locator(const config::SnapshotPtr& config, const config::DatabasePtr& database, Shards& shards)
      : config_(config), map_(config, database), shards_(shards) {}

  // The tenant alone, or else its group's name and every member; sorted.
  [[nodiscard]] Strings companions(const std::string& tenant) const;
  // The one shard on which all of those live.
  [[nodiscard]] std::string shard_of(const Strings& tenants, const Order& order);
  // Throws unless it is one of the database's shards.
  void require_shard(const std::string& name) const;

 private:
  [[nodiscard]] std::string group_of(const std::string& key) const;
  [[nodiscard]] std::string by_scheme(const std::string& tenant, const Order& order);
  // Returns whether it had not been read yet.
  bool read_placements_of(const std::string& shard);

  config::SnapshotPtr config_;
  routing::ShardMap map_;
  Shards& shards_;
  routing::PlacementView view_;
  std::set<std::string> read_;
};

}  // namespace pgbraid::move
