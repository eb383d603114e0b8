#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/stats/snapshot.h"

// Says in a sentence why a pool is full or keeps clients waiting, and who is behind it.
namespace pgbraid::admin {

inline constexpr stats::Detail kDiagnosisDetail = {.servers = true, .tenants = true};

// The pools as they are limited: one for each host where each has its own, and one more for clients
// that wait for no host in particular. The console's is left out. The worst off come first.
[[nodiscard]] std::vector<stats::PoolRow> pools_by_host(const stats::Snapshot& snapshot);

// The pool must have waiting clients.
[[nodiscard]] std::string diagnose_waiting(const stats::Snapshot& snapshot,
                                           const stats::PoolRow& pool);
// The pool must be full.
[[nodiscard]] std::string diagnose_full(const stats::Snapshot& snapshot,
                                        const stats::PoolRow& pool);

// How many backends a tenant holds: the mean of now and lately, so that a tenant is neither blamed
// for one moment nor overlooked when it has only just begun.
[[nodiscard]] inline double backends_held(const stats::TenantRow& tenant) {
  return (tenant.active + tenant.recent_backends) / 2;
}

[[nodiscard]] bool is_sharded(const stats::Snapshot& snapshot, std::string_view database);

}  // namespace pgbraid::admin
