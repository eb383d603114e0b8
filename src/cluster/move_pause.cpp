#include "pgbraid/cluster/move_pause.h"

#include <fmt/format.h>

#include "pgbraid/engine/client.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::cluster {
namespace {

engine::Pauses::Tenants queues_of(const engine::SharedDatabase& database,
                                  const routing::MoveStatus& move) {
  const engine::DatabaseLayout layout = database.layout();
  engine::Pauses::Tenants tenants;
  for (const std::string& name : move.tenants) {
    if (pool::TenantRef tenant = layout.tenant(name)) tenants.insert(std::move(tenant));
  }
  return tenants;
}

bool keeps_its_server(const engine::Client& client) {
  return client.server() != nullptr &&
         (client.session().pins != 0 || client.session().mode == session::Mode::kSession);
}

// Nothing holds back a session's next transaction, so a few busy ones would never all be idle.
bool is_left_to_fence(const engine::Client& client) {
  const session::ClientSession& session = client.session();
  return session.mode == session::Mode::kSession ||
         (session.pins != 0 && !client.busy() && session.status == wire::Status::kIdle);
}

// Null if the database has no such shard, or the shard has no primary.
const std::shared_ptr<engine::LocalPool>* primary_of(const engine::Account& account,
                                                     std::string_view shard) {
  for (const engine::Target& target : account.targets()) {
    if (target.database().shared->name == shard) return target.primary();
  }
  return nullptr;
}

// `token` is kept until the client hears the shard.
void listen_on(engine::Client& client, std::string_view shard, std::shared_ptr<void> token) {
  if (!client.session().listens() || keeps_its_server(client)) return;
  const auto* pool = primary_of(client.account(), shard);
  if (pool != nullptr && !client.subscriptions().follows(**pool))
    client.subscriptions().widen(*pool, {}, false, [token = std::move(token)] {});
}

}  // namespace

MovePause::MovePause(engine::Shared& shared, std::shared_ptr<engine::SharedDatabase> database,
                     const routing::MoveStatus& move)
    : shared_(shared),
      database_(std::move(database)),
      move_(move.id),
      source_(move.source),
      tenants_(queues_of(*database_, move)),
      subscribing_(subscribe_to_target(shared, database_, move)) {
  shared_.registry.pause_for_move(tenants_);
}

MovePause::~MovePause() { shared_.registry.resume_after_move(tenants_); }

bool MovePause::at_rest() {
  if (!subscribing_.expired() || (survey_ && !survey_->finished)) return false;
  int servers = 0;
  for (const pool::TenantRef& tenant : tenants_) servers += tenant->active() + tenant->guests();
  if (servers <= (survey_ ? survey_->kept_servers.load() : 0)) return true;

  survey_ = std::make_shared<Survey>();
  const auto count = [survey = survey_, tenants = tenants_](engine::Worker& worker) {
    for (const auto& [shared, pool] : worker.pools()) {
      for (const auto& [server, owned] : pool->servers()) {
        const engine::Client* client = server->client();
        if (client != nullptr && tenants.contains(server->tenant()) && is_left_to_fence(*client))
          ++survey->kept_servers;
      }
    }
  };
  shared_.broadcast(count, [survey = survey_] { survey->finished = true; });
  return false;
}

std::weak_ptr<void> subscribe_to_target(engine::Shared& shared,
                                        const std::shared_ptr<engine::SharedDatabase>& database,
                                        const routing::MoveStatus& move) {
  const std::shared_ptr<void> token = std::make_shared<bool>();
  shared.broadcast(
      [token, tenants = queues_of(*database, move), target = move.target](engine::Worker& worker) {
        worker.for_each_client([&](engine::Client& client) {
          if (tenants.contains(client.checkout().queued_as())) listen_on(client, target, token);
        });
      });
  return token;
}

void follow_moved_tenants(engine::Worker& worker, const engine::LocalDatabase& database,
                          const routing::PlacementView& before) {
  worker.for_each_client([&](engine::Client& client) {
    const pool::TenantRef& queue = client.checkout().queued_as();
    if (client.account().database.get() != &database || !queue) return;
    const auto* placement = database.placements()->find(queue->name(), queue->name());
    const auto* earlier = before.find(queue->name(), queue->name());
    if (placement == nullptr || (earlier != nullptr && earlier->move == placement->move)) return;
    if (!keeps_its_server(client)) return listen_on(client, placement->shard, nullptr);
    if (client.pool().database->shared->name == placement->shard) return;
    client.dismiss({"57P01",
                    fmt::format("terminating connection because its tenant has moved to shard {}",
                                placement->shard),
                    "Its session had state that cannot leave its server. Connect again."});
  });
}

}  // namespace pgbraid::cluster
