#include "pgbraid/engine/pauses.h"

#include <fmt/format.h>

namespace pgbraid::engine {
namespace {

// Gives the name of a pause that covers `what`, or null.
template <typename ByName, typename What>
const std::string* pause_over(const ByName& pauses, const What& what) {
  for (const auto& [name, covered] : pauses) {
    if (covered.contains(what)) return &name;
  }
  return nullptr;
}

}  // namespace

Pauses::Names Pauses::pause_database(const std::string& name, const config::Snapshot& config) {
  Names& covered = of_databases_[name];
  covered.insert(name);
  if (const config::DatabasePtr entry = config.database(name)) {
    for (const config::Shard& shard : entry->shards) covered.insert(shard.name);
  }
  return covered;
}

Result<Pauses::Names> Pauses::resume_database(const std::string& name) {
  if (const auto ended = of_databases_.extract(name)) return ended.mapped();
  const std::string* whole = pause_over(of_databases_, name);
  if (whole == nullptr) return fail(fmt::format("database {} is not paused", name));
  return fail(fmt::format("database {0} is paused as a shard of {1}: RESUME {1}", name, *whole));
}

Pauses::Names Pauses::cover_new_shards(const config::Snapshot& config) {
  Names all;
  for (const auto& [name, covered] : of_databases_) all.merge(pause_database(name, config));
  return all;
}

bool Pauses::covers(const std::string& database) const {
  return pause_over(of_databases_, database) != nullptr;
}

Pauses::Listed Pauses::names() const {
  Listed listed;
  for (const auto& [name, covered] : of_databases_) listed.first.push_back(name);
  for (const auto& [name, covered] : of_tenants_) listed.second.push_back(name);
  return listed;
}

void Pauses::forget_database(const std::string& name) {
  auto pause = of_databases_.extract(name);
  if (!pause) return;
  pause.mapped().erase(name);
  for (const std::string& shard : pause.mapped()) of_databases_[shard].insert(shard);
}

// The layout's rules may be older than the configuration, so the group is looked up in both.
void Pauses::cover_tenants(const DatabaseLayout& layout, const config::Snapshot& config) {
  if (!layout.tenants) return;
  for (auto& [name, covered] : of_tenants_) {
    const std::string group(config::tenant_rule(config, name, layout.config->tenant_type).name);
    for (const pool::TenantRef& tenant : {layout.tenant(name), layout.tenant(group)}) {
      tenant->set_paused(true);
      covered.insert(tenant);
    }
  }
}

Result<Pauses::Tenants> Pauses::pause_tenant(const std::string& name,
                                             const std::vector<DatabaseLayout>& layouts,
                                             const config::Snapshot& config) {
  const Tenants& covered = of_tenants_[name];
  for (const DatabaseLayout& layout : layouts) cover_tenants(layout, config);
  if (!covered.empty() || (config.fallback && (!config.fallback->tenant_from.empty() ||
                                               !config.fallback->tenant_claim.empty())))
    return covered;
  of_tenants_.erase(name);
  return fail("no database has tenants: see tenant_from");
}

Result<> Pauses::resume_tenant(const std::string& name,
                               const std::vector<DatabaseLayout>& layouts) {
  Names ended;
  if (of_tenants_.contains(name)) {
    ended.insert(name);
  } else {
    // It may have been paused in another spelling, or through its group.
    for (const DatabaseLayout& layout : layouts) {
      if (const std::string* other = pause_over(of_tenants_, layout.tenant(name)))
        ended.insert(*other);
    }
  }
  if (ended.empty()) return fail(fmt::format("tenant {} is not paused", name));
  for (const std::string& each : ended) {
    const auto pause = of_tenants_.extract(each);
    for (const pool::TenantRef& tenant : pause.mapped()) refresh(tenant);
  }
  return {};
}

void Pauses::pause_for_move(const Tenants& tenants) {
  for (const pool::TenantRef& tenant : tenants) refresh(*moving_.insert(tenant));
}

void Pauses::resume_after_move(const Tenants& tenants) {
  for (const pool::TenantRef& tenant : tenants) {
    moving_.extract(tenant);
    refresh(tenant);
  }
}

void Pauses::refresh(const pool::TenantRef& tenant) const {
  tenant->set_paused(moving_.contains(tenant) || pause_over(of_tenants_, tenant) != nullptr);
}

}  // namespace pgbraid::engine
