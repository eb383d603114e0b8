#pragma once

#include <cstdint>

#include "pgbraid/pool/connect_history.h"
#include "pgbraid/pool/member.h"

namespace pgbraid::pool {

enum class CloseReason : std::uint8_t {
  kLifetime,
  kIdleTimeout,
  kPaused,
  kOutdated,  // Opened before Pool::reconnect.
  kSurplus,   // The pool was made smaller.
  kVacated,   // Opened before Pool::vacate.
  kEvicted,   // A shared cap, or a full server, needs its slot.
};

enum class Refusal : std::uint8_t {
  kWaitTimeout,  // The pool's or the tenant's query_wait_timeout.
  kDeadline,     // Waiter::deadline.
  kPins,         // Every member is pinned; Pool::pinned says how many.
  kLoginFailed,  // Pool::login_error has the server's answer.
  kQueueFull,    // The tenant's max_queue.
  kNoRoom,       // Listeners and monitors hold the whole of a cap.
};

// Carries out a lane's decisions. Apart from the last two, these are called only from within
// Lane::dispatch and Lane::tick, and may call anything on the lane but those two.
class LaneHost {
 public:
  virtual ~LaneHost() = default;

  // The waiter has left the queue and holds the member until Lane::release or Lane::lost.
  virtual void grant(Waiter& waiter, Member& member) = 0;
  // The same for a `dedicated` waiter, which opens a connection that the lane never sees.
  virtual void grant_slot(Waiter& waiter, Slot slot) = 0;
  // The waiter has left the queue with nothing.
  virtual void reject(Waiter& waiter, Refusal why) = 0;
  // The waiter, still queued, has waited for wait_notify. Called once for each wait.
  virtual void notify_waiting(Waiter& waiter) = 0;

  // Construct a Member and connect; answer with Lane::opened or Lane::open_failed.
  virtual void open(Opening opening) = 0;
  // The lane has forgotten this idle member: close and destroy it.
  virtual void close(Member& member, CloseReason why) = 0;
  // Run server_check_query; answer with Lane::release or Lane::lost.
  virtual void check(Member& member) = 0;
  // Hand the idle member to that worker, which must call Lane::arrived even if it broke.
  virtual void send(Member& member, WorkerId worker) = 0;
  // Disconnect the client that pins it; answer, now or later, with Lane::release or Lane::lost.
  virtual void evict(Member& member) = 0;

  // Call Lane::dispatch at the end of this loop turn. Not repeated until that has begun; it may
  // come from within a dispatch, which then needs another before the loop sleeps.
  virtual void wants_dispatch() = 0;
  // Make `worker`, which is this host's own, call Lane::dispatch soon. Called from ANY thread
  // with locks held, until the Lane is destroyed: only post to the worker's mailbox.
  virtual void wake(WorkerId worker) = 0;
};

}  // namespace pgbraid::pool
