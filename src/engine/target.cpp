#include "pgbraid/engine/target.h"

#include <algorithm>

#include "pgbraid/engine/database_services.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {

Target::Target(Worker& worker, const std::shared_ptr<SharedDatabase>& database,
               const std::string& user) {
  const DatabaseLayout layout = worker.local(database)->layout();
  const std::string& server_user = layout.config->user.empty() ? user : layout.config->user;
  const auto add = [&](int host) {
    pools_.push_back(worker.local(worker.shared().registry.pool(database, server_user, host)));
  };
  if (!layout.watches_hosts() || layout.config->endpoints.empty()) {
    add(SharedPool::kAnyHost);
    return;
  }
  for (std::size_t host = 0; host < layout.config->endpoints.size(); ++host)
    add(static_cast<int>(host));
}

Result<Target> Target::named(Worker& worker, const std::string& database, const std::string& user) {
  const auto found = worker.shared().registry.database(database);
  if (!found) return fail(found.error());
  return Target(worker, *found, user);
}

Target Target::of_host(std::shared_ptr<LocalPool> pool) {
  Target target;
  target.fixed_ = true;
  target.pools_.push_back(std::move(pool));
  return target;
}

void Target::watch_hosts() const {
  const LocalPool& first = *pools_.front();
  if (chooses_host()) {
    first.worker.shared().services->watch_hosts(first.shared->database, first.shared->user);
  }
}

const std::shared_ptr<LocalPool>* Target::primary() const {
  if (!chooses_host()) return &pools_.front();
  const auto primary = database().hosts().primary;
  return primary && *primary < pools_.size() ? &pools_[*primary] : nullptr;
}

const std::shared_ptr<LocalPool>* Target::replica(Time last_write, const Digest* shape,
                                                  Time now) const {
  if (pools_.front()->worker.shared().predecessor_servers > 0) return nullptr;
  const routing::TopologyView& view = database().hosts();
  const std::shared_ptr<LocalPool>* best = nullptr;
  int least = 0;
  for (std::size_t host = 0; host < std::min(pools_.size(), view.hosts.size()); ++host) {
    if (!view.can_read(host, last_write, now)) continue;
    const int load = pools_[host]->dispatcher().load();
    if (best != nullptr && load >= least) continue;
    best = &pools_[host];
    least = load;
  }
  // When the replicas are full, long reads wait for them, and short ones use a primary that has
  // room.
  const auto* other = primary();
  if (best == nullptr || other == nullptr || (*best)->dispatcher().has_idle()) return best;
  const auto runs_long = [&](const auto& pool) {
    return shape != nullptr && pool->history.forecast(*shape, now).long_running;
  };
  const bool spill =
      (*other)->dispatcher().has_idle() && std::none_of(pools_.begin(), pools_.end(), runs_long);
  return spill ? nullptr : best;
}

std::optional<wire::Error> Target::rejection(Time since) const {
  if (primary() != nullptr) return std::nullopt;
  std::optional<wire::Error> found;
  for (const routing::TopologyView::Host& host : database().hosts().hosts) {
    if (host.role != routing::Role::kDown) return std::nullopt;
    const auto& refusal = host.refusal;
    // A shortage of connections may pass at any moment.
    if (refusal && refusal->user == pools_.front()->shared->user && refusal->attempted >= since &&
        !refusal->code.starts_with("53")) {
      found = wire::Error{refusal->code, refusal->message};
    }
  }
  return found;
}

bool Target::live() const {
  const auto* pool = primary();
  return pool != nullptr && (*pool)->shared->pool->login_error().empty();
}

}  // namespace pgbraid::engine
