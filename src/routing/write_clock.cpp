#include "pgbraid/routing/write_clock.h"

#include <algorithm>
#include <functional>

namespace pgbraid::routing {
namespace {

void raise_to(std::atomic<Duration::rep>& cell, Duration::rep value) {
  auto seen = cell.load();
  while (seen < value && !cell.compare_exchange_weak(seen, value)) {
  }
}

}  // namespace

std::size_t WriteClock::bucket_of(std::string_view tenant) {
  return std::hash<std::string_view>{}(tenant) % kBuckets;
}

void WriteClock::record(std::string_view tenant, Time acknowledged) {
  const auto ticks = acknowledged.time_since_epoch().count();
  raise_to(tenant.empty() ? without_tenant_ : buckets_[bucket_of(tenant)], ticks);
  raise_to(any_, ticks);
}

Time WriteClock::last_write(std::string_view tenant, config::ReplicaConsistency level) const {
  if (level == config::ReplicaConsistency::kEventual) return Time::min();
  if (level == config::ReplicaConsistency::kDatabase || tenant.empty())
    return Time(Duration(any_.load()));
  return Time(Duration(std::max(buckets_[bucket_of(tenant)].load(), without_tenant_.load())));
}

}  // namespace pgbraid::routing
