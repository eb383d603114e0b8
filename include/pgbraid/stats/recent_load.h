#pragma once

#include <absl/container/flat_hash_map.h>

#include "pgbraid/stats/snapshot.h"

namespace pgbraid::stats {

// Turns the totals of tenants and databases into their recent figures, which cover from the tick
// before last until now.
class RecentLoad {
 public:
  explicit RecentLoad(Time start) : older_{start}, newer_{start} {}

  // Call it every few seconds, with a snapshot that has Detail::tenants.
  void tick(const Snapshot& snapshot);
  void fill(Snapshot& snapshot) const;

 private:
  struct Totals {
    std::uint64_t transactions = 0;
    std::uint64_t refusals = 0;
    std::uint64_t wait_micros = 0;
    Duration backend_time{};
  };
  struct Mark {
    Time at;
    absl::flat_hash_map<std::size_t, Totals> totals = {};  // By a hash of the names.
  };

  template <typename Row>
  [[nodiscard]] Totals growth(const Row& row) const;
  [[nodiscard]] static std::pair<std::size_t, Totals> read(const TenantRow& row);
  [[nodiscard]] static std::pair<std::size_t, Totals> read(const DatabaseRow& row);

  Mark older_;
  Mark newer_;
};

}  // namespace pgbraid::stats
