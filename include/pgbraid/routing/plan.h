#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "pgbraid/base/result.h"
#include "pgbraid/config/snapshot.h"
#include "pgbraid/routing/placement_table.h"

namespace pgbraid::routing {

// The output of `pgbraid plan`. `tenants` has a key on each line, then optionally a tab, comma,
// semicolon or | and a size. `remarks` gets a line for each row that is left out as no tenant.
[[nodiscard]] Result<std::string> plan(const config::SnapshotPtr& before,
                                       const config::SnapshotPtr& after, std::istream& tenants,
                                       std::ostream& remarks);

// The databases that are sharded in either snapshot, sorted.
[[nodiscard]] std::vector<std::string> sharded_names(const config::Snapshot& before,
                                                     const config::Snapshot& after);

struct Rehoming {
  std::string database;
  bool whole_database = false;  // The scheme changed, so any tenant may move.
  // Otherwise, who may move: normalised keys, sorted. A group's members are listed one by one.
  std::vector<std::string> tenants;
};

// Lists the tenants that a reload would send to another shard. A shard is identified by its name,
// so pointing it at a new host, as after a failover, moves nobody.
[[nodiscard]] std::vector<Rehoming> rehomed(const config::SnapshotPtr& before,
                                            const config::SnapshotPtr& after);
// The same for what `pgbraid move` has placed in one database: a tenant may join or leave a group
// that has been moved, or the database may stop following its placements.
[[nodiscard]] Rehoming unplaced(const config::Snapshot& before, const config::Snapshot& after,
                                const std::string& database, const PlacementView& placements);

}  // namespace pgbraid::routing
