// When members are opened and closed.
#include <limits>
#include <utility>

#include "budget.h"
#include "pgbraid/pool/lane.h"

namespace pgbraid::pool {
namespace {

using namespace std::chrono_literals;

// Another worker's idle member may be gone by the time that worker wakes.
constexpr Duration kBorrowRetry = 2ms;
// A pool that has members joins the line at a cap only once they fail to keep up.
constexpr Duration kClaimDelay = 2ms;
constexpr Duration kWarmRetry = 1s;
// PostgreSQL waits this long for a database that it is to drop or copy to fall out of use.
constexpr Duration kVacancy = 5s;
// However short the lifetime, a new member lasts this long or until its first use.
constexpr Duration kFirstUse = 1s;

}  // namespace

Time Lane::end_of_life(const Member& member) const {
  if (limits_.lifetime == Duration{}) return kNever;
  return std::max({member.opened_at_ + limits_.lifetime, pool_->next_retirement_.load(),
                   member.fresh_ ? member.idle_since_ + kFirstUse : kLongAgo});
}

Time Lane::ageing_time(const Member& member) const {
  if (member.connect_began_ <= pool_->vacated_at_.load()) return kLongAgo;
  if (limits_.idle_timeout == Duration{}) return end_of_life(member);
  return std::min(end_of_life(member), member.idle_since_ + limits_.idle_timeout);
}

bool Lane::oversized() const {
  return limits_.size > 0 && pool_->staying_ > limits_.size + limits_.reserve;
}

int Lane::minimum() const {
  return limits_.size > 0 ? std::min(limits_.min_size, limits_.size) : limits_.min_size;
}

// False only if no idle member can have a reason to close.
bool Lane::retirement_due(Time now) const {
  return now >= next_ageing_ || pool_->paused() || generation_seen_ != pool_->generation_ ||
         limits_version_ != pool_->limits_version_ || oversized() || Budget::any_owed(*pool_);
}

void Lane::retire_idle(Time now) {
  if (post_.close_one_idle && post_.close_one_idle.exchange(false) && !idle_.empty()) {
    Member& oldest = *idle_.front();
    drop(oldest, now);
    host_.close(oldest, CloseReason::kEvicted);
  }
  if (!retirement_due(now)) return;
  generation_seen_ = pool_->generation_;
  next_ageing_ = kNever;
  Member* member = idle_.front();
  while (member != nullptr) {
    if (const auto why = reason_to_close(*member, now)) {
      drop(*member, now);
      host_.close(*member, *why);
      member = idle_.front();  // The host may have changed the list.
    } else {
      member = idle_.after(*member);
    }
  }
}

// If there is none yet, notes when there may be.
std::optional<CloseReason> Lane::reason_to_close(Member& member, Time now) {
  if (pool_->paused()) return CloseReason::kPaused;
  if (close_needed(member)) return CloseReason::kOutdated;
  if (member.connect_began_ <= pool_->vacated_at_.load()) return CloseReason::kVacated;
  if (oversized()) return CloseReason::kSurplus;
  if (now >= end_of_life(member)) {
    const int size = limits_.size > 0 ? limits_.size : std::max(pool_->staying_.load(), 1);
    pool_->next_retirement_ = now + limits_.lifetime / size;
    return CloseReason::kLifetime;
  }
  Time next = ageing_time(member);
  if (next <= now && now < end_of_life(member)) {
    if (pool_->staying_ > minimum()) return CloseReason::kIdleTimeout;
    next = std::min(end_of_life(member), now + limits_.idle_timeout);
  }
  next_ageing_ = std::min(next_ageing_, next);
  if (Budget::shed_time(*pool_, member.opened_at_, member.idle_since_) <= now &&
      Budget::try_shed(member.slot_, member.opened_at_, member.idle_since_, now)) {
    return CloseReason::kEvicted;
  }
  return std::nullopt;
}

// Reads the caps after the idle members were published, so that a new claim is never missed.
void Lane::await_shedding(Time now) {
  if (!Budget::any_owed(*pool_)) return;
  for (const Member* member = idle_.front(); member != nullptr; member = idle_.after(*member)) {
    wake_at(std::max(now, Budget::shed_time(*pool_, member->opened_at_, member->idle_since_)));
  }
}

void Lane::supply(const Candidate& first, Time now) {
  Slot won = std::move(won_[0]);
  if (!first) {
    withdraw_claim(false);
    won.reset();
    keep_minimum(now);
    return;
  }
  if (won) open(std::move(won), now);

  int missing = first.count - opening_ - checking_ - post_.incoming;
  for (WorkerId worker = 0; worker < pool_->posts_.size(); ++worker) {
    const int idle = pool_->posts_[worker].idle;
    if (worker == worker_ || idle == 0 || missing + opening_ + checking_ <= 0) continue;
    pool_->wake(worker);
    wake_at(now + kBorrowRetry);
    missing -= idle;
  }

  const int allowed = size_allowed(first, now);
  const bool may_claim = pool_->staying_ == 0 || now >= first.since + kClaimDelay;
  for (; missing > 0 && !claiming_[0] && may_connect(allowed, {}, now); --missing) {
    if (!may_claim && Budget::any_full(*pool_)) {
      wake_at(first.since + kClaimDelay);
      break;
    }
    auto answer = Budget::acquire(*pool_, {allowed, false, may_claim, worker_, now});
    claiming_[0] = answer.claimed;
    if (answer.slot) open(std::move(answer.slot), now);
    if (!answer.claimed && !may_claim) wake_at(first.since + kClaimDelay);
  }
}

int Lane::size_allowed(const Candidate& first, Time now) {
  if (limits_.size == 0) return std::numeric_limits<int>::max();
  if (limits_.reserve == 0 || pool_->pinned_ >= limits_.size) return limits_.size + limits_.reserve;
  if (limits_.reserve_timeout == Duration{}) return limits_.size;
  const Time opens = first.since + limits_.reserve_timeout;
  if (now >= opens) return limits_.size + limits_.reserve;
  wake_at(opens);
  return limits_.size;
}

// Whatever makes this true later wakes the lane: a freed slot, a finished connect, the deadline.
bool Lane::may_connect(int allowed, Duration extra_backoff, Time now) {
  if (pool_->slots_ + pool_->claims_ >= allowed || pool_->paused()) return false;
  const Time retry_at = pool_->connects_.retry_at() + extra_backoff;
  if (now < retry_at) wake_at(retry_at);
  return now >= retry_at && pool_->has_room_to_connect();
}

void Lane::open(Slot slot, Time now) {
  const auto generation = pool_->begin_connect(now);
  if (!generation) return;
  ++opening_;
  const bool reserve = limits_.size > 0 && limits_.reserve > 0 && pool_->slots_ > limits_.size;
  host_.open({std::move(slot), *generation, reserve, now});
}

// With nobody waiting, a server that is away is tried only every login_retry.
void Lane::keep_minimum(Time now) {
  if (!warm_) return;
  if (const Time until = pool_->vacated_at_.load() + kVacancy; now < until) return wake_at(until);
  while (
      may_connect(minimum(), pool_->connects_.rejected() ? Duration{} : limits_.login_retry, now)) {
    Slot slot;
    if (!Budget::any_full(*pool_)) slot = Budget::acquire(*pool_, {minimum()}).slot;
    if (!slot) {
      wake_at(now + kWarmRetry);
      return;
    }
    open(std::move(slot), now);
  }
}

void Lane::supply_dedicated(Time now) {
  Slot slot = std::move(won_[1]);
  while (queue_.first_dedicated() != nullptr && !pool_->paused()) {
    if (!slot && !claiming_[1]) {
      auto answer = Budget::acquire(*pool_, {0, true, true, worker_, now});
      claiming_[1] = answer.claimed;
      slot = std::move(answer.slot);
    }
    if (!slot) return;
    Waiter& waiter = *queue_.first_dedicated();
    queue_.erase(waiter);
    host_.grant_slot(waiter, std::exchange(slot, {}));
  }
  withdraw_claim(true);
}

void Lane::withdraw_claim(bool dedicated) {
  bool& claiming = claiming_[dedicated ? 1 : 0];
  if (claiming && Budget::withdraw(*pool_, worker_, dedicated)) claiming = false;
}

}  // namespace pgbraid::pool
