#pragma once

#include "pgbraid/config/entries.h"

namespace pgbraid::routing {

// Whether two endpoints may be one server, as far as their spelling shows. Host names are compared
// as DNS compares them, and all the ways to name this machine are taken as one.
[[nodiscard]] bool may_be_same_server(const config::Endpoint& one, const config::Endpoint& other);

}  // namespace pgbraid::routing
