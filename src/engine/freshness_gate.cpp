#include "pgbraid/engine/freshness_gate.h"

#include "pgbraid/engine/checkout.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {
namespace {

// A proof takes a round trip, and often a flush of the WAL. On a busy server it takes longer, and
// running the reads instead would only make that busier.
constexpr Duration kProofPatience = std::chrono::milliseconds(50);

}  // namespace

FreshnessGate::FreshnessGate(Worker& worker, std::shared_ptr<SharedDatabase> database)
    : worker_(worker),
      database_(std::move(database)),
      patience_(worker.loop(), [this] { check_patience(); }) {}

void FreshnessGate::await_proof(KeyedRead& read) {
  read.ticket = asked_ + 1;
  reads_.push_back(read);
  if (std::exchange(will_ask_, true)) return;
  worker_.loop().defer([this, alive = std::weak_ptr(alive_)] {
    if (!alive.expired()) ask();
  });
}

void FreshnessGate::ask() {
  will_ask_ = false;
  asked_at_.push_back(worker_.now());
  if (!patience_.active()) patience_.start(kProofPatience);
  worker_.shared().services->request_proof({database_, worker_.index(), ++asked_});
}

void FreshnessGate::on_answer(std::uint64_t ticket, bool proven) {
  while (asked_at_.size() > asked_ - ticket) asked_at_.pop_front();
  if (ticket >= overdue_) overdue_ = 0;
  release(ticket, proven);
}

void FreshnessGate::check_patience() {
  if (asked_at_.empty()) return;
  const Duration left = asked_at_.front() + kProofPatience - worker_.now();
  if (left > Duration::zero()) return patience_.start(left);
  overdue_ = asked_;
  release(asked_, false);
}

// A client that is released may send its next read here at once, with a later ticket.
void FreshnessGate::release(std::uint64_t last_ticket, bool proven) {
  while (!reads_.empty() && reads_.front().ticket <= last_ticket) {
    KeyedRead& read = reads_.front();
    reads_.pop_front();
    read.checkout.on_proof(proven);
  }
}

}  // namespace pgbraid::engine
