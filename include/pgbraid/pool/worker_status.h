#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "pgbraid/pool/host.h"

namespace pgbraid::pool {

// A tenant has one queue for each kind of request, so that long work cannot hold up short work.
enum class Kind : std::uint8_t { kOrdinary, kBatchable, kMergeable, kLong };
inline constexpr std::array kAllKinds = {Kind::kOrdinary, Kind::kBatchable, Kind::kMergeable,
                                         Kind::kLong};
inline constexpr std::size_t kKinds = kAllKinds.size();
[[nodiscard]] constexpr std::size_t index(Kind kind) { return static_cast<std::size_t>(kind); }

// Tells a dispatcher that a tenant's parked waiters may try again.
struct TenantWakeup {
  TenantRef tenant;
  Kind kind;
  bool permit;  // One of the tenant's max_connections comes with it.
};

// What other threads have delivered to a worker. The slots are the answers to its claims.
struct Inbox {
  Slot pooled_slot;
  Slot dedicated_slot;
  std::vector<TenantWakeup> wakeups;
};

// What one worker shows to the others of its part of a pool, and what they ask of it.
//
// No wake-up is lost because each side writes before it reads, in sequential consistency: a
// dispatcher publishes its wants and then looks for idle connections; it publishes its idle
// connections and then looks for wants.
struct alignas(64) WorkerStatus {
  // The dispatcher's first waiter among those behind one gate.
  struct Want {
    std::atomic<int> count = 0;
    std::atomic<Time> rank{};
    std::atomic<Time> since{};
  };

  std::array<Want, kGates> wants;
  std::atomic<int> idle = 0;
  std::atomic<int> working = 0;           // These are active and not pinned, so come back soon.
  std::atomic<int> load = 0;              // The number of requests that wait or run.
  std::atomic<int> incoming = 0;          // The number of connections on their way here.
  std::atomic<Time> last_sent{kLongAgo};  // This is when the latest of them set out.
  std::atomic<Time> oldest_evictable{kNever};
  std::atomic<bool> evict = false;           // It is to evict its longest idle pinned client.
  std::atomic<bool> close_one_idle = false;  // Another pool needs its place on the server.
  std::atomic<bool> woken = false;
  std::atomic<bool> has_mail = false;

  // The pool's mutex guards these.
  DispatcherHost* host = nullptr;
  Inbox inbox;
};

}  // namespace pgbraid::pool
