#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/pool/pool.h"
#include "pgbraid/pool/wait_queue.h"

namespace pgbraid::pool {

// One worker's rows of SHOW POOLS.
struct LaneCounts {
  int waiting = 0;
  Duration oldest_wait{};
  int idle = 0;
  int used = 0;  // Idle for so long that it needs a check.
  int checking = 0;
  int active = 0;  // The pinned included.
  int pinned = 0;
  int opening = 0;
};

// One worker's part of a pool: its waiters and the members it has at present. Everything here
// runs on that worker's thread. Only dispatch and tick act; the other calls take note, and ask
// for a dispatch. Destroy it when it has no waiters and no members.
class Lane {
 public:
  Lane(std::shared_ptr<Pool> pool, WorkerId worker, LaneHost& host);
  ~Lane();
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;

  [[nodiscard]] Pool& pool() const { return *pool_; }

  // A member at once, or null if there is none or it would be unfair: then enqueue.
  [[nodiscard]] Member* try_acquire(Waiter& waiter, Time now);
  // An idle member ahead of all waiters, or null. It is for a brief query of the pooler's own.
  [[nodiscard]] Member* take_idle(Time now);
  void enqueue(Waiter& waiter, Time now);
  // Queues a read that fell out of a batch, in the place that its original time gives it.
  void requeue(Waiter& waiter, Time now);
  // Does nothing if the waiter is not queued.
  void remove(Waiter& waiter);

  // Within LaneHost::grant: takes the next batchable waiter onto the same member, or gives null.
  // The member's time is split evenly among its requests when it is released.
  [[nodiscard]] Waiter* take_companion();
  // Whether waiters and requests in flight, on all workers, outnumber the members allowed.
  [[nodiscard]] bool busy() const;
  // Whether they number more than `requests`.
  [[nodiscard]] bool load_exceeds(int requests) const;
  // Whether a request would probably get a member without waiting for one to be released.
  [[nodiscard]] bool has_idle() const;
  // Requests that run or wait in the whole pool, as the other workers last told.
  [[nodiscard]] int load() const;
  // Batchable or not, how many are queued here.
  [[nodiscard]] int waiting() const { return queue_.size(); }

  // Gives back an active, pinned or checked member, clean and ready for anyone.
  void release(Member& member, Time now);
  void opened(Member& member, Time now);
  // `error` is kept as it is for Pool::login_error.
  void open_failed(Member& member, OpenFailure kind, std::string error, Time now);
  // The member broke, or the host is closing it. Fine in any state but kMoving.
  void lost(Member& member, Time now);
  void arrived(Member& member, Time now);
  [[nodiscard]] bool close_needed(const Member& member) const;

  // Call again whenever `evictable` changes. It is true only while the client is idle, and holds
  // nothing but temp objects or cursors; its idle time counts from the call.
  void pin(Member& member, bool evictable, Time now);

  // min_size is kept up while any lane is warm: it has clients, or the database forces a user.
  void keep_warm(bool warm);

  void dispatch(Time now);
  // Call at next_deadline, or any time: before it, this costs one comparison.
  void tick(Time now) {
    if (now >= deadline_) dispatch(now);
  }
  // kNever if there is nothing to wait for. Only dispatch and tick change it.
  [[nodiscard]] Time next_deadline() const { return deadline_; }

  [[nodiscard]] LaneCounts counts(Time now) const;

 private:
  using Standing = Member::Standing;

  // The first waiter behind one gate, here or on another worker.
  struct Candidate {
    Time rank = kNever;
    Time since = kNever;
    Gate gate = Gate::kNone;  // That it must pass.
    Gate counted = Gate::kNone;
    Flow* flow = nullptr;  // Null on another worker.
    WorkerId worker = 0;
    int count = 0;  // Members that could be used.

    explicit operator bool() const { return rank != kNever; }
    [[nodiscard]] bool before(const Candidate& other) const {
      return rank != other.rank ? rank < other.rank : since < other.since;
    }
  };
  using Candidates = std::array<Candidate, kGates>;

