#pragma once

#include "graph.h"
#include "object_index.h"
#include "pgbraid/catalog/snapshot.h"

namespace pgbraid::catalog {

// Chooses the objects to watch, and gives trait::kUnwatched to the nodes of the rest. The graph
// must not have been closed yet.
[[nodiscard]] TripwireSql lay_tripwire(const Contents& contents, const ObjectIndex& index,
                                       DependencyGraph& graph);

}  // namespace pgbraid::catalog
