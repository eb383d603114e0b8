#pragma once

#include <utility>

#include "pgbraid/pool/pool.h"

namespace pgbraid::pool {

// What the parts of one Dispatcher have in common: the pool, the host, and when to dispatch next.
struct WorkerContext {
  Pool& pool;
  const WorkerId worker;
  DispatcherHost& host;
  PoolState& shared = pool.state;
  WorkerStatus& status = shared.workers.at(worker);
  std::uint64_t limits_version = shared.limits_version;
  Limits limits = pool.limits();  // This copy is at least as new as limits_version.
  Time deadline = kNever;
  bool dispatch_asked = false;

  void ask_dispatch() {
    if (!std::exchange(dispatch_asked, true)) host.wants_dispatch();
  }
  void wake_at(Time time) { deadline = std::min(deadline, time); }

  // The connections that the pool may have, its reserve apart. It is zero if there is no limit.
  [[nodiscard]] int capacity() const {
    int capacity = limits.size;
    for (const auto& cap : shared.caps) {
      const int limit = cap->limit();
      if (limit == 0) continue;
      const int most = cap->used() >= limit ? std::max(shared.staying.load(), 1) : limit;
      capacity = capacity == 0 ? most : std::min(capacity, most);
    }
    return capacity;
  }
  [[nodiscard]] int unpinned_capacity() const {
    const int all = capacity();
    return all == 0 ? 0 : std::max(all - shared.pinned, 1);
  }
  [[nodiscard]] int minimum() const {
    return limits.size > 0 ? std::min(limits.min_size, limits.size) : limits.min_size;
  }
};

}  // namespace pgbraid::pool
