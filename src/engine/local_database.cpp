#include "pgbraid/engine/local_database.h"

#include "pgbraid/engine/database_services.h"
#include "pgbraid/engine/local_cache.h"
#include "pgbraid/engine/primary_borrower.h"
#include "pgbraid/engine/tenancy/catalog_refresh.h"
#include "pgbraid/engine/tenancy/directory.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {

LocalDatabase::LocalDatabase(Worker& worker, std::shared_ptr<SharedDatabase> database)
    : shared(std::move(database)), worker_(worker) {
  reconfigure();
}

LocalDatabase::~LocalDatabase() = default;

void LocalDatabase::reconfigure() {
  layout_ = shared->layout();
  hosts_ = shared->hosts();
  last_primary_ = hosts_.primary;
  if (!movable_) placements_ = shared->placements();
  movable_ = routing::is_movable(*layout_.config);
  tenants_.reset();
  if (layout_.tenants) tenants_.emplace(layout_.tenants);
  directory_ = layout_.directory ? std::make_unique<Directory>(worker_, layout_) : nullptr;
  if (layout_.cache && !local_cache_) local_cache_ = std::make_unique<LocalCache>(worker_, *this);
}

PrimaryBorrower& LocalDatabase::primary_borrower() {
  if (!primary_borrower_) primary_borrower_ = std::make_unique<PrimaryBorrower>();
  return *primary_borrower_;
}

CatalogRefresh& LocalDatabase::catalog_refresh() {
  if (!catalog_refresh_) catalog_refresh_ = std::make_unique<CatalogRefresh>(worker_);
  return *catalog_refresh_;
}

void LocalDatabase::close() {
  catalog_refresh_.reset();
  layout_.cache.reset();
  primary_borrower_.reset();
  directory_.reset();
  awaiting_listener_.clear();
}

void LocalDatabase::set_hosts(const routing::TopologyView& view) {
  const auto roles = [](const routing::TopologyView& of) {
    std::vector<routing::Role> all;
    all.reserve(of.hosts.size());
    for (const auto& host : of.hosts) all.push_back(host.role);
    return all;
  };
  const bool changed = view.primary != hosts_.primary || roles(view) != roles(hosts_);
  hosts_ = view;
  if (!changed) return;

  // What is in flight on a former primary must not be acknowledged.
  if (view.primary && last_primary_ && view.primary != last_primary_) {
    for (const auto& [key, pool] : worker_.pools()) {
      if (pool->database.get() == this && pool->shared->host == static_cast<int>(*last_primary_)) {
        worker_.loop().defer(
            [pool = pool] { pool->close_servers("the server is no longer the primary"); });
      }
    }
  }
  if (view.primary) last_primary_ = view.primary;
  worker_.reroute();
}

void LocalDatabase::change_channels(const std::shared_ptr<SharedPool>& pool,
                                    notify::ChannelChange change, io::Task done) {
  if (!done && change.added.empty() && change.dropped.empty()) return;
  const std::uint64_t ticket = done ? ++last_ticket_ : 0;
  if (done) awaiting_listener_[ticket] = std::move(done);
  worker_.shared().services->request({pool, worker_.index(), std::move(change), ticket});
}

void LocalDatabase::on_listener_synced(std::uint64_t ticket) {
  if (auto waiting = awaiting_listener_.extract(ticket)) waiting.mapped()();
}

void LocalDatabase::on_listener_lost(const std::shared_ptr<SharedPool>& pool,
                                     const wire::Error& why) {
  // A new listener may already have been told of some of these channels.
  notify::ChannelChange change;
  const std::vector<notify::Subscriber*> subscribers = subscriber_table.clear(change);
  change_channels(pool, std::move(change), nullptr);
  for (notify::Subscriber* subscriber : subscribers) subscriber->on_listener_lost(why);
}

}  // namespace pgbraid::engine
