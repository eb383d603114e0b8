#pragma once

#include <memory>

#include "pgbraid/pool/pool.h"

namespace pgbraid::pool {

// One worker's rows of SHOW POOLS.
struct DispatcherCounts {
  int waiting = 0;
  Duration oldest_wait{};
  int idle = 0;
  int used = 0;  // These have been idle for so long that they need a check.
  int checking = 0;
  int active = 0;  // This includes the pinned.
  int pinned = 0;
  int opening = 0;
};

// One worker's part of a pool: it matches that worker's waiters with connections. It coordinates
// the parts in src/pool, which hold the state and the policy.
//
// Everything here runs on the worker's thread. Only dispatch and tick call the host to act; the
// other methods take note, and ask for a dispatch. Destroy it when it has no waiters and no
// connections.
class Dispatcher {
 public:
  Dispatcher(std::shared_ptr<Pool> pool, WorkerId worker, DispatcherHost& host);
  ~Dispatcher();
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  // Gives a connection at once, or null if there is none or that would be unfair: then enqueue.
  [[nodiscard]] PooledConnection* try_acquire(Waiter& waiter, Time now);
  // Gives an idle connection ahead of all waiters, or null. It is for the pooler's brief queries.
  [[nodiscard]] PooledConnection* take_idle(Time now);
  void enqueue(Waiter& waiter, Time now);
  // Queues a waiter again, in the place that its original time gives it.
  void requeue(Waiter& waiter, Time now);
  // Does nothing if the waiter is not queued.
  void remove(Waiter& waiter);
  // Within DispatcherHost::grant to a batchable or mergeable waiter: takes the next one of its kind
  // onto the same connection, or gives null. The connection's time is split evenly among its
  // requests when it is released.
  [[nodiscard]] Waiter* take_companion();

  // How many requests run or wait in the whole pool, as the other workers last told.
  [[nodiscard]] int load() const;
  [[nodiscard]] bool load_exceeds(int requests) const;
  // How many connections are allowed; 0 is no limit.
  [[nodiscard]] int capacity() const;
  // Whether the requests outnumber those.
  [[nodiscard]] bool busy() const;
  // Whether a request would probably get a connection without waiting for one to be released.
  [[nodiscard]] bool has_idle() const;
  [[nodiscard]] int waiting() const;
  [[nodiscard]] DispatcherCounts counts(Time now) const;

  // Gives back an active, pinned or checked connection, clean and ready for anyone.
  void release(PooledConnection& connection, Time now);
  void opened(PooledConnection& connection, Time now);
  // `error` is kept as it is for Pool::login_error.
  void open_failed(PooledConnection& connection, OpenFailure kind, std::string error, Time now);
  // The connection broke, or the host is closing it. It may be in any state but kMoving.
  void lost(PooledConnection& connection, Time now);
  // Another process has opened it. It becomes active, as if it had been granted to the waiter.
  void adopt(PooledConnection& connection, Waiter& waiter, Time now);
  // Another worker has sent it here.
  void arrived(PooledConnection& connection, Time now);
  [[nodiscard]] bool close_needed(const PooledConnection& connection) const;
  // Call again whenever `evictable` changes. It is true only while the client is idle, and holds
  // nothing but temp objects or cursors; its idle time counts from the call.
  void pin(PooledConnection& connection, bool evictable, Time now);
  // min_size is kept up while any worker is warm: it has clients, or the database forces a user.
  void keep_warm(bool warm);

  void dispatch(Time now);
  // Dispatches if next_deadline has come.
  void tick(Time now) {
    if (now >= next_deadline()) dispatch(now);
  }
  // It is kNever if there is nothing to wait for. Only dispatch and tick change it.
  [[nodiscard]] Time next_deadline() const;

 private:
  struct Parts;

  [[nodiscard]] bool dispatch_if_quiet(Time now);
  void read_inbox();
  void hand_out_idle(Time now);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace pgbraid::pool
