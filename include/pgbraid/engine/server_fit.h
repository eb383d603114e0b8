#pragma once

#include "pgbraid/engine/tenancy/routed_client.h"
#include "pgbraid/session/backend.h"

// Whether the backend that a pool has granted can serve a client.
namespace pgbraid::engine {

// A failover ends a transaction that has read, as the new server may lack what it saw. An operator
// who changes the server during a pause has let it catch up.
[[nodiscard]] bool has_lost_transaction(const RoutedClient& routed,
                                        const session::Backend& backend);
// Without a pooler, the connection would have broken. Applications know to retry after this error.
[[nodiscard]] wire::Error transaction_lost();

// Whether the database's only server has become a standby since the client last heard from it.
// Without a pooler, the connection would have broken, and the driver would look for the new
// primary.
[[nodiscard]] bool has_lost_primary(const RoutedClient& routed, const session::Backend& backend);

// Whether a batch on this backend can be given the client's settings.
[[nodiscard]] bool fits_batch(const RoutedClient& routed, const session::Backend& backend);

}  // namespace pgbraid::engine
