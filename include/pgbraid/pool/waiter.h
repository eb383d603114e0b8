#pragma once

#include <cstdint>
#include <memory>

#include "pgbraid/pool/limits.h"
#include "pgbraid/pool/list.h"

namespace pgbraid::pool {

class Tenant;
using TenantRef = std::shared_ptr<Tenant>;
struct Flow;

// Someone who wants a server connection. Set the public fields before asking, and leave them
// alone while queued(). A queued waiter must be removed from its lane before it is destroyed.
class Waiter : public Link {
 public:
  [[nodiscard]] bool queued() const { return flow_ != nullptr; }
  // When it last began to wait.
  [[nodiscard]] Time waiting_since() const { return since_; }

  TenantRef tenant;
  Time deadline = kNever;     // Its own, such as statement_timeout.
  bool batchable = false;     // May be taken as a companion.
  bool long_running = false;  // Expected to hold its member for long.
  bool internal = false;      // The pooler's own query: outside all tenant accounting.
  bool dedicated = false;     // Wants a Slot beside the pool: see LaneHost::grant_slot.

 private:
  friend class Lane;
  friend class WaitQueue;
  bool notified_ = false;
  Time since_{};
  Flow* flow_ = nullptr;
};

}  // namespace pgbraid::pool
