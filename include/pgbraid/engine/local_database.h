#pragma once

#include <map>
#include <memory>
#include <optional>

#include "pgbraid/catalog/classifier.h"
#include "pgbraid/engine/shared_pool.h"
#include "pgbraid/io/task.h"
#include "pgbraid/notify/subscriber_table.h"
#include "pgbraid/stats/counters.h"

namespace pgbraid::engine {

class CatalogRefresh;
class Directory;
class LocalCache;
class PrimaryBorrower;
class Worker;

// One worker's state for a database: its counters, caches and subscribers, and its copy of the
// layout and of the hosts' roles.
class LocalDatabase {
 public:
  LocalDatabase(Worker& worker, std::shared_ptr<SharedDatabase> database);
  LocalDatabase(const LocalDatabase&) = delete;
  LocalDatabase& operator=(const LocalDatabase&) = delete;
  ~LocalDatabase();

  const std::shared_ptr<SharedDatabase> shared;
  const std::uint64_t name_key = digest(shared->name).low;
  stats::Counters counters;
  catalog::Classifier classifier;
  notify::SubscriberTable subscriber_table;

  void reconfigure();
  // Releases its references to pools, which would otherwise form a cycle with theirs to it.
  void close();
  [[nodiscard]] const DatabaseLayout& layout() const { return layout_; }
  [[nodiscard]] const config::Database& config() const { return *layout_.config; }
  // Null unless the database has them.
  [[nodiscard]] pool::TenantCache* tenants() { return tenants_ ? &*tenants_ : nullptr; }
  [[nodiscard]] Directory* directory() { return directory_.get(); }
  // It outlasts a reload that turns the cache off; layout().cache says whether that is on.
  [[nodiscard]] LocalCache* local_cache() const { return local_cache_.get(); }
  [[nodiscard]] PrimaryBorrower& primary_borrower();
  [[nodiscard]] CatalogRefresh& catalog_refresh();
  // Whether its servers are those of `shard`. A database that a reload has made a sharded one may
  // still have some, which are then its home shard's.
  [[nodiscard]] bool stands_for(const LocalDatabase& shard) const {
    return this == &shard ||
           (config().sharded() && config().shards[config().home()].name == shard.shared->name);
  }

  [[nodiscard]] const routing::TopologyView& hosts() const { return hosts_; }
  void set_hosts(const routing::TopologyView& view);
  // Null unless `pgbraid move` can move the database's tenants.
  [[nodiscard]] const routing::PlacementView* placements() const {
    return movable_ ? placements_.get() : nullptr;
  }
  // Returns the view that it replaces.
  routing::PlacementViewPtr set_placements(routing::PlacementViewPtr view) {
    return std::exchange(placements_, std::move(view));
  }

  // Tells the shared listener, which logs in as `pool` does if it has to connect. `done` runs once
  // it has acted, and every notification committed before now has been published here; or once it
  // has been lost.
  void change_channels(const std::shared_ptr<SharedPool>& pool, notify::ChannelChange change,
                       io::Task done);
  void on_listener_synced(std::uint64_t ticket);
  void on_listener_lost(const std::shared_ptr<SharedPool>& pool, const wire::Error& why);

 private:
  Worker& worker_;
  DatabaseLayout layout_;
  std::optional<pool::TenantCache> tenants_;
  std::unique_ptr<Directory> directory_;
  std::unique_ptr<PrimaryBorrower> primary_borrower_;
  routing::PlacementViewPtr placements_;
  bool movable_ = false;
  std::unique_ptr<CatalogRefresh> catalog_refresh_;
  std::unique_ptr<LocalCache> local_cache_;
  routing::TopologyView hosts_;
  std::optional<std::size_t> last_primary_;
  std::map<std::uint64_t, io::Task> awaiting_listener_;
  std::uint64_t last_ticket_ = 0;
};

}  // namespace pgbraid::engine
