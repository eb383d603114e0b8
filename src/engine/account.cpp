#include "pgbraid/engine/account.h"

#include <algorithm>

#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {
namespace {

bool has_timeouts(const config::Tenant& tenant) {
  return tenant.query_timeout || tenant.transaction_timeout || tenant.idle_transaction_timeout;
}

}  // namespace

Account::Account(Worker& owner, const std::shared_ptr<SharedDatabase>& shared, std::string name)
    : worker(owner), database(owner.local(shared)), user(std::move(name)) {
  reconfigure();
}

void Account::reconfigure() {
  const config::Snapshot& config = worker.config();
  const config::Database& entry = database->config();
  limits_ = config::effective(config, entry, user);

  std::vector<Target> targets;
  for (const config::Shard& shard : entry.shards) {
    // A shard can be missing only while a reload is on its way to this worker.
    auto target = Target::named(worker, shard.name, server_user());
    targets.push_back(target ? std::move(*target) : Target(worker, database->shared, user));
  }
  if (targets.empty()) targets.emplace_back(worker, database->shared, user);
  if (warmers_ > 0) warm(-1);
  targets_ = std::move(targets);
  if (entry.sharded() || entry.confines_tenants || entry.tenant_required) {
    for (const Target& target : targets_) target.database().shared->catalog.require_snapshot();
  }
  if (warmers_ > 0) warm(1);
  if (members_ > 0) watch_hosts();

  fixed_tenant_ = limits_.tenant;
  if (entry.tenant_from == "database") fixed_tenant_ = entry.name;
  if (entry.tenant_from == "user" && fixed_tenant_.empty()) fixed_tenant_ = user;
  const bool by_setting =
      !entry.tenant_from.empty() && entry.tenant_from != "user" && entry.tenant_from != "database";
  tenant_source_ = fixed_tenant_.empty() ? TenantSource::kNone : TenantSource::kFixed;
  if (by_setting) tenant_source_ = TenantSource::kSetting;
  if (!entry.tenant_claim.empty()) tenant_source_ = TenantSource::kToken;
  plain_ = tenant_source_ == TenantSource::kNone && !entry.sharded() &&
           !database->layout().watches_hosts() && database->layout().noted_in.empty();

  timed_ = limits_.query_timeout + limits_.idle_transaction_timeout + limits_.transaction_timeout +
                   limits_.client_idle_timeout >
               Duration::zero() ||
           config.settings.server_fast_close;
  if (tenant_source_ == TenantSource::kNone || timed_) return;
  timed_ = has_timeouts(config.tenant_defaults) ||
           std::any_of(config.tenants.begin(), config.tenants.end(),
                       [](const auto& line) { return has_timeouts(line.second); });
}

const std::string& Account::server_user() const {
  return database->config().user.empty() ? user : database->config().user;
}

void Account::learn(const auth::Credentials& credentials) {
  for (const Target& target : targets_) {
    if (!target.database().shared->learn_credentials(user, credentials)) continue;
    for (const auto& pool : target.pools()) {
      if (pool->shared->user == user && !pool->shared->pool->login_error().empty())
        pool->shared->reconnect();
    }
  }
  const std::string& directory = database->config().directory_db;
  if (directory.empty()) return;
  if (const auto found = worker.shared().registry.database(directory))
    (*found)->learn_credentials(user, credentials);
}

void Account::watch_hosts() const {
  for (const Target& target : targets_) target.watch_hosts();
}

void Account::count_member(int change, bool warms) {
  const bool was_warm = warmers_ > 0;
  if (warms) warmers_ += change;
  if (was_warm != (warmers_ > 0)) warm(change);
  if (std::exchange(members_, members_ + change) == 0) watch_hosts();
}

void Account::warm(int change) {
  for (const Target& target : targets_) {
    for (const auto& pool : target.pools()) pool->count_warmth(change);
  }
}

}  // namespace pgbraid::engine
