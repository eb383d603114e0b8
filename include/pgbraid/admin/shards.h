#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pgbraid/stats/snapshot.h"

namespace pgbraid::admin {

// What one shard is doing, put together from its database, pools, hosts and tenants.
struct ShardLoad {
  std::string database;
  std::string shard;
  std::vector<stats::HostRow> hosts;
  int active = 0;
  int waiting = 0;
  int tenants = 0;
  std::uint64_t transactions = 0;
  std::uint64_t transaction_time = 0;  // Microseconds.
  std::string top_tenant;              // The one that has used the most backend time here.
  Duration top_tenant_time = {};
  double recent_transactions = 0;  // A second.
  std::string recent_top_tenant;   // The one that has held the most backends of late.
  double recent_top_backends = 0;
};

// Needs Detail::tenants. A database of several hosts that is nobody's shard is listed as its own.
[[nodiscard]] std::vector<ShardLoad> shard_loads(const stats::Snapshot& snapshot);

}  // namespace pgbraid::admin
