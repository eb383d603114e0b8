#pragma once

#include <string>

#include "pgbraid/proxy/account.h"
#include "pgbraid/session/timeouts.h"

namespace pgbraid::proxy {

// The timeouts that hold for one client: those of its database, user and tenant, and those of its
// session's own that no server can see while the client has none. `tenant` may be empty.
[[nodiscard]] session::Timeouts timeouts_of(const Account& account, const std::string& tenant,
                                            const session::Settings& settings,
                                            const session::Defaults& defaults);

}  // namespace pgbraid::proxy
