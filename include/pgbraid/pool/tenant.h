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
// Fairness rests on its load: the backend time that it has lately used, divided by its weight and
// decaying exponentially. As in fair queueing, the load is stored as a virtual time: the moment at
// which it will have decayed to the floor, below which all tenants are equals. A virtual time does
// not change as time passes, so it can be compared with others, and with arrival times, on any
// worker. A waiter queues as if it had arrived at its tenant's virtual time. The distance from the
// present to the virtual time is called the tenant's lead.
class Tenant : public std::enable_shared_from_this<Tenant> {
 public:
  // A load falls to 1/e in this time.
  static constexpr Duration kDecayTime = std::chrono::milliseconds(500);

  explicit Tenant(std::string name) : name_(std::move(name)) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] TenantFigures figures() const;
  // This is how many connections it holds.
  [[nodiscard]] int active() const { return active_; }
  [[nodiscard]] int waiting() const { return waiting_; }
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
  [[nodiscard]] Time virtual_time() const { return virtual_time_.load(std::memory_order_relaxed); }
  [[nodiscard]] double weight() const { return weight_; }
  // Its load, and what one of its transactions usually adds to that, as multiples of the floor.
  [[nodiscard]] double load(Time now) const { return load_at(virtual_time(), now); }
  [[nodiscard]] double usual_increment() const { return increment_of(usual_hold_); }
  // The lead of a tenant with that load. It is zero for a load at or below the floor.
  [[nodiscard]] static Duration lead_of(double load);

  // The rest is for this module alone.
  [[nodiscard]] const PauseState& pause_state() const { return pause_; }
  [[nodiscard]] Duration wait_timeout() const { return wait_timeout_; }
  void count_refusal() { ++refusals_; }

  // Charges in advance the time for which it usually holds a connection, and returns that time.
  // Otherwise a tenant with slow queries would stay first in line, taking connection after
  // connection, until their time began to count.
  [[nodiscard]] Duration precharge(Time now);
  // Charges time for which it has held a connection, but for what `precharged` still covers.
  void charge(Duration held, Duration& precharged, Time now);
  // A request has ended. Refunds what is left of the precharge.
  void settle(Duration held_in_all, Duration precharged, Time now);
  void raise_virtual_time(Time virtual_time);
  // Only a transaction's `first` grant counts as a transaction, and in the histogram of waits.
  void count_grant(Duration waited, bool first);

  // Reserves the next start that max_rate allows, and gives its time.
  [[nodiscard]] Time reserve_start(Time now);

  // A permit is the right to one of the tenant's max_connections. One that is given back goes to
  // the dispatcher that has waited longest for one.
  [[nodiscard]] bool has_permit() const;
  [[nodiscard]] bool take_permit();
  void force_permit() { ++active_; }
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

  [[nodiscard]] static double load_at(Time virtual_time, Time now);
  [[nodiscard]] double increment_of(Duration held) const;
  void add_load(Duration held, Time now);  // A negative time gives load back.
  [[nodiscard]] bool claim_permit();
  bool wake_next(bool permit);
  void wake_all();

  const std::string name_;
  std::atomic<Time> virtual_time_{kLongAgo};
  std::atomic<Duration>
      usual_hold_{};  // A moving average of how long a request holds a connection.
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
  std::atomic<Time> reserved_until_{kLongAgo};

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
