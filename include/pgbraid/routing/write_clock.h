#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <string_view>

#include "pgbraid/base/clock.h"
#include "pgbraid/config/entries.h"

namespace pgbraid::routing {

// Records when each tenant of one database last had a write acknowledged. It is lock-free and takes
// 64 KB. Tenants that share a bucket can only make each other's times later, which is safe.
class WriteClock {
 public:
  // Call it before the client is told, with a time read after the server's reply arrived
  // (not one cached at the start of the loop's turn). A write with no tenant counts for all.
  void record(std::string_view tenant, Time acknowledged);

  // The time to give TopologyView::can_read. A read with no tenant must see every write.
  [[nodiscard]] Time last_write(std::string_view tenant, config::ReplicaConsistency level) const;

 private:
  using Cell = std::atomic<Duration::rep>;
  static constexpr std::size_t kBuckets = 8192;
  static std::size_t bucket_of(std::string_view tenant);

  alignas(64) Cell any_{};
  alignas(64) Cell without_tenant_{};
  alignas(64) std::array<Cell, kBuckets> buckets_{};
};

}  // namespace pgbraid::routing
