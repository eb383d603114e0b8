#pragma once

#include <memory>
#include <string>

#include "pgbraid/engine/shared_pool.h"
#include "pgbraid/notify/subscriber_table.h"

namespace pgbraid::engine {

// A change of one worker's channels, for the shared listener of the pool's database.
struct ListenRequest {
  std::shared_ptr<SharedPool> pool;
  unsigned worker = 0;
  notify::ChannelChange change;
  std::uint64_t ticket = 0;  // Zero wants no acknowledgement.
};

// Asks a database's change feed to show that it has delivered every commit up to now.
struct ProofRequest {
  std::shared_ptr<SharedDatabase> database;
  unsigned worker = 0;
  std::uint64_t ticket = 0;  // For that worker's FreshnessGate, which is sure to get an answer.
};

// What the workers ask of each database's shared listener, host monitor and change feed. Those run
// on the first worker, and answer through each worker's LocalDatabase. The daemon's is
// cluster::Services.
class DatabaseServices {
 public:
  // These may be called on any worker's thread.
  virtual void request(ListenRequest request) = 0;
  virtual void request_proof(ProofRequest request) = 0;
  virtual void watch_hosts(std::shared_ptr<SharedDatabase> database, std::string user) = 0;
  virtual void follow_placements(std::shared_ptr<SharedDatabase> database, std::string user) = 0;
  // A client of this pool has begun, or ceased, to rely on its database's listener.
  virtual void note_subscriber(std::shared_ptr<SharedPool> pool, std::uint64_t client,
                               bool present) = 0;
  // Closes the connections that would only stand in the way of dropping or copying the database.
  virtual void vacate(std::shared_ptr<SharedDatabase> database) = 0;

  // The rest is for the first worker's thread.

  // Disconnects the database's listener, if any, because its server is no longer the primary.
  virtual void drop_listener(const std::shared_ptr<SharedDatabase>& database,
                             const std::string& why) = 0;
  // Stops the services of databases that were removed or now point to other hosts, and starts
  // those that need no client.
  virtual void prune() = 0;
  virtual void stop() = 0;

 protected:
  ~DatabaseServices() = default;
};

}  // namespace pgbraid::engine
