#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "pgbraid/pool/slot.h"
#include "pgbraid/pool/waiter.h"

namespace pgbraid::pool {

// A kind of work that may be kept from taking a pool's last members.
enum class Gate : std::uint8_t { kNone, kLoud, kLong };
inline constexpr std::size_t kGates = 3;
[[nodiscard]] constexpr std::size_t index(Gate gate) { return static_cast<std::size_t>(gate); }

// What LaneHost::open hands over for the Member that it must construct.
struct Opening {
  Slot slot;
  std::uint64_t generation = 0;
  bool reserve = false;  // It is beyond the pool's size.
  Time began{};
};

// A pooled server connection. Destroy it once its socket is closed, and only in the state
// kGone: after LaneHost::close, Lane::lost or Lane::open_failed. That frees its slot.
class Member : public Link {
 public:
  enum class Standing : std::uint8_t {
    kOpening,   // Until Lane::opened or Lane::open_failed.
    kIdle,      // The lane's to hand out.
    kChecking,  // From LaneHost::check until Lane::release.
    kActive,    // From a grant until Lane::release.
    kPinned,    // Active, and kept by its client between transactions.
    kMoving,    // From LaneHost::send until Lane::arrived.
    kGone,
  };

  explicit Member(Opening opening)
      : slot_(std::move(opening.slot)),
        generation_(opening.generation),
        connect_began_(opening.began) {}

  [[nodiscard]] Standing standing() const { return standing_; }
  [[nodiscard]] Time idle_since() const { return idle_since_; }
  // The tenant that it was granted to, or null.
  [[nodiscard]] TenantRef tenant() const {
    return riders_.empty() ? nullptr : riders_.front().tenant;
  }

 private:
  friend class Lane;
  // A run of one tenant's requests on this member. It holds one of the tenant's permits.
  struct Rider {
    TenantRef tenant;
    int requests;
    Duration advance;  // Charged beforehand and not yet used.
  };

  Slot slot_;
  std::uint64_t generation_;
  Time connect_began_;
  Standing standing_ = Standing::kOpening;
  Gate gate_ = Gate::kNone;  // The gate it is counted in, while active or moving.
  bool evictable_ = false;
  bool fresh_ = false;  // Just opened or checked: needs no check whatever the delay.
  bool moved_ = false;  // Not used since it last changed workers.
  int requests_ = 0;
  Time opened_at_{};
  Time idle_since_{};  // For an evictable pin, since when its client has been idle.
  Time held_since_{};
  Time charged_until_{};
  std::vector<Rider> riders_;
};

}  // namespace pgbraid::pool
