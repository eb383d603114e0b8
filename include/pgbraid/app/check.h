#pragma once

#include <iosfwd>

#include "pgbraid/config/snapshot.h"

namespace pgbraid::app {

// Tries each database with libpq, and writes what it found and how to mend it.
// Returns the number of problems.
[[nodiscard]] int check_databases(const config::Snapshot& snapshot, std::ostream& report);

}  // namespace pgbraid::app
