// The calls by which a lane's host tells it what happened, and the states of its members.
#include "pgbraid/pool/lane.h"

#include <utility>

#include "budget.h"
#include "pgbraid/pool/tenant.h"

namespace pgbraid::pool {

Lane::Lane(std::shared_ptr<Pool> pool, WorkerId worker, LaneHost& host)
    : pool_(std::move(pool)),
      worker_(worker),
      host_(host),
      post_(pool_->posts_.at(worker)),
      queue_(*pool_, worker) {
  const std::lock_guard lock(pool_->mutex_);
  limits_ = pool_->limits_;
  limits_version_ = pool_->limits_version_;
  generation_seen_ = pool_->generation_;
  post_.host = &host;
  post_.woken = false;
}

Lane::~Lane() {
  {
    const std::lock_guard lock(pool_->mutex_);
    post_.host = nullptr;
  }
  withdraw_claim(false);
  withdraw_claim(true);
  read_mail();
  return_passes();
  publish({});
  post_.idle = 0;
  post_.load = 0;
  post_.oldest_evictable = kNever;
}

void Lane::ask_dispatch() {
  if (!std::exchange(dispatch_asked_, true)) host_.wants_dispatch();
}

const TenantRef& Lane::account_of(const Waiter& waiter, Time now) {
  static const TenantRef kNoTenant;
  if (waiter.internal || waiter.dedicated) return kNoTenant;
  if (waiter.tenant && !pool_->has_tenants_) pool_->has_tenants_ = true;
  const TenantRef& tenant = waiter.tenant || !pool_->has_tenants_ ? waiter.tenant : pool_->nobody_;
  if (tenant) pool_->typical_load_.observe(*tenant, now);
  pool_->headroom_.observe(waiter, tenant.get(), now);
  return tenant;
}

Member* Lane::try_acquire(Waiter& waiter, Time now) {
  if (idle_.empty() || queue_.size() > 0 || waiter.dedicated || pool_->wanting_lanes_ > 0 ||
      retirement_due(now)) {
    return nullptr;
  }
  Member& member = *pick_idle(now);
  if (needs_check(member, now)) return nullptr;

  const TenantRef& tenant = account_of(waiter, now);
  Gate counted = Gate::kNone;
  if (tenant || (waiter.long_running && !waiter.internal)) {
    if (tenant && tenant->rate_limited()) return nullptr;
    Headroom& headroom = pool_->headroom_;
    const int size = unpinned_capacity();
    const auto verdict = headroom.judge(waiter.long_running, tenant.get(), size, now, now);
    counted = verdict.counted;
    if (!headroom.enter(counted, verdict.guarded ? size : 0)) return nullptr;
    if (tenant && !tenant->take_permit()) {
      headroom.leave(counted);
      return nullptr;
    }
  }
  waiter.since_ = now;
  begin_hold(member, counted, now);
  board(member, tenant, now, now);
  ask_dispatch();
  return &member;
}

Member* Lane::take_idle(Time now) {
  if (idle_.empty() || retirement_due(now)) return nullptr;
  Member& member = *idle_.back();
  begin_hold(member, Gate::kNone, now);
  board(member, nullptr, now, now);
  ask_dispatch();
  return &member;
}

void Lane::enqueue(Waiter& waiter, Time now) {
  waiter.since_ = now;
  waiter.notified_ = false;
  push(waiter, false, now);
}

void Lane::requeue(Waiter& waiter, Time now) { push(waiter, true, now); }

void Lane::push(Waiter& waiter, bool returning, Time now) {
  queue_.push(waiter, account_of(waiter, now), returning);
  next_expiry_ = std::min(next_expiry_, next_event_of(waiter));
  ask_dispatch();
}

void Lane::remove(Waiter& waiter) {
  if (!waiter.queued()) return;
  queue_.erase(waiter);
  std::replace(swept_.begin(), swept_.end(), &waiter, static_cast<Waiter*>(nullptr));
  ask_dispatch();
}

int Lane::capacity() const {
  int capacity = limits_.size;
  for (const auto& cap : pool_->caps_) {
    const int limit = cap->limit();
    if (limit == 0) continue;
    const int most = cap->used() >= limit ? std::max(pool_->staying_.load(), 1) : limit;
    capacity = capacity == 0 ? most : std::min(capacity, most);
  }
  return capacity;
}

int Lane::unpinned_capacity() const {
  const int all = capacity();
  return all == 0 ? 0 : std::max(all - pool_->pinned_, 1);
}

int Lane::load() const {
  int load = queue_.ready() + requests_;
  for (const Post& post : pool_->posts_) {
    if (&post != &post_) load += post.load.load(std::memory_order_relaxed);
  }
  return load;
}

// Other workers' cache lines are read only if they can change the answer.
bool Lane::load_exceeds(int requests) const {
  return queue_.ready() + requests_ > requests || load() > requests;
}

bool Lane::busy() const {
  const int members = capacity();
  return members > 0 && load_exceeds(members);
}

bool Lane::has_idle() const {
  if (pool_->paused()) return false;
  if (idle_.size() > queue_.ready()) return true;
  const int members = capacity();
  return members == 0 || !load_exceeds(members - 1);
}

bool Lane::needs_check(const Member& member, Time now) const {
  return !member.fresh_ && now - member.idle_since_ >= limits_.check_delay;
}

Member* Lane::pick_idle(Time now) const {
  Member* oldest = idle_.front();
  if (oldest != nullptr && limits_.round_robin && !needs_check(*oldest, now)) return oldest;
  return idle_.back();
}

List<Member>* Lane::list_of(const Member& member) {
  switch (member.standing_) {
    case Standing::kIdle:
      return &idle_;
    case Standing::kActive:
      return &active_;
    case Standing::kPinned:
      return member.evictable_ ? &evictable_ : &active_;
    default:
      return nullptr;
  }
}

// Keeps the lists and counts in step with the standing.
void Lane::set_standing(Member& member, Standing standing, bool evictable) {
  const Standing was = member.standing_;
  const auto change = [&](Standing of) { return int{standing == of} - int{was == of}; };
  if (List<Member>* list = list_of(member)) list->erase(member);
  member.standing_ = standing;
  member.evictable_ = evictable;
  if (List<Member>* list = list_of(member)) list->push_back(member);
  opening_ += change(Standing::kOpening);
  checking_ += change(Standing::kChecking);
  if (const int pins = change(Standing::kPinned); pins != 0) {
    pinned_ += pins;
    pool_->pinned_ += pins;
  }
}

void Lane::make_idle(Member& member) {
  set_standing(member, Standing::kIdle);
  next_ageing_ = close_needed(member) ? kLongAgo : std::min(next_ageing_, ageing_time(member));
  ask_dispatch();
}

void Lane::begin_hold(Member& member, Gate counted, Time now) {
  set_standing(member, Standing::kActive);
  member.gate_ = counted;
  member.fresh_ = false;
  member.moved_ = false;
  member.held_since_ = now;
  member.charged_until_ = now;
  last_grant_ = now;
}

// The member takes over the tenant's permit, unless the last rider is of the same tenant.
void Lane::board(Member& member, const TenantRef& tenant, Time since, Time now) {
  ++member.requests_;
  ++requests_;
  if (!tenant) return;
  tenant->count_grant(now - since);
  if (member.riders_.empty()) ++tenant_holds_;
  if (member.riders_.empty() || member.riders_.back().tenant != tenant) {
    member.riders_.push_back(
        {tenant, 0, member.requests_ == 1 ? tenant->advance(now) : Duration{}});
  }
  ++member.riders_.back().requests;
}

void Lane::charge(Member& member, Time now) {
  if (member.riders_.empty() || now <= member.charged_until_) return;
  const Duration each = (now - member.charged_until_) / member.requests_;
  for (auto& rider : member.riders_)
    rider.tenant->charge(each * rider.requests, rider.advance, now);
  member.charged_until_ = now;
}

void Lane::leave_gate(Member& member) {
  pool_->headroom_.leave(std::exchange(member.gate_, Gate::kNone));
}

void Lane::end_hold(Member& member, Time now) {
  charge(member, now);
  for (const auto& rider : member.riders_) {
    rider.tenant->settle((now - member.held_since_) / member.requests_, rider.advance, now);
    rider.tenant->return_permit();
  }
  if (!member.riders_.empty()) --tenant_holds_;
  member.riders_.clear();
  requests_ -= std::exchange(member.requests_, 0);
  pool_->headroom_.note_finished(member.gate_, now);
  if (pool_->claims_ > 0) Budget::note_progress(*pool_, now);
  leave_gate(member);
  if (granting_ == &member) granting_ = nullptr;
}

void Lane::release(Member& member, Time now) {
  end_hold(member, now);
  member.fresh_ = member.standing_ == Standing::kChecking;
  member.idle_since_ = now;
  make_idle(member);
}

void Lane::opened(Member& member, Time now) {
  pool_->connected(member.generation_);
  member.opened_at_ = now;
  member.idle_since_ = now;
  member.fresh_ = true;
  make_idle(member);
}

void Lane::open_failed(Member& member, OpenFailure kind, std::string error, Time now) {
  pool_->connect_failed(member.generation_, member.connect_began_, kind, std::move(error), now);
  drop(member, now);
}

void Lane::lost(Member& member, Time now) {
  if (member.standing_ == Standing::kGone) return;
  if (member.standing_ == Standing::kOpening) {
    open_failed(member, OpenFailure::kUnreachable, pool_->login_error(), now);
    return;
  }
  end_hold(member, now);
  drop(member, now);
}

void Lane::drop(Member& member, Time now) {
  pool_->forget(member.generation_, member.standing_ != Standing::kOpening);
  set_standing(member, Standing::kGone);
  Budget::mark_closing(member.slot_, now);
  ask_dispatch();
}

void Lane::arrived(Member& member, Time /*now*/) {
  --post_.incoming;
  member.moved_ = true;
  if (member.gate_ != Gate::kNone) ++passes_[index(std::exchange(member.gate_, Gate::kNone))];
  make_idle(member);
}

bool Lane::close_needed(const Member& member) const {
  return member.generation_ != pool_->generation_;
}

void Lane::pin(Member& member, bool evictable, Time now) {
  const bool newly = member.standing_ != Standing::kPinned;
  set_standing(member, Standing::kPinned, evictable);
  member.idle_since_ = now;
  leave_gate(member);  // Gates divide only what is not pinned.
  if (newly && pool_->wanting_lanes_ > 0) pool_->wake_all();
  ask_dispatch();
}

void Lane::keep_warm(bool warm) {
  if (std::exchange(warm_, warm) != warm && limits_.min_size > 0) ask_dispatch();
}

LaneCounts Lane::counts(Time now) const {
  LaneCounts counts{.waiting = queue_.size(),
                    .checking = checking_,
                    .active = active_.size() + evictable_.size(),
                    .pinned = pinned_,
                    .opening = opening_};
  queue_.for_each([&](const Waiter& waiter) {
    counts.oldest_wait = std::max(counts.oldest_wait, now - waiter.since_);
  });
  for (const Member* member = idle_.front(); member != nullptr; member = idle_.after(*member)) {
    ++(needs_check(*member, now) ? counts.used : counts.idle);
  }
  return counts;
}

}  // namespace pgbraid::pool
