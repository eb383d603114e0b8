#include "pgbraid/proxy/services.h"

#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {

Services::Group& Services::group_of(const std::shared_ptr<SharedDatabase>& database) {
  Group& group = groups_[database];
  if (!group.config) group.config = worker_.local(database)->layout().config;
  return group;
}

void Services::request(Shared& shared, SharedListener::Request request) {
  Worker& home = *shared.workers.front();
  home.post([&home, request = std::move(request)] {
    auto& listener = home.services().group_of(request.pool->database).listener;
    if (!listener) listener = std::make_unique<SharedListener>(home, request.pool->database);
    listener->serve(request);
  });
}

void Services::watch_hosts(Shared& shared, std::shared_ptr<SharedDatabase> database,
                           std::string user) {
  Worker& home = *shared.workers.front();
  home.post([&home, database = std::move(database), user = std::move(user)] {
    if (database->removed || !home.local(database)->layout().watches_hosts()) return;
    auto& monitor = home.services().group_of(database).monitor;
    // One that reaches no host may be logging in as a user who cannot.
    if (!monitor || monitor->blind_as_other_than(user))
      monitor = std::make_unique<Monitor>(home, Target(home, database, user));
  });
}

void Services::drop_listener(const std::shared_ptr<SharedDatabase>& database,
                             const std::string& why) {
  const auto group = groups_.find(database);
  if (group != groups_.end() && group->second.listener) group->second.listener->on_lost(why);
}

void Services::prune() {
  for (auto slot = groups_.begin(); slot != groups_.end();) {
    auto& [database, group] = *slot;
    const config::Database& was = *group.config;
    const config::Database& is = worker_.local(database)->config();
    const bool moved =
        database->removed || was.endpoints != is.endpoints || was.dbname != is.dbname;
    if (moved && group.listener) group.listener->on_lost("the database has been removed or moved");
    if (was.replica_reads != is.replica_reads ||
        was.target_session_attrs != is.target_session_attrs ||
        was.replica_max_lag != is.replica_max_lag) {
      group.monitor.reset();
      group.config = worker_.local(database)->layout().config;
    }
    slot = moved ? groups_.erase(slot) : std::next(slot);
  }
}

}  // namespace pgbraid::proxy
