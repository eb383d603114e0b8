#include "pgbraid/engine/registry.h"

#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/config/server_tls.h"
#include "pgbraid/routing/same_server.h"

namespace pgbraid::engine {
namespace {

pool::Limits limits_of(const config::Settings& settings, const config::Effective& effective) {
  pool::Limits limits;
  limits.size = effective.pool_size;
  limits.min_size = effective.min_pool_size;
  limits.reserve = effective.reserve_pool_size;
  limits.reserve_timeout = settings.reserve_pool_timeout;
  limits.wait_timeout = effective.query_wait_timeout;
  limits.wait_notify = settings.query_wait_notify;
  limits.lifetime = std::max(effective.server_lifetime, Duration(1));  // Zero is a single use.
  limits.idle_timeout = settings.server_idle_timeout;
  limits.check_delay =
      settings.server_check_query.empty() ? Duration::max() : settings.server_check_delay;
  limits.login_retry = settings.server_login_retry;
  limits.round_robin = settings.server_round_robin;
  return limits;
}

int user_cap(const config::Snapshot& config, const std::string& name) {
  const config::User* user = config.user(name);
  const int own = user == nullptr ? 0 : user->max_user_connections.value_or(0);
  return own > 0 ? own : config.settings.max_user_connections;
}

bool share_rows(const config::Database& one, const config::Database& other) {
  return one.dbname == other.dbname &&
         std::find_first_of(one.endpoints.begin(), one.endpoints.end(), other.endpoints.begin(),
                            other.endpoints.end(),
                            routing::may_be_same_server) != one.endpoints.end();
}

std::string clock_key(const config::Database& database) {
  std::string key;
  for (const config::Endpoint& endpoint : database.endpoints)
    key += fmt::format("{}:{},", endpoint.host, endpoint.port);
  return key + '\0' + database.dbname;
}

bool reached(int count, int limit) { return limit > 0 && count >= limit; }

Result<> check_client_limits(const config::Effective& limits, int of_database, int of_user) {
  if (reached(of_database, limits.max_db_client_connections))
    return fail("client connections exceeded (max_db_client_connections)");
  if (reached(of_user, limits.max_user_client_connections))
    return fail("client connections exceeded (max_user_client_connections)");
  return {};
}

}  // namespace

ClientSlot::ClientSlot(std::atomic<int>& total, std::shared_ptr<SharedDatabase> database,
                       std::shared_ptr<SharedUser> user)
    : total_(&total), database_(std::move(database)), user_(std::move(user)) {
  ++*total_;
  ++database_->clients;
  ++user_->clients;
}

void ClientSlot::leave() {
  if (!database_) return;
  database_->last_used = Clock::now();
  --*total_;
  --database_->clients;
  --user_->clients;
  database_.reset();
}

config::SnapshotPtr Registry::config() const {
  const std::lock_guard lock(mutex_);
  return config_;
}

void Registry::apply(config::SnapshotPtr config) {
  const std::lock_guard lock(mutex_);
  const config::SnapshotPtr before = std::exchange(config_, std::move(config));
  cache_store_->set_capacity(config_->settings.cache_size);
  readers_.clear();
  shard_scopes_.clear();
  for (const auto& [name, entry] : config_->databases) {
    for (const config::Shard& shard : entry->shards) {
      catalog::ShardScope& scope = shard_scopes_[shard.name];
      if (!entry->tenant_column.empty()) scope.tenant_columns.push_back(entry->tenant_column);
    }
    if (entry->replica_reads) readers_.emplace(entry->dbname, entry);
  }
  // A group that a paused tenant is about to join must have stopped by then.
  for (const DatabaseLayout& layout : layouts()) pauses_.cover_tenants(layout, *config_);
  by_database_->set_rules(tenant_rules(*config_, config::TenantType::kText));

  for (const auto& [name, database] : std::map(databases_)) {
    const config::DatabasePtr entry = config_->database(name);
    if (!entry) {
      remove(database);
      continue;
    }
    const config::DatabasePtr was = database->layout().config;
    lay_out(*database, entry);
    database->forget_credentials(*before, *config_);
    const bool moved = !config::same_target(*was, *entry);
    const bool tls_changed =
        config::server_tls(before->settings, *was) != config::server_tls(config_->settings, *entry);
    if (moved) database->catalog.note_change();
    for (const PoolRef& pool : live_pools(database.get())) {
      configure(*pool);
      // A login that was refused may work now.
      if (moved || tls_changed || (pool->pool->in_use() == 0 && !pool->pool->login_error().empty()))
        pool->reconnect();
      // Its cap is the old server's, so new clients get a new pool.
      if (was->endpoints != entry->endpoints) {
        pool->superseded = true;
        pools_.erase({database.get(), pool->user, pool->host});
        superseded_.push_back(pool);
      }
    }
  }
  for (const auto& [name, entry] : config_->databases) {
    DatabaseRef& database = databases_[name];
    if (!database) lay_out(*(database = std::make_shared<SharedDatabase>(name)), entry);
  }
  apply_pauses(pauses_.cover_new_shards(*config_));
  for (const auto& [name, weak] : users_) {
    if (const auto user = weak.lock()) user->cap->set_limit(user_cap(*config_, name));
  }
  for (const auto& [address, cap] : server_caps_)
    cap->set_limit(config_->settings.max_server_connections);
}

void Registry::lay_out(SharedDatabase& database, config::DatabasePtr entry) {
  const DatabaseLayout before = database.layout();
  automatic_ += (entry->automatic ? 1 : 0) - (before.config && before.config->automatic ? 1 : 0);
  database.cap->set_limit(config::effective(*config_, *entry, "").max_db_connections);
  DatabaseLayout layout = make_layout(config_, std::move(entry), before, by_database_);
  attach_clocks(layout);
  if (!layout.config->cache_source.publication.empty() && config_->settings.cache_size > 0) {
    // Another worker may reach a new target before the old one's feed has been stopped.
    const bool keeps = before.cache && config::same_target(*before.config, *layout.config);
    layout.cache = keeps ? before.cache : std::make_shared<cache::DatabaseCache>(cache_store_);
    database.catalog.require_snapshot();
  }
  pauses_.cover_tenants(layout, *config_);
  database.set_layout(std::move(layout));
  database.catalog.set_harmless_functions(config_->settings.harmless_functions);
  const auto scope = shard_scopes_.find(database.name);
  database.catalog.set_shard_scope(scope == shard_scopes_.end() ? std::nullopt
                                                                : std::optional(scope->second));
}

void Registry::attach_clocks(DatabaseLayout& layout) {
  const auto note_for = [&](const config::Database& reader) {
    std::shared_ptr<routing::WriteClock> clock;
    if (!reader.replica_reads || !share_rows(reader, *layout.config)) return clock;
    std::weak_ptr<routing::WriteClock>& slot = clocks_[clock_key(reader)];
    clock = slot.lock();
    if (!clock) slot = clock = std::make_shared<routing::WriteClock>();
    if (std::count(layout.noted_in.begin(), layout.noted_in.end(), clock) == 0)
      layout.noted_in.push_back(clock);
    return clock;
  };
  layout.writes = note_for(*layout.config);
  // Earlier writes were not noted, or were under the names of other groups.
  if (layout.writes) layout.writes->record("", Clock::now());
  const auto [first, last] = readers_.equal_range(layout.config->dbname);
  for (auto reader = first; reader != last; ++reader) note_for(*reader->second);
  if (const auto automatic = config_->database(layout.config->dbname)) note_for(*automatic);
}

void Registry::assume_writes() {
  const std::lock_guard lock(mutex_);
  assume_writes_locked();
}

void Registry::assume_writes_locked() {
  for (const auto& [key, weak] : clocks_) {
    if (const auto clock = weak.lock()) clock->record("", Clock::now());
  }
}

void Registry::configure(SharedPool& pool) const {
  const config::DatabasePtr entry = pool.database->layout().config;
  pool.pool->set_limits(
      limits_of(config_->settings, config::effective(*config_, *entry, pool.user)));
  pool.pool->set_paused(paused_ || pool.database->paused);
}

void Registry::remove(const DatabaseRef& database) {
  database->removed = true;
  if (database->layout().config->automatic) --automatic_;
  for (const PoolRef& pool : live_pools(database.get())) pool->pool->set_paused(true);
  databases_.erase(std::string(database->name));
  pauses_.forget_database(database->name);
}

// Drops the automatic database that has gone unused for longest.
bool Registry::make_room() {
  DatabaseRef oldest;
  for (const auto& [name, database] : databases_) {
    if (database->clients == 0 && !database->paused && !database->disabled &&
        !config_->databases.contains(name) &&
        (!oldest || database->last_used.load() < oldest->last_used.load())) {
      oldest = database;
    }
  }
  if (oldest) remove(oldest);
  return oldest != nullptr;
}

Result<Registry::DatabaseRef> Registry::find_database(const std::string& name) {
  if (const auto found = databases_.find(name); found != databases_.end()) {
    found->second->last_used = Clock::now();
    return found->second;
  }
  config::DatabasePtr entry = config_->database(name);
  if (!entry) return fail("no such database: " + name);
  if (reached(automatic_, config_->settings.max_auto_databases) && !make_room()) {
    return fail("no more databases allowed (max_auto_databases)");
  }
  const DatabaseRef& database = databases_[name] = std::make_shared<SharedDatabase>(name);
  lay_out(*database, std::move(entry));
  return database;
}

Result<Registry::DatabaseRef> Registry::database(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return find_database(name);
}

std::shared_ptr<SharedUser> Registry::find_user(const std::string& name) {
  std::weak_ptr<SharedUser>& slot = users_[name];
  auto user = slot.lock();
  if (!user) {
    slot = user = std::make_shared<SharedUser>();
    user->cap->set_limit(user_cap(*config_, name));
  }
  return user;
}

Result<ClientSlot> Registry::admit(const std::string& database, const std::string& user) {
  const std::lock_guard lock(mutex_);
  if (reached(clients_, config_->settings.max_client_conn))
    return fail("no more connections allowed (max_client_conn)");
  auto found = find_database(database);
  if (!found) return fail(found.error());
  if ((*found)->disabled) return fail(fmt::format("database \"{}\" is disabled", database));
  const config::Effective limits = config::effective(*config_, *(*found)->layout().config, user);
  auto shared_user = find_user(user);
  if (auto room = check_client_limits(limits, (*found)->clients, shared_user->clients); !room)
    return fail(room.error());
  return ClientSlot(clients_, std::move(*found), std::move(shared_user));
}

Result<ClientSlot> Registry::readmit(const std::string& database, const std::string& user) {
  const std::lock_guard lock(mutex_);
  return find_database(database).map(
      [&](const DatabaseRef& found) { return ClientSlot(clients_, found, find_user(user)); });
}

Result<std::shared_ptr<void>> Registry::admit_to_console(const std::string& user, Rights rights) {
  const std::lock_guard lock(mutex_);
  const auto shared_user = find_user(user);
  if (rights != Rights::kAdmin) {
    const config::Effective limits = config::effective(*config_, config::Database{}, user);
    if (auto room = check_client_limits(limits, *console_clients_, shared_user->clients); !room)
      return fail(room.error());
  }
  ++*console_clients_;
  ++shared_user->clients;
  return std::shared_ptr<void>(shared_user.get(), [all = console_clients_, shared_user](void*) {
    --*all;
    --shared_user->clients;
  });
}

// A pool that spreads over a list of hosts counts against the first.
std::shared_ptr<pool::Cap> Registry::server_cap(const config::Database& database, int host) {
  const auto index = static_cast<std::size_t>(std::max(host, 0));
  if (index >= database.endpoints.size()) return nullptr;
  auto& cap = server_caps_[{database.endpoints[index].host, database.endpoints[index].port}];
  if (!cap) cap = std::make_shared<pool::Cap>(config_->settings.max_server_connections);
  return cap;
}

Registry::PoolRef Registry::pool(const DatabaseRef& database, const std::string& user, int host) {
  const std::lock_guard lock(mutex_);
  std::weak_ptr<SharedPool>& slot = pools_[{database.get(), user, host}];
  if (PoolRef existing = slot.lock()) return existing;
  auto made = std::make_shared<SharedPool>();
  made->database = database;
  made->user = user;
  made->host = host;
  made->shared_user = find_user(user);
  const pool::Pool::Caps caps{database->cap, made->shared_user->cap,
                              server_cap(*database->layout().config, host)};
  made->pool = std::make_shared<pool::Pool>(workers_, pool::Limits{}, caps);
  configure(*made);
  slot = made;
  return made;
}

std::vector<Registry::PoolRef> Registry::live_pools(const SharedDatabase* database) const {
  std::vector<PoolRef> live;
  auto slot = database == nullptr ? pools_.begin()
                                  : pools_.lower_bound({database, "", SharedPool::kAnyHost});
  for (; slot != pools_.end() && (database == nullptr || std::get<0>(slot->first) == database);
       ++slot) {
    if (PoolRef pool = slot->second.lock()) live.push_back(std::move(pool));
  }
  return live;
}

std::vector<Registry::PoolRef> Registry::pools(const SharedDatabase* database) const {
  const std::lock_guard lock(mutex_);
  std::vector<PoolRef> all = live_pools(database);
  for (const auto& weak : superseded_) {
    PoolRef pool = weak.lock();
    if (pool && (database == nullptr || pool->database.get() == database))
      all.push_back(std::move(pool));
  }
  return all;
}

std::vector<Registry::DatabaseRef> Registry::databases() const {
  const std::lock_guard lock(mutex_);
  std::vector<DatabaseRef> all;
  all.reserve(databases_.size());
  for (const auto& [name, database] : databases_) all.push_back(database);
  return all;
}

std::map<std::string, std::shared_ptr<SharedUser>> Registry::users() const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, std::shared_ptr<SharedUser>> all;
  for (const auto& [name, weak] : users_) {
    if (auto user = weak.lock()) all.emplace_hint(all.end(), name, std::move(user));
  }
  return all;
}

