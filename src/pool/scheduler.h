#pragma once

#include "leases.h"
#include "wait_queue.h"

namespace pgbraid::pool {

// The first waiter behind one gate, on this worker or another.
struct Candidate {
  Time rank = kNever;
  Time since = kNever;
  Gate gate = Gate::kNone;     // It goes only if this gate has room.
  Gate counted = Gate::kNone;  // It is counted in this gate, even while that is not enforced.
  Flow* flow = nullptr;        // This is null on another worker.
  WorkerId worker = 0;
  int count = 0;  // So many connections could be used.

  explicit operator bool() const { return rank != kNever; }
  [[nodiscard]] bool before(const Candidate& other) const {
    return rank != other.rank ? rank < other.rank : since < other.since;
  }
};
using Candidates = std::array<Candidate, kGates>;

// Decides which of a worker's waiters gets a connection: the first in the queue's fair order that
// its tenant's limits and the pool's Headroom let through.
class Scheduler {
 public:
  Scheduler(WorkerContext& context, WaitQueue& queue, Leases& leases)
      : context_(context), queue_(queue), leases_(leases) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler() { note_short_waiter(false, {}); }

  // Notes a request, and gives the tenant that it is accounted to, or null.
  [[nodiscard]] const TenantRef& observe(const Waiter& waiter, Time now) {
    static const TenantRef kNoTenant;
    PoolState& shared = context_.shared;
    if (waiter.internal || waiter.dedicated) return kNoTenant;
    if (waiter.tenant && !shared.has_tenants) shared.has_tenants = true;
    const TenantRef& tenant =
        waiter.tenant || !shared.has_tenants ? waiter.tenant : shared.default_tenant;
    if (tenant) shared.typical_load.observe(*tenant, now);
    headroom_.observe(waiter, tenant.get(), now);
    return tenant;
  }

  // Leases the connection to a request that has not queued, if no limit holds that back.
  [[nodiscard]] bool grant_at_once(Waiter& waiter, PooledConnection& connection, Time now) {
    const TenantRef& tenant = observe(waiter, now);
    Gate counted = Gate::kNone;
    if (tenant || (waiter.long_running && !waiter.internal)) {
      if (tenant && tenant->rate_limited()) return false;
      const int size = context_.unpinned_capacity();
      const auto verdict = headroom_.judge(waiter.long_running, tenant.get(), size, now, now);
      counted = verdict.counted;
      if (!headroom_.enter(counted, verdict.guarded ? size : 0)) return false;
      if (tenant && !tenant->take_permit()) {
        headroom_.leave(counted);
        return false;
      }
    }
    waiter.begin_waiting(now);
    leases_.begin(connection, counted, now);
    leases_.add_request(connection, tenant, &waiter, now);
    return true;
  }

  [[nodiscard]] Candidates candidates(Time now) {
    Candidates all;
    if (queue_.ready() == 0 || context_.pool.paused()) {
      note_short_waiter(false, now);
      return all;
    }
    static_assert(kAllKinds.back() == Kind::kLong);
    for (const Kind kind : kAllKinds) {
      if (kind == Kind::kLong) note_short_waiter(static_cast<bool>(all[index(Gate::kNone)]), now);
      Flow* flow = queue_.next(kind, now);
      if (flow == nullptr) continue;
      const Time since = flow->waiters.front().waiting_since();
      Headroom::Verdict verdict;
      if (flow->tenant || kind == Kind::kLong) {
        verdict = headroom_.judge(kind == Kind::kLong, flow->tenant.get(),
                                  context_.unpinned_capacity(), since, now);
      }
      const Gate gate = verdict.guarded ? verdict.counted : Gate::kNone;
      const Candidate found = {flow->rank, since, gate, verdict.counted, flow};
      if (found.before(all[index(gate)])) all[index(gate)] = found;
    }
    // Behind a gate, most waiters will not go soon.
    const bool gated = all[index(Gate::kLoud)] || all[index(Gate::kLong)];
    for (Candidate& candidate : all) {
      if (candidate) candidate.count = gated ? candidate.flow->size() : queue_.ready();
    }
    return all;
  }

  [[nodiscard]] bool is_open(Gate gate) const {
    return gate == Gate::kNone || headroom_.has_room(gate, context_.unpinned_capacity());
  }

  [[nodiscard]] Candidate best(const Candidates& all) const {
    Candidate best;
    for (const Candidate& each : all) {
      if (each.before(best) && (passes_[index(each.gate)] > 0 || is_open(each.gate))) best = each;
    }
    return best;
  }

  // It does nothing if another worker was faster to the tenant's permit or the gate.
  void grant(const Candidate& candidate, PooledConnection& connection, Time now) {
    Flow& flow = *candidate.flow;
    if (!WaitQueue::secure_permit(flow)) return;
    const int size = candidate.gate == Gate::kNone ? 0 : context_.unpinned_capacity();
    if (int& passes = passes_[index(candidate.counted)]; passes > 0) {
      --passes;
    } else if (!headroom_.enter(candidate.counted, size)) {
      return;
    }
    leases_.begin(connection, candidate.counted, now);
    leases_.add_request(connection, flow.tenant, &flow.waiters.front(), now);
    granting_ = &connection;
    companions_ = flow.waiters.front().mergeable ? Kind::kMergeable : Kind::kBatchable;
    context_.host.grant(queue_.pop(flow, true), connection);
    granting_ = nullptr;
  }

  [[nodiscard]] Waiter* take_companion() {
    // The host may already have given the connection back.
    if (granting_ == nullptr || granting_->state() != PooledConnection::State::kActive)
      return nullptr;
    const Tenant* with_permit = Leases::last_tenant(*granting_);
    const Time now = leases_.last_begun();
    while (Flow* flow = queue_.next(companions_, now, with_permit)) {
      const bool needs_permit = flow->tenant.get() != with_permit;
      if (needs_permit && !WaitQueue::secure_permit(*flow)) continue;
      leases_.add_request(*granting_, flow->tenant, &flow->waiters.front(), now);
      return &queue_.pop(*flow, needs_permit);
    }
    return nullptr;
  }

  // A pass is a place behind a gate that another worker took for a waiter here, and sent along with
  // a connection. Those that are unused at the end of a dispatch go back.
  void add_pass(Gate gate) { passes_[index(gate)] += gate != Gate::kNone ? 1 : 0; }
  [[nodiscard]] bool has_passes() const { return passes_ != decltype(passes_){}; }
  void return_passes() {
    for (const Gate gate : {Gate::kLoud, Gate::kLong}) {
      for (int& passes = passes_[index(gate)]; passes > 0; --passes) headroom_.leave(gate);
    }
  }

 private:
  void note_short_waiter(bool waits, Time now) {
    headroom_.note_short_waiter(std::exchange(short_waits_, waits), waits, now);
  }

  WorkerContext& context_;
  Headroom& headroom_ = context_.shared.headroom;
  WaitQueue& queue_;
  Leases& leases_;
  PooledConnection* granting_ = nullptr;  // This is set during DispatcherHost::grant.
  Kind companions_ = Kind::kBatchable;    // Those who may share that connection.
  std::array<int, kGates> passes_{};
  bool short_waits_ = false;  // As the Headroom was last told.
};

}  // namespace pgbraid::pool
