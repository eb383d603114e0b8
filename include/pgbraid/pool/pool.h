#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pgbraid/pool/cap.h"
#include "pgbraid/pool/headroom.h"
#include "pgbraid/pool/host.h"
#include "pgbraid/pool/pause_state.h"
#include "pgbraid/pool/worker_status.h"

namespace pgbraid::pool {

// What the workers read and write of a pool without a lock.
struct PoolState {
  std::vector<WorkerStatus> workers;
  TenantRef default_tenant;  // It stands for clients without a tenant, once others have one.
  std::vector<std::shared_ptr<Cap>> caps = {};
  TypicalLoad typical_load = {};
  Headroom headroom{typical_load};

  std::atomic<bool> has_tenants = false;
  std::atomic<std::uint64_t> generation = 0;  // It rises at each reconnect.
  std::atomic<std::uint64_t> limits_version = 0;
  std::atomic<int> wanting_workers = 0;  // The number of workers that have published a waiter.
  std::atomic<int> pinned = 0;
  std::atomic<Time> vacated_at{kLongAgo};
  std::atomic<Time> next_retirement{kLongAgo};  // No connection's lifetime ends before this.
  std::atomic<Time> next_eviction{kLongAgo};    // No pinned client is evicted before this.

  // These are written under the Budget's mutex.
  std::atomic<int> slots = 0;
  std::atomic<int> dedicated = 0;  // These are not among `slots`.
  std::atomic<int> staying = 0;    // These slots are not closing.
  std::atomic<int> claims = 0;     // Places in line at a cap count toward the pool's size.
};

// What all workers share of one pool. Safe on any thread; create it with std::make_shared.
// Every change wakes the dispatchers, which then act on it.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  // Any may be null. They are fixed for life, so give a pool its caps even while unlimited.
  struct Caps {
    std::shared_ptr<Cap> database;
    std::shared_ptr<Cap> user;
    std::shared_ptr<Cap> server;
  };

  Pool(unsigned workers, const Limits& limits, const Caps& caps = {});

  void set_limits(const Limits& limits);
  [[nodiscard]] Limits limits() const;

  // While paused, waiters queue and connections close as they are released.
  void set_paused(bool paused, Time now = Clock::now());
  [[nodiscard]] bool paused() const { return pause_.paused(); }
  void hold_pinned(bool hold) { pause_.hold_pinned(hold); }
  // When the last pause of this pool or of `tenant`, which may be null, ended: kNever while either
  // is paused, and kLongAgo if neither has been. A statement's time counts from no earlier.
  [[nodiscard]] Time resumed_at(const Tenant* tenant) const;
  // Whether a pause keeps a pinned client of `tenant`, which may be null, from starting a request.
  [[nodiscard]] bool holds_pinned(const Tenant* tenant) const;

  // Has every present connection close once it is idle, and suspends min_size for a few seconds.
  void vacate(Time now);
  // Marks every present connection as needing to close, and forgets a failed login.
  void reconnect();

  // Connections that exist in any state, closing included.
  [[nodiscard]] int in_use() const { return state.slots; }
  // Those of them that are idle, as the dispatchers last told.
  [[nodiscard]] int idle() const;
  // Connections from before the last reconnect that are not yet closed. WAIT_CLOSE ends at zero.
  [[nodiscard]] int close_needed() const;
  // Connections that have logged in since the last reconnect, and so can serve again.
  [[nodiscard]] int established() const { return established_; }
  [[nodiscard]] int connecting() const { return connecting_; }
  [[nodiscard]] int pinned() const { return state.pinned; }
  // Whether the last attempt to connect found no server to answer it.
  [[nodiscard]] bool unreachable() const { return connects_.failing() && !connects_.rejected(); }
  [[nodiscard]] const ConnectHistory& connects() const { return connects_; }
  // For a new login: a server that rejected the last attempt is tried again, and waiters are no
  // longer refused for that rejection.
  void retry_soon();
  // What the last Dispatcher::open_failed was given; empty once a login has succeeded.
  [[nodiscard]] std::string login_error() const;

  // The server has no connection slot left. If this pool has no connection, another pool of that
  // server closes an idle one, so that the next attempt finds room.
  void note_server_full();
  // Closes an idle connection, unless it is the pool's only one. Returns whether it found one.
  bool close_a_spare_connection();
  // An attempt that began in that run of the ConnectHistory has had no answer. It means nothing if
  // another attempt has worked since.
  void note_silence(std::uint64_t run, std::string error, Time now);
  // A login beside the pool, begun in that run, has had this error, or has worked if it is empty.
  void note_check(std::uint64_t run, std::string error);

  // A slot beside the pool's size, or an empty one if a cap is full. To wait for one instead,
  // and have an idle connection evicted for it, enqueue a `dedicated` Waiter.
  [[nodiscard]] Slot try_dedicated_slot();
  // A slot for a connection that exists already, in the other process of an upgrade. No limit
  // refuses it, and idle connections then close until within_limits().
  [[nodiscard]] Slot force_slot(bool dedicated);
  [[nodiscard]] bool within_limits() const;
  // The number of slots beside the pool's size.
  [[nodiscard]] int dedicated() const { return state.dedicated; }

  // Has every worker dispatch.
  void wake_all();

  // The rest is for this module alone.
  PoolState state;

  void set_host(WorkerId worker, DispatcherHost* host);
  void wake(WorkerId worker);
  // These put something in a worker's inbox and wake it. A dispatcher withdraws its claims before
  // it goes, so a slot always finds one; for a wake-up, false says that it has gone.
  void deliver(WorkerId worker, Slot slot, bool dedicated);
  bool deliver(WorkerId worker, TenantWakeup wakeup);
  void swap_inbox(WorkerId worker, Inbox& empty);

  [[nodiscard]] bool has_room_to_connect() const;
  // Gives the new connection's generation, if a connect may start now.
  [[nodiscard]] std::optional<std::uint64_t> begin_connect(Time now);
  void connected(std::uint64_t generation);
  // Counts a connection that another process has opened, and gives its generation.
  [[nodiscard]] std::uint64_t adopt_connection();
  void connect_failed(const Opening& opening, OpenFailure kind, std::string error, Time now);
  void forget(std::uint64_t generation, bool established);

 private:
  void clear_failure();

  const Cap* server_cap_;  // It is among the caps, or null.
  PauseState pause_;

  mutable std::mutex mutex_;  // Guards what follows (for the atomics, writes) and the inboxes.
  Limits limits_;
  std::string login_error_;
  int current_connections_ = 0;
  int outdated_connections_ = 0;
  std::atomic<int> connecting_ = 0;
  std::atomic<int> established_ = 0;
  ConnectHistory connects_;
};

}  // namespace pgbraid::pool