std::vector<DatabaseLayout> Registry::layouts() const {
  std::vector<DatabaseLayout> all;
  all.reserve(databases_.size());
  for (const auto& [name, database] : databases_) all.push_back(database->layout());
  return all;
}

void Registry::set_paused(bool paused) {
  const std::lock_guard lock(mutex_);
  if (!paused) assume_writes_locked();
  paused_ = paused;
  for (const PoolRef& pool : live_pools(nullptr))
    pool->pool->set_paused(paused || pool->database->paused || pool->database->removed);
}

void Registry::apply_pauses(const Pauses::Names& names) {
  for (const std::string& name : names) {
    const auto found = databases_.find(name);
    if (found == databases_.end()) continue;
    SharedDatabase& database = *found->second;
    const bool paused = database.paused = pauses_.covers(name);
    if (!paused) database.killed = false;
    for (const PoolRef& pool : live_pools(&database)) pool->pool->set_paused(paused || paused_);
  }
}

void Registry::pause(const std::string& database) {
  const std::lock_guard lock(mutex_);
  apply_pauses(pauses_.pause_database(database, *config_));
}

Result<> Registry::resume(const std::string& database) {
  const std::lock_guard lock(mutex_);
  return pauses_.resume_database(database).map([this](const Pauses::Names& names) {
    assume_writes_locked();
    apply_pauses(names);
  });
}

