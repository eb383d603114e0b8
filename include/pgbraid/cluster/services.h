#pragma once

#include <map>
#include <memory>

#include "pgbraid/cluster/feed_keeper.h"
#include "pgbraid/cluster/host_monitor.h"
#include "pgbraid/cluster/placement_follower.h"
#include "pgbraid/cluster/shared_listener.h"
#include "pgbraid/engine/database_services.h"

namespace pgbraid::cluster {

// Owns each database's shared listener, host monitor, follower of placements and change feed, and
// starts them when they are wanted.
class Services final : public engine::DatabaseServices {
 public:
  explicit Services(engine::Worker& first) : worker_(first) {}

  void request(engine::ListenRequest request) override;
  void request_proof(engine::ProofRequest request) override;
  void watch_hosts(std::shared_ptr<engine::SharedDatabase> database, std::string user) override;
  void follow_placements(std::shared_ptr<engine::SharedDatabase> database,
                         std::string user) override;
  void note_subscriber(std::shared_ptr<engine::SharedPool> pool, std::uint64_t client,
                       bool present) override;
  void vacate(std::shared_ptr<engine::SharedDatabase> database) override;
  void drop_listener(const std::shared_ptr<engine::SharedDatabase>& database,
                     const std::string& why) override;
  void prune() override;
  void stop() override;

  // These are for an upgrade, and for the first worker's thread.
  [[nodiscard]] std::map<std::shared_ptr<engine::SharedDatabase>, HostFindings> host_findings()
      const;
  void inherit(const std::shared_ptr<engine::SharedDatabase>& database, HostFindings findings);
  // Ends the change feeds for good, once no read will look in the cache again.
  void stop_feeds();

 private:
  enum class Phase : std::uint8_t { kRunning, kWithoutFeeds, kStopped };
  struct Group {
    config::DatabasePtr config;
    std::unique_ptr<SharedListener> listener;
    std::unique_ptr<HostMonitor> monitor;
    std::unique_ptr<PlacementFollower> follower;
    HostFindings findings;  // Left by the last monitor for the next.
  };

  Group& group_of(const std::shared_ptr<engine::SharedDatabase>& database);
  SharedListener& listener_of(const std::shared_ptr<engine::SharedDatabase>& database);
  PlacementFollower& follower_of(const std::shared_ptr<engine::SharedDatabase>& database);
  void start_followers();

  void prove(engine::ProofRequest request);
  void keep_feeds();

  engine::Worker& worker_;
  std::map<std::shared_ptr<engine::SharedDatabase>, Group> groups_;
  std::map<std::shared_ptr<engine::SharedDatabase>, FeedKeeper> feeds_;
  Phase phase_ = Phase::kRunning;
};

}  // namespace pgbraid::cluster
