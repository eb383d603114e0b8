#pragma once

#include <memory>
#include <string>

#include "pgbraid/cluster/change_feed.h"

namespace pgbraid::cluster {

// Keeps a ChangeFeed running on the primary of a database that has a cache, and says in the log
// when it stops and starts. It leaves the server alone while the database is paused.
class FeedKeeper {
 public:
  FeedKeeper(engine::Worker& worker, std::shared_ptr<engine::SharedDatabase> database);
  FeedKeeper(const FeedKeeper&) = delete;
  FeedKeeper& operator=(const FeedKeeper&) = delete;
  ~FeedKeeper();

  // Whether it was made for the cache and the server that the database has now.
  [[nodiscard]] bool fits(const engine::DatabaseLayout& layout) const;
  void prove(engine::ProofRequest request);
  // Ends the feed, which starts again after `rest`.
  void interrupt(const std::string& why, Duration rest = {});

 private:
  void tick();
  // The host to follow, as SharedPool::host has it, or why there is none.
  [[nodiscard]] Result<int> host() const;
  void on_failure(const std::string& why);

  engine::Worker& worker_;
  const std::shared_ptr<engine::SharedDatabase> database_;
  const config::DatabasePtr config_;
  const std::shared_ptr<cache::DatabaseCache> cache_;
  std::unique_ptr<ChangeFeed> feed_;
  Time next_attempt_;
  Duration retry_delay_{};
  std::string last_complaint_;  // Logged since the cache was last in use.
  io::Timer timer_;
};

}  // namespace pgbraid::cluster
