#include "pgbraid/engine/dedicated_connection.h"

#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {
namespace {

// Whoever waits for a connection beside the pool may itself hold the one that would make room.
constexpr Duration kSlotPatience = std::chrono::seconds(10);

}  // namespace

DedicatedConnection::DedicatedConnection(std::shared_ptr<LocalPool> pool,
                                         wire::Parameters parameters, io::Callback<Outcome> done,
                                         Purpose purpose)
    : pool_(std::move(pool)), parameters_(std::move(parameters)), done_(std::move(done)) {
  if (purpose == Purpose::kService) {
    permit_ = pool::ServicePermit::take(*pool_->shared->pool);
    if (!permit_) {
      refusal_.emplace(pool_->worker.loop(), [this] { on_refused(pool::Refusal::kNoRoom); });
      refusal_->start({});
      return;
    }
  }
  if (pool::Slot slot = pool_->shared->pool->try_dedicated_slot()) {
    on_slot(std::move(slot));
    return;
  }
  dedicated = internal = true;
  deadline = pool_->worker.now() + kSlotPatience;
  pool_->dispatcher().enqueue(*this, pool_->worker.now());
}

void DedicatedConnection::on_slot(pool::Slot slot) {
  slot_ = std::move(slot);
  connecting_ = pool_->worker.network().connect(
      *pool_, std::move(parameters_), Network::Use::kDedicated, [this](LoginOutcome outcome) {
        io::call_last(
            done_, outcome ? Outcome(std::move(*outcome)) : tl::unexpected(outcome.error().error));
      });
}

void DedicatedConnection::on_refused(pool::Refusal /*why*/) {
  io::call_last(done_, tl::unexpected(no_room_under_caps()));
}

}  // namespace pgbraid::engine
