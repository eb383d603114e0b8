#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "pgbraid/stats/snapshot.h"

namespace pgbraid::stats {

// Turns totals into the averages of SHOW STATS: counts and bytes per second, and times per
// transaction, query or server assignment. They cover from the tick before last until now.
class Averager {
 public:
  explicit Averager(Time start) : older_{start}, newer_{start} {}

  // Call once every stats_period.
  void tick(const Snapshot& snapshot);
  // Sets the averages of the snapshot and of each of its databases.
  void fill(Snapshot& snapshot) const;
  // The averages over all databases since the last tick.
  [[nodiscard]] Figures since_tick(const Snapshot& snapshot) const;

 private:
  struct Mark {
    Time at;
    absl::flat_hash_map<std::string, Figures> totals = {};

    [[nodiscard]] Figures growth(const DatabaseRow& database) const;
  };

  Mark older_;
  Mark newer_;
};

Figures& operator+=(Figures& sum, const Figures& part);

// The line that is logged each period: "stats: 10 xacts/s, ...".
[[nodiscard]] std::string stats_line(const Figures& averages);

}  // namespace pgbraid::stats
