#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <map>
#include <memory>
#include <vector>

#include "pgbraid/engine/account.h"
#include "pgbraid/engine/connection.h"
#include "pgbraid/engine/deadlines.h"
#include "pgbraid/engine/network.h"
#include "pgbraid/engine/shared.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/stats/query_table.h"

namespace pgbraid::engine {

class Client;

// Owns every connection that lives on one loop, and that loop's parts of the databases and pools.
// Apart from post(), everything is for that loop's thread alone.
class Worker {
 public:
  // The loop must call dispatch() in each turn.
  Worker(Shared& shared, unsigned index, config::SnapshotPtr config, io::Loop& loop,
         Network& network);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  stats::QueryTable queries{Clock::now()};

  void start();
  // Closes everything, by the end of the turn. Tasks posted afterwards are dropped.
  void stop();
  void post(io::Task task);

  [[nodiscard]] unsigned index() const { return index_; }
  [[nodiscard]] Shared& shared() const { return shared_; }
  [[nodiscard]] io::Loop& loop() const { return loop_; }
  [[nodiscard]] Network& network() const { return network_; }
  [[nodiscard]] Time now() const { return loop_.now(); }
  [[nodiscard]] const config::SnapshotPtr& shared_config() const { return config_; }
  [[nodiscard]] const config::Snapshot& config() const { return *config_; }
  [[nodiscard]] const config::Settings& settings() const { return config_->settings; }

  void reconfigure(config::SnapshotPtr config);
  // While this is set, clients that are between transactions wait to be moved to another process.
  [[nodiscard]] bool upgrading() const { return upgrading_; }
  void set_upgrading(bool upgrading) { upgrading_ = upgrading; }

  // This worker's parts of what is shared, made at first use.
  [[nodiscard]] std::shared_ptr<LocalDatabase> local(
      const std::shared_ptr<SharedDatabase>& database);
  [[nodiscard]] std::shared_ptr<LocalPool> local(const std::shared_ptr<SharedPool>& pool);
  [[nodiscard]] std::shared_ptr<Account> account(const std::shared_ptr<SharedDatabase>& database,
                                                 const std::string& user);
  [[nodiscard]] LocalDatabase* find(const SharedDatabase* database) const;
  [[nodiscard]] LocalPool* find(const SharedPool* pool) const;
  [[nodiscard]] const auto& databases() const { return databases_; }
  [[nodiscard]] const auto& pools() const { return pools_; }
  [[nodiscard]] const auto& accounts() const { return accounts_; }

  // It replaces any connection with that id. One that is removed lasts until the turn ends.
  void add_connection(std::uint64_t id, std::unique_ptr<Connection> connection);
  void remove_connection(std::uint64_t id);
  [[nodiscard]] Connection* connection(std::uint64_t id) const;
  [[nodiscard]] Client* client(std::uint64_t id) const;
  [[nodiscard]] const auto& connections() const { return connections_; }
  [[nodiscard]] std::vector<std::uint64_t> connection_ids() const;
  // `visit` may make any connection leave.
  void for_each_client(const std::function<void(Client&)>& visit);
  void dismiss_if(const std::function<bool(const Account&)>& doomed, const wire::Error& error);
  // Has every client that waits in the wrong place, or in none, choose its pool again.
  void reroute();

  // Each calls ClientTimeouts::check.
  [[nodiscard]] Deadlines& deadlines() { return deadlines_; }
  // The pool is dispatched at the end of this turn, or at `deadline`.
  void dispatch_soon(LocalPool& pool) { due_.push_back(&pool); }
  void tick_at(Time deadline);
  // Does that at once. Not from within a pool's callback.
  void dispatch();

 private:
  void tick();
  void sweep();
  void keep_warm();

  Shared& shared_;
  const unsigned index_;
  io::Loop& loop_;
  Network& network_;
  config::SnapshotPtr config_;
  bool stopped_ = false;
  bool upgrading_ = false;

  absl::flat_hash_map<const SharedDatabase*, std::shared_ptr<LocalDatabase>> databases_;
  absl::flat_hash_map<const SharedPool*, std::shared_ptr<LocalPool>> pools_;
  std::map<std::pair<const SharedDatabase*, std::string>, std::shared_ptr<Account>> accounts_;
  std::vector<Membership> warm_;  // Keep min_pool_size up for forced users.
  absl::flat_hash_map<std::uint64_t, std::unique_ptr<Connection>> connections_;

  std::vector<LocalPool*> due_;
  std::vector<LocalPool*> dispatching_;
  Time next_tick_ = Time::max();
  io::Timer tick_timer_;
  Deadlines deadlines_;
  io::Timer sweep_timer_;
};

}  // namespace pgbraid::engine
