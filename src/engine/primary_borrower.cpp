#include "pgbraid/engine/primary_borrower.h"

#include "pgbraid/engine/catalog_check.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/target.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {

void PrimaryBorrower::borrow_for(const LocalPool& replica) {
  const Target target(replica.worker, replica.shared->database, replica.shared->user);
  const auto* primary = target.primary();
  if (primary == nullptr || *primary == queued_at_) return;
  leave_queue();
  queued_at_ = *primary;
  queued_at_->dispatcher().enqueue(*this, replica.worker.now());
}

void PrimaryBorrower::leave_queue() {
  if (queued_at_) std::exchange(queued_at_, nullptr)->dispatcher().remove(*this);
}

void PrimaryBorrower::on_granted(Server& server) {
  queued_at_.reset();
  // If another server has taken the step meanwhile, an empty query returns this one to its pool.
  if (!start_catalog_check(server)) server.ask({}, session::Settings::none(), nullptr);
}

}  // namespace pgbraid::engine
