#pragma once

#include <map>

#include "pgbraid/admin/stats_collector.h"

namespace pgbraid::admin {

// Logs the status page's diagnosis when a pool's clients have waited for some seconds, and not
// again until that pool has recovered. It lives on the collector's loop.
class WaitLog {
 public:
  WaitLog(net::Loop& loop, StatsCollector& collector);

 private:
  using PoolName = std::pair<std::string, std::string>;  // Database and user.

  void look();
  void on_counts(const stats::Snapshot& snapshot);
  void write(const stats::Snapshot& snapshot);

  StatsCollector& collector_;
  std::map<PoolName, Time> logged_;  // When each was last seen with a long wait.
  io::Timer timer_;
};

}  // namespace pgbraid::admin
