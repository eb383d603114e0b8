#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "pgbraid/net/timer.h"
#include "pgbraid/proxy/account.h"
#include "pgbraid/proxy/connection.h"
#include "pgbraid/proxy/deadlines.h"
#include "pgbraid/proxy/shared.h"

namespace pgbraid::proxy {

class Client;
class LoginService;
class DatabaseServices;

// One thread, its loop, and every connection that lives there. Apart from post(), start() and
// stop(), everything is for that thread alone.
class Worker {
 public:
  Worker(Shared& shared, unsigned index, std::shared_ptr<const Setup> setup);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  void start();
  // Closes everything, then ends the thread. Tasks posted afterwards are dropped.
  void stop();
  void post(net::Task task);

  [[nodiscard]] unsigned index() const { return index_; }
  [[nodiscard]] bool is_current() const { return std::this_thread::get_id() == thread_id_.load(); }
  [[nodiscard]] Shared& shared() const { return shared_; }
  [[nodiscard]] net::Loop& loop() { return loop_; }
  [[nodiscard]] Time now() { return loop_.now(); }
  [[nodiscard]] const Setup& setup() const { return *setup_; }
  [[nodiscard]] const config::Snapshot& config() const { return *setup_->config; }
  [[nodiscard]] const config::Settings& settings() const { return config().settings; }
  [[nodiscard]] LoginService& login_service() { return *login_service_; }
  // Only the first worker's are used.
  [[nodiscard]] DatabaseServices& services() { return *services_; }

  void reconfigure(std::shared_ptr<const Setup> setup);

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

  // Takes the place of any resident with that id. One that leaves lasts until the turn ends.
  void lodge(std::uint64_t id, std::unique_ptr<Connection> resident);
  void evict(std::uint64_t id);
  [[nodiscard]] Connection* resident(std::uint64_t id) const;
  [[nodiscard]] Client* client(std::uint64_t id) const;
  [[nodiscard]] const auto& residents() const { return residents_; }
  [[nodiscard]] std::vector<std::uint64_t> resident_ids() const;
  // `visit` may make any resident leave.
  void for_each_client(const std::function<void(Client&)>& visit);
  void dismiss_if(const std::function<bool(const Account&)>& doomed, const wire::Error& error);
  // Has every client that waits in the wrong place, or in none, choose its pool again.
  void reroute();

  // Each calls Client::check_timeouts.
  [[nodiscard]] Deadlines& deadlines() { return deadlines_; }
  // The pool is dispatched at the end of this turn, or at `deadline`.
  void dispatch_soon(LocalPool& pool) { due_.push_back(&pool); }
  void tick_at(Time deadline);
  // Does that at once. Not from within a pool's callback.
  void dispatch();

 private:
  void run();
  void close_everything();

  void tick();
  void sweep();
  void keep_warm();

  Shared& shared_;
  const unsigned index_;
  net::Loop loop_;
  std::thread thread_;
  std::atomic<std::thread::id> thread_id_;
  bool stopped_ = false;
  std::shared_ptr<const Setup> setup_;

  absl::flat_hash_map<const SharedDatabase*, std::shared_ptr<LocalDatabase>> databases_;
  absl::flat_hash_map<const SharedPool*, std::shared_ptr<LocalPool>> pools_;
  std::map<std::pair<const SharedDatabase*, std::string>, std::shared_ptr<Account>> accounts_;
  std::vector<Membership> warm_;  // Keep min_pool_size up for forced users.
  absl::flat_hash_map<std::uint64_t, std::unique_ptr<Connection>> residents_;
  std::unique_ptr<LoginService> login_service_;
  std::unique_ptr<DatabaseServices> services_;

  std::vector<LocalPool*> due_;
  std::vector<LocalPool*> dispatching_;
  Time next_tick_ = Time::max();
  net::Timer tick_timer_;
  Deadlines deadlines_;
  net::Timer sweep_timer_;
};

}  // namespace pgbraid::proxy