Result<std::set<pool::TenantRef>> Registry::pause_tenant(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return pauses_.pause_tenant(name, layouts(), *config_);
}

Result<> Registry::resume_tenant(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const std::vector<DatabaseLayout> all = layouts();
  // The tenant may have been moved meanwhile, and the notification may still be on its way.
  for (const DatabaseLayout& layout : all) {
    if (layout.directory) layout.directory->invalidate_all();
  }
  assume_writes_locked();
  return pauses_.resume_tenant(name, all);
}

Pauses::Listed Registry::pause_names() const {
  const std::lock_guard lock(mutex_);
  return pauses_.names();
}

void Registry::pause_for_move(const Pauses::Tenants& tenants) {
  const std::lock_guard lock(mutex_);
  pauses_.pause_for_move(tenants);
}

void Registry::resume_after_move(const Pauses::Tenants& tenants) {
  const std::lock_guard lock(mutex_);
  pauses_.resume_after_move(tenants);
}

void Registry::reconnect(const SharedDatabase* database) const {
  for (const PoolRef& pool : pools(database)) pool->reconnect();
}

void Registry::sweep(Time now) {
  const std::lock_guard lock(mutex_);
  const auto gone = [](const auto& slot) { return slot.second.expired(); };
  std::erase_if(users_, [this](const auto& user) {
    if (!user.second.expired()) return false;
    for (const auto& [name, database] : databases_) database->forget_credentials(user.first);
    return true;
  });
  std::erase_if(pools_, gone);
  std::erase_if(clocks_, gone);
  std::erase_if(superseded_, [](const auto& pool) { return pool.expired(); });
  const Duration timeout = config_->settings.autodb_idle_timeout;
  if (automatic_ == 0 || timeout == Duration::zero()) return;
  std::vector<DatabaseRef> unused;
  for (const auto& [name, database] : databases_) {
    if (database->clients == 0 && now - database->last_used.load() > timeout && !database->paused &&
        !database->disabled && !config_->databases.contains(name)) {
      unused.push_back(database);
    }
  }
  for (const DatabaseRef& database : unused) remove(database);
}

}  // namespace pgbraid::engine
