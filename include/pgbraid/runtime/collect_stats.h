#pragma once

#include <functional>

#include "pgbraid/runtime/process.h"

namespace pgbraid::runtime {

// Asks each worker for its part of a snapshot, a slice at a time so that traffic goes on, and sums
// the parts, off the loops unless they are small. From any thread; `done` runs on another.
void collect_stats(Process& process, stats::Detail detail,
                   std::function<void(stats::Snapshot)>&& done);

// The rows that need no worker: databases, users, peers, hosts, shards, tenants and DNS names.
void add_shared_rows(const Process& process, stats::Detail detail, stats::Snapshot& snapshot);

}  // namespace pgbraid::runtime
