#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "pgbraid/pool/slot.h"
#include "pgbraid/pool/waiter.h"

namespace pgbraid::pool {

// A gate counts the connections that one kind of heavy work holds, like a semaphore. Headroom may
// limit that count, to keep the pool's last connections for light work.
// There is one for the requests of loud tenants, and one for statements that run long.
enum class Gate : std::uint8_t { kNone, kLoud, kLong };
inline constexpr std::size_t kGates = 3;
[[nodiscard]] constexpr std::size_t index(Gate gate) { return static_cast<std::size_t>(gate); }

// What DispatcherHost::open hands over for the PooledConnection that it must construct.
struct Opening {
  Slot slot;
  std::uint64_t generation = 0;
  bool reserve = false;  // It is beyond the pool's size.
  Time began{};
};

// A pooled server connection. Destroy it once its socket is closed, and only in the state kGone:
// after DispatcherHost::close, Dispatcher::lost or Dispatcher::open_failed. That frees its slot.
class PooledConnection : public ListHook {
 public:
  enum class State : std::uint8_t {
    kOpening,   // Until Dispatcher::opened or Dispatcher::open_failed.
    kIdle,      // The dispatcher may hand it out.
    kChecking,  // From DispatcherHost::check until Dispatcher::release.
    kActive,    // From a grant until Dispatcher::release.
    kPinned,    // It is active, and its client keeps it between transactions.
    kMoving,    // From DispatcherHost::send until Dispatcher::arrived.
    kGone,
  };

  explicit PooledConnection(Opening opening) : opening_(std::move(opening)) {}

  [[nodiscard]] State state() const { return state_; }
  // For an evictable pin, this is since when its client has been idle.
  [[nodiscard]] Time idle_since() const { return idle_since_; }
  // The tenant that it was granted to, or null.
  [[nodiscard]] TenantRef tenant() const {
    return lease_.shares.empty() ? nullptr : lease_.shares.front().tenant;
  }

 private:
  friend class ConnectionSet;
  friend class IdleSet;
  friend class IdleTransactions;
  friend class Leases;

  // Consecutive requests of one tenant in a lease. They hold one of the tenant's permits.
  struct TenantShare {
    TenantRef tenant;
    int requests;
    Duration precharged;  // What Tenant::precharge gave, less the time that has been used.
  };
  // One use of the connection, from a grant to its release. A batch has several requests in it.
  struct LeaseRecord {
    Gate gate = Gate::kNone;  // It is counted there while the connection is active or moving.
    int requests = 0;
    Time began{};
    Time charged_until{};
    Time seen_idle_since = kNever;  // IdleTransactions has found it idle at each look since then.
    std::vector<TenantShare> shares;
  };

  Opening opening_;
  State state_ = State::kOpening;
  bool evictable_ = false;
  bool fresh_ = false;  // It was just opened or checked, and needs no check whatever the delay.
  bool moved_ = false;  // It has not been used since it last changed workers.
  Time opened_at_{};
  Time idle_since_{};
  const Waiter* last_user_ = nullptr;  // It may be gone, so this is only ever compared.
  LeaseRecord lease_;
};

}  // namespace pgbraid::pool
