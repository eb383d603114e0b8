#pragma once

#include <optional>
#include <ranges>

#include "connection_set.h"

namespace pgbraid::pool {

// Decides which of a worker's idle connections is used next, and when each is checked or closed.
class IdleSet {
 public:
  using State = PooledConnection::State;

  IdleSet(WorkerContext& context, ConnectionSet& connections)
      : context_(context), connections_(connections) {}

  [[nodiscard]] bool empty() const { return idle_.empty(); }
  [[nodiscard]] int size() const { return static_cast<int>(idle_.size()); }
  [[nodiscard]] Time next_ageing() const { return next_ageing_; }
  void on_limits_changed() { next_ageing_ = kLongAgo; }

  void add(PooledConnection& connection, Time now) {
    const State was = connection.state_;
    PGBRAID_ASSERT(was != State::kIdle);
    if (was == State::kMoving) {
      connection.moved_ = true;
    } else {
      connection.fresh_ = was == State::kOpening || was == State::kChecking;
      connection.idle_since_ = now;
    }
    connections_.set_state(connection, State::kIdle);
    next_ageing_ =
        outdated(connection) ? kLongAgo : std::min(next_ageing_, ageing_time(connection));
    context_.ask_dispatch();
  }

  // Gives the one used last, so that the others can time out, unless server_round_robin is on.
  [[nodiscard]] PooledConnection& pick(Time now) {
    const bool oldest = context_.limits.round_robin && !needs_check(idle_.front(), now);
    return oldest ? idle_.front() : idle_.back();
  }

  // Gives the connection that the waiter has just had, if that is idle, and else `otherwise`. A
  // backend that stays with its client needs no work for a change of client.
  [[nodiscard]] PooledConnection& prefer_own(const Waiter& waiter, PooledConnection& otherwise,
                                             Time now) {
    if (context_.limits.round_robin) return otherwise;
    for (PooledConnection& connection : idle_ | std::views::reverse) {
      if (now - connection.idle_since_ > kAffinity || needs_check(connection, now)) break;
      if (connection.last_user_ == &waiter) return connection;
    }
    return otherwise;
  }

  [[nodiscard]] bool needs_check(const PooledConnection& connection, Time now) const {
    return !connection.fresh_ && now - connection.idle_since_ >= context_.limits.check_delay;
  }
  [[nodiscard]] static bool just_moved(const PooledConnection& connection) {
    return connection.moved_;
  }
  [[nodiscard]] bool outdated(const PooledConnection& connection) const {
    return connection.opening_.generation != shared_.generation;
  }

  // This is false only if no idle connection can have a reason to close.
  [[nodiscard]] bool closing_due(Time now) const {
    return now >= next_ageing_ || context_.pool.paused() ||
           generation_seen_ != shared_.generation ||
           context_.limits_version != shared_.limits_version || oversized() ||
           Budget::any_owed(context_.pool);
  }

  void close_due(Time now) {
    std::atomic<bool>& asked = context_.status.close_one_idle;
    if (asked && asked.exchange(false) && !empty())
      close(idle_.front(), CloseReason::kEvicted, now);
    if (!closing_due(now)) return;
    generation_seen_ = shared_.generation;
    next_ageing_ = kNever;
    for (auto next = idle_.begin(); next != idle_.end();) {
      PooledConnection& connection = *next++;
      if (const auto why = reason_to_close(connection, now)) {
        close(connection, *why, now);
        next = idle_.begin();  // The host may have changed the list.
      }
    }
  }

  // Call it after the idle connections were published, so that a new claim is never missed.
  void set_deadline(Time now) {
    if (empty()) return;
    context_.wake_at(std::max(next_ageing_, now));
    if (!Budget::any_owed(context_.pool)) return;
    for (const auto& connection : idle_) context_.wake_at(std::max(now, shed_time(connection)));
  }

 private:
  // However short the lifetime, a new connection lasts this long or until its first use.
  static constexpr Duration kFirstUse = std::chrono::seconds(1);

  // Slower clients share the connection used last, so that they keep no more open than they need.
  static constexpr Duration kAffinity = std::chrono::milliseconds(10);

  void close(PooledConnection& connection, CloseReason why, Time now) {
    connections_.drop(connection, now);
    context_.host.close(connection, why);
  }

  [[nodiscard]] bool oversized() const {
    const Limits& limits = context_.limits;
    return limits.size > 0 && shared_.staying > limits.size + limits.reserve;
  }
  [[nodiscard]] bool vacated(const PooledConnection& connection) const {
    return connection.opening_.began <= shared_.vacated_at.load();
  }
  [[nodiscard]] Time shed_time(const PooledConnection& connection) const {
    return Budget::shed_time(context_.pool, connection.opened_at_, connection.idle_since_);
  }

  [[nodiscard]] Time end_of_life(const PooledConnection& connection) const {
    const Duration lifetime = context_.limits.lifetime;
    if (lifetime == Duration{}) return kNever;
    return std::max({connection.opened_at_ + lifetime, shared_.next_retirement.load(),
                     connection.fresh_ ? connection.idle_since_ + kFirstUse : kLongAgo});
  }

  [[nodiscard]] Time ageing_time(const PooledConnection& connection) const {
    if (vacated(connection)) return kLongAgo;
    const Duration timeout = context_.limits.idle_timeout;
    return std::min(end_of_life(connection),
                    timeout == Duration{} ? kNever : connection.idle_since_ + timeout);
  }

  // If there is no reason yet, this notes when there may be one.
  [[nodiscard]] std::optional<CloseReason> reason_to_close(PooledConnection& connection, Time now) {
    const Limits& limits = context_.limits;
    if (context_.pool.paused()) return CloseReason::kPaused;
    if (outdated(connection)) return CloseReason::kOutdated;
    if (vacated(connection)) return CloseReason::kVacated;
    if (oversized()) return CloseReason::kSurplus;
    if (now >= end_of_life(connection)) {
      // Connections that were opened together are closed one at a time.
      const int size = limits.size > 0 ? limits.size : std::max(shared_.staying.load(), 1);
      shared_.next_retirement = now + limits.lifetime / size;
      return CloseReason::kLifetime;
    }
    Time next = ageing_time(connection);
    if (next <= now && now < end_of_life(connection)) {
      if (shared_.staying > context_.minimum()) return CloseReason::kIdleTimeout;
      next = std::min(end_of_life(connection), now + limits.idle_timeout);
    }
    next_ageing_ = std::min(next_ageing_, next);
    const bool shed = shed_time(connection) <= now &&
                      Budget::try_shed(connection.opening_.slot, connection.opened_at_,
                                       connection.idle_since_, now);
    return shed ? std::optional(CloseReason::kEvicted) : std::nullopt;
  }

  WorkerContext& context_;
  PoolState& shared_ = context_.shared;
  ConnectionSet& connections_;
  ConnectionSet::Connections& idle_ = connections_.idle();
  Time next_ageing_ = kNever;  // No idle connection reaches a lifetime or timeout before this.
  std::uint64_t generation_seen_ = shared_.generation;
};

}  // namespace pgbraid::pool
