#include "pgbraid/runtime/pause_wait.h"

#include <fmt/format.h>

#include <algorithm>

#include "pgbraid/engine/client.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::runtime {
namespace {

// If no rest has come by then, a pinned client may be waiting for the lock of one that is held.
constexpr Duration kLongestHold = std::chrono::seconds(1);

std::vector<const engine::Server*> pinned_servers(const engine::LocalPool& pool) {
  std::vector<const engine::Server*> pinned;
  for (const auto& [server, owned] : pool.servers()) {
    if (server->state() == pool::PooledConnection::State::kPinned && server->client() != nullptr)
      pinned.push_back(server);
  }
  return pinned;
}

std::string describe_pinned(const engine::Client& client) {
  return fmt::format(R"(pinned client {} (database "{}", user "{}") keeps its server: {})",
                     client.id(), client.account().database->shared->name, client.account().user,
                     session::describe_pins(client.session().pins));
}

}  // namespace

// What the workers say of the pinned clients.
struct PauseWait::Survey {
  void add(const engine::Client& client) {
    const std::lock_guard lock(mutex);
    if (client.busy() || client.session().status != wire::Status::kIdle) {
      ++busy;
    } else {
      idle.push_back({client.id(), describe_pinned(client)});
    }
  }

  std::atomic<bool> finished = false;
  std::mutex mutex;  // Guards the rest until it is finished.
  std::vector<PinnedClient> idle;
  int busy = 0;
};

std::optional<std::vector<PauseWait::PinnedClient>> PauseWait::poll(Time now) {
  if (survey_ && !survey_->finished) return std::nullopt;
  if (tenants_ && shared_->predecessor_servers > 0) return std::nullopt;
  const Pools pools = pools_();
  const int in_use = servers(pools);
  if (in_use == 0) return std::vector<PinnedClient>{};

  const std::shared_ptr<Survey> survey = std::exchange(survey_, nullptr);
  int pinned = 0;
  if (survey) {
    pinned = survey->busy + static_cast<int>(survey->idle.size());
  } else {
    for (const auto& shared : pools) pinned += shared->pool->pinned();  // There are no more.
  }
  if (in_use > pinned ||
      (holding_since_ && survey && survey->busy > 0 && now - *holding_since_ > kLongestHold)) {
    hold_pinned(pools, false, now);
    return std::nullopt;
  }
  if (survey) {
    // Only a survey that was made under the hold shows that none can have started since.
    if (holding_since_ && survey->busy == 0) return std::move(survey->idle);
    hold_pinned(pools, true, now);
  }
  start_survey(pools);
  return std::nullopt;
}

int PauseWait::servers(const Pools& pools) const {
  int sum = 0;
  if (tenants_) {
    for (const pool::TenantRef& tenant : *tenants_) sum += tenant->active() + tenant->guests();
  } else {
    for (const auto& shared : pools) sum += shared->pool->in_use();
  }
  return sum;
}

void PauseWait::start_survey(const Pools& pools) {
  survey_ = std::make_shared<Survey>();
  const auto count = [survey = survey_, pools, tenants = tenants_](engine::Worker& worker) {
    for (const auto& shared : pools) {
      const engine::LocalPool* pool = worker.find(shared.get());
      if (pool == nullptr) continue;
      for (const engine::Server* server : pinned_servers(*pool)) {
        if (!tenants || tenants->contains(server->tenant())) survey->add(*server->client());
      }
    }
  };
  shared_->broadcast(count, [survey = survey_] { survey->finished = true; });
}

void PauseWait::hold_pinned(const Pools& pools, bool hold, Time now) {
  if (hold == holding_since_.has_value()) return;
  holding_since_ = hold ? std::optional(now) : std::nullopt;
  if (tenants_) {
    for (const pool::TenantRef& tenant : *tenants_) tenant->hold_pinned(hold);
  } else {
    for (const auto& shared : pools) shared->pool->hold_pinned(hold);
  }
  if (!hold) shared_->broadcast(wake_pinned_clients);
}

void wake_pinned_clients(engine::Worker& worker) {
  std::vector<std::uint64_t> ids;
  for (const auto& [shared, pool] : worker.pools()) {
    for (const engine::Server* server : pinned_servers(*pool))
      ids.push_back(server->client()->id());
  }
  for (const std::uint64_t id : ids) {
    if (engine::Client* client = worker.client(id)) client->proceed();
  }
}

}  // namespace pgbraid::runtime
