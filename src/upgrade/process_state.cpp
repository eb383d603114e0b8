#include "process_state.h"

#include <algorithm>

#include "client_transfer.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::upgrade {
namespace {

std::vector<Takeover::Hosts> describe_hosts(ThisProcess& process) {
  std::vector<Takeover::Hosts> hosts;
  process.run_everywhere([&](WorkerPart& part) {
    if (part.worker().index() != 0) return;
    for (auto& [database, findings] : process.runtime.services->host_findings()) {
      hosts.push_back(
          {database->name, part.worker().local(database)->config().endpoints, std::move(findings)});
    }
  });
  return hosts;
}

// The files may have changed since the predecessor read them.
void inherit_hosts(ThisProcess& process, const Takeover::Hosts& hosts) {
  const auto found = process.shared().registry.database(hosts.database);
  if (!found || (*found)->layout().config->endpoints != hosts.endpoints) return;
  process.post(0, [&process, database = *found, findings = hosts.findings](WorkerPart& /*part*/) {
    process.runtime.services->inherit(database, findings);
  });
}

}  // namespace

Paused describe_pauses(const engine::Registry& registry) {
  auto [databases, tenants] = registry.pause_names();
  return {registry.paused(), std::move(databases), std::move(tenants)};
}

// Each fails only if what it names has been resumed along with another.
void resume_all_but(engine::Registry& registry, const Paused& paused) {
  const Paused here = describe_pauses(registry);
  if (here.everything && !paused.everything) registry.set_paused(false);
  for (const std::string& name : here.databases) {
    if (std::ranges::count(paused.databases, name) == 0) std::ignore = registry.resume(name);
  }
  for (const std::string& name : here.tenants) {
    if (std::ranges::count(paused.tenants, name) == 0) std::ignore = registry.resume_tenant(name);
  }
}

Takeover describe_process(ThisProcess& process) {
  engine::Shared& shared = process.shared();
  engine::Registry& registry = shared.registry;
  Takeover takeover;
  takeover.last_id = shared.last_id;
  takeover.paused = describe_pauses(registry);
  takeover.hosts = describe_hosts(process);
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

void continue_from(ThisProcess& process, const Takeover& takeover) {
  engine::Shared& shared = process.shared();
  // Clients keep their ids, and the predecessor goes on numbering its own server connections.
  constexpr std::uint64_t kIdsLeftToPredecessor = 100'000;
  shared.last_id += takeover.last_id + kIdsLeftToPredecessor;

  engine::Registry& registry = shared.registry;
  for (const std::string& name : takeover.paused.databases) {
    if (registry.database(name)) registry.pause(name);
  }
  // This fails only if no database has tenants any more.
  for (const std::string& name : takeover.paused.tenants) std::ignore = registry.pause_tenant(name);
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
  for (const Takeover::Hosts& hosts : takeover.hosts) inherit_hosts(process, hosts);
  registry.set_paused(takeover.paused.everything);
}

}  // namespace pgbraid::upgrade
