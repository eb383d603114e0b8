// The rows of a snapshot that come from the configuration and from what the workers share.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "pgbraid/runtime/collect_stats.h"

namespace pgbraid::runtime {
namespace {

stats::DatabaseRow database_row(const config::Snapshot& config,
                                const engine::SharedDatabase& database,
                                const config::Database& entry) {
  const config::Effective limits = config::effective(config, entry, "");
  stats::DatabaseRow row;
  row.name = database.name;
  row.host = fmt::format("{}", fmt::join(entry.host, ","));
  row.port = entry.endpoints.empty() ? 0 : entry.endpoints.front().port;
  row.dbname = entry.dbname;
  row.force_user = entry.user;
  if (entry.pool_mode) row.pool_mode = config::name_of(*entry.pool_mode);
  if (entry.endpoints.size() > 1)
    row.load_balance_hosts = config::name_of(entry.load_balance_hosts);
  row.pool_size = limits.pool_size;
  row.min_pool_size = limits.min_pool_size;
  row.reserve_pool_size = limits.reserve_pool_size;
  row.server_lifetime = limits.server_lifetime;
  row.max_connections = limits.max_db_connections;
  row.current_connections = database.cap->used();
  row.max_client_connections = limits.max_db_client_connections;
  row.current_client_connections = database.clients;
  row.paused = database.paused;
  row.disabled = database.disabled;
  return row;
}

void describe_watched(const routing::TopologyView& view, std::size_t index, bool replica_reads,
                      Time now, stats::HostRow& row) {
  const routing::TopologyView::Host& host = view.hosts[index];
  row.up = host.role != routing::Role::kDown;
  if (host.refusal) row.error = host.refusal->message;
  if (host.role == routing::Role::kPrimary) row.role = "primary";
  if (host.role != routing::Role::kReplica) return;
  row.role = "replica";
  if (host.replayed_until) row.lag = std::max(now, *host.replayed_until) - *host.replayed_until;
  row.passed_over = replica_reads && view.primary && !view.healthy(index, now);
}

// `pings` is null unless the servers have just been checked.
void add_hosts(const engine::Registry& registry, const engine::SharedDatabase& database,
               const config::Database& entry, const FailedPings* pings, stats::Snapshot& snapshot) {
  const routing::TopologyView view = database.hosts();
  snapshot.databases.back().no_primary =
      !view.hosts.empty() && !view.primary &&
      std::ranges::count(view.hosts, routing::Role::kUnknown, &routing::TopologyView::Host::role) ==
          0;
  const auto pools = registry.pools(&database);
  for (std::size_t index = 0; index < entry.endpoints.size(); ++index) {
    stats::HostRow row{database.name, entry.endpoints[index].host, entry.endpoints[index].port};
    for (const auto& pool : pools) {
      const bool is_its =
          pool->host == engine::SharedPool::kAnyHost || pool->host == static_cast<int>(index);
      if (is_its && !pool->superseded && pool->pool->unreachable())
        row.error = engine::unpack(pool->pool->login_error()).message;
    }
    const bool watched = index < view.hosts.size();
    if (!watched && pings != nullptr && row.error.empty())
      row.error = pings->get(entry.endpoints[index]);
    row.up = row.error.empty();
    if (watched) describe_watched(view, index, entry.replica_reads, snapshot.now, row);
    snapshot.hosts.push_back(std::move(row));
  }
}

stats::CacheRow cache_row(const std::string& database, const cache::DatabaseCache& cache) {
  cache::FeedStatus feed = cache.status();
  const cache::Usage& usage = cache.usage();
  return {database,        std::move(feed.obstacle), usage.entries, usage.bytes,
          usage.evictions, feed.lag_bytes,           feed.lag,      feed.missed_for};
}

void add_moves(const engine::SharedDatabase& database, const routing::PlacementView& placements,
               stats::Snapshot& snapshot) {
  for (const routing::MoveStatus& move : placements.moves) {
    for (const std::string& tenant : move.tenants) {
      snapshot.moves.push_back({database.name, tenant, move.source, move.target, move.state,
                                move.running, move.slot, move.slot_bytes});
    }
  }
}

std::string shard_of(const engine::DatabaseLayout& layout, const routing::PlacementView& placements,
                     const std::string& tenant, Time now) {
  if (!layout.shards) return "";
  if (const auto* stored = placements.find(tenant, tenant)) return stored->shard;
  const routing::ShardRoute route = layout.shards->route(tenant);
  std::optional<std::size_t> shard;
  if (route.kind == routing::ShardRoute::Kind::kShard) shard = route.shard;
  if (route.kind == routing::ShardRoute::Kind::kNeedsDirectory) {
    if (const auto hit = layout.directory->find(route.directory_key.text(), now))
      shard = hit->shard;
  }
  return shard ? layout.shards->shards()[*shard].name : "";
}

void add_tenants(const config::Snapshot& config, const engine::DatabaseLayout& layout,
                 const routing::PlacementView& placements, stats::Snapshot& snapshot) {
  const config::Database& entry = *layout.config;
  for (const pool::TenantRef& tenant : layout.tenants->all()) {
    const pool::TenantFigures figures = tenant->figures();
    stats::TenantRow& row = snapshot.tenants.emplace_back();
    row.database = entry.tenant_from == "database" ? figures.name : entry.name;
    row.name = figures.name;
    row.shard = shard_of(layout, placements, figures.name, snapshot.now);
    row.weight = config::tenant_rule(config, figures.name, entry.tenant_type).weight;
    row.active = figures.active;
    row.waiting = figures.waiting;
    row.paused = figures.paused;
    row.transactions = figures.transactions;
    row.refusals = figures.refusals;
    row.backend_time = figures.backend_time;
    row.wait.sum = stats::micros(figures.wait_time);
    for (std::size_t bucket = 0; bucket < figures.waits.size(); ++bucket) {
      row.wait.buckets[std::min(bucket, row.wait.buckets.size() - 1)] += figures.waits[bucket];
    }
  }
}

void add_users(const config::Snapshot& config, const engine::Registry& registry,
               stats::Snapshot& snapshot) {
  auto users = registry.users();
  for (const auto& [name, secret] : config.userlist) users.try_emplace(name);
  for (const auto& [name, line] : config.users) users.try_emplace(name);
  for (const auto& [name, live] : users) {
    const config::User line = config.user(name) != nullptr ? *config.user(name) : config::User{};
    const config::Effective limits = config::effective(config, config::Database{}, name);
    stats::UserRow row{name, line.pool_size.value_or(-1), line.reserve_pool_size.value_or(-1)};
    if (line.pool_mode) row.pool_mode = config::name_of(*line.pool_mode);
    row.max_connections = limits.max_user_connections;
    row.max_client_connections = limits.max_user_client_connections;
    if (live) {
      row.current_connections = live->cap->used();
      row.current_client_connections = live->clients;
    }
    snapshot.users.push_back(std::move(row));
  }
}

void add_login_health(const Process& process, stats::Snapshot& snapshot) {
  snapshot.password_command_failures = process.passwords.failures();
  const std::lock_guard lock(process.files_mutex);
  snapshot.reloads = process.reloads;
  for (const net::TlsFile& file : process.tls_files) {
    if (file.expiry) snapshot.certificate_expiries.try_emplace(file.path, *file.expiry);
  }
}

}  // namespace

void add_shared_rows(const Process& process, stats::Detail detail, stats::Snapshot& snapshot) {
  add_login_health(process, snapshot);
  const engine::Shared& shared = process.shared;
  const config::SnapshotPtr config = shared.registry.config();
  if (shared.registry.paused()) snapshot.state = stats::State::kPaused;
  if (shared.suspended) snapshot.state = stats::State::kSuspended;
  const int most_clients = config->settings.max_client_conn;
  snapshot.at_max_clients = most_clients > 0 && shared.registry.clients() >= most_clients;
  snapshot.incidents = stats::incidents().rows(snapshot.now);
  snapshot.workers = static_cast<int>(shared.workers.size());

  std::set<const pool::Tenants*> listed;  // Databases that are themselves tenants share one.
  for (const auto& database : shared.registry.databases()) {
    const engine::DatabaseLayout layout = database->layout();
    snapshot.databases.push_back(database_row(*config, *database, *layout.config));
    if (layout.cache) snapshot.caches.push_back(cache_row(database->name, *layout.cache));
    add_hosts(shared.registry, *database, *layout.config,
              detail.check_servers ? &process.failed_pings : nullptr, snapshot);
    for (const config::Shard& shard : layout.config->shards)
      snapshot.shards.push_back({database->name, shard.name});
    const routing::PlacementViewPtr placements = database->placements();
    add_moves(*database, *placements, snapshot);
    if (detail.tenants && layout.tenants && listed.insert(layout.tenants.get()).second)
      add_tenants(*config, layout, *placements, snapshot);
  }
  add_users(*config, shared.registry, snapshot);
  for (const auto& [id, peer] : config->peers) {
    snapshot.peers.push_back(
        {id, peer.host, peer.port, peer.pool_size.value_or(config->settings.default_pool_size)});
  }
  for (const net::Resolver::Host& host : process.resolver.hosts()) {
    std::vector<std::string> addresses;
    addresses.reserve(host.addresses.size());
    for (const io::Address& address : host.addresses) addresses.push_back(address.text());
    snapshot.dns_hosts.push_back(
        {host.name, host.ttl, fmt::format("{}", fmt::join(addresses, ","))});
  }
}

}  // namespace pgbraid::runtime
