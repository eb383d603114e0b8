#include "wait_queue.h"

#include "pgbraid/base/assert.h"
#include "pgbraid/pool/pool.h"
#include "pgbraid/pool/tenant.h"

namespace pgbraid::pool {
namespace {

// This lead stands for a load of seven times the floor.
constexpr Duration kHeavyLead = 2 * Tenant::kDecayTime;
// A tenant with far less than the typical load goes ahead even of a long backlog.
constexpr Duration kLightHeadStart = std::chrono::seconds(10);
// A flow that is over its rate looks this often whether a reload has changed that.
constexpr Duration kRateRecheck = std::chrono::milliseconds(250);

// How far back in the queue a tenant goes for a lead of this size. Chance alone puts
// some a little over the others, so a small lead costs next to nothing.
Duration setback(Duration lead) {
  if (lead >= kHeavyLead) return lead;
  const double share = static_cast<double>(lead.count()) / static_cast<double>(kHeavyLead.count());
  return std::chrono::duration_cast<Duration>(lead * share * share);
}

}  // namespace

WaitQueue::WaitQueue(Pool& pool, WorkerId worker) : pool_(pool), worker_(worker) {
  for (const Kind kind : kAllKinds) plain_[index(kind)].kind = kind;
}

Time WaitQueue::next_release() const { return delayed_.empty() ? kNever : delayed_.begin()->rank; }

Time WaitQueue::rank_of(const Flow& flow) const {
  const Time since = flow.waiters.front().since_;
  const Duration lead = std::max(flow.tenant->virtual_time(), since) - since;
  if (!band_) return since + setback(lead);
  if (flow.tenant->weight() != band_->weight) return since + (lead - band_->median);
  if (lead < band_->low) return since - kLightHeadStart - (band_->low - lead);
  return lead > band_->high ? since + setback(lead - band_->high) : since;
}

void WaitQueue::follow_typical_load() {
  const TypicalLoad& typical = pool_.state.typical_load;
  const std::uint64_t version = typical.version();
  if (std::exchange(band_version_, version) == version) return;
  band_ = typical.band();
  for (const auto& flow : storage_) {
    if (flow->state == Flow::State::kReady) set_state(*flow, Flow::State::kReady);
  }
}

Flow& WaitQueue::flow_for(const Waiter& waiter, const TenantRef& tenant) {
  if (waiter.dedicated) return dedicated_;
  Kind kind = waiter.batchable ? Kind::kBatchable : Kind::kOrdinary;
  if (waiter.mergeable) kind = Kind::kMergeable;
  if (waiter.long_running && !waiter.internal) kind = Kind::kLong;
  if (!tenant) return plain_[index(kind)];
  Flow*& flow = by_tenant_[{tenant.get(), kind}];
  if (flow == nullptr) {
    if (unused_.empty()) unused_.push_back(storage_.emplace_back(std::make_unique<Flow>()).get());
    flow = unused_.back();
    unused_.pop_back();
    flow->tenant = tenant;
    flow->kind = kind;
    flow->state = Flow::State::kUnused;
    flow->reserved_spacing = {};
  }
  return *flow;
}

void WaitQueue::push(Waiter& waiter, const TenantRef& tenant, bool returning) {
  PGBRAID_ASSERT(!waiter.queued());
  Flow& flow = flow_for(waiter, tenant);
  auto position = returning ? flow.waiters.begin() : flow.waiters.end();
  while (position != flow.waiters.end() && position->place() < waiter.place()) ++position;
  while (position != flow.waiters.begin() && std::prev(position)->place() > waiter.place())
    --position;
  flow.waiters.insert(position, waiter);
  waiter.flow_ = &flow;
  ++size_;
  if (!flow.tenant) return;

  if (flow.held_back()) ++held_back_;
  if (flow.state == Flow::State::kUnused || (returning && flow.state == Flow::State::kReady)) {
    set_state(flow, Flow::State::kReady);
  }
  const int waiting = ++tenant->waiting_;
  const int limit = tenant->max_queue_;
  if (limit > 0 && waiting > limit && !returning) overfull_.push_back(&flow);
}

void WaitQueue::erase(Waiter& waiter) {
  PGBRAID_ASSERT(waiter.queued());
  Flow& flow = *waiter.flow_;
  flow.waiters.erase(flow.waiters.iterator_to(waiter));
  waiter.flow_ = nullptr;
  --size_;
  if (!flow.tenant) return;

  --flow.tenant->waiting_;
  if (flow.held_back()) --held_back_;
  if (!flow.waiters.empty()) return;
  set_state(flow, Flow::State::kUnused);
  by_tenant_.erase({flow.tenant.get(), flow.kind});
  flow.tenant.reset();
  unused_.push_back(&flow);
}

// A flow that is no longer ready gives its tenant's permit back.
void WaitQueue::set_state(Flow& flow, Flow::State state, Time release) {
  FlowsByRank& ready = ready_[index(flow.kind)];
  if (flow.state == Flow::State::kReady) ready.erase(ready.iterator_to(flow));
  if (flow.state == Flow::State::kDelayed) delayed_.erase(delayed_.iterator_to(flow));
  if (flow.held_back()) held_back_ -= flow.size();
  flow.state = state;
  if (flow.held_back()) held_back_ += flow.size();
  if (state == Flow::State::kReady) {
    flow.rank = rank_of(flow);
    ready.insert(flow);
    return;
  }
  if (std::exchange(flow.permit, false)) flow.tenant->return_permit();
  if (state == Flow::State::kDelayed) {
    flow.rank = release;
    delayed_.insert(flow);
  }
}

// Ranks only grow, so it is enough to correct the first flow's until that stays first. A precharge
// given back leaves a rank a little high, for one turn.
Flow* WaitQueue::next(Kind kind, Time now, const Tenant* with_permit) {
  FlowsByRank& ready = ready_[index(kind)];
  Flow* flow = nullptr;
  while (flow == nullptr && !ready.empty()) {
    Flow& first = *ready.begin();
    if (rank_of(first) != first.rank) set_state(first, Flow::State::kReady);
    if (&*ready.begin() == &first && may_go(first, now, with_permit)) flow = &first;
  }
  Flow& plain = plain_[index(kind)];
  if (plain.waiters.empty()) return flow;
  plain.rank = plain.waiters.front().since_;
  return flow != nullptr && flow->rank < plain.rank ? flow : &plain;
}

bool WaitQueue::may_go(Flow& flow, Time now, const Tenant* with_permit) {
  Tenant& tenant = *flow.tenant;
  if (tenant.paused() || !(flow.permit || &tenant == with_permit || tenant.has_permit())) {
    if (tenant.park(pool_, worker_, flow.kind)) set_state(flow, Flow::State::kParked);
    return false;
  }
  const Duration spacing = tenant.spacing_;
  if (spacing == Duration{}) return true;
  if (std::exchange(flow.reserved_spacing, spacing) != spacing)
    flow.turn = tenant.reserve_start(now);
  if (flow.turn <= now) return true;
  set_state(flow, Flow::State::kDelayed, std::min(flow.turn, now + kRateRecheck));
  return false;
}

bool WaitQueue::secure_permit(Flow& flow) {
  if (!flow.tenant) return true;
  if (!flow.permit) flow.permit = flow.tenant->take_permit();
  return flow.permit;
}

Waiter& WaitQueue::pop(Flow& flow, bool uses_permit) {
  Waiter& waiter = flow.waiters.front();
  flow.reserved_spacing = {};
  if (uses_permit) flow.permit = false;
  erase(waiter);
  return waiter;
}

void WaitQueue::unpark(const TenantWakeup& wakeup) {
  const auto found = by_tenant_.find({wakeup.tenant.get(), wakeup.kind});
  Flow* flow = found != by_tenant_.end() ? found->second : nullptr;
  if (flow != nullptr && flow->state == Flow::State::kParked) set_state(*flow, Flow::State::kReady);
  if (!wakeup.permit) return;
  if (flow != nullptr && flow->state == Flow::State::kReady && !flow->permit) {
    flow->permit = true;
  } else {
    wakeup.tenant->return_permit();
  }
}

void WaitQueue::release_delayed(Time now) {
  while (next_release() <= now) set_state(*delayed_.begin(), Flow::State::kReady);
}

void WaitQueue::return_paused_permits() {
  for (const auto& [key, flow] : by_tenant_) {
    if (flow->tenant->paused() && std::exchange(flow->permit, false)) flow->tenant->return_permit();
  }
}

Waiter* WaitQueue::next_excess() {
  while (!overfull_.empty()) {
    Flow& flow = *overfull_.back();
    overfull_.pop_back();
    const int limit = flow.tenant ? flow.tenant->max_queue_.load() : 0;
    if (limit > 0 && flow.tenant->waiting_ > limit) return &flow.waiters.back();
  }
  return nullptr;
}

}  // namespace pgbraid::pool
