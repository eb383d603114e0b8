#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "flow.h"
#include "pgbraid/pool/typical_load.h"

namespace pgbraid::pool {

// A dispatcher's waiters, in fair order and within their tenants' limits. Without tenants it is
// a few FIFO lists and touches nothing shared.
class WaitQueue {
 public:
  WaitQueue(Pool& pool, WorkerId worker);

  [[nodiscard]] int size() const { return size_; }
  // Those that want a connection and are not known to be held back by their tenant.
  [[nodiscard]] int ready() const { return size_ - held_back_ - dedicated_.size(); }
  [[nodiscard]] Waiter* first_dedicated() {
    return dedicated_.waiters.empty() ? nullptr : &dedicated_.waiters.front();
  }
  // When a flow that is over its rate may go.
  [[nodiscard]] Time next_release() const;

  // `tenant` is the one it is accounted to. A `returning` waiter goes in by its original time.
  void push(Waiter& waiter, const TenantRef& tenant, bool returning);
  void erase(Waiter& waiter);

  // The flow of that kind whose first waiter should go next, with its rank up to date.
  // `with_permit` is a tenant that needs no further permit.
  [[nodiscard]] Flow* next(Kind kind, Time now, const Tenant* with_permit = nullptr);
  // Gets the permit for the first waiter of a flow from next(). False if another dispatcher was
  // faster.
  [[nodiscard]] static bool secure_permit(Flow& flow);
  // Removes that waiter. If it `uses_permit`, the caller now owns the permit.
  Waiter& pop(Flow& flow, bool uses_permit);

  // Ranks its tenants afresh if the pool's TypicalLoad has changed.
  void follow_typical_load();
  void unpark(const TenantWakeup& wakeup);
  void release_delayed(Time now);
  void return_paused_permits();
  // The newest waiter of a tenant over its max_queue, or null.
  [[nodiscard]] Waiter* next_excess();

  // `visit` must not change the queue.
  template <typename Visit>
  void for_each(Visit visit) {
    const auto walk = [&](Flow& flow) { std::ranges::for_each(flow.waiters, visit); };
    for (Flow& flow : plain_) walk(flow);
    walk(dedicated_);
    for (const auto& entry : by_tenant_) walk(*entry.second);
  }

 private:
  Flow& flow_for(const Waiter& waiter, const TenantRef& tenant);
  [[nodiscard]] bool may_go(Flow& flow, Time now, const Tenant* with_permit);
  void set_state(Flow& flow, Flow::State state, Time release = {});
  [[nodiscard]] Time rank_of(const Flow& flow) const;

  Pool& pool_;
  WorkerId worker_;
  std::optional<TypicalLoad::Band> band_;
  std::uint64_t band_version_ = 0;
  int size_ = 0;
  int held_back_ = 0;  // Waiters in delayed and parked flows.
  std::array<Flow, kKinds> plain_;
  Flow dedicated_;
  std::array<FlowsByRank, kKinds> ready_;
  FlowsByRank delayed_;
  absl::flat_hash_map<std::pair<const Tenant*, Kind>, Flow*> by_tenant_;  // None is empty.
  std::vector<std::unique_ptr<Flow>> storage_;
  std::vector<Flow*> unused_;
  std::vector<Flow*> overfull_;  // One entry for each waiter that came over max_queue.
};

}  // namespace pgbraid::pool
