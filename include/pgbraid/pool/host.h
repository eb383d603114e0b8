#pragma once

#include <cstdint>

#include "pgbraid/pool/connect_history.h"
#include "pgbraid/pool/connection.h"

namespace pgbraid::pool {

enum class CloseReason : std::uint8_t {
  kLifetime,
  kIdleTimeout,
  kPaused,
  kOutdated,  // It was opened before Pool::reconnect.
  kSurplus,   // The pool was made smaller.
  kVacated,   // It was opened before Pool::vacate.
  kEvicted,   // A shared cap, or a full server, needs its slot.
};

enum class Refusal : std::uint8_t {
  kWaitTimeout,  // The pool's or the tenant's query_wait_timeout has passed.
  kDeadline,     // Waiter::deadline has come.
  kPins,         // Every connection is pinned; Pool::pinned says how many.
  kLoginFailed,  // Pool::login_error has the server's answer.
  kQueueFull,    // The tenant has max_queue waiters already.
  kNoRoom,       // Listeners and monitors hold the whole of a cap.
};

// Carries out a dispatcher's decisions. Apart from the last two, these are called only from within
// Dispatcher::dispatch and Dispatcher::tick, and may call anything on the dispatcher but those two.
class DispatcherHost {
 public:
  virtual ~DispatcherHost() = default;

  // The waiter has left the queue and holds the connection until Dispatcher::release or
  // Dispatcher::lost.
  virtual void grant(Waiter& waiter, PooledConnection& connection) = 0;
  // A `dedicated` waiter has left the queue, and opens a connection that the dispatcher never sees.
  virtual void grant_slot(Waiter& waiter, Slot slot) = 0;
  // The waiter has left the queue with nothing.
  virtual void reject(Waiter& waiter, Refusal why) = 0;
  // The waiter, still queued, has waited for wait_notify. Called once for each wait.
  virtual void notify_waiting(Waiter& waiter) = 0;
  // Whether the active connection has nothing to do until its client sends more.
  [[nodiscard]] virtual bool awaits_client(PooledConnection& /*connection*/) { return false; }

  // Construct a PooledConnection and connect; answer with Dispatcher::opened or
  // Dispatcher::open_failed.
  virtual void open(Opening opening) = 0;
  // The dispatcher has forgotten this idle connection: close and destroy it.
  virtual void close(PooledConnection& connection, CloseReason why) = 0;
  // Run server_check_query; answer with Dispatcher::release or Dispatcher::lost.
  virtual void check(PooledConnection& connection) = 0;
  // Hand the idle connection to that worker, which must call Dispatcher::arrived even if it broke.
  virtual void send(PooledConnection& connection, WorkerId worker) = 0;
  // Disconnect the client that pins it; answer, now or later, with Dispatcher::release or
  // Dispatcher::lost.
  virtual void evict(PooledConnection& connection) = 0;

  // Call Dispatcher::dispatch at the end of this loop turn. It is not asked twice for one dispatch,
  // but may be asked from within one, and the next must then run before the loop sleeps.
  virtual void wants_dispatch() = 0;
  // Make `worker`, which is this host's own, call Dispatcher::dispatch soon. Called from ANY thread
  // with locks held, until the Dispatcher is destroyed: only post to the worker's mailbox.
  virtual void wake(WorkerId worker) = 0;
};

}  // namespace pgbraid::pool
