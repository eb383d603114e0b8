#pragma once

#include "pgbraid/config/snapshot.h"

namespace pgbraid::routing {

// Whether two endpoints may be one server, as far as their spelling shows. Host names are compared
// as DNS compares them, and all the ways to name this machine are taken as one.
[[nodiscard]] bool may_be_same_server(const config::Endpoint& one, const config::Endpoint& other);

// Whether `before` is not sharded, and is the very database that `after` has as its home shard.
[[nodiscard]] bool became_home_shard(const config::Database& before, const config::Database& after,
                                     const config::Snapshot& config_after);

}  // namespace pgbraid::routing
