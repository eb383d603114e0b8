#include "pgbraid/stats/recent_load.h"

#include <absl/hash/hash.h>

#include <utility>

namespace pgbraid::stats {

std::pair<std::size_t, RecentLoad::Totals> RecentLoad::read(const TenantRow& row) {
  return {absl::HashOf(row.database, row.name),
          {row.transactions, row.refusals, row.wait.sum, row.backend_time}};
}

std::pair<std::size_t, RecentLoad::Totals> RecentLoad::read(const DatabaseRow& row) {
  return {absl::HashOf(row.name), {row.counters.transaction.count()}};
}

// Totals that have fallen belong to one that was forgotten and has come back.
template <typename Row>
RecentLoad::Totals RecentLoad::growth(const Row& row) const {
  const auto [key, now] = read(row);
  const auto found = older_.totals.find(key);
  if (found == older_.totals.end()) return now;
  const Totals& then = found->second;
  if (now.transactions < then.transactions || now.refusals < then.refusals ||
      now.wait_micros < then.wait_micros || now.backend_time < then.backend_time) {
    return now;
  }
  return {now.transactions - then.transactions, now.refusals - then.refusals,
          now.wait_micros - then.wait_micros, now.backend_time - then.backend_time};
}

void RecentLoad::tick(const Snapshot& snapshot) {
  older_ = std::exchange(newer_, {snapshot.now});
  for (const TenantRow& row : snapshot.tenants) newer_.totals.insert(read(row));
  for (const DatabaseRow& row : snapshot.databases) newer_.totals.insert(read(row));
}

void RecentLoad::fill(Snapshot& snapshot) const {
  const std::chrono::duration<double> span =
      std::max<Duration>(snapshot.now - older_.at, std::chrono::seconds(1));
  for (TenantRow& row : snapshot.tenants) {
    const Totals recent = growth(row);
    row.recent_backends = recent.backend_time / span;
    row.recent_transactions = static_cast<double>(recent.transactions) / span.count();
    row.recent_refusals = recent.refusals;
    row.recent_wait = std::chrono::microseconds(recent.wait_micros /
                                                std::max<std::uint64_t>(recent.transactions, 1));
  }
  for (DatabaseRow& row : snapshot.databases)
    row.recent_transactions = static_cast<double>(growth(row).transactions) / span.count();
}

}  // namespace pgbraid::stats
