#pragma once

#include <array>
#include <atomic>

#include "pgbraid/pool/connection.h"
#include "pgbraid/pool/typical_load.h"

namespace pgbraid::pool {

// Keeps a pool's last few connections from heavy work while light work is coming. Heavy work is
// that of a loud tenant (a noisy neighbour, whose load is near the highest) or a statement that is
// expected to run long. Light work is that of any other, quiet, tenant, or a short statement.
// "Coming" means within the last 50 ms, or still waiting. Work that comes at longer intervals, of
// up to a second, counts only while the heavy work keeps finishing on the other connections, so a
// request is never left standing beside an unused connection. A request that has already given way
// to a steady stream of light work also sits out a brief break in that stream.
//
// Shared by all workers without a lock; its records of who came may miss a racing write, which the
// next request repairs.
class Headroom {
 public:
  struct Verdict {
    Gate counted = Gate::kNone;  // A grant is counted in this gate.
    bool guarded = false;        // That count is limited at present.
  };

  explicit Headroom(const TypicalLoad& typical) : typical_(typical) {}

  // Notes a request. `tenant` is the one it is accounted to, or null.
  void observe(const Waiter& waiter, const Tenant* tenant, Time now);
  // Notes the end of a request that was counted in `gate`.
  void note_finished(Gate gate, Time now);
  // Notes whether a worker has a short statement waiting, given what it said last. A client that
  // waits sends nothing more, so a stall would otherwise look like the end of its stream.
  void note_short_waiter(bool waited, bool waits, Time now);
  // `since` is when the request began to wait.
  [[nodiscard]] Verdict judge(bool long_running, Tenant* tenant, int size, Time since, Time now);

  [[nodiscard]] bool has_room(Gate gate, int size) const;
  // With a `size` of zero it always succeeds.
  [[nodiscard]] bool enter(Gate gate, int size);
  void leave(Gate gate);

 private:
  // When light work of some kind last came, and until when more of it is to be expected.
  class Arrivals {
   public:
    void note(Time now);
    [[nodiscard]] Time last() const { return last_; }
    [[nodiscard]] bool expected(bool heavy_work_moves, Time since, Time now) const;

   private:
    std::atomic<Time> last_{kLongAgo};
    std::atomic<Time> last_in_stream_{kLongAgo};  // The last that came right after another.
    std::atomic<Time> expected_until_{kLongAgo};
  };
  struct QuietTenant {
    std::atomic<const Tenant*> tenant = nullptr;  // It is only compared, and may dangle.
    Arrivals arrivals;
  };

  [[nodiscard]] bool loud(const Tenant& tenant, Time now);
  [[nodiscard]] bool moves(Gate gate, Time now) const;

  const TypicalLoad& typical_;
  std::array<std::atomic<int>, kGates> inside_{};
  std::array<std::atomic<Time>, kGates> finished_at_{};
  std::atomic<Time> loudest_{kLongAgo};  // The highest virtual time of any tenant.
  Arrivals short_work_;
  std::atomic<int> workers_with_short_waiters_ = 0;
  std::array<QuietTenant, 2> quiet_;  // With two, one always differs from the tenant being judged.
};

}  // namespace pgbraid::pool
