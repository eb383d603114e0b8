#include "pgbraid/runtime/collect_stats.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "pgbraid/engine/account.h"
#include "pgbraid/engine/local_cache.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/net/offload.h"
#include "pgbraid/runtime/login_service.h"

namespace pgbraid::runtime {
namespace {

// Describing or summing this many takes at most about a quarter of a millisecond.
constexpr std::size_t kRowsPerTurn = 128;

// The servers in use on a host, and the clients queued for it, by database, host and port.
struct HostLoad {
  int active = 0;
  int waiting = 0;
};
using HostLoads = std::map<std::tuple<std::string, std::string, int>, HostLoad, std::less<>>;

// What one worker has to say.
struct Part {
  std::vector<std::pair<std::string, stats::Counters>> counters;
  std::vector<stats::PoolRow> pools;  // There may be several for one database and user.
  std::vector<stats::ConnectionRow> clients;
  std::vector<stats::ConnectionRow> servers;
  std::vector<stats::ClientGroupRow> client_groups;
  std::vector<stats::QueryRow> queries;
  HostLoads host_loads;
  std::vector<stats::CacheShapeRow> cache_shapes;
  std::map<int, int> forwarding;
  int logins = 0;
};

struct Collection {
  stats::Detail detail;
  std::function<void(stats::Snapshot)> done;
  stats::Snapshot snapshot;
  std::vector<Part> parts;  // Each worker touches only its own.
  std::atomic<std::size_t> left;
};

stats::PoolRow count_pool(engine::LocalPool& pool, Time now) {
  const pool::DispatcherCounts counts = pool.dispatcher().counts(now);
  stats::PoolRow row{pool.shared->database->name, pool.shared->user};
  row.cl_waiting = counts.waiting;
  row.max_wait = counts.oldest_wait;
  row.sv_active = counts.active;
  row.sv_idle = counts.idle;
  row.sv_used = counts.used;
  row.sv_tested = counts.checking;
  row.sv_login = counts.opening;
  row.sv_pinned = counts.pinned;
  for (const auto& [server, owned] : pool.servers()) {
    row.sv_active_cancel += server->cancels();
    row.cl_active_cancel_req += server->cancels();
    if (server->state() != pool::PooledConnection::State::kActive || server->serves_clients())
      continue;
    --row.sv_active;
    ++(server->cancelling() ? row.sv_being_canceled : row.sv_tested);
  }
  row.host = pool.host_name();
  const std::string failure = pool.shared->superseded ? "" : pool.shared->pool->login_error();
  if (!failure.empty()) row.error = engine::unpack(failure).message;
  const auto primary = pool.database->hosts().primary;
  const bool counts_for_health = pool.shared->host == engine::SharedPool::kAnyHost || !primary ||
                                 static_cast<int>(*primary) == pool.shared->host;
  row.server_down = counts_for_health && !failure.empty();
  return row;
}

void count_hosts(const engine::LocalPool& pool, const stats::PoolRow& row, HostLoads& loads) {
  if (row.sv_active == 0 && row.cl_waiting == 0) return;
  const std::vector<config::Endpoint>& hosts = pool.database->config().endpoints;
  for (std::size_t index = 0; index < hosts.size(); ++index) {
    const config::Endpoint& host = hosts[index];
    HostLoad& load = loads[{row.database, host.host, host.port}];
    if (hosts.size() == 1 || pool.shared->host == static_cast<int>(index)) {
      load.active += row.sv_active;
      load.waiting += row.cl_waiting;
    } else if (pool.shared->host == engine::SharedPool::kAnyHost) {
      load.active += static_cast<int>(std::ranges::count_if(pool.servers(), [&](const auto& slot) {
        const engine::Server& server = *slot.first;
        return server.serves_clients() && server.host() == host.host &&
               (host.is_unix() ? server.address().text().ends_with("." + std::to_string(host.port))
                               : server.address().port() == host.port);
      }));
    }
  }
}

// The dispatchers have counted the clients in their queues.
void count_accounts(engine::Worker& worker, stats::Detail detail, Part& part) {
  using State = engine::ClientCounts::State;
  absl::flat_hash_map<const engine::Account*, std::size_t> rows_with_waiters;
  for (const auto& [key, account] : worker.accounts()) {
    if (key.first->removed) continue;
    const engine::ClientCounts& heads = account->client_counts;
    if (heads.count(State::kWaiting) > 0) rows_with_waiters[account.get()] = part.pools.size();
    part.pools.push_back({.database = key.first->name,
                          .user = account->server_user(),
                          .cl_active = heads.count(State::kActive) + heads.count(State::kIdle)});
    if (detail.client_groups) heads.add_rows(key.first->name, account->user, part.client_groups);
  }
  if (rows_with_waiters.empty()) return;
  for (const auto& [id, connection] : worker.connections()) {
    const auto since = connection->parked_since();
    const auto found =
        since ? rows_with_waiters.find(&connection->account()) : rows_with_waiters.end();
    if (found == rows_with_waiters.end()) continue;
    stats::PoolRow& row = part.pools[found->second];
    row.max_wait = std::max(row.max_wait, worker.now() - *since);
    if (row.cl_waiting++ > 0) continue;
    row.server_down = row.no_primary = std::ranges::any_of(
        found->first->targets(),
        [](const engine::Target& target) { return target.primary() == nullptr; });
  }
}

void count_worker(WorkerThread& thread, stats::Detail detail, Part& part) {
  engine::Worker& worker = thread.worker();
  worker.dispatch();  // Or servers released in this turn would show as idle beside waiting clients.
  const Time now = worker.now();
  part.logins = static_cast<int>(thread.login_service().logins());
  for (const auto& [id, peer] : worker.config().peers)
    part.forwarding[id] = thread.login_service().forwarding(id);
  for (const auto& [shared, database] : worker.databases()) {
    if (!shared->removed) part.counters.emplace_back(shared->name, database->counters);
    if (detail.cache_shapes && database->layout().cache)
      database->local_cache()->add_rows(part.cache_shapes);
  }
  for (const auto& [shared, pool] : worker.pools()) {
    if (shared->database->removed) continue;
    part.pools.push_back(count_pool(*pool, now));
    count_hosts(*pool, part.pools.back(), part.host_loads);
    if (!detail.servers) continue;
    for (const auto& [server, owned] : pool->servers()) {
      if (server->state() != pool::PooledConnection::State::kGone)
        server->describe(part.servers.emplace_back(), now);
    }
  }
  count_accounts(worker, detail, part);
  if (detail.queries > 0) worker.queries.add_rows(part.queries, detail.queries, now);
}

void add_pool(stats::PoolRow& sum, const stats::PoolRow& row) {
  using Row = stats::PoolRow;
  for (const auto field :
       {&Row::cl_active, &Row::cl_waiting, &Row::cl_active_cancel_req, &Row::sv_active,
        &Row::sv_active_cancel, &Row::sv_being_canceled, &Row::sv_idle, &Row::sv_used,
        &Row::sv_tested, &Row::sv_login, &Row::sv_pinned}) {
    sum.*field += row.*field;
  }
  sum.max_wait = std::max(sum.max_wait, row.max_wait);
  sum.server_down = sum.server_down || row.server_down;
  sum.no_primary = sum.no_primary || row.no_primary;
  if (!row.error.empty() && (row.server_down || sum.error.empty())) sum.error = row.error;
}

// A pool is down if its database's hosts are, even if it has not tried them lately.
void add_host_health(stats::Snapshot& snapshot, const NameTable<stats::DatabaseRow*>& databases) {
  NameTable<const stats::HostRow*> best_hosts;
  for (const stats::HostRow& host : snapshot.hosts) {
    const stats::HostRow*& best = best_hosts[host.database];
    if (best == nullptr || host.up) best = &host;
  }
  for (stats::PoolRow& pool : snapshot.pools) {
    const auto best = best_hosts.find(pool.database);
    if (best == best_hosts.end()) continue;
    pool.no_primary = pool.no_primary || databases.find(pool.database)->second->no_primary;
    pool.server_down = pool.server_down || pool.no_primary || !best->second->up;
    if (pool.error.empty() && !best->second->up) pool.error = best->second->error;
  }
  for (const stats::HostRow& host : snapshot.hosts) {
    if (host.up) continue;
    const std::string name = host.host + ":" + std::to_string(host.port);
    for (stats::PoolRow& pool : snapshot.host_pools) {
      if (pool.database != host.database || pool.host != name) continue;
      pool.server_down = true;
      pool.error = host.error;
    }
  }
}

template <typename Row>
void move_rows(std::vector<Row>& from, std::vector<Row>& to) {
  if (to.empty()) return to.swap(from);
  to.insert(to.end(), std::move_iterator(from.begin()), std::move_iterator(from.end()));
}

void merge_cache_shapes(std::vector<stats::CacheShapeRow>& rows) {
  std::map<std::pair<std::string, std::uint64_t>, stats::CacheShapeRow> merged;
  for (const stats::CacheShapeRow& row : rows) {
    const auto [place, fresh] = merged.try_emplace({row.database, row.id}, row);
    stats::CacheShapeRow& sum = place->second;
    if (fresh) continue;
    // The worker that has tried the cache most knows best why it has failed.
    if (row.hits + row.misses > sum.hits + sum.misses) sum.remark = row.remark;
    sum.hits += row.hits;
    sum.misses += row.misses;
    sum.saved += row.saved;
  }
  rows.clear();
  for (auto& [key, row] : merged) rows.push_back(std::move(row));
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto& row) { return row.hits + row.misses; });
}

