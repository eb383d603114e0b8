#pragma once

#include <span>
#include <string>
#include <string_view>

#include "pgbraid/sql/qualify.h"

namespace pgbraid::catalog {

// Every row is (use, name, fact, detail, constant), and describes the node (use, name). A fact of
// one letter is an edge to the node (fact, detail); the snapshot's builder reads the other facts.
[[nodiscard]] std::span<const std::string_view> snapshot_queries();

using sql::qualified;

}  // namespace pgbraid::catalog
