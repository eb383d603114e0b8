#pragma once

#include <iosfwd>

#include "pgbraid/config/snapshot.h"

namespace pgbraid::app {

// Tries each database, and writes what it found and how to fix it. Returns the number of problems.
[[nodiscard]] int check_databases(const config::Snapshot& snapshot, std::ostream& report);

}  // namespace pgbraid::app
