#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/base/result.h"
#include "pgbraid/config/snapshot.h"

// What `pgbraid move` stores on the shards, as the poolers read it.
namespace pgbraid::routing {

// The version of the stored tables. A program that finds another must not guess what they mean.
inline constexpr int kPlacementFormat = 1;
inline constexpr std::string_view kPlacementChannel = "pgbraid_placements";

// A pooler uses a shard for only this long after it last learnt who has left it. A tenant's old
// rows are kept at least as long, so that a late pooler never finds them missing.
inline constexpr std::chrono::seconds kPlacementLease{5};

// The first keys of the advisory locks by which the mover and the poolers see each other. Unlike a
// row, a lock goes when its holder dies.
namespace move_lock {
inline constexpr int kMover = 0x70676201;     // The one running `pgbraid move` has it.
inline constexpr int kFollower = 0x70676202;  // Every pooler that listens shares it.
// The second key is the revision that a pooler has put into effect. If that revision pauses
// tenants, their transactions on that pooler have ended.
inline constexpr int kApplied = 0x70676203;
// Likewise, but the revision has a move to a shard that the pooler does not know.
inline constexpr int kUnknownShard = 0x70676204;
}  // namespace move_lock

// The move of tenants whose switch of shard may have been committed on the source alone.
inline constexpr std::string_view kCutoverState = "cutover";

// Whether `pgbraid move` can tell a tenant's rows in this database, and so poolers follow it.
[[nodiscard]] inline bool is_movable(const config::Database& database) {
  return database.sharded() &&
         (!database.tenant_column.empty() || database.tenant_from == "search_path");
}

// Whether its line has a key that is there for moves. If not, its tenants are schemas, and can be
// moved only if the shards' user= has the rights.
[[nodiscard]] inline bool expects_moves(const config::Database& database,
                                        const config::Database& home) {
  return !database.tenant_column.empty() || !database.replication_user.empty() ||
         !home.replication_user.empty();
}

struct StoredPlacement {
  std::string shard;
  std::int64_t move = 0;  // Of two placements of a tenant, that of the later move holds.
};
// By tenant or group.
using PlacementTable = config::NameMap<StoredPlacement>;

struct MoveStatus {
  std::int64_t id = 0;
  std::string state, source, target;
  std::string slot;      // Empty once the source has none for this move.
  bool running = false;  // Its `pgbraid move` is alive.
  bool pausing = false;  // It is, and wants the tenants paused now.
  std::vector<std::string> tenants;
  std::int64_t slot_bytes = 0;  // The WAL that the slot retains.
};

// One answer of pgbraid.read_placements().
struct PlacementReading {
  int revision = 0;
  PlacementTable placements;  // Empty if the reader had this revision already.
  std::vector<MoveStatus> moves;
  config::NameMap<std::int64_t> slot_bytes;
};

// Gives a row if the shard has ever taken part in a move.
inline constexpr std::string_view kHasPlacementsSql =
    "SELECT 1 FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace "
    "WHERE p.proname = 'read_placements' AND n.nspname = 'pgbraid'";
// Gives the lines that parse_placements() takes. With `await_cutover`, it first waits for the
// outcome of a cutover that is under way on that shard.
[[nodiscard]] std::string read_placements_sql(int known_revision, bool await_cutover = false);
[[nodiscard]] Result<PlacementReading> parse_placements(const std::vector<std::string>& lines);

// What a pooler knows of one database's placements. Immutable once it has been published.
struct PlacementView {
  std::shared_ptr<const PlacementTable> table = std::make_shared<const PlacementTable>();
  std::vector<MoveStatus> moves;
  // The leases: one that the home shard gives for all shards, and those of single shards.
  Time all_confirmed_until;
  config::NameMap<Time> confirmed_until;
  std::string error;  // Why the placements cannot be read, if waiting will not help.

  // The tenant's own placement, else its group's; null if the scheme places it.
  [[nodiscard]] const StoredPlacement* find(std::string_view tenant, std::string_view group) const;
  [[nodiscard]] bool confirms(std::string_view shard, Time now) const;
  // Takes in those of `placements` that are news. Returns whether there were any.
  bool merge(const PlacementTable& placements);
};
using PlacementViewPtr = std::shared_ptr<const PlacementView>;

}  // namespace pgbraid::routing
