#pragma once

#include <limits>

#include "connection_set.h"
#include "wait_queue.h"

namespace pgbraid::pool {

// Decides when a worker opens connections: for waiters, for min_size, and beside the pool. At a cap
// that is full it places a claim, whose slot comes later through the worker's inbox.
class Supply {
 public:
  Supply(WorkerContext& context, ConnectionSet& connections, WaitQueue& queue)
      : context_(context), connections_(connections), queue_(queue) {}

  // Whether it has anything to do even while no request waits.
  [[nodiscard]] bool has_work() const {
    return pooled_.placed || dedicated_.placed || shared_.staying < limits_.min_size;
  }

  void keep_warm(bool warm) {
    if (std::exchange(warm_, warm) != warm && limits_.min_size > 0) context_.ask_dispatch();
  }

  void receive(Inbox& inbox) {
    if (inbox.pooled_slot) pooled_ = {false, std::move(inbox.pooled_slot)};
    if (inbox.dedicated_slot) dedicated_ = {false, std::move(inbox.dedicated_slot)};
  }

  void withdraw_claims() {
    withdraw(pooled_);
    withdraw(dedicated_);
  }

  // Opens the connection that a claim has brought a slot for.
  void use_claimed_slot(Time now) {
    if (pooled_.slot) open(std::exchange(pooled_.slot, {}), now);
  }

  // Opens up to `missing` connections, for waiters of whom the first has waited since `since`.
  void open_for_waiters(int missing, Time since, Time now) {
    const int allowed = size_allowed(since, now);
    const bool may_claim = shared_.staying == 0 || now >= since + kClaimDelay;
    for (; missing > 0 && !pooled_.placed && may_connect(allowed, {}, now); --missing) {
      if (!may_claim && Budget::any_full(pool_)) return context_.wake_at(since + kClaimDelay);
      auto answer = Budget::acquire(pool_, {allowed, false, may_claim, context_.worker, now});
      pooled_.placed = answer.claimed;
      if (answer.slot) open(std::move(answer.slot), now);
      if (!answer.claimed && !may_claim) context_.wake_at(since + kClaimDelay);
    }
  }

  // This is for when nobody waits. A server that is away is then tried only every login_retry.
  void keep_minimum(Time now) {
    withdraw(pooled_);
    pooled_.slot.reset();
    if (!warm_) return;
    if (const Time until = shared_.vacated_at.load() + kVacancy; now < until)
      return context_.wake_at(until);
    const int minimum = context_.minimum();
    while (
        may_connect(minimum, pool_.connects().rejected() ? Duration{} : limits_.login_retry, now)) {
      Slot slot = Budget::any_full(pool_) ? Slot{} : Budget::acquire(pool_, {minimum}).slot;
      if (!slot) return context_.wake_at(now + kWarmRetry);
      open(std::move(slot), now);
    }
  }

  void serve_dedicated(Time now) {
    Slot slot = std::move(dedicated_.slot);
    while (queue_.first_dedicated() != nullptr && !pool_.paused()) {
      if (!slot && !dedicated_.placed) {
        auto answer = Budget::acquire(pool_, {0, true, true, context_.worker, now});
        dedicated_.placed = answer.claimed;
        slot = std::move(answer.slot);
      }
      if (!slot) return;
      Waiter& waiter = *queue_.first_dedicated();
      queue_.erase(waiter);
      context_.host.grant_slot(waiter, std::exchange(slot, {}));
    }
    withdraw(dedicated_);
  }

 private:
  struct Claim {
    bool placed = false;  // It is in line at a cap.
    Slot slot;            // This is what it brought, and is kept only until the dispatch ends.
  };

  // A pool that has connections joins the line at a cap only once they fail to keep up.
  static constexpr Duration kClaimDelay = std::chrono::milliseconds(2);
  static constexpr Duration kWarmRetry = std::chrono::seconds(1);
  // PostgreSQL waits this long for a database that it is to drop or copy to fall out of use.
  static constexpr Duration kVacancy = std::chrono::seconds(5);

  void withdraw(Claim& claim) {
    if (claim.placed && Budget::withdraw(pool_, context_.worker, &claim == &dedicated_))
      claim.placed = false;
  }

  // The reserve opens after its timeout, or at once if pins hold the whole pool.
  [[nodiscard]] int size_allowed(Time since, Time now) {
    if (limits_.size == 0) return std::numeric_limits<int>::max();
    const int with_reserve = limits_.size + limits_.reserve;
    if (limits_.reserve == 0 || shared_.pinned >= limits_.size) return with_reserve;
    if (limits_.reserve_timeout == Duration{}) return limits_.size;
    if (now >= since + limits_.reserve_timeout) return with_reserve;
    context_.wake_at(since + limits_.reserve_timeout);
    return limits_.size;
  }

  // Whatever makes this true later wakes the worker: a freed slot, a finished connect or a
  // deadline.
  [[nodiscard]] bool may_connect(int allowed, Duration extra_backoff, Time now) {
    if (shared_.slots + shared_.claims >= allowed || pool_.paused()) return false;
    const Time retry_at = pool_.connects().retry_at() + extra_backoff;
    if (now < retry_at) context_.wake_at(retry_at);
    return now >= retry_at && pool_.has_room_to_connect();
  }

  void open(Slot slot, Time now) {
    const auto generation = pool_.begin_connect(now);
    if (!generation) return;
    const bool reserve = limits_.size > 0 && limits_.reserve > 0 && shared_.slots > limits_.size;
    connections_.open({std::move(slot), *generation, reserve, now});
  }

  WorkerContext& context_;
  Pool& pool_ = context_.pool;
  PoolState& shared_ = context_.shared;
  const Limits& limits_ = context_.limits;
  ConnectionSet& connections_;
  WaitQueue& queue_;
  Claim pooled_;
  Claim dedicated_;
  bool warm_ = false;
};

}  // namespace pgbraid::pool