void sum_parts(Collection& collection, const config::Snapshot& config) {
  stats::Snapshot& snapshot = collection.snapshot;
  NameTable<stats::DatabaseRow*> databases;
  for (stats::DatabaseRow& row : snapshot.databases) databases[row.name] = &row;
  // By database, user and host. Each row counts in the sum under the empty host, too.
  std::map<std::tuple<std::string, std::string, std::string>, stats::PoolRow> pools;
  for (Part& part : collection.parts) {
    snapshot.login_clients += part.logins;
    for (const auto& [name, counters] : part.counters) {
      if (const auto row = databases.find(name); row != databases.end())
        row->second->counters += counters;
    }
    for (const stats::PoolRow& row : part.pools) {
      for (const std::string& host : std::set{std::string(), row.host}) {
        const auto [sum, fresh] = pools.try_emplace({row.database, row.user, host}, row);
        sum->second.host = host;
        if (!fresh) add_pool(sum->second, row);
      }
    }
    for (stats::HostRow& host : snapshot.hosts) {
      const auto load = part.host_loads.find(std::tie(host.database, host.host, host.port));
      if (load == part.host_loads.end()) continue;
      host.active += load->second.active;
      host.waiting += load->second.waiting;
    }
    for (stats::PeerRow& peer : snapshot.peers)
      peer.sv_active_cancel = peer.cl_active_cancel_req += part.forwarding[peer.id];
    move_rows(part.clients, snapshot.clients);
    move_rows(part.servers, snapshot.servers);
    move_rows(part.client_groups, snapshot.client_groups);
    move_rows(part.queries, snapshot.queries);
    move_rows(part.cache_shapes, snapshot.cache_shapes);
  }
  stats::merge_query_rows(snapshot.queries);
  merge_cache_shapes(snapshot.cache_shapes);
  for (auto& [key, row] : pools) {
    const config::DatabasePtr entry = config.database(row.database);
    if (!entry) continue;
    const config::Effective limits = config::effective(config, *entry, row.user);
    row.pool_mode = config::name_of(limits.pool_mode);
    row.size = limits.pool_size;
    if (entry->endpoints.size() > 1)
      row.load_balance_hosts = config::name_of(entry->load_balance_hosts);
    (row.host.empty() ? snapshot.pools : snapshot.host_pools).push_back(std::move(row));
  }
  add_host_health(snapshot, databases);
}

