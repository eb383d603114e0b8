#include "pgbraid/proxy/database_services.h"

#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {

DatabaseServices::Group& DatabaseServices::group_of(
    const std::shared_ptr<SharedDatabase>& database) {
  Group& group = groups_[database];
  if (!group.config) group.config = worker_.local(database)->layout().config;
  return group;
}

SharedListener& DatabaseServices::listener_of(const std::shared_ptr<SharedDatabase>& database) {
  auto& listener = group_of(database).listener;
  if (!listener) listener = std::make_unique<SharedListener>(worker_, database);
  return *listener;
}

void DatabaseServices::request(Shared& shared, SharedListener::Request request) {
  Worker& placement = *shared.workers.front();
  placement.post([&placement, request = std::move(request)] {
    placement.services().listener_of(request.pool->database).serve(request);
  });
}

void DatabaseServices::note_subscriber(Shared& shared, std::shared_ptr<SharedPool> pool,
                                       std::uint64_t client, bool present) {
  Worker& placement = *shared.workers.front();
  placement.post([&placement, pool = std::move(pool), client, present] {
    placement.services().listener_of(pool->database).note_subscriber(pool->user, client, present);
  });
}

void DatabaseServices::vacate(Shared& shared, std::shared_ptr<SharedDatabase> database) {
  Worker& placement = *shared.workers.front();
  placement.post([&placement, database = std::move(database)] {
    const auto found = placement.services().groups_.find(database);
    if (found == placement.services().groups_.end()) return;
    if (found->second.listener) found->second.listener->close_if_unused();
    if (found->second.monitor) found->second.monitor->vacate();
  });
}

void DatabaseServices::watch_hosts(Shared& shared, std::shared_ptr<SharedDatabase> database,
                                   std::string user) {
  Worker& placement = *shared.workers.front();
  placement.post([&placement, database = std::move(database), user = std::move(user)] {
    if (database->removed || !placement.local(database)->layout().watches_hosts()) return;
    Group& group = placement.services().group_of(database);
    if (group.monitor) return group.monitor->offer_user(user);
    group.monitor =
        std::make_unique<HostMonitor>(placement, Target(placement, database, user), group.history);
  });
}

void DatabaseServices::drop_listener(const std::shared_ptr<SharedDatabase>& database,
                                     const std::string& why) {
  const auto group = groups_.find(database);
  if (group != groups_.end() && group->second.listener)
    group->second.listener->drop({"57P01", why});
}

void DatabaseServices::prune() {
  for (auto slot = groups_.begin(); slot != groups_.end();) {
    auto& [database, group] = *slot;
    const config::Database& was = *group.config;
    const config::Database& is = worker_.local(database)->config();
    const bool moved =
        database->removed || was.endpoints != is.endpoints || was.dbname != is.dbname;
    if (moved && group.listener)
      group.listener->drop({"57P01", "the database has been removed or moved"});
    if (was.replica_reads != is.replica_reads ||
        was.target_session_attrs != is.target_session_attrs ||
        was.replica_max_lag != is.replica_max_lag) {
      if (group.monitor) group.history = group.monitor->history();
      group.monitor.reset();
      group.config = worker_.local(database)->layout().config;
    }
    slot = moved ? groups_.erase(slot) : std::next(slot);
  }
}

}  // namespace pgbraid::proxy
