#include "model_cluster.h"

#include <fmt/format.h>

#include "pgbraid/config/load.h"

namespace pgbraid::engine::test {

config::SnapshotPtr configuration_for(const Plan& plan) {
  const auto server = [&plan](int number) {
    return plan.replica ? fmt::format("host=10.0.{0}.1,10.0.{0}.2 replica_reads=1", number)
                        : fmt::format("host=10.0.{}.1", number);
  };
  std::string ini = fmt::format(
      "[pgbouncer]\nauth_type=trust\npool_mode=transaction\ndefault_pool_size={0}\n"
      "max_prepared_statements={1}\nbatch_reads={2}\nmerge_writes={2}\nlog_connections=0\n"
      "log_disconnections=0\nlog_pooler_errors=0\n[databases]\n",
      plan.backends, plan.max_copies, plan.always_batch ? "always" : "1");
  if (plan.sharded) {
    ini += fmt::format("x = {}\ny = {}\napp = shards=x,y tenant_from=app.tenant\n[tenants]\n",
                       server(1), server(2));
    for (std::size_t digit = 1; digit <= plan.parts.size(); ++digit)
      ini += fmt::format("c{0}x = shard=x\nc{0}y = shard=y\n", digit);
  } else {
    ini += "app = " + server(1) + "\n";
  }
  const auto loaded = config::load_text(ini);
  if (!loaded) throw std::invalid_argument(loaded.error());
  return *loaded;
}

void ModelBackend::run(std::size_t most) {
  const std::string piece = link->from_pooler.substr(0, most);
  link->from_pooler.erase(0, most);
  model.receive(piece);
  link->to_pooler += std::exchange(model.output, {});
}

io::Pending ModelCluster::connect(LocalPool& pool, wire::Parameters /*parameters*/, Use /*use*/,
                                  io::Callback<LoginOutcome> done) {
  return loop_.post_pending([this, &pool, done = std::move(done)]() mutable {
    const std::string& name = pool.shared->database->name;
    ModelBackend& backend = backends.emplace_back(committed, ++last_pid_, name);
    backend.model.host =
        pool.shared->host == 1 ? databases_[name].standby : databases_[name].primary;
    if (plan_.sharded) backend.model.host->shard = name.front();
    done(ServerSession{
        std::make_unique<SimulatedStream>(backend.link), {{"application_name", ""}}, backend.pid});
  });
}

// A cancel hits the next statement, if the backend has been sent one by then.
io::Pending ModelCluster::cancel(const ServerSession& session, Duration /*timeout*/,
                                 io::Callback<Result<>> done) {
  return loop_.post_pending([this, pid = session.pid, done = std::move(done)]() mutable {
    if (const auto found = std::ranges::find(backends, pid, &ModelBackend::pid);
        found != backends.end()) {
      found->model.cancel_in = 1;
      found->run();
      found->model.cancel_in = 0;
    }
    done({});
  });
}

io::Pending ModelCluster::resolve(const config::Endpoint& /*endpoint*/,
                                  io::Callback<Result<std::vector<io::Address>>> done) {
  return loop_.post_pending([done = std::move(done)]() mutable { done(fail("there is no DNS")); });
}

void ModelCluster::request(ListenRequest request) {
  if (request.ticket == 0) return;
  Worker& worker = *shared_.workers[request.worker];
  worker.post([&worker, request = std::move(request)] {
    worker.local(request.pool->database)->on_listener_synced(request.ticket);
  });
}

void ModelCluster::watch_hosts(std::shared_ptr<SharedDatabase> database, std::string /*user*/) {
  const std::string name = database->name;
  databases_[name].watched = std::move(database);
  replicate();
}

void ModelCluster::replicate() {
  for (auto& [name, database] : databases_) {
    if (!database.watched) continue;
    database.standby->replayed = committed.size();
    database.standby->migrated = database.primary->migrated;
    const routing::TopologyView view{
        {{routing::Role::kPrimary}, {routing::Role::kReplica, loop_.now()}}, 0};
    shared_.broadcast([watched = database.watched, view](Worker& worker) {
      worker.local(watched)->set_hosts(view);
    });
  }
}

}  // namespace pgbraid::engine::test
