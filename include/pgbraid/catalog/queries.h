#pragma once

#include <string_view>

namespace pgbraid::catalog {

// Each query here is one statement with no trailing semicolon. Any role may run it on PostgreSQL 13
// and later, and it means the same under any search_path.

// Returns the names of the custom settings that are assigned in code changed since $1, which is a
// snapshot's horizon() as text. NULL or '' asks about all code. It never raises an error.
[[nodiscard]] std::string_view recent_settings_query();

}  // namespace pgbraid::catalog
