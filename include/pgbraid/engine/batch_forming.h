#pragma once

#include <memory>

#include "pgbraid/engine/keyed_read.h"

// The request at the head of a pool's queue has been granted a server. These functions take along
// the other requests that can share it. Each returns false, and leaves the server with the leader,
// if that request is better off alone.
namespace pgbraid::engine {

class Server;

// Fills a ReadBatch or a WriteGroup with the leader's request and those queued behind it.
[[nodiscard]] bool lead_batch(Checkout& leader, Server& server);

// Runs the read once for all the equal ones that are queued, and for the cache.
[[nodiscard]] bool lead_shared_read(std::unique_ptr<KeyedRead> keyed, Server& server);

}  // namespace pgbraid::engine
