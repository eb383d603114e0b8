#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "pgbraid/engine/local_database.h"
#include "pgbraid/engine/shared.h"

namespace pgbraid::cluster {

// Keeps the tenants of a move paused in this process, for as long as it lives. Any worker may
// destroy it.
class MovePause {
 public:
  MovePause(engine::Shared& shared, std::shared_ptr<engine::SharedDatabase> database,
            const routing::MoveStatus& move);
  MovePause(const MovePause&) = delete;
  MovePause& operator=(const MovePause&) = delete;
  ~MovePause();

  [[nodiscard]] std::int64_t move() const { return move_; }
  [[nodiscard]] const std::string& source() const { return source_; }
  // Whether their transactions have ended and their listeners hear the target. Call it again and
  // again. A client that keeps its server between transactions is not waited for: the fence stops
  // its writes, and follow_moved_tenants() disconnects it.
  [[nodiscard]] bool at_rest();

 private:
  struct Survey {
    std::atomic<bool> finished = false;
    std::atomic<int> kept_servers = 0;
  };

  engine::Shared& shared_;
  std::shared_ptr<engine::SharedDatabase> database_;
  std::int64_t move_;
  std::string source_;
  engine::Pauses::Tenants tenants_;
  std::weak_ptr<void> subscribing_;  // Alive until every listener has been subscribed.
  std::shared_ptr<Survey> survey_;
};

// Has the listening clients of the move's tenants hear its target too. The result expires once they
// all do.
std::weak_ptr<void> subscribe_to_target(engine::Shared& shared,
                                        const std::shared_ptr<engine::SharedDatabase>& database,
                                        const routing::MoveStatus& move);

// For a worker that has new placements. Listeners follow their tenants, and a client that keeps a
// server on the shard that its tenant has left is disconnected.
void follow_moved_tenants(engine::Worker& worker, const engine::LocalDatabase& database,
                          const routing::PlacementView& before);

}  // namespace pgbraid::cluster
