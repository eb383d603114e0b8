#pragma once

#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {

// Closes the worker's clients whose turn has come, in a shutdown of which the fraction `progress`
// of the grace period has passed. Call it often. No client is closed inside a transaction, and the
// turns are spread so that the clients do not all log in elsewhere at once:
//
//   0 to 0.4    Clients that have been idle for over a second. Pools test such a connection before
//               they use it, so their applications notice nothing.
//   0.4 to 0.7  Clients that are caught idle for a moment. The connection is then likely to be back
//               in its pool, where a driver that watches the socket drops it.
//   0.7 to 0.9  Those that never rest, each as its transaction ends.
//   0.9         Pinned clients, which lose a lock or a temporary table.
void close_clients_in_turn(Worker& worker, double progress);

}  // namespace pgbraid::engine
