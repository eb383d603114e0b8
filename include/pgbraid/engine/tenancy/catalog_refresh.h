#pragma once

#include <vector>

#include "pgbraid/engine/target.h"
#include "pgbraid/io/timer.h"

namespace pgbraid::engine {

// Has one shard's catalog checked out of turn, for the requests of one worker that have met
// something which its snapshot lacks. It borrows a server like any client.
class CatalogRefresh final : private ServerWaiter {
 public:
  // How long a request waits for a check. It may itself hold the last server of the pool.
  static constexpr Duration kPatience = std::chrono::seconds(5);

  explicit CatalogRefresh(Worker& worker);
  CatalogRefresh(const CatalogRefresh&) = delete;
  CatalogRefresh& operator=(const CatalogRefresh&) = delete;
  ~CatalogRefresh() { leave_queue(); }

  struct Demand {
    Time since;  // A check that began at this time or later will do.
    Time deadline;
    std::uint64_t client = 0;  // Who is told when it is met or given up; 0 for nobody.
  };
  void demand(const Target& shard, const Demand& demand);

 private:
  void poll();
  void leave_queue();
  void on_granted(Server& server) override;
  void on_refused(pool::Refusal /*why*/) override { queued_at_.reset(); }

  Worker& worker_;
  std::optional<Target> shard_;  // Set while there are demands.
  std::vector<Demand> demands_;
  std::shared_ptr<LocalPool> queued_at_;
  Time next_attempt_;
  io::Timer timer_;
};

// Asks for a check of a shard's catalog that nobody waits for.
void refresh_catalog_soon(const Target& shard);

// One client's wait for such checks.
class CatalogWait {
 public:
  // Whether the request that began at `since` must wait for a check of that shard. If so,
  // Client::on_catalog_checked() is called later. A request waits for kPatience in all.
  [[nodiscard]] bool must_wait(const Target& shard, std::uint64_t client, Time since);

 private:
  Time began_;
};

}  // namespace pgbraid::engine