  // lane.cpp: the members' states.
  void ask_dispatch();
  void push(Waiter& waiter, bool returning, Time now);
  [[nodiscard]] const TenantRef& account_of(const Waiter& waiter, Time now);
  void set_standing(Member& member, Standing standing, bool evictable = false);
  [[nodiscard]] List<Member>* list_of(const Member& member);
  void make_idle(Member& member);
  void begin_hold(Member& member, Gate counted, Time now);
  void board(Member& member, const TenantRef& tenant, Time since, Time now);
  static void charge(Member& member, Time now);
  void leave_gate(Member& member);
  void end_hold(Member& member, Time now);
  void drop(Member& member, Time now);
  [[nodiscard]] Member* pick_idle(Time now) const;
  [[nodiscard]] bool needs_check(const Member& member, Time now) const;
  // The members that the pool may have, its reserve apart. Zero if there is no limit.
  [[nodiscard]] int capacity() const;
  [[nodiscard]] int unpinned_capacity() const;

  // lane_dispatch.cpp: who gets an idle member.
  [[nodiscard]] bool settle_calmly(Time now);
  void read_mail();
  void hand_out(Time now);
  bool return_passes();
  [[nodiscard]] Candidates candidates(Time now);
  [[nodiscard]] bool gate_open(Gate gate) const;
  [[nodiscard]] Candidate best_here(const Candidates& all) const;
  [[nodiscard]] bool outranks(const Candidate& there, const Candidate& here, Time now) const;
  [[nodiscard]] Candidate best_elsewhere(const Candidate& here, Time now) const;
  void grant(const Candidate& candidate, Member& member, Time now);
  void send(const Candidate& candidate, Member& member, Time now);
  void publish(const Candidates& all);

  // lane_supply.cpp: opening and closing.
  [[nodiscard]] Time end_of_life(const Member& member) const;
  [[nodiscard]] Time ageing_time(const Member& member) const;
  [[nodiscard]] bool oversized() const;
  [[nodiscard]] int minimum() const;
  [[nodiscard]] bool retirement_due(Time now) const;
  void retire_idle(Time now);
  [[nodiscard]] std::optional<CloseReason> reason_to_close(Member& member, Time now);
  void await_shedding(Time now);
  void supply(const Candidate& first, Time now);
  [[nodiscard]] int size_allowed(const Candidate& first, Time now);
  [[nodiscard]] bool may_connect(int allowed, Duration extra_backoff, Time now);
  void open(Slot slot, Time now);
  void keep_minimum(Time now);
  void supply_dedicated(Time now);
  void withdraw_claim(bool dedicated);

  // lane_timers.cpp: waits that end badly, and the passing of time.
  void wake_at(Time time) { deadline_ = std::min(deadline_, time); }
  void refuse(Waiter& waiter, Refusal why);
  template <typename Select, typename Act>
  void sweep(Select select, Act act);
  void refuse_ready(Time since_before, Refusal why);
  [[nodiscard]] Time timeout_of(const Waiter& waiter) const;
  [[nodiscard]] Time next_event_of(const Waiter& waiter) const;
  void expire_waiters(Time now);
  void refuse_hopeless(Time now);
  [[nodiscard]] bool frozen() const;
  void relieve_pins(bool wanting, Time now);
  void accrue(Time now);
  void set_deadline(Time now);

  std::shared_ptr<Pool> pool_;
  WorkerId worker_;
  LaneHost& host_;
  Post& post_;
  Limits limits_;  // A copy of the pool's, as of limits_version_.
  std::uint64_t limits_version_ = 0;
  WaitQueue queue_;
  std::uint64_t band_version_ = 0;  // Of the pool's TypicalLoad, as the queue knows it.

  List<Member> idle_;       // Longest idle first.
  List<Member> active_;     // Pins that may not be evicted are here too.
  List<Member> evictable_;  // Longest idle first.
  int opening_ = 0;
  int checking_ = 0;
  int pinned_ = 0;
  int requests_ = 0;
  int tenant_holds_ = 0;

  Member* granting_ = nullptr;
  std::array<int, kGates> passes_{};  // Places behind a gate that came with a moved member.
  std::array<bool, 2> claiming_{};    // In line at a cap: for a member, and dedicated.
  std::array<Slot, 2> won_;           // What those claims brought, until the dispatch ends.
  std::vector<Admission> mail_;
  std::vector<Waiter*> swept_;
  bool dispatch_asked_ = false;
  bool wanting_ = false;
  bool warm_ = false;

  Time deadline_ = kNever;
  Time next_expiry_ = kNever;  // No waiter times out or is notified before this.
  Time next_ageing_ = kNever;  // No idle member reaches a lifetime or timeout before this.
  std::uint64_t generation_seen_ = 0;
  Time frozen_since_ = kNever;
  Time next_pin_refusal_ = kLongAgo;
  Time accrued_at_{};
  Time last_grant_{};
};

}  // namespace pgbraid::pool
