#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "pgbraid/pool/host.h"

namespace pgbraid::pool {

// Waiters of one tenant queue apart by kind.
enum class Kind : std::uint8_t { kOrdinary, kBatchable, kLong };
inline constexpr std::size_t kKinds = 3;
inline constexpr std::array kAllKinds = {Kind::kOrdinary, Kind::kBatchable, Kind::kLong};
[[nodiscard]] constexpr std::size_t index(Kind kind) { return static_cast<std::size_t>(kind); }

// Tells a lane that a tenant's parked waiters may try again.
struct Admission {
  TenantRef tenant;
  Kind kind;
  bool permit;  // One of the tenant's max_connections comes with it.
};

// What a lane shows to other workers, and its inbox.
//
// No wake-up is lost because each side writes before it reads, in sequential consistency: a lane
// publishes its wants and then looks for idle members; it publishes its idle members and then
// looks for wants.
struct alignas(64) Post {
  // The lane's first waiter among those behind one gate.
  struct Want {
    std::atomic<int> count = 0;
    std::atomic<Time> rank{};
    std::atomic<Time> since{};
  };

  std::array<Want, kGates> wants;
  std::atomic<int> idle = 0;
  std::atomic<int> working = 0;           // Members that will come back soon: active, not pinned.
  std::atomic<int> load = 0;              // Waiters and requests in flight.
  std::atomic<int> incoming = 0;          // Members on their way here.
  std::atomic<Time> last_sent{kLongAgo};  // When the latest of them set out.
  std::atomic<Time> oldest_evictable{kNever};
  std::atomic<bool> evict = false;
  std::atomic<bool> close_one_idle = false;  // Another pool needs its place on the server.
  std::atomic<bool> woken = false;
  std::atomic<bool> has_mail = false;

  // Guarded by the pool's mutex.
  LaneHost* host = nullptr;
  std::array<Slot, 2> slots;  // Answers to claims: for a member, and dedicated.
  std::vector<Admission> admissions;
};

}  // namespace pgbraid::pool
