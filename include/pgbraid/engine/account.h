#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pgbraid/engine/client_counts.h"
#include "pgbraid/engine/target.h"

namespace pgbraid::engine {

enum class TenantSource : std::uint8_t { kNone, kFixed, kSetting, kToken };

// What one worker's clients of one database and user have in common.
class Account {
 public:
  Account(Worker& owner, const std::shared_ptr<SharedDatabase>& shared, std::string name);
  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;
  ~Account() = default;

  Worker& worker;
  const std::shared_ptr<LocalDatabase> database;  // The one that clients name.
  const std::string user;

  ClientCounts client_counts;

  void reconfigure();
  [[nodiscard]] const config::Effective& limits() const { return limits_; }
  [[nodiscard]] const std::string& server_user() const;
  // There is one target for each shard, or just one if the database is not sharded.
  [[nodiscard]] const std::vector<Target>& targets() const { return targets_; }
  [[nodiscard]] TenantSource tenant_source() const { return tenant_source_; }
  // The tenant of a client that names none.
  [[nodiscard]] const std::string& fixed_tenant() const { return fixed_tenant_; }
  // Whether every request simply goes to the one pool.
  [[nodiscard]] bool plain() const { return plain_; }
  // Whether a timeout in the configuration may apply to its clients.
  [[nodiscard]] bool timed() const { return timed_; }

  // Passes what a client has proved to every database that it may reach.
  void learn(const auth::Credentials& credentials);
  void count_member(int change, bool warms);

 private:
  void warm(int change);
  void watch_hosts() const;

  config::Effective limits_;
  std::vector<Target> targets_;
  TenantSource tenant_source_ = TenantSource::kNone;
  std::string fixed_tenant_;
  bool plain_ = true;
  bool timed_ = false;
  int members_ = 0;
  int warmers_ = 0;
};

// One client's hold on its account. While an account has any, the roles of its hosts are watched.
// While it has one that `warms`, its pools are kept at min_pool_size.
class Membership {
 public:
  Membership(std::shared_ptr<Account> account, bool warms)
      : account_(std::move(account)), warms_(warms) {
    account_->count_member(1, warms_);
  }
  Membership(Membership&&) noexcept = default;
  Membership& operator=(Membership&&) = delete;
  ~Membership() {
    if (account_) account_->count_member(-1, warms_);
  }

  [[nodiscard]] Account& operator*() const { return *account_; }
  Account* operator->() const { return account_.get(); }

 private:
  std::shared_ptr<Account> account_;
  bool warms_;
};

}  // namespace pgbraid::engine
