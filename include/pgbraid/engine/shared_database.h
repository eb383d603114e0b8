#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "pgbraid/auth/secret.h"
#include "pgbraid/base/name_table.h"
#include "pgbraid/cache/database_cache.h"
#include "pgbraid/engine/catalog_watch.h"
#include "pgbraid/pool/cap.h"
#include "pgbraid/pool/tenants.h"
#include "pgbraid/routing/directory_cache.h"
#include "pgbraid/routing/placement_table.h"
#include "pgbraid/routing/shard_map.h"
#include "pgbraid/routing/topology.h"
#include "pgbraid/routing/write_clock.h"

namespace pgbraid::engine {

// The objects that one configuration gives a database. Each worker keeps a copy.
struct DatabaseLayout {
  config::DatabasePtr config;
  // Each is null if the database has no use for it.
  std::shared_ptr<pool::Tenants> tenants;
  std::shared_ptr<const routing::ShardMap> shards;
  std::shared_ptr<routing::DirectoryCache> directory;
  std::shared_ptr<cache::DatabaseCache> cache;
  std::shared_ptr<routing::WriteClock> writes;
  // The clocks that record its writes: `writes`, and those of other entries for the same database.
  std::vector<std::shared_ptr<routing::WriteClock>> noted_in;

  // The tenant of that name, or its group; null if the database has no tenants.
  [[nodiscard]] pool::TenantRef tenant(const std::string& name) const;

  // Whether its hosts' roles are watched. Each host then has pools of its own.
  [[nodiscard]] bool watches_hosts() const {
    return config->target_session_attrs == config::TargetSession::kPrimary || config->replica_reads;
  }
};

// What all workers share of one entry of [databases]. Safe on any thread.
class SharedDatabase {
 public:
  explicit SharedDatabase(std::string database) : name(std::move(database)) {}

  const std::string name;
  const std::shared_ptr<pool::Cap> cap = std::make_shared<pool::Cap>();
  CatalogWatch catalog;
  std::atomic<bool> paused{false};
  std::atomic<bool> killed{false};  // From KILL until it is resumed.
  std::atomic<bool> disabled{false};
  std::atomic<bool> removed{false};
  std::atomic<int> clients{0};
  std::atomic<Time> last_used{Clock::now()};

  [[nodiscard]] DatabaseLayout layout() const;
  void set_layout(DatabaseLayout layout);
  [[nodiscard]] routing::TopologyView hosts() const;
  void set_hosts(routing::TopologyView view);
  [[nodiscard]] routing::PlacementViewPtr placements() const;  // Never null.
  void set_placements(routing::PlacementViewPtr view);

  // Returns the credentials for logging in to a server as this user, by its first secret and by its
  // second. Either may be empty.
  [[nodiscard]] std::array<auth::Credentials, 2> all_credentials(const config::Snapshot& config,
                                                                 const std::string& user) const;
  // Keeps the credentials that a client's login has yielded. Returns whether they have changed.
  bool learn_credentials(const std::string& user, const auth::Credentials& credentials);
  // Drops what was learnt by a secret that the userlist no longer has.
  void forget_credentials(const config::Snapshot& before, const config::Snapshot& after);
  // Drops what was learnt of a user who has no client and no pool left.
  void forget_credentials(const std::string& user);
  // One for each of the user's secrets that a client has proved.
  [[nodiscard]] std::vector<auth::Credentials> learnt_credentials(const std::string& user) const;

 private:
  mutable std::mutex mutex_;  // Guards the rest.
  DatabaseLayout layout_;
  routing::TopologyView hosts_;
  routing::PlacementViewPtr placements_;
  NameTable<std::array<auth::Credentials, 2>> learnt_;
};

// Builds the layout of `database`, without its write clocks, and reuses what is still valid in
// `before`. `by_database` holds the tenants of all databases with tenant_from=database.
[[nodiscard]] DatabaseLayout make_layout(const config::SnapshotPtr& config,
                                         config::DatabasePtr database, const DatabaseLayout& before,
                                         const std::shared_ptr<pool::Tenants>& by_database);
[[nodiscard]] pool::TenantRules tenant_rules(const config::Snapshot& config,
                                             config::TenantType type);

}  // namespace pgbraid::engine
