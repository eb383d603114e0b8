#pragma once

#include "pgbraid/pool/service_permit.h"
#include "pgbraid/pool/tenant.h"
#include "wait_queue.h"
#include "worker_context.h"

namespace pgbraid::pool {

// Ends the waits that get no connection: those that time out, and those that cannot be served.
class WaitLimits {
 public:
  WaitLimits(WorkerContext& context, WaitQueue& queue) : context_(context), queue_(queue) {}

  void on_limits_changed() { next_expiry_ = kLongAgo; }
  void on_queued(const Waiter& waiter) {
    next_expiry_ = std::min(next_expiry_, next_event(waiter));
  }
  // The host may remove any waiter while it is being told of another.
  void on_removed(Waiter& waiter) { std::ranges::replace(selected_, &waiter, nullptr); }

  void expire(Time now) {
    if (now < next_expiry_) return;
    next_expiry_ = kNever;
    queue_.return_paused_permits();
    sweep([&](const Waiter& waiter) { return next_event(waiter) <= now; },
          [&](Waiter& waiter) {
            if (waiter.deadline <= now) return refuse(waiter, Refusal::kDeadline);
            if (timeout_of(waiter) <= now) return refuse(waiter, Refusal::kWaitTimeout);
            waiter.notified_ = true;
            context_.host.notify_waiting(waiter);
          });
    Time next = kNever;
    queue_.for_each([&](const Waiter& waiter) { next = std::min(next, next_event(waiter)); });
    next_expiry_ = std::max(next, now + kSweepSpacing * queue_.size());
  }

  void refuse_hopeless(Time now) {
    while (Waiter* waiter = queue_.next_excess()) refuse(*waiter, Refusal::kQueueFull);
    const Pool& pool = context_.pool;
    if (queue_.ready() == 0 || pool.paused() || pool.established() > 0) return;
    if (pool.connects().rejection_stands(now)) return refuse_ready(kNever, Refusal::kLoginFailed);
    if (ServicePermit::fill_a_cap(pool)) refuse_ready(kNever, Refusal::kNoRoom);
  }

  // Refuses those that came no later than `latest`, and lack only a connection.
  void refuse_ready(Time latest, Refusal why) {
    sweep(
        [&](const Waiter& waiter) {
          return !waiter.dedicated && !waiter.flow_->held_back() && waiter.since_ <= latest;
        },
        [&](Waiter& waiter) { refuse(waiter, why); });
  }

  void set_deadline(Time now) {
    if (queue_.size() == 0) return;
    next_expiry_ = std::min(next_expiry_, now + kLongestSweepGap);
    context_.wake_at(std::min(next_expiry_, queue_.next_release()));
  }

 private:
  // A sweep visits every waiter, so sweeps are spaced by this much for each.
  static constexpr Duration kSweepSpacing = std::chrono::microseconds(2);
  // A tenant's timeout may change, and nothing tells the worker.
  static constexpr Duration kLongestSweepGap = std::chrono::seconds(1);

  void refuse(Waiter& waiter, Refusal why) {
    if (waiter.tenant) waiter.tenant->count_refusal();
    queue_.erase(waiter);
    context_.host.reject(waiter, why);
  }

  template <typename Select, typename Act>
  void sweep(Select select, Act act) {
    queue_.for_each([&](Waiter& waiter) {
      if (select(waiter)) selected_.push_back(&waiter);
    });
    for (Waiter* waiter : selected_) {
      if (waiter != nullptr) act(*waiter);
    }
    selected_.clear();
  }

  [[nodiscard]] Time timeout_of(const Waiter& waiter) const {
    Duration timeout = waiter.tenant ? waiter.tenant->wait_timeout() : Duration{};
    if (timeout == Duration{}) timeout = context_.limits.wait_timeout;
    return timeout == Duration{} ? kNever : waiter.since_ + timeout;
  }

  [[nodiscard]] Time next_event(const Waiter& waiter) const {
    const Duration delay = context_.limits.wait_notify;
    const Time notice = waiter.notified_ || delay == Duration{} ? kNever : waiter.since_ + delay;
    return std::min({waiter.deadline, timeout_of(waiter), notice});
  }

  WorkerContext& context_;
  WaitQueue& queue_;
  std::vector<Waiter*> selected_;  // The sweep under way has yet to act on these.
  Time next_expiry_ = kNever;      // No waiter times out or is notified before this.
};

}  // namespace pgbraid::pool
