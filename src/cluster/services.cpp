#include "pgbraid/cluster/services.h"

#include "pgbraid/engine/worker.h"
#include "pgbraid/routing/same_server.h"

namespace pgbraid::cluster {
namespace {

// The server gives other sessions five seconds to leave a database.
constexpr Duration kVacatedFor = std::chrono::seconds(6);

}  // namespace

Services::Group& Services::group_of(const std::shared_ptr<engine::SharedDatabase>& database) {
  Group& group = groups_[database];
  if (!group.config) group.config = worker_.local(database)->layout().config;
  return group;
}

SharedListener& Services::listener_of(const std::shared_ptr<engine::SharedDatabase>& database) {
  auto& listener = group_of(database).listener;
  if (!listener) listener = std::make_unique<SharedListener>(worker_, database);
  return *listener;
}

PlacementFollower& Services::follower_of(const std::shared_ptr<engine::SharedDatabase>& database) {
  auto& follower = group_of(database).follower;
  if (!follower) follower = std::make_unique<PlacementFollower>(worker_, database);
  return *follower;
}

void Services::follow_placements(std::shared_ptr<engine::SharedDatabase> database,
                                 std::string user) {
  worker_.post([this, database = std::move(database), user = std::move(user)] {
    if (!database->removed) follower_of(database).offer_user(user);
  });
}

// Where a line names a role, SHOW MOVES and its metrics need not wait for a first client.
void Services::start_followers() {
  for (const auto& [name, entry] : worker_.config().databases) {
    if (!routing::is_movable(*entry)) continue;
    const auto database = worker_.shared().registry.database(name);
    const auto home = worker_.config().database(entry->shards[entry->home()].name);
    if (!database || !home || group_of(*database).follower) continue;
    const std::string& user = config::replication_role(*home, entry.get());
    if (!user.empty() && routing::expects_moves(*entry, *home))
      follower_of(*database).offer_user(user);
  }
}

void Services::request(engine::ListenRequest request) {
  worker_.post(
      [this, request = std::move(request)] { listener_of(request.pool->database).serve(request); });
}

void Services::request_proof(engine::ProofRequest request) {
  if (request.worker == worker_.index()) return prove(std::move(request));
  worker_.post([this, request = std::move(request)]() mutable { prove(std::move(request)); });
}

void Services::prove(engine::ProofRequest request) {
  const auto feed = feeds_.find(request.database);
  feed != feeds_.end() ? feed->second.prove(std::move(request))
                       : answer_proof_request(worker_, std::move(request), false);
}

void Services::note_subscriber(std::shared_ptr<engine::SharedPool> pool, std::uint64_t client,
                               bool present) {
  worker_.post([this, pool = std::move(pool), client, present] {
    listener_of(pool->database).note_subscriber(pool->user, client, present);
  });
}

void Services::vacate(std::shared_ptr<engine::SharedDatabase> database) {
  worker_.post([this, database = std::move(database)] {
    for (const auto& [sharded, group] : groups_) {
      if (group.follower) group.follower->vacate(*database);
    }
    if (const auto feed = feeds_.find(database); feed != feeds_.end())
      feed->second.interrupt("its database is to be dropped, copied or altered", kVacatedFor);
    const auto found = groups_.find(database);
    if (found == groups_.end()) return;
    if (found->second.listener) found->second.listener->close_if_unused();
    if (found->second.monitor) found->second.monitor->vacate();
  });
}

void Services::watch_hosts(std::shared_ptr<engine::SharedDatabase> database, std::string user) {
  worker_.post([this, database = std::move(database), user = std::move(user)] {
    if (database->removed || !worker_.local(database)->layout().watches_hosts()) return;
    Group& group = group_of(database);
    if (group.monitor) return group.monitor->offer_user(user);
    group.monitor = std::make_unique<HostMonitor>(worker_, engine::Target(worker_, database, user),
                                                  group.findings);
  });
}

void Services::drop_listener(const std::shared_ptr<engine::SharedDatabase>& database,
                             const std::string& why) {
  const auto group = groups_.find(database);
  if (group != groups_.end() && group->second.listener)
    group->second.listener->drop({"57P01", why});
}

std::map<std::shared_ptr<engine::SharedDatabase>, HostFindings> Services::host_findings() const {
  std::map<std::shared_ptr<engine::SharedDatabase>, HostFindings> all;
  for (const auto& [database, group] : groups_) {
    HostFindings found = group.monitor ? group.monitor->findings() : group.findings;
    if (found.history.host()) all.emplace(database, std::move(found));
  }
  return all;
}

void Services::inherit(const std::shared_ptr<engine::SharedDatabase>& database,
                       HostFindings findings) {
  Group& group = group_of(database);
  group.findings = std::move(findings);
  if (group.monitor) group.monitor->start_from(group.findings);
}

void Services::stop_feeds() {
  phase_ = std::max(phase_, Phase::kWithoutFeeds);
  feeds_.clear();
}

void Services::stop() {
  phase_ = Phase::kStopped;
  groups_.clear();
  feeds_.clear();
}

void Services::keep_feeds() {
  std::erase_if(feeds_, [this](const auto& feed) {
    return feed.first->removed || !feed.second.fits(worker_.local(feed.first)->layout());
  });
  const auto has_cache = [](const config::DatabasePtr& entry) {
    return entry && !entry->cache_source.publication.empty();
  };
  const config::Snapshot& config = worker_.config();
  if (phase_ != Phase::kRunning ||
      (!has_cache(config.fallback) && std::ranges::none_of(config.databases, [&](const auto& line) {
        return has_cache(line.second);
      }))) {
    return;
  }
  for (const auto& database : worker_.shared().registry.databases()) {
    if (database->layout().cache && worker_.local(database)->layout().cache)
      feeds_.try_emplace(database, worker_, database);
  }
}

void Services::prune() {
  if (phase_ == Phase::kStopped) return;
  keep_feeds();
  for (auto slot = groups_.begin(); slot != groups_.end();) {
    auto& [database, group] = *slot;
    const config::Database& was = *group.config;
    const config::Database& is = worker_.local(database)->config();
    if (!routing::is_movable(is)) group.follower.reset();
    // Those who were listening before the database got shards go on hearing its home shard.
    if (!database->removed && routing::became_home_shard(was, is, worker_.config())) {
      group.monitor.reset();
      ++slot;
      continue;
    }
    const bool moved =
        database->removed || was.endpoints != is.endpoints || was.dbname != is.dbname;
    if (moved && group.listener)
      group.listener->drop({"57P01", "the database has been removed or moved"});
    if (was.replica_reads != is.replica_reads ||
        was.target_session_attrs != is.target_session_attrs ||
        was.replica_max_lag != is.replica_max_lag) {
      if (group.monitor) group.findings = {group.monitor->findings().history, {}};
      group.monitor.reset();
      group.config = worker_.local(database)->layout().config;
    }
    slot = moved ? groups_.erase(slot) : std::next(slot);
  }
  start_followers();
}

}  // namespace pgbraid::cluster
