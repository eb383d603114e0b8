// Waits that end badly, and what else the passing of time brings.
#include "pgbraid/pool/lane.h"
#include "pgbraid/pool/service_permit.h"
#include "pgbraid/pool/tenant.h"

namespace pgbraid::pool {
namespace {

using namespace std::chrono_literals;

// A sweep visits every waiter, so sweeps are spaced by this much for each.
constexpr Duration kSweepSpacing = 2us;
// Tenants' rules change without a word to the lane.
constexpr Duration kLongestSweepGap = 1s;

constexpr Duration kPinPatience = 5s;
constexpr Duration kPinPoll = 100ms;
constexpr Duration kEvictionTime = 1s;  // For one eviction to take effect before the next.

// Time in flight is charged often while there are waiters, and ever less often once all is still.
constexpr Duration kBusyAccrual = 5ms;
constexpr Duration kCalmAccrual = 20ms;
constexpr Duration kStillAccrual = 1s;

}  // namespace

void Lane::refuse(Waiter& waiter, Refusal why) {
  if (waiter.tenant) ++waiter.tenant->refusals_;
  queue_.erase(waiter);
  host_.reject(waiter, why);
}

// The host may remove other waiters while it is told of one; remove() then blanks them.
template <typename Select, typename Act>
void Lane::sweep(Select select, Act act) {
  queue_.for_each([&](Waiter& waiter) {
    if (select(waiter)) swept_.push_back(&waiter);
  });
  for (Waiter* waiter : swept_) {
    if (waiter != nullptr) act(*waiter);
  }
  swept_.clear();
}

void Lane::refuse_ready(Time since_before, Refusal why) {
  sweep(
      [&](const Waiter& waiter) {
        return !waiter.dedicated && !waiter.flow_->held_back() && waiter.since_ <= since_before;
      },
      [&](Waiter& waiter) { refuse(waiter, why); });
}

Time Lane::timeout_of(const Waiter& waiter) const {
  Duration timeout = waiter.tenant ? waiter.tenant->wait_timeout_.load() : Duration{};
  if (timeout == Duration{}) timeout = limits_.wait_timeout;
  return timeout == Duration{} ? kNever : waiter.since_ + timeout;
}

Time Lane::next_event_of(const Waiter& waiter) const {
  const bool notify = !waiter.notified_ && limits_.wait_notify != Duration{};
  return std::min(
      {waiter.deadline, timeout_of(waiter), notify ? waiter.since_ + limits_.wait_notify : kNever});
}

void Lane::expire_waiters(Time now) {
  if (now < next_expiry_) return;
  next_expiry_ = kNever;
  queue_.return_paused_permits();
  sweep([&](const Waiter& waiter) { return next_event_of(waiter) <= now; },
        [&](Waiter& waiter) {
          if (waiter.deadline <= now) {
            refuse(waiter, Refusal::kDeadline);
          } else if (timeout_of(waiter) <= now) {
            refuse(waiter, Refusal::kWaitTimeout);
          } else {
            waiter.notified_ = true;
            host_.notify_waiting(waiter);
          }
        });
  Time next = kNever;
  queue_.for_each([&](const Waiter& waiter) { next = std::min(next, next_event_of(waiter)); });
  next_expiry_ = std::max(next, now + kSweepSpacing * queue_.size());
}

void Lane::refuse_hopeless(Time now) {
  while (Waiter* waiter = queue_.next_excess()) refuse(*waiter, Refusal::kQueueFull);
  if (queue_.ready() == 0 || pool_->paused() || pool_->established_ > 0) return;
  if (pool_->connects_.rejection_stands(now)) {
    refuse_ready(kNever, Refusal::kLoginFailed);
  } else if (ServicePermit::fill_a_cap(*pool_)) {
    refuse_ready(kNever, Refusal::kNoRoom);
  }
}

// Whether pins hold every member that the pool has or can get.
bool Lane::frozen() const {
  const int pinned = pool_->pinned_;
  if (pinned == 0 || pinned < pool_->slots_) return false;
  return pool_->claims_ > 0 || (limits_.size > 0 && pinned >= limits_.size + limits_.reserve);
}

void Lane::relieve_pins(bool wanting, Time now) {
  if (post_.evict && post_.evict.exchange(false) && !evictable_.empty()) {
    Member& member = *evictable_.front();
    set_standing(member, Standing::kPinned);
    ask_dispatch();
    host_.evict(member);
  }
  if (!wanting || !frozen()) {
    frozen_since_ = kNever;
    return;
  }
  frozen_since_ = std::min(frozen_since_, now);
  wake_at(now + kPinPoll);
  Time turn = pool_->next_eviction_;
  if (now < frozen_since_ + kPinPatience || now < turn) return;

  auto& posts = pool_->posts_;
  const auto oldest = std::min_element(posts.begin(), posts.end(), [](auto& a, auto& b) {
    return a.oldest_evictable.load() < b.oldest_evictable.load();
  });
  if (oldest->oldest_evictable.load() == kNever) {
    if (now < next_pin_refusal_) return;
    next_pin_refusal_ = now + kPinPoll;
    refuse_ready(now - kPinPatience, Refusal::kPins);
    ask_dispatch();
  } else if (pool_->next_eviction_.compare_exchange_strong(turn, now + kEvictionTime)) {
    oldest->evict = true;
    pool_->wake(static_cast<WorkerId>(oldest - posts.begin()));
  }
}

void Lane::accrue(Time now) {
  if (tenant_holds_ > 0) {
    if (now < accrued_at_ + (queue_.size() > 0 ? kBusyAccrual : kCalmAccrual)) return;
    for (const List<Member>* list : {&active_, &evictable_}) {
      for (Member* member = list->front(); member != nullptr; member = list->after(*member)) {
        charge(*member, now);
      }
    }
  }
  accrued_at_ = now;
}

void Lane::set_deadline(Time now) {
  if (queue_.size() > 0) {
    next_expiry_ = std::min(next_expiry_, now + kLongestSweepGap);
    wake_at(std::min(next_expiry_, queue_.next_release()));
  }
  if (!idle_.empty()) {
    wake_at(std::max(next_ageing_, now));
    await_shedding(now);
  }
  if (tenant_holds_ > 0) {
    wake_at(accrued_at_ + std::clamp(accrued_at_ - last_grant_, kCalmAccrual, kStillAccrual));
  }
}

}  // namespace pgbraid::pool
