#pragma once

#include <string>

#include "pgbraid/stats/snapshot.h"

namespace pgbraid::admin {

inline constexpr stats::Detail kStatusDetail = {.servers = true, .tenants = true};

// Returns a sentence on why clients are waiting, for the pool where most of them are.
[[nodiscard]] std::string diagnose(const stats::Snapshot& snapshot);

// Returns the body of /status.json. Each list is cut to its highest-ranking rows.
[[nodiscard]] std::string status_json(const stats::Snapshot& snapshot);

}  // namespace pgbraid::admin
