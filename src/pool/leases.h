#pragma once

#include "connection_set.h"
#include "pgbraid/pool/tenant.h"

namespace pgbraid::pool {

// Accounts for the use of a worker's connections. It charges their time to tenants, and gives back
// the tenants' permits and the places behind gates when a use ends.
class Leases {
 public:
  Leases(WorkerContext& context, ConnectionSet& connections)
      : context_(context), connections_(connections) {}

  [[nodiscard]] int requests() const { return requests_; }
  [[nodiscard]] bool any_of_tenants() const { return of_tenants_ > 0; }
  [[nodiscard]] Time last_begun() const { return last_begun_; }
  [[nodiscard]] static const Tenant* last_tenant(const PooledConnection& connection) {
    const auto& shares = connection.lease_.shares;
    return shares.empty() ? nullptr : shares.back().tenant.get();
  }
  // Gives the gate that the connection was counted in before.
  static Gate exchange_gate(PooledConnection& connection, Gate gate) {
    return std::exchange(connection.lease_.gate, gate);
  }

  // The caller has already entered the gate `counted`.
  void begin(PooledConnection& connection, Gate counted, Time now) {
    PGBRAID_ASSERT(connection.state_ == PooledConnection::State::kIdle);
    connections_.set_state(connection, PooledConnection::State::kActive);
    connection.fresh_ = connection.moved_ = false;
    connection.lease_.gate = counted;
    connection.lease_.seen_idle_since = kNever;
    connection.lease_.began = connection.lease_.charged_until = last_begun_ = now;
  }

  // The lease takes over the tenant's permit, unless its last request is of the same tenant.
  void add_request(PooledConnection& connection, const TenantRef& tenant, const Waiter* waiter,
                   Time now) {
    if (waiter != nullptr && !waiter->internal) connection.last_user_ = waiter;
    auto& shares = connection.lease_.shares;
    const int requests = ++connection.lease_.requests;
    ++requests_;
    if (!tenant || waiter == nullptr) return;
    tenant->count_grant(now - waiter->waiting_since(), waiter->transaction_began == kNever);
    if (shares.empty()) ++of_tenants_;
    if (shares.empty() || shares.back().tenant != tenant)
      shares.push_back({tenant, 0, requests == 1 ? tenant->precharge(now) : Duration{}});
    ++shares.back().requests;
  }

  void leave_gate(PooledConnection& connection) {
    context_.shared.headroom.leave(exchange_gate(connection, Gate::kNone));
  }

  // It does no harm to a connection that has no lease.
  void end(PooledConnection& connection, Time now) {
    PooledConnection::LeaseRecord& lease = connection.lease_;
    charge(lease, now);
    for (const auto& share : lease.shares) {
      share.tenant->settle((now - lease.began) / lease.requests, share.precharged, now);
      share.tenant->return_permit();
    }
    if (!lease.shares.empty()) --of_tenants_;
    lease.shares.clear();
    requests_ -= std::exchange(lease.requests, 0);
    context_.shared.headroom.note_finished(lease.gate, now);
    if (context_.shared.claims > 0) Budget::note_progress(context_.pool, now);
    leave_gate(connection);
  }

  // Charges the time of leases that are still going on, so that a long one counts before it ends.
  void charge_running(bool anyone_waits, Time now) {
    if (any_of_tenants()) {
      if (now < charged_at_ + (anyone_waits ? kBusyPeriod : kCalmPeriod)) return;
      for (auto& connection : connections_.active()) charge(connection.lease_, now);
      for (auto& connection : connections_.evictable()) charge(connection.lease_, now);
    }
    charged_at_ = now;
  }

  void set_deadline() {
    if (!any_of_tenants()) return;
    context_.wake_at(charged_at_ +
                     std::clamp(charged_at_ - last_begun_, kCalmPeriod, kStillPeriod));
  }

 private:
  // Time is charged often while there are waiters, and ever less often once no lease begins.
  static constexpr Duration kBusyPeriod = std::chrono::milliseconds(5);
  static constexpr Duration kCalmPeriod = std::chrono::milliseconds(20);
  static constexpr Duration kStillPeriod = std::chrono::seconds(1);

  static void charge(PooledConnection::LeaseRecord& lease, Time now) {
    if (lease.shares.empty() || now <= lease.charged_until) return;
    const Duration each = (now - lease.charged_until) / lease.requests;
    for (auto& share : lease.shares)
      share.tenant->charge(each * share.requests, share.precharged, now);
    lease.charged_until = now;
  }

  WorkerContext& context_;
  ConnectionSet& connections_;
  int requests_ = 0;
  int of_tenants_ = 0;  // Leases in which some tenant has a share.
  Time last_begun_{};
  Time charged_at_{};
};

}  // namespace pgbraid::pool
