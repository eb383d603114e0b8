#pragma once

#include <string>

#include "pgbraid/stats/snapshot.h"

namespace pgbraid::admin {

inline constexpr std::size_t kStatusRows = 25;
inline constexpr stats::Detail kStatusDetail = {.servers = true,
                                                .tenants = true,
                                                .queries = kStatusRows,
                                                .check_servers = true,
                                                .cache_shapes = true};

// Returns the body of /status.json. Each list is cut to its highest-ranking rows. Statements have
// only their ids, unless `show_sql`.
[[nodiscard]] std::string status_json(const stats::Snapshot& snapshot, bool show_sql);

}  // namespace pgbraid::admin
