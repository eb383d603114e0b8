#pragma once

#include <string>

#include "pgbraid/session/server_support.h"

// Queries about what a new login to the server would get. Each returns one value.
namespace pgbraid::session {

// The query, qualified, with {} replaced by a row of this backend's `usesysid` and `datid`.
[[nodiscard]] std::string with_own_backend(std::string_view query);

// Changes with ALTER ROLE or ALTER DATABASE ... SET, a reload, or a login trigger, as far as the
// server lets that be seen. The part before the slash tells servers apart, unless it is empty.
[[nodiscard]] std::string login_defaults_query(ServerSupport support = {});
// The expression in it that needs this feature.
[[nodiscard]] std::string login_defaults_part(Feature feature);

// These three give a boolean. The first two need Feature::kRoles, and the last Feature::kDatabases.
[[nodiscard]] std::string role_may_connect_query();
[[nodiscard]] std::string may_take_default_role_query();
[[nodiscard]] std::string database_allows_logins_query();

// The Horizon::xid of the present moment, or NULL.
[[nodiscard]] std::string horizon_query(ServerSupport support);

}  // namespace pgbraid::session
