#include "locator.h"

#include <fmt/format.h>

#include "journal.h"
#include "pgbraid/config/text.h"

namespace pgbraid::move {

std::string Locator::group_of(const std::string& key) const {
  return std::string(config::tenant_rule(*config_, key, map_.database().tenant_type).name);
}

Strings Locator::companions(const std::string& tenant) const {
  const config::TenantType type = map_.database().tenant_type;
  const auto key = config::TenantKey::parse(type, tenant);
  const std::string group = key ? group_of(std::string(key->text())) : tenant;
  std::set<std::string> names = {group};
  for (const auto& [written, line] : config_->tenants) {
    const auto member = config::TenantKey::parse(type, written);
    if (member && group_of(std::string(member->text())) == group) names.emplace(member->text());
  }
  if (!key && names.size() == 1)
    throw Failure(tenant.empty() ? "the tenant's name is empty" : map_.refusal(tenant));
  return {names.begin(), names.end()};
}

void Locator::require_shard(const std::string& name) const {
  if (map_.index_of(name)) return;
  throw Failure(fmt::format(
      "database {} has no shard {}. To add it, put {}:0 in shards=, which moves nobody, and RELOAD",
      config::shown(map_.database().name), config::shown(name), name));
}

bool Locator::read_placements_of(const std::string& shard) {
  if (!read_.insert(shard).second) return false;
  view_.merge(stored_placements(shards_.at(shard)));
  return true;
}

// Gives nothing for a group whose name is no key.
std::string Locator::by_scheme(const std::string& tenant, const Order& order) {
  const routing::ShardRoute route = map_.route(tenant);
  if (route.kind == routing::ShardRoute::Kind::kNeedsDirectory) {
    Connection& directory = shards_.at(map_.database().directory_db);
    directory.query("BEGIN; SET LOCAL search_path TO DEFAULT");
    std::string shard =
        directory.value(map_.database().directory_query, {std::string(route.directory_key.text())});
    directory.query("COMMIT");
    if (shard.empty()) throw Failure(fmt::format("tenant {:?} is not in the directory", tenant));
    return shard;
  }
  if (route.kind != routing::ShardRoute::Kind::kShard) return "";
  const std::string& shard = map_.shards()[route.shard].name;
  if (!map_.index_of(order.source)) return shard;
  // The file may be the old or the new one of the plan.
  if (shard == order.source || shard == order.target) return order.source;
  throw Failure(fmt::format("the plan has tenant {:?} on {}, but the configuration on {}", tenant,
                            order.source, shard));
}

// A shard knows who has left it, even if the home shard has yet to be told.
std::string Locator::shard_of(const Strings& tenants, const Order& order) {
  read_placements_of(shards_.home().shard());
  std::set<std::string> homes;
  for (const std::string& tenant : tenants) {
    std::string shard;
    do {
      const routing::StoredPlacement* stored = view_.find(tenant, group_of(tenant));
      shard = stored != nullptr ? stored->shard : by_scheme(tenant, order);
    } while (!shard.empty() && read_placements_of(shard));
    if (!shard.empty()) homes.insert(shard);
  }
  if (homes.size() != 1) {
    throw Failure(fmt::format("the members of the group of {:?} are not on one shard: {}",
                              order.tenant, fmt::join(homes, ", ")));
  }
  return *homes.begin();
}

}  // namespace pgbraid::move
