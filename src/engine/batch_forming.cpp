#include "pgbraid/engine/batch_forming.h"

#include "pgbraid/engine/checkout.h"
#include "pgbraid/engine/local_cache.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/server_fit.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {
namespace {

// Each client that shares an execution gets its own copy of the reply, all in one turn.
constexpr std::size_t kMostSharers = 256;

}  // namespace

bool lead_batch(Checkout& leader, Server& server) {
  const RoutedClient routed = leader.routed();
  if (!fits_batch(routed, server.backend())) return false;
  LocalPool& pool = routed.pool;
  const Time now = pool.worker.now();
  const config::Settings& settings = pool.worker.settings();
  const config::Sharing when = leader.mergeable ? settings.merge_writes : settings.batch_reads;
  const bool in_transaction = routed.client.status != wire::Status::kIdle;
  pool::Waiter* next = pool.dispatcher().take_companion();
  if (next == nullptr && when != config::Sharing::kAlways &&
      !(in_transaction && pool.sharing.spares_backends(when, now))) {
    return false;
  }
  const bool spare = !pool.sharing.saturated(now);
  exec::Batch& batch = leader.mergeable ? server.begin_write_group() : server.begin_read_batch();
  bool any = leader.join(server, batch);
  while (next != nullptr) {
    any = static_cast<Checkout*>(next)->join(server, batch) || any;
    next = batch.full(spare) ? nullptr : pool.dispatcher().take_companion();
  }
  any ? server.send_batch() : server.release();
  return true;
}

bool lead_shared_read(std::unique_ptr<KeyedRead> keyed, Server& server) {
  Checkout& leader = keyed->checkout;
  const RoutedClient routed = leader.routed();
  keyed->among_queued.unlink();
  QueuedReads& queued = routed.pool.queued_reads;
  const bool has_equals = queued.find(*keyed) != queued.end();
  if (!keyed->fills && !has_equals) return false;
  const request::Request& request = leader.refresh_request();
  if (!exec::can_share(request, routed.client, *routed.pool.defaults) ||
      !fits_batch(routed, server.backend())) {
    return false;
  }
  auto keep = keyed->fills ? routed.pool.database->local_cache()->prepare_fill(request, routed,
                                                                               server.backend())
                           : nullptr;
  if (!keep && !has_equals) return false;

  exec::SharedRead& read = server.begin_shared_read();
  read.explain(std::move(keep));
  bool any = leader.join(server, read);
  for (auto equal = queued.find(*keyed); equal != queued.end() && read.size() < kMostSharers;
       equal = queued.find(*keyed)) {
    Checkout& other = equal->checkout;
    other.leave_queue();
    if (!other.join(server, read)) continue;
    any = true;
    if (leader.tenant && other.transaction_began == pool::kNever)
      leader.tenant->count_transaction();
  }
  any ? server.send_batch() : server.release();
  return true;
}

}  // namespace pgbraid::engine
