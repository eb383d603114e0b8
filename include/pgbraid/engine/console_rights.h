#pragma once

#include <cstdint>

namespace pgbraid::engine {

// What a user of the console may do: stats_users only look, and admin_users may also act.
enum class Rights : std::uint8_t { kStats, kAdmin };

}  // namespace pgbraid::engine
