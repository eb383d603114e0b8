#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph.h"
#include "pgbraid/catalog/snapshot.h"

namespace pgbraid::catalog {

// A client's text, read and looked up in a snapshot, which may be null.
struct TextReach {
  TextReach(std::string_view text, sql::Dialect dialect, const Snapshot* snapshot);

  sql::Reading reading;
  sql::TransactionUse use;
  // Whether it has a name that some servers lack, or give another meaning.
  bool depends_on_catalog = false;
  std::vector<DependencyGraph::Id> nodes;  // Those that the text leads to directly.
  ReachableEffects own;                    // What the text does by itself.
  ReachableEffects named;                  // Likewise, with what its names lead to.
  ReachableEffects all;                    // Likewise, with the code that needs no name.
  bool reaches_ddl = false;                // A function that it leads to has DDL.
  std::string missing;                     // A relation or function that the snapshot lacks.
  bool is_void = false;                    // It leads to something that DDL has since changed.
};

}  // namespace pgbraid::catalog
