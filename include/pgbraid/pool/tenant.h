#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "pgbraid/pool/pause_state.h"
#include "pgbraid/pool/worker_status.h"

namespace pgbraid::pool {

struct TenantFigures {
  // Bucket 0 counts waits under 32 µs; each later one ends at twice the one before.
  static constexpr std::size_t kBuckets = 24;

  std::string name;
  bool paused = false;
  int active = 0;
  int waiting = 0;
  std::uint64_t transactions = 0;
  std::uint64_t refusals = 0;
  Duration backend_time{};
  Duration wait_time{};
  std::array<std::uint64_t, kBuckets> waits{};
};

// One tenant or group of one database, shared by all its pools and workers. Safe on any thread.
//
// Fairness rests on its load: the backends it has lately held, over its weight, decaying with
// time. The load is stored as the expiry, the time at which it will have decayed to nothing worth
// counting. Expiries do not change as time passes, and compare with each other and with arrival
// times on any worker: a waiter queues as if it had arrived at its tenant's expiry.
class Tenant : public std::enable_shared_from_this<Tenant> {
 public:
  // A load falls to 1/e in this time.
  static constexpr Duration kMemory = std::chrono::milliseconds(500);

  explicit Tenant(std::string name) : name_(std::move(name)) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] TenantFigures figures() const;
  // This is how many connections it holds.
  [[nodiscard]] int active() const { return active_; }
  [[nodiscard]] int guests() const { return guests_; }
  // Whether it holds none and has no TenantVisit, so that it may be moved to another shard.
  [[nodiscard]] bool at_rest() const { return active_ == 0 && guests_ == 0; }
  [[nodiscard]] bool paused() const { return pause_.paused(); }
  void set_paused(bool paused, Time now = Clock::now());
  void hold_pinned(bool hold) { pause_.hold_pinned(hold); }
  void set_rule(const TenantRule& rule);
  [[nodiscard]] bool rate_limited() const { return spacing_.load() != Duration{}; }
  // A grant counts as one transaction. This is for each further one on the same connection.
  void count_transaction() { further_.fetch_add(1, std::memory_order_relaxed); }
  [[nodiscard]] Time expiry() const { return expiry_.load(std::memory_order_relaxed); }
  [[nodiscard]] double weight() const { return weight_; }
  // Its load, and what one of its usual transactions adds, as multiples of the least that counts.
  [[nodiscard]] double load(Time now) const { return load_at(expiry(), now); }
  [[nodiscard]] double usual_step() const { return step_of(usual_hold_); }
  // What its last one added. Unlike the usual step, this does not start from zero.
  [[nodiscard]] double last_step() const { return step_of(last_hold_); }
  // How far ahead the expiry of such a load lies; zero if it is too small to count.
  [[nodiscard]] static Duration lead_of(double load);

  // The rest is for this module alone.
  [[nodiscard]] const PauseState& pause_state() const { return pause_; }
  [[nodiscard]] Duration wait_timeout() const { return wait_timeout_; }
  void count_refusal() { ++refusals_; }

  // Charges what a hold is likely to take, and returns that. Otherwise a tenant with slow queries
  // would stay first in line, taking connection after connection, until their time began to count.
  [[nodiscard]] Duration advance(Time now);
  // The load grows only by what `advance`, which is drawn down, does not cover.
  void charge(Duration held, Duration& advance, Time now);
  void settle(Duration held_in_all, Duration advance_left, Time now);
  void raise_expiry(Time expiry);
  // Only a transaction's `first` grant counts as a transaction, and in the histogram of waits.
  void count_grant(Duration waited, bool first);

  // Books the next transaction under max_rate and says when it may start.
  [[nodiscard]] Time book(Time now);

  // A permit is the right to one of the tenant's max_connections. One that is given back goes to
  // the dispatcher that has waited longest for one.
  [[nodiscard]] bool has_permit() const;
  [[nodiscard]] bool take_permit();
  void return_permit();
  // Asks for a TenantWakeup. Returns false if there is no longer a reason to wait.
  [[nodiscard]] bool park(Pool& pool, WorkerId worker, Kind kind);

 private:
  friend class TenantVisit;
  friend class TypicalLoad;
  friend class WaitQueue;

  struct Parked {
    std::weak_ptr<Pool> pool;
    WorkerId worker;
    Kind kind;
  };

  [[nodiscard]] static double load_at(Time expiry, Time now);
  [[nodiscard]] double step_of(Duration held) const;
  void add_load(Duration held, Time now);  // A negative time gives load back.
  [[nodiscard]] bool claim_permit();
  bool wake_next(bool permit);
  void wake_all();

  const std::string name_;
  std::atomic<Time> expiry_{kLongAgo};
  std::atomic<Duration> usual_hold_{};
  std::atomic<Duration> last_hold_{};
  std::atomic<Time> sampled_at_{kLongAgo};  // TypicalLoad last counted it then.
  std::atomic<int> active_ = 0;
  std::atomic<int> guests_ = 0;
  std::atomic<int> waiting_ = 0;
  PauseState pause_;
  std::atomic<bool> any_parked_ = false;

  std::atomic<int> max_connections_ = 0;
  std::atomic<int> max_queue_ = 0;
  std::atomic<double> weight_ = 1;
  std::atomic<Duration> spacing_{};  // max_rate puts this much time between transactions.
  std::atomic<Duration> wait_timeout_{};
  std::atomic<Time> booked_until_{kLongAgo};

  std::atomic<std::uint64_t> further_ = 0;
  std::atomic<std::uint64_t> refusals_ = 0;
  std::atomic<Duration::rep> backend_time_ = 0;
  std::atomic<Duration::rep> wait_time_ = 0;
  std::array<std::atomic<std::uint64_t>, TenantFigures::kBuckets> waits_{};

  std::mutex mutex_;  // Guards parked_; taken only while the tenant is paused or at its limit.
  std::vector<Parked> parked_;
};

// Counts a transaction that has switched to this tenant on a connection granted to another. Make it
// first and check for a pause second: any later PAUSE TENANT then waits until it is destroyed.
class TenantVisit {
 public:
  explicit TenantVisit(TenantRef tenant) : tenant_(std::move(tenant)) { ++tenant_->guests_; }
  TenantVisit(TenantVisit&&) noexcept = default;
  TenantVisit& operator=(TenantVisit&&) = delete;
  ~TenantVisit() {
    if (tenant_) --tenant_->guests_;
  }

  [[nodiscard]] const TenantRef& tenant() const { return tenant_; }

 private:
  TenantRef tenant_;
};

}  // namespace pgbraid::pool
