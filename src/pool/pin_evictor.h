#pragma once

#include "connection_set.h"
#include "wait_limits.h"

namespace pgbraid::pool {

// Acts when pinned clients have held every connection of a pool for a while, and others wait. It
// disconnects the longest idle client that may be evicted, on whichever worker that is. If there is
// none, it refuses the waiters.
class PinEvictor {
 public:
  PinEvictor(WorkerContext& context, ConnectionSet& connections, WaitLimits& wait_limits)
      : context_(context), connections_(connections), wait_limits_(wait_limits) {}

  void run(bool anyone_waits, Time now) {
    evict_if_asked();
    blocked_since_ = anyone_waits && all_pinned() ? std::min(blocked_since_, now) : kNever;
    if (blocked_since_ == kNever) return;
    context_.wake_at(now + kPollPeriod);
    PoolState& shared = context_.shared;
    Time turn = shared.next_eviction;
    if (now < blocked_since_ + kPatience || now < turn) return;

    const auto oldest = std::ranges::min_element(
        shared.workers, {}, [](const WorkerStatus& each) { return each.oldest_evictable.load(); });
    if (oldest->oldest_evictable.load() == kNever) {
      if (now < next_refusal_) return;
      next_refusal_ = now + kPollPeriod;
      wait_limits_.refuse_ready(now - kPatience, Refusal::kPins);
      context_.ask_dispatch();
    } else if (shared.next_eviction.compare_exchange_strong(turn, now + kEvictionTime)) {
      oldest->evict = true;
      context_.pool.wake(static_cast<WorkerId>(oldest - shared.workers.begin()));
    }
  }

 private:
  static constexpr Duration kPatience = std::chrono::seconds(5);
  static constexpr Duration kPollPeriod = std::chrono::milliseconds(100);
  // One eviction has this long to take effect before the next.
  static constexpr Duration kEvictionTime = std::chrono::seconds(1);

  void evict_if_asked() {
    std::atomic<bool>& asked = context_.status.evict;
    if (!asked || !asked.exchange(false) || connections_.evictable().empty()) return;
    PooledConnection& connection = connections_.evictable().front();
    connections_.set_state(connection, PooledConnection::State::kPinned);
    context_.ask_dispatch();
    context_.host.evict(connection);
  }

  // Whether pins hold every connection that the pool has or can get.
  [[nodiscard]] bool all_pinned() const {
    const Limits& limits = context_.limits;
    const int pinned = context_.shared.pinned;
    if (pinned == 0 || pinned < context_.shared.slots) return false;
    return context_.shared.claims > 0 ||
           (limits.size > 0 && pinned >= limits.size + limits.reserve);
  }

  WorkerContext& context_;
  ConnectionSet& connections_;
  WaitLimits& wait_limits_;
  Time blocked_since_ = kNever;
  Time next_refusal_ = kLongAgo;
};

}  // namespace pgbraid::pool
