#pragma once

#include <string_view>

namespace pgbraid::admin {

// Monitoring tools choose their queries by the first number they find, so it is that of the
// PgBouncer whose console this one matches.
inline constexpr std::string_view kVersion = "PgBouncer 1.26.1 (pgbraid " PGBRAID_VERSION ")";
inline constexpr std::string_view kServerVersion = "1.26.1/bouncer";

}  // namespace pgbraid::admin
