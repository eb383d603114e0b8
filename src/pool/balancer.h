#pragma once

#include "scheduler.h"

namespace pgbraid::pool {

// Balances a pool between workers. It publishes what this worker wants and has, and sends idle
// connections to workers whose waiters should go first.
class Balancer {
 public:
  Balancer(WorkerContext& context, ConnectionSet& connections, const Scheduler& scheduler)
      : context_(context), connections_(connections), scheduler_(scheduler) {}

  // Whether this worker last published a waiter.
  [[nodiscard]] bool wanting() const { return wanting_; }

  // The waiter of another worker that should get a connection ahead of `here`, if there is one.
  [[nodiscard]] Candidate best_elsewhere(const Candidate& here, Time now) const {
    Candidate best;
    if (shared_.wanting_workers == int{wanting_} || context_.pool.paused()) return best;
    for (WorkerId worker = 0; worker < shared_.workers.size(); ++worker) {
      if (worker == context_.worker) continue;
      const WorkerStatus& other = shared_.workers[worker];
      for (const Gate gate : {Gate::kNone, Gate::kLoud, Gate::kLong}) {
        const WorkerStatus::Want& want = other.wants[index(gate)];
        const int count = want.count;
        if (count == 0 || count <= other.incoming) continue;
        const Candidate there = {
            .rank = want.rank, .since = want.since, .gate = gate, .worker = worker};
        if (there.before(best) && scheduler_.is_open(gate) && (!here || outranks(there, here, now)))
          best = there;
      }
    }
    return best;
  }

  // The connection takes a place behind the gate with it, or this worker would fill that again.
  void send(const Candidate& candidate, PooledConnection& connection, Time now) {
    if (!shared_.headroom.enter(candidate.gate, context_.unpinned_capacity())) return;
    Leases::exchange_gate(connection, candidate.gate);
    connections_.set_state(connection, PooledConnection::State::kMoving);
    ++shared_.workers[candidate.worker].incoming;
    shared_.workers[candidate.worker].last_sent = now;
    context_.host.send(connection, candidate.worker);
  }

  // Wakes the workers that have idle connections, until those cover `wanted`. Returns how many
  // connections they have.
  [[nodiscard]] int borrow(int wanted, Time now) {
    int found = 0;
    for (WorkerId worker = 0; worker < shared_.workers.size() && found < wanted; ++worker) {
      const int idle = shared_.workers[worker].idle;
      if (worker == context_.worker || idle == 0) continue;
      context_.pool.wake(worker);
      context_.wake_at(now + kBorrowRetry);
      found += idle;
    }
    return found;
  }

  void publish(const Candidates& all, int load) {
    WorkerStatus& status = context_.status;
    bool wanting = false;
    for (std::size_t gate = 0; gate < kGates; ++gate) {
      if (all[gate]) {
        wanting = true;
        show(status.wants[gate].rank, all[gate].rank, kHint);
        show(status.wants[gate].since, all[gate].since, kHint);
      }
      show(status.wants[gate].count, all[gate].count);
    }
    if (std::exchange(wanting_, wanting) != wanting) shared_.wanting_workers += wanting ? 1 : -1;
    publish_connections(load);
  }

  // This is enough while the worker has no waiter, and has published none.
  void publish_connections(int load) {
    WorkerStatus& status = context_.status;
    const auto& evictable = connections_.evictable();
    show(status.working, connections_.in_use() - connections_.pinned(), kHint);
    show(status.load, load, kHint);
    show(status.oldest_evictable, evictable.empty() ? kNever : evictable.front().idle_since(),
         kHint);
    show(status.idle, static_cast<int>(connections_.idle().size()));
  }

 private:
  static constexpr auto kHint = std::memory_order_relaxed;
  // Ranks this close together stand for loads within a tenth of each other.
  static constexpr Duration kSameLoad = Tenant::kDecayTime / 10;
  // A connection leaves a worker that needs it only for a wait that is longer by half, and by a
  // margin within these bounds.
  static constexpr Duration kLeastLead = std::chrono::milliseconds(1);
  static constexpr Duration kMostLead = std::chrono::milliseconds(20);
  // Another worker's idle connection may be gone by the time that worker wakes.
  static constexpr Duration kBorrowRetry = std::chrono::milliseconds(2);

  // Writing only on a change keeps the cache line shared.
  template <typename T>
  static void show(std::atomic<T>& field, T value,
                   std::memory_order order = std::memory_order_seq_cst) {
    if (field.load(std::memory_order_relaxed) != value) field.store(value, order);
  }

  [[nodiscard]] bool outranks(const Candidate& there, const Candidate& here, Time now) const {
    const WorkerStatus& other = shared_.workers[there.worker];
    if (other.incoming > 0) return false;
    const bool by_load =
        std::max(here.rank, there.rank) > now || here.rank < here.since || there.rank < there.since;
    if (by_load && std::chrono::abs(here.rank - there.rank) > kSameLoad)
      return there.rank < here.rank;
    const Duration lead = here.since - there.since;
    if (other.working.load(std::memory_order_relaxed) == 0) return lead > Duration{};
    // A connection takes time to shorten the wait, and sending more meanwhile would overshoot.
    if (other.last_sent.load() > now - (now - there.since) / 4) return false;
    return lead > kLeastLead + std::min((now - here.since) / 2, kMostLead);
  }

  WorkerContext& context_;
  PoolState& shared_ = context_.shared;
  ConnectionSet& connections_;
  const Scheduler& scheduler_;
  bool wanting_ = false;
};

}  // namespace pgbraid::pool
