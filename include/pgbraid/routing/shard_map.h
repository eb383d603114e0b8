#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/config/snapshot.h"
#include "pgbraid/routing/placement.h"

namespace pgbraid::routing {

struct ShardRoute {
  enum class Kind : std::uint8_t { kShard, kNeedsDirectory, kNoTenant, kBadKey };
  Kind kind = Kind::kNoTenant;
  std::size_t shard = 0;  // For kShard: an index into shards().
  // For kNeedsDirectory: what to look up. It may point into the tenant's text or the snapshot.
  config::TenantKey directory_key;
};

// Where each tenant of one sharded database lives. Immutable, so any thread may use it.
class ShardMap {
 public:
  // `database` is sharded and comes from `snapshot`.
  ShardMap(config::SnapshotPtr snapshot, config::DatabasePtr database);

  // Takes the tenant in any spelling. Never allocates.
  [[nodiscard]] ShardRoute route(std::string_view tenant) const;
  // The message for the client after kNoTenant or kBadKey.
  [[nodiscard]] std::string refusal(std::string_view tenant) const;

  [[nodiscard]] const config::Database& database() const { return *database_; }
  [[nodiscard]] const std::vector<config::Shard>& shards() const { return database_->shards; }
  // For the shard name that the directory returns.
  [[nodiscard]] std::optional<std::size_t> index_of(std::string_view shard) const;

 private:
  config::SnapshotPtr snapshot_;
  config::DatabasePtr database_;
  Ring ring_;
  std::vector<std::size_t> weighted_;      // The shards that the scheme may pick, in order.
  std::vector<config::TenantKey> bounds_;  // They point into *database_.
  config::NameMap<std::size_t> indexes_;
};

}  // namespace pgbraid::routing
