#pragma once

#include <span>
#include <string>

#include "graph.h"
#include "object_index.h"

namespace pgbraid::catalog {

// Returns the nodes and edges for a catalog. The graph has yet to be closed. Each of `harmless` is
// a function's name or *, alone or after a schema's name and a dot.
[[nodiscard]] DependencyGraph build_graph(const Contents& contents, const ObjectIndex& index,
                                          std::span<const std::string> harmless);

}  // namespace pgbraid::catalog
