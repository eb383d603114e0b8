#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "pgbraid/base/clock.h"

namespace pgbraid::pool {

using WorkerId = unsigned;

inline constexpr Time kNever = Time::max();
inline constexpr Time kLongAgo = Time::min();

// In both structs a zero means "no limit" or "off".
struct Limits {
  int size = 20;
  int min_size = 0;
  int reserve = 0;
  Duration reserve_timeout{};
  Duration wait_timeout{};  // query_wait_timeout
  Duration wait_notify{};   // query_wait_notify
  Duration lifetime{};
  Duration idle_timeout{};
  // A connection idle for this long is checked before use, so here zero means always.
  Duration check_delay = Duration::max();
  Duration login_retry = std::chrono::seconds(15);
  bool round_robin = false;

  bool operator==(const Limits&) const = default;
};

struct TenantRule {
  double weight = 1;
  int max_connections = 0;
  double max_rate = 0;  // Transactions a second.
  int max_queue = 0;
  Duration wait_timeout{};  // It replaces the pool's.
  std::string group;        // If set, the tenant is known by this name and under its rule.
};

// How many of `size` connections are kept from heavy users while light ones are active.
[[nodiscard]] constexpr int headroom(int size) {
  return size < 2 ? 0 : std::clamp(size / 5, 1, 2 + size / 20);
}

}  // namespace pgbraid::pool
