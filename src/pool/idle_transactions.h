#pragma once

#include "leases.h"

namespace pgbraid::pool {

// Stops counting a lease as long work, or as a loud tenant's, once its client has left it idle in a
// transaction. That client may be waiting for the very request that the gate holds back, and then
// nothing behind the gate would ever finish.
class IdleTransactions {
 public:
  IdleTransactions(WorkerContext& context, ConnectionSet& connections, Leases& leases)
      : context_(context), connections_(connections), leases_(leases) {}

  // `held_back` is whether a waiter of this worker lacks only a place behind a gate.
  void run(bool held_back, Time now) {
    PoolState& shared = context_.shared;
    if (shared.wanting_workers == 0 || now < next_look_) return;
    const auto is_full = [&](Gate gate) {
      return !shared.headroom.has_room(gate, context_.unpinned_capacity());
    };
    if (!is_full(Gate::kLong) && !is_full(Gate::kLoud)) return;
    const bool continues = now < next_look_ + kPatience;
    next_look_ = now + kLookPeriod;
    if (held_back) context_.pool.wake_all();  // Each worker can look only at its own connections.
    for (PooledConnection& connection : connections_.active()) {
      PooledConnection::LeaseRecord& lease = connection.lease_;
      if (!is_full(lease.gate)) continue;
      const bool idle = context_.host.awaits_client(connection);
      if (!idle || !continues || lease.seen_idle_since == kNever) {
        lease.seen_idle_since = idle ? now : kNever;
      } else if (now >= lease.seen_idle_since + kPatience) {
        leases_.leave_gate(connection);
        context_.pool.wake_all();
      }
    }
  }

 private:
  static constexpr Duration kLookPeriod = std::chrono::milliseconds(8);
  // This is longer than the gaps between the statements of a report.
  static constexpr Duration kPatience = std::chrono::milliseconds(30);

  WorkerContext& context_;
  ConnectionSet& connections_;
  Leases& leases_;
  Time next_look_ = kLongAgo;
};

}  // namespace pgbraid::pool
