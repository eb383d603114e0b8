#pragma once

#include <memory>

#include "pgbraid/engine/local_pool.h"

namespace pgbraid::engine {

// Borrows a server of a database's primary for a catalog check. Without it, no check would run
// while every client reads from replicas.
class PrimaryBorrower final : private ServerWaiter {
 public:
  PrimaryBorrower() { internal = true; }
  PrimaryBorrower(const PrimaryBorrower&) = delete;
  PrimaryBorrower& operator=(const PrimaryBorrower&) = delete;
  ~PrimaryBorrower() { leave_queue(); }

  // Queues at the primary's pool for the same user as `replica`, unless it is queued there already.
  void borrow_for(const LocalPool& replica);

 private:
  void leave_queue();
  void on_granted(Server& server) override;
  void on_refused(pool::Refusal /*why*/) override { queued_at_.reset(); }

  std::shared_ptr<LocalPool> queued_at_;
};

}  // namespace pgbraid::engine
