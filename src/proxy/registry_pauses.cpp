// The part of Registry that remembers what the operator has paused.
//
// A reload only ever adds to what a pause covers. If it let go of a shard or a tenant, a worker
// that has yet to see the new layout would serve its waiting clients by the old one.

#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/proxy/registry.h"

namespace pgbraid::proxy {
namespace {

// The name of a pause that covers `what`, or null.
template <typename Pauses, typename What>
const std::string* pause_over(const Pauses& pauses, const What& what) {
  for (const auto& [name, covered] : pauses) {
    if (covered.contains(what)) return &name;
  }
  return nullptr;
}

}  // namespace

void Registry::set_paused(bool paused) {
  const std::lock_guard lock(mutex_);
  if (!paused) assume_writes_locked();
  paused_ = paused;
  for (const PoolRef& pool : live_pools(nullptr)) {
    pool->pool->set_paused(paused || pool->database->paused || pool->database->removed);
  }
}

void Registry::mark_paused(const std::string& name, bool paused) {
  const auto found = databases_.find(name);
  if (found == databases_.end()) return;
  SharedDatabase& database = *found->second;
  database.paused = paused;
  if (!paused) database.killed = false;
  for (const PoolRef& pool : live_pools(&database)) pool->pool->set_paused(paused || paused_);
}

void Registry::cover_shards(const std::string& name, std::set<std::string>& covered) {
  covered.insert(name);
  if (const config::DatabasePtr entry = config_->database(name)) {
    for (const config::Shard& shard : entry->shards) covered.insert(shard.name);
  }
  for (const std::string& each : covered) mark_paused(each, true);
}

void Registry::pause(const std::string& database) {
  const std::lock_guard lock(mutex_);
  cover_shards(database, database_pauses_[database]);
}

Result<> Registry::resume(const std::string& database) {
  const std::lock_guard lock(mutex_);
  const auto ended = database_pauses_.extract(database);
  if (ended.empty()) {
    const std::string* whole = pause_over(database_pauses_, database);
    if (whole == nullptr) return fail(fmt::format("database {} is not paused", database));
    return fail(
        fmt::format("database {0} is paused as a shard of {1}: RESUME {1}", database, *whole));
  }
  assume_writes_locked();
  for (const std::string& name : ended.mapped())
    mark_paused(name, pause_over(database_pauses_, name) != nullptr);
  return {};
}

// The layout's rules may be older than the configuration, so the group is looked up in both.
void Registry::cover_tenants(const Layout& layout) {
  if (!layout.tenants) return;
  const config::TenantType type = layout.config->tenant_type;
  for (auto& [name, covered] : tenant_pauses_) {
    const std::string group(config::tenant_rule(*config_, name, type).name);
    for (const pool::TenantRef& tenant : {layout.tenant(name), layout.tenant(group)}) {
      tenant->set_paused(true);
      covered.insert(tenant);
    }
  }
}

Result<std::set<pool::TenantRef>> Registry::pause_tenant(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const std::set<pool::TenantRef>& covered = tenant_pauses_[name];
  for (const auto& [key, database] : databases_) cover_tenants(database->layout());
  if (!covered.empty() || (config_->fallback && !config_->fallback->tenant_from.empty()))
    return covered;
  tenant_pauses_.erase(name);
  return fail("no database has tenants: see tenant_from");
}

Result<> Registry::resume_tenant(const std::string& name) {
  const std::lock_guard lock(mutex_);
  std::set<std::string> ended;
  const bool as_given = tenant_pauses_.contains(name);
  if (as_given) ended.insert(name);
  for (const auto& [key, database] : databases_) {
    const Layout layout = database->layout();
    // The tenant may have been moved meanwhile, and the notification may still be on its way.
    if (layout.directory) layout.directory->invalidate_all();
    // It may have been paused in another spelling, or through its group.
    const std::string* other = as_given ? nullptr : pause_over(tenant_pauses_, layout.tenant(name));
    if (other != nullptr) ended.insert(*other);
  }
  if (ended.empty()) return fail(fmt::format("tenant {} is not paused", name));
  assume_writes_locked();
  for (const std::string& each : ended) {
    const auto pause = tenant_pauses_.extract(each);
    for (const pool::TenantRef& tenant : pause.mapped())
      tenant->set_paused(pause_over(tenant_pauses_, tenant) != nullptr);
  }
  return {};
}

}  // namespace pgbraid::proxy