std::size_t count_rows(const Collection& collection) {
  std::size_t rows = collection.snapshot.databases.size();
  for (const Part& part : collection.parts)
    rows += part.pools.size() + part.clients.size() + part.servers.size() +
            part.client_groups.size() + part.queries.size();
  return rows;
}

void describe_clients(engine::Worker& worker, const std::shared_ptr<Collection>& collection,
                      std::vector<std::uint64_t> ids) {
  Part& part = collection->parts[worker.index()];
  for (std::size_t count = 0; count < kRowsPerTurn && !ids.empty(); ++count, ids.pop_back()) {
    if (const engine::Connection* connection = worker.connection(ids.back()))
      connection->describe(part.clients.emplace_back(), worker.now());
  }
  if (!ids.empty()) {
    return worker.post([&worker, collection, ids = std::move(ids)]() mutable {
      describe_clients(worker, collection, std::move(ids));
    });
  }
  if (--collection->left > 0) return;
  auto finish = [collection, config = worker.shared_config()] {
    sum_parts(*collection, *config);
    collection->done(std::move(collection->snapshot));
  };
  count_rows(*collection) <= kRowsPerTurn ? finish()
                                          : net::run_on(net::WorkKind::kCompute, std::move(finish));
}

}  // namespace

void collect_stats(Process& process, stats::Detail detail,
                   std::function<void(stats::Snapshot)>&& done) {
  engine::Shared& shared = process.shared;
  const auto collection = std::make_shared<Collection>();
  collection->detail = detail;
  collection->done = std::move(done);
  collection->parts.resize(shared.workers.size());
  collection->left = shared.workers.size();
  add_shared_rows(process, detail, collection->snapshot);
  shared.broadcast([&process, collection](engine::Worker& worker) {
    Part& part = collection->parts[worker.index()];
    count_worker(*process.threads[worker.index()], collection->detail, part);
    std::vector<std::uint64_t> ids;
    if (collection->detail.clients) ids = worker.connection_ids();
    part.clients.reserve(ids.size());
    describe_clients(worker, collection, std::move(ids));
  });
}

}  // namespace pgbraid::runtime
