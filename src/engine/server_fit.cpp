#include "pgbraid/engine/server_fit.h"

#include "pgbraid/engine/account.h"
#include "pgbraid/engine/local_pool.h"
#include "pgbraid/session/backend_fit.h"

namespace pgbraid::engine {

bool has_lost_transaction(const RoutedClient& routed, const session::Backend& backend) {
  const auto* read = routed.client.first_read();
  return read != nullptr && routed.client.status == wire::Status::kInTransaction &&
         read->server != Digest{} && read->server != backend.server() &&
         routed.pool.shared->pool->resumed_at(routed.queued_as.get()) < read->at;
}

wire::Error transaction_lost() {
  return {"40001", "the server on which this transaction has read is no longer the one in use",
          "Try the transaction again."};
}

bool has_lost_primary(const RoutedClient& routed, const session::Backend& backend) {
  return backend.report.demoted_since(*routed.client.report) &&
         routed.pool.database->config().endpoints.size() == 1 &&
         !routed.account.database->config().sharded();
}

bool fits_batch(const RoutedClient& routed, const session::Backend& backend) {
  const bool scrubs = !backend.tripwire.proven(routed.pool.context);
  return session::can_take_settings(backend, *routed.client.settings, routed.client.id) &&
         !(scrubs && backend.defaults->has_privileged_base());
}

}  // namespace pgbraid::engine
