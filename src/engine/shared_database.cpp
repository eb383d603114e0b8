#include "pgbraid/engine/shared_database.h"

#include <algorithm>

namespace pgbraid::engine {
namespace {

pool::TenantRule queue_rule(const config::TenantRule& rule) {
  // In the file zero means no timeout, but to the pool it means that the pool's own timeout holds.
  const bool unlimited = rule.query_wait_timeout == Duration::zero();
  constexpr Duration kAYear = std::chrono::hours(24 * 365);
  return {static_cast<double>(rule.weight), rule.max_connections, rule.max_rate, rule.max_queue,
          unlimited ? kAYear : rule.query_wait_timeout.value_or(Duration::zero())};
}

bool has_tenants(const config::Snapshot& config, const config::Database& database) {
  return !database.tenant_from.empty() || !database.tenant_claim.empty() ||
         std::any_of(config.users.begin(), config.users.end(),
                     [](const auto& user) { return !user.second.tenant.empty(); });
}

}  // namespace

pool::TenantRef DatabaseLayout::tenant(const std::string& name) const {
  if (!tenants) return nullptr;
  const auto key = config::TenantKey::parse(config->tenant_type, name);
  return tenants->find(key ? key->text() : name);
}

DatabaseLayout SharedDatabase::layout() const {
  const std::lock_guard lock(mutex_);
  return layout_;
}

void SharedDatabase::set_layout(DatabaseLayout layout) {
  const std::lock_guard lock(mutex_);
  if (layout_.config && layout_.config->endpoints != layout.config->endpoints) hosts_ = {};
  catalog.set_dbname(layout.config->dbname);
  layout_ = std::move(layout);
}

routing::TopologyView SharedDatabase::hosts() const {
  const std::lock_guard lock(mutex_);
  return hosts_;
}

void SharedDatabase::set_hosts(routing::TopologyView view) {
  const std::lock_guard lock(mutex_);
  hosts_ = std::move(view);
}

routing::PlacementViewPtr SharedDatabase::placements() const {
  static const auto kUnread = std::make_shared<const routing::PlacementView>();
  const std::lock_guard lock(mutex_);
  return placements_ ? placements_ : kUnread;
}

void SharedDatabase::set_placements(routing::PlacementViewPtr view) {
  const std::lock_guard lock(mutex_);
  placements_ = std::move(view);
}

std::array<auth::Credentials, 2> SharedDatabase::all_credentials(const config::Snapshot& config,
                                                                 const std::string& user) const {
  const std::lock_guard lock(mutex_);
  const config::Database& entry = *layout_.config;
  // A SCRAM secret in password= cannot log in by itself. The key from that user's own login can.
  if (user == entry.user) {
    auto forced = auth::Credentials::from_secret(entry.password);
    if (!forced.empty()) return {std::move(forced), auth::Credentials{}};
  }
  std::array<auth::Credentials, 2> known;
  if (const auto learnt = learnt_.find(user); learnt != learnt_.end()) known = learnt->second;
  const auto secrets = config.secrets(user);
  for (std::size_t i = 0; i < known.size(); ++i) {
    if (known[i].empty()) known[i] = auth::Credentials::from_secret(secrets[i]);
  }
  return known;
}

std::vector<auth::Credentials> SharedDatabase::learnt_credentials(const std::string& user) const {
  const std::lock_guard lock(mutex_);
  const auto found = learnt_.find(user);
  if (found == learnt_.end()) return {};
  std::vector<auth::Credentials> learnt(found->second.begin(), found->second.end());
  std::erase_if(learnt, [](const auto& each) { return each.empty(); });
  return learnt;
}

bool SharedDatabase::learn_credentials(const std::string& user,
                                       const auth::Credentials& credentials) {
  if (credentials.empty()) return false;
  const std::lock_guard lock(mutex_);
  auth::Credentials& known = learnt_[user][credentials.of_second_secret ? 1 : 0];
  if (known == credentials) return false;
  known = credentials;
  return true;
}

void SharedDatabase::forget_credentials(const config::Snapshot& before,
                                        const config::Snapshot& after) {
  const std::lock_guard lock(mutex_);
  for (auto& [user, learnt] : learnt_) {
    if (before.secret(user) == nullptr) continue;
    const auto were = before.secrets(user);
    const auto are = after.secrets(user);
    const auto old = std::exchange(learnt, {});
    if (after.secret(user) == nullptr) continue;
    // A secret keeps what was learnt by it when it changes its place on the line.
    for (std::size_t place = 0; place < are.size(); ++place) {
      const auto was = std::find(were.begin(), were.end(), are[place]);
      if (was == were.end() || (place == 1 && are[place].empty())) continue;
      learnt[place] = old[static_cast<std::size_t>(was - were.begin())];
      learnt[place].of_second_secret = place == 1;
    }
  }
}

void SharedDatabase::forget_credentials(const std::string& user) {
  const std::lock_guard lock(mutex_);
  learnt_.erase(user);
}

pool::TenantRules tenant_rules(const config::Snapshot& config, config::TenantType type) {
  pool::TenantRules rules;
  rules.fallback = queue_rule(config::tenant_rule(config, ""));
  for (const auto& [written, line] : config.tenants) {
    const auto key = config::TenantKey::parse(type, written);
    const std::string_view name = key ? key->text() : written;
    const config::TenantRule found = config::tenant_rule(config, name, type);
    pool::TenantRule rule = queue_rule(found);
    if (found.name != name) rule.group = found.name;
    rules.named.insert_or_assign(std::string(name), std::move(rule));
  }
  return rules;
}

DatabaseLayout make_layout(const config::SnapshotPtr& config, config::DatabasePtr database,
                           const DatabaseLayout& before,
                           const std::shared_ptr<pool::Tenants>& by_database) {
  DatabaseLayout layout{std::move(database)};
  const config::Database& entry = *layout.config;
  if (entry.tenant_from == "database") {
    layout.tenants = by_database;
  } else if (has_tenants(*config, entry)) {
    const bool keep = before.tenants && before.tenants != by_database;
    layout.tenants = keep ? before.tenants : std::make_shared<pool::Tenants>();
    layout.tenants->set_rules(tenant_rules(*config, entry.tenant_type));
  }
  if (entry.sharded()) {
    layout.shards = std::make_shared<const routing::ShardMap>(config, layout.config);
    if (entry.shard_by == config::ShardBy::kDirectory) {
      // An answer must outlast the moment it takes to reach the client that asked.
      layout.directory = std::make_shared<routing::DirectoryCache>(
          std::max<Duration>(entry.directory_ttl, std::chrono::milliseconds(100)));
    }
  }
  return layout;
}

}  // namespace pgbraid::engine
