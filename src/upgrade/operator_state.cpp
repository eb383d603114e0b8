#include "operator_state.h"

#include "client_transfer.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::upgrade {

Takeover describe_operator_state(engine::Shared& shared) {
  engine::Registry& registry = shared.registry;
  Takeover takeover;
  takeover.last_id = shared.last_id;
  takeover.paused = registry.paused();
  std::tie(takeover.paused_databases, takeover.paused_tenants) = registry.pause_names();
  for (const auto& database : registry.databases()) {
    if (database->killed) takeover.killed.push_back(database->name);
    if (database->disabled) takeover.disabled.push_back(database->name);
  }
  for (const auto& pool : registry.pools()) {
    const auto start = pool->pool->paused() ? pool->session_start(Digest{}) : std::nullopt;
    if (start) takeover.welcomes.push_back({key_of(*pool), start->report, start->defaults});
  }
  return takeover;
}

void apply_operator_state(engine::Shared& shared, const Takeover& takeover) {
  // Clients keep their ids, and the predecessor goes on numbering its own server connections.
  constexpr std::uint64_t kIdsLeftToPredecessor = 100'000;
  shared.last_id += takeover.last_id + kIdsLeftToPredecessor;

  engine::Registry& registry = shared.registry;
  for (const std::string& name : takeover.paused_databases) {
    if (registry.database(name)) registry.pause(name);
  }
  // This fails only if no database has tenants any more.
  for (const std::string& name : takeover.paused_tenants) std::ignore = registry.pause_tenant(name);
  for (const std::string& name : takeover.killed) {
    if (const auto database = registry.database(name)) (*database)->killed = true;
  }
  for (const std::string& name : takeover.disabled) {
    if (const auto database = registry.database(name)) (*database)->disabled = true;
  }
  for (const Takeover::Welcome& welcome : takeover.welcomes) {
    const auto pool = find_pool(registry, welcome.pool);
    if (!pool) continue;
    std::ignore = pool->note_backend(*welcome.report, welcome.defaults);
    engine::Worker& first = *shared.workers.front();
    first.post([&first, pool] { std::ignore = first.local(pool); });  // The worker keeps it alive.
  }
  registry.set_paused(takeover.paused);
}

}  // namespace pgbraid::upgrade
