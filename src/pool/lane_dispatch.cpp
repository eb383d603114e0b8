// Who gets an idle member: a waiter here, or another worker.
#include <utility>

#include "pgbraid/pool/lane.h"
#include "pgbraid/pool/tenant.h"

namespace pgbraid::pool {
namespace {

using namespace std::chrono_literals;

// Marks this close together are loads within a tenth of each other.
constexpr Duration kSameLoad = Tenant::kMemory / 10;
// A member leaves a worker that needs it only for a wait that is longer by half, within these.
constexpr Duration kLeastLead = 1ms;
constexpr Duration kMostLead = 20ms;
// A gate also opens when light work stops coming or a member is lost or pinned, which wakes nobody.
constexpr Duration kGateRetry = 10ms;

// Writing only on a change keeps the cache line shared.
template <typename T>
void show(std::atomic<T>& field, T value, std::memory_order order = std::memory_order_seq_cst) {
  if (field.load(std::memory_order_relaxed) != value) field.store(value, order);
}

}  // namespace

// With nobody waiting anywhere and nothing due, there is only the idle members' count to publish.
bool Lane::settle_calmly(Time now) {
  if (queue_.size() > 0 || wanting_ || tenant_holds_ > 0 || now >= deadline_ || post_.woken ||
      post_.has_mail || claiming_[0] || claiming_[1] || queue_.first_dedicated() != nullptr ||
      passes_ != decltype(passes_){} || pool_->staying_ < limits_.min_size || retirement_due(now)) {
    return false;
  }
  publish({});
  if (pool_->wanting_lanes_ > 0) return false;
  dispatch_asked_ = false;
  if (!idle_.empty()) wake_at(next_ageing_);
  return true;
}

void Lane::dispatch(Time now) {
  if (settle_calmly(now)) return;
  if (post_.woken) post_.woken = false;
  if (post_.has_mail) read_mail();
  if (limits_version_ != pool_->limits_version_) {
    limits_version_ = pool_->limits_version_;
    limits_ = pool_->limits();
    next_ageing_ = kLongAgo;
    next_expiry_ = kLongAgo;
  }
  if (const auto version = pool_->typical_load_.version(); version != band_version_) {
    band_version_ = version;
    queue_.set_band(pool_->typical_load_.band());
  }
  dispatch_asked_ = false;
  deadline_ = kNever;

  accrue(now);
  expire_waiters(now);
  queue_.release_delayed(now);
  hand_out(now);
  refuse_hopeless(now);

  const Candidates all = candidates(now);
  const Candidate first = best_here(all);
  publish(all);
  // Others may have come to want what is idle here before they could see it.
  if (!idle_.empty() && best_elsewhere({}, now)) ask_dispatch();
  if (!first && wanting_) wake_at(now + kGateRetry);
  supply(first, now);
  supply_dedicated(now);
  relieve_pins(static_cast<bool>(first), now);
  set_deadline(now);
}

void Lane::read_mail() {
  {
    const std::lock_guard lock(pool_->mutex_);
    post_.has_mail = false;
    mail_.swap(post_.admissions);
    for (std::size_t i = 0; i < won_.size(); ++i) {
      if (!post_.slots[i]) continue;
      won_[i] = std::move(post_.slots[i]);
      claiming_[i] = false;
    }
  }
  for (const Admission& admission : mail_) queue_.admit(admission);
  mail_.clear();
}

void Lane::hand_out(Time now) {
  retire_idle(now);
  while (!idle_.empty()) {
    Member& member = *pick_idle(now);
    const bool unchecked = needs_check(member, now);
    Candidate here = best_here(candidates(now));
    if (unchecked && checking_ >= here.count) here = {};
    // Workers may disagree on who is first, so a member serves where it was sent if it can.
    if (const Candidate there = here && member.moved_ ? Candidate{} : best_elsewhere(here, now)) {
      send(there, member, now);
    } else if (!here) {
      break;
    } else if (unchecked) {
      set_standing(member, Standing::kChecking);
      host_.check(member);
    } else {
      grant(here, member, now);
    }
    // The host gave something back from within a call.
    if (dispatch_asked_) retire_idle(now);
  }
  if (return_passes()) ask_dispatch();
}

bool Lane::return_passes() {
  bool any = false;
  for (const Gate gate : {Gate::kLoud, Gate::kLong}) {
    for (int& passes = passes_[index(gate)]; passes > 0; --passes) {
      pool_->headroom_.leave(gate);
      any = true;
    }
  }
  return any;
}

Lane::Candidates Lane::candidates(Time now) {
  Candidates all;
  if (queue_.ready() == 0 || pool_->paused()) return all;
  for (const Kind kind : kAllKinds) {
    Flow* flow = queue_.next(kind, now);
    if (flow == nullptr) continue;
    const Time since = flow->waiters.front()->since_;
    Headroom::Verdict verdict;
    if (flow->tenant || kind == Kind::kLong) {
      verdict = pool_->headroom_.judge(kind == Kind::kLong, flow->tenant.get(), unpinned_capacity(),
                                       since, now);
    }
    const Gate gate = verdict.guarded ? verdict.counted : Gate::kNone;
    const Candidate found = {flow->rank, since, gate, verdict.counted, flow};
    if (found.before(all[index(gate)])) all[index(gate)] = found;
  }
  // Behind a gate, most waiters will not go soon.
  const bool gated = all[index(Gate::kLoud)] || all[index(Gate::kLong)];
  for (Candidate& candidate : all) {
    if (!candidate) continue;
    candidate.count = gated ? candidate.flow->waiters.size() : queue_.ready();
  }
  return all;
}

bool Lane::gate_open(Gate gate) const {
  return gate == Gate::kNone || pool_->headroom_.has_room(gate, unpinned_capacity());
}

Lane::Candidate Lane::best_here(const Candidates& all) const {
  Candidate best;
  for (const Candidate& candidate : all) {
    if (candidate.before(best) &&
        (passes_[index(candidate.gate)] > 0 || gate_open(candidate.gate))) {
      best = candidate;
    }
  }
  return best;
}

// Whether a waiter of another worker should get a member that one here could use.
bool Lane::outranks(const Candidate& there, const Candidate& here, Time now) const {
  const Post& post = pool_->posts_[there.worker];
  if (post.incoming > 0) return false;
  const bool by_load =
      std::max(here.rank, there.rank) > now || here.rank < here.since || there.rank < there.since;
  if (by_load && std::chrono::abs(here.rank - there.rank) > kSameLoad) {
    return there.rank < here.rank;
  }
  const Duration lead = here.since - there.since;
  if (post.working.load(std::memory_order_relaxed) == 0) return lead > Duration{};
  // A member takes time to shorten the wait, and sending more meanwhile would overshoot.
  if (post.last_sent.load() > now - (now - there.since) / 4) return false;
  return lead > kLeastLead + std::min((now - here.since) / 2, kMostLead);
}

Lane::Candidate Lane::best_elsewhere(const Candidate& here, Time now) const {
  Candidate best;
  if (pool_->wanting_lanes_ == int{wanting_} || pool_->paused()) return best;
  for (WorkerId worker = 0; worker < pool_->posts_.size(); ++worker) {
    if (worker == worker_) continue;
    const Post& post = pool_->posts_[worker];
    for (const Gate gate : {Gate::kNone, Gate::kLoud, Gate::kLong}) {
      const Post::Want& want = post.wants[index(gate)];
      const int count = want.count;
      if (count == 0 || count <= post.incoming) continue;
      const Candidate there = {
          .rank = want.rank, .since = want.since, .gate = gate, .worker = worker};
      if (there.before(best) && gate_open(gate) && (!here || outranks(there, here, now))) {
        best = there;
      }
    }
  }
  return best;
}

// Does nothing if another worker was faster to the permit or the gate.
void Lane::grant(const Candidate& candidate, Member& member, Time now) {
  Flow& flow = *candidate.flow;
  if (!WaitQueue::secure_permit(flow)) return;
  if (int& passes = passes_[index(candidate.counted)]; passes > 0) {
    --passes;
  } else if (!pool_->headroom_.enter(candidate.counted,
                                     candidate.gate == Gate::kNone ? 0 : unpinned_capacity())) {
    return;
  }
  begin_hold(member, candidate.counted, now);
  board(member, flow.tenant, candidate.since, now);
  granting_ = &member;
  host_.grant(queue_.pop(flow, true), member);
  granting_ = nullptr;
}

Waiter* Lane::take_companion() {
  if (granting_ == nullptr) return nullptr;
  const auto& riders = granting_->riders_;
  const Tenant* aboard = riders.empty() ? nullptr : riders.back().tenant.get();
  while (Flow* flow = queue_.next(Kind::kBatchable, last_grant_, aboard)) {
    const bool needs_permit = flow->tenant.get() != aboard;
    if (needs_permit && !WaitQueue::secure_permit(*flow)) continue;
    board(*granting_, flow->tenant, flow->waiters.front()->since_, last_grant_);
    return &queue_.pop(*flow, needs_permit);
  }
  return nullptr;
}

// The member carries a place behind the gate with it, or this worker would take that again.
void Lane::send(const Candidate& candidate, Member& member, Time now) {
  if (!pool_->headroom_.enter(candidate.gate, unpinned_capacity())) return;
  member.gate_ = candidate.gate;
  set_standing(member, Standing::kMoving);
  ++pool_->posts_[candidate.worker].incoming;
  pool_->posts_[candidate.worker].last_sent = now;
  host_.send(member, candidate.worker);
}

void Lane::publish(const Candidates& all) {
  constexpr auto kHint = std::memory_order_relaxed;
  bool wanting = false;
  for (std::size_t gate = 0; gate < kGates; ++gate) {
    if (all[gate]) {
      wanting = true;
      show(post_.wants[gate].rank, all[gate].rank, kHint);
      show(post_.wants[gate].since, all[gate].since, kHint);
    }
    show(post_.wants[gate].count, all[gate].count);
  }
  if (std::exchange(wanting_, wanting) != wanting) pool_->wanting_lanes_ += wanting ? 1 : -1;
  show(post_.working, active_.size() + evictable_.size() - pinned_, kHint);
  show(post_.load, queue_.ready() + requests_, kHint);
  show(post_.oldest_evictable, evictable_.empty() ? kNever : evictable_.front()->idle_since_,
       kHint);
  show(post_.idle, idle_.size());
}

}  // namespace pgbraid::pool
