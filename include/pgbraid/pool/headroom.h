#pragma once

#include <array>
#include <atomic>

#include "pgbraid/pool/member.h"

namespace pgbraid::pool {

// Keeps a pool's last few members from loud tenants while quiet ones have lately come, and from
// long work while short work has. Shared by all workers without a lock; its records of who came
// may miss a racing write, which the next request repairs.
class Headroom {
 public:
  struct Verdict {
    Gate counted = Gate::kNone;  // Where a grant is counted.
    bool guarded = false;        // Whether that count is limited now.
  };

  // Notes a request. `tenant` is the one it is accounted to, or null.
  void observe(const Waiter& waiter, const Tenant* tenant, Time now);
  [[nodiscard]] Verdict judge(bool long_running, Tenant* tenant, int size, Time now);

  [[nodiscard]] bool has_room(Gate gate, int size) const;
  // With a `size` of zero it always succeeds.
  [[nodiscard]] bool enter(Gate gate, int size);
  void leave(Gate gate);

 private:
  struct Sighting {
    std::atomic<const Tenant*> tenant = nullptr;  // Only ever compared.
    std::atomic<Time> at{kLongAgo};
  };

  [[nodiscard]] bool loud(const Tenant& tenant, Time now);
  [[nodiscard]] bool quiet_besides(const Tenant& tenant, Time now) const;

  std::array<std::atomic<int>, kGates> inside_{};
  std::atomic<Time> loudest_{kLongAgo};  // The highest mark of any tenant.
  std::atomic<Time> short_seen_{kLongAgo};
  std::array<Sighting, 2> quiet_;  // Two different tenants, so that one is always "another".
};

}  // namespace pgbraid::pool
