#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "pgbraid/engine/console_rights.h"
#include "pgbraid/engine/pauses.h"
#include "pgbraid/engine/shared_pool.h"

namespace pgbraid::engine {

// A client's place under max_client_conn and its database's and user's limits.
class ClientSlot {
 public:
  ClientSlot(std::atomic<int>& total, std::shared_ptr<SharedDatabase> database,
             std::shared_ptr<SharedUser> user);
  ClientSlot(ClientSlot&&) noexcept = default;
  ClientSlot& operator=(ClientSlot&&) = delete;
  ~ClientSlot() { leave(); }

  [[nodiscard]] const std::shared_ptr<SharedDatabase>& database() const { return database_; }
  void leave();

 private:
  std::atomic<int>* total_;
  std::shared_ptr<SharedDatabase> database_;  // Null once left.
  std::shared_ptr<SharedUser> user_;
};

// The process's databases, users and pools. Safe on any thread; no query comes here.
// A pool lasts as long as some worker holds it.
class Registry {
 public:
  using DatabaseRef = std::shared_ptr<SharedDatabase>;
  using PoolRef = std::shared_ptr<SharedPool>;

  explicit Registry(unsigned workers) : workers_(workers) {}

  void apply(config::SnapshotPtr config);
  [[nodiscard]] config::SnapshotPtr config() const;

  // Finds a database, and makes it from the `*` line if need be. The error is for the client.
  [[nodiscard]] Result<DatabaseRef> database(const std::string& name);
  [[nodiscard]] Result<ClientSlot> admit(const std::string& database, const std::string& user);
  // The same for a client that another process has let in. No limit refuses it.
  [[nodiscard]] Result<ClientSlot> readmit(const std::string& database, const std::string& user);
  // A console connection's place under its user's limit and the console's own. An administrator is
  // counted, but never refused.
  [[nodiscard]] Result<std::shared_ptr<void>> admit_to_console(const std::string& user,
                                                               Rights rights);
  [[nodiscard]] PoolRef pool(const DatabaseRef& database, const std::string& user, int host);

  [[nodiscard]] std::vector<DatabaseRef> databases() const;
  // Gives the pools of one database or, with null, of all.
  [[nodiscard]] std::vector<PoolRef> pools(const SharedDatabase* database = nullptr) const;
  [[nodiscard]] std::map<std::string, std::shared_ptr<SharedUser>> users() const;
  [[nodiscard]] int clients() const { return clients_; }

  // These two concern the pause of the whole process, and the rest put Pauses into effect.
  [[nodiscard]] bool paused() const { return paused_; }
  void set_paused(bool paused);
  void pause(const std::string& database);
  [[nodiscard]] Result<> resume(const std::string& database);
  // It applies in every database, those yet to be used too. Gives the tenants that it has stopped.
  [[nodiscard]] Result<std::set<pool::TenantRef>> pause_tenant(const std::string& name);
  [[nodiscard]] Result<> resume_tenant(const std::string& name);
  [[nodiscard]] Pauses::Listed pause_names() const;
  void pause_for_move(const Pauses::Tenants& tenants);
  void resume_after_move(const Pauses::Tenants& tenants);

  // Rows may have been written unseen: reads keep off each replica until it has got this far.
  void assume_writes();
  // Has the database's servers replaced as they fall idle.
  void reconnect(const SharedDatabase* database) const;
  // Forgets what has gone unused.
  void sweep(Time now);

 private:
  // These need mutex_ held.
  Result<DatabaseRef> find_database(const std::string& name);
  std::shared_ptr<SharedUser> find_user(const std::string& name);
  std::shared_ptr<pool::Cap> server_cap(const config::Database& database, int host);
  void lay_out(SharedDatabase& database, config::DatabasePtr entry);
  void configure(SharedPool& pool) const;
  void remove(const DatabaseRef& database);
  bool make_room();
  void attach_clocks(DatabaseLayout& layout);
  void assume_writes_locked();
  void apply_pauses(const Pauses::Names& names);
  [[nodiscard]] std::vector<DatabaseLayout> layouts() const;
  [[nodiscard]] std::vector<PoolRef> live_pools(const SharedDatabase* database) const;

  const unsigned workers_;
  std::atomic<int> clients_{0};
  // Shared with the console's slots, which may outlive the registry.
  const std::shared_ptr<std::atomic<int>> console_clients_ = std::make_shared<std::atomic<int>>(0);
  std::atomic<bool> paused_{false};
  mutable std::mutex mutex_;  // Guards the rest.
  config::SnapshotPtr config_;
  std::map<std::string, DatabaseRef> databases_;
  int automatic_ = 0;
  std::map<std::string, std::weak_ptr<SharedUser>> users_;
  std::map<std::pair<std::string, int>, std::shared_ptr<pool::Cap>> server_caps_;
  std::map<std::tuple<const SharedDatabase*, std::string, int>, std::weak_ptr<SharedPool>> pools_;
  std::vector<std::weak_ptr<SharedPool>> superseded_;
  std::multimap<std::string, config::DatabasePtr> readers_;  // Lines with replica_reads, by dbname.
  std::map<std::string, catalog::ShardScope> shard_scopes_;  // By the shard's name.
  // The clocks are keyed by the servers and the dbname of such a line.
  std::map<std::string, std::weak_ptr<routing::WriteClock>> clocks_;
  Pauses pauses_;
  const std::shared_ptr<cache::Store> cache_store_ = std::make_shared<cache::Store>();
  std::shared_ptr<pool::Tenants> by_database_ = std::make_shared<pool::Tenants>();
};

}  // namespace pgbraid::engine
