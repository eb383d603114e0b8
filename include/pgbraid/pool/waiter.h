#pragma once

#include <algorithm>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <memory>

#include "pgbraid/pool/limits.h"

namespace pgbraid::pool {

class Tenant;
using TenantRef = std::shared_ptr<Tenant>;
struct Flow;

// Waiters and connections each sit in at most one list, which owns nothing and never allocates.
using ListHook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;
template <typename T>
using List = boost::intrusive::list<T>;

// Someone who wants a server connection. Set the public fields before asking, and leave them
// alone while queued(). A queued waiter must be removed from its dispatcher before it is destroyed.
class Waiter : public ListHook {
 public:
  Waiter() = default;
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;

  [[nodiscard]] bool queued() const { return flow_ != nullptr; }
  // When it last began to wait.
  [[nodiscard]] Time waiting_since() const { return since_; }
  void begin_waiting(Time now) {
    since_ = now;
    notified_ = false;
  }

  TenantRef tenant;
  Time deadline = kNever;  // It is refused then, whatever the pool's timeout.
  // Set if it goes on with a transaction that has had a connection before. It then goes ahead of
  // those who came after this time, and is not counted as another transaction.
  Time transaction_began = kNever;
  bool batchable = false;     // It may share a connection with other such waiters: a read,
  bool mergeable = false;     // or a write.
  bool long_running = false;  // It is expected to hold its connection for long.
  bool internal = false;      // It is the pooler's own query, for which no tenant is charged.
  bool dedicated = false;     // It wants a Slot beside the pool: see DispatcherHost::grant_slot.

 private:
  friend class WaitLimits;
  friend class WaitQueue;
  [[nodiscard]] Time place() const { return std::min(since_, transaction_began); }

  bool notified_ = false;
  Time since_{};
  Flow* flow_ = nullptr;
};

}  // namespace pgbraid::pool
