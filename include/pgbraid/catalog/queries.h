#pragma once

#include <string_view>

namespace pgbraid::catalog {

// Each is one statement with no trailing semicolon, for any role on PostgreSQL 13 and later, and
// means the same under any search_path.

// One row of one text column that changes with any DDL that matters to a Picture.
[[nodiscard]] std::string_view fingerprint_query();

// One row of one text column that changes with ALTER ROLE or ALTER DATABASE ... SET.
[[nodiscard]] std::string_view login_defaults_query();

// Rows of one text column, `name`: the dotted setting names that code changed since $1 is seen to
// assign. $1 is Picture::horizon() as text; NULL or '' asks about all code. Never raises.
[[nodiscard]] std::string_view recent_settings_query();

}  // namespace pgbraid::catalog
