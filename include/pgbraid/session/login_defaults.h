#pragma once

#include <string_view>

namespace pgbraid::session {

// Returns one text value, which changes with ALTER ROLE or ALTER DATABASE ... SET.
[[nodiscard]] std::string_view login_defaults_query();

}  // namespace pgbraid::session
