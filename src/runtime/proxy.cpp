#include "pgbraid/runtime/proxy.h"

#include <sched.h>

#include <algorithm>
#include <future>

#include "pgbraid/engine/client.h"
#include "pgbraid/engine/gradual_close.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/runtime/collect_stats.h"
#include "pgbraid/runtime/login_service.h"
#include "pgbraid/runtime/operations.h"

namespace pgbraid::runtime {
namespace {

// The other half of the cores is left to the kernel's networking, and to whatever runs beside us.
unsigned worker_count(const config::Settings& settings) {
  if (settings.workers > 0) return static_cast<unsigned>(settings.workers);
  cpu_set_t usable;
  const int cores = sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : 1;
  return static_cast<unsigned>(std::clamp(cores / 2, 1, 8));
}

void put_in_force(Process& process, const config::SnapshotPtr& config,
                  const login::LoginSetup& logins) {
  process.resolver.set_ttl(config->settings.dns_max_ttl, config->settings.dns_nxdomain_ttl);
  process.passwords.configure(*config);
  process.shared.registry.apply(config);
  const std::lock_guard lock(process.files_mutex);
  process.tls_files = logins.tls_files;
}

void run_everywhere(engine::Shared& shared, const std::function<void(engine::Worker&)>& task) {
  auto finished = std::make_shared<std::promise<void>>();
  auto future = finished->get_future();
  shared.broadcast(task, [finished = std::move(finished)] { finished->set_value(); });
  future.wait();
}

}  // namespace

Result<std::unique_ptr<Proxy>> Proxy::start(const config::SnapshotPtr& config, bool paused) {
  const auto logins = login::prepare_logins(*config);
  if (!logins) return fail(logins.error());
  const unsigned count = worker_count(config->settings);
  auto process = std::make_unique<Process>(count);
  put_in_force(*process, config, *logins);
  process->shared.registry.set_paused(paused);
  for (unsigned index = 0; index < count; ++index) {
    process->threads.push_back(std::make_unique<WorkerThread>(*process, index, config, *logins));
    process->shared.workers.push_back(&process->threads.back()->worker());
  }
  process->shared.services = &process->services.emplace(*process->shared.workers.front());
  return std::make_unique<Proxy>(std::move(process));
}

Proxy::Proxy(std::unique_ptr<Process> process)
    : process_(std::move(process)), operations_(std::make_unique<Operations>(process_->shared)) {
  for (const auto& thread : process_->threads) thread->start();
}

Proxy::~Proxy() { stop(); }

void Proxy::stop() {
  for (const auto& thread : process_->threads) thread->stop();
}

void Proxy::set_console(ConsoleAcceptor& console) { process_->console = &console; }

net::Loop& Proxy::accept_loop() { return process_->threads.front()->loop(); }

void Proxy::adopt(net::Socket socket) {
  WorkerThread& thread = *process_->threads[next_worker_++ % process_->threads.size()];
  if (thread.is_current()) return thread.login_service().receive(std::move(socket));
  thread.worker().post([&thread, socket = std::move(socket)]() mutable {
    thread.login_service().receive(std::move(socket));
  });
}

Result<> Proxy::apply(const config::SnapshotPtr& config) {
  if (auto allowed = check_rehoming(process_->shared.registry, config); !allowed) return allowed;
  const auto logins = login::prepare_logins(*config);
  if (!logins) return fail(logins.error());
  // This comes first, so that no worker reaches a database's new host under its old TLS settings.
  run_everywhere(process_->shared, [&](engine::Worker& worker) {
    process_->threads[worker.index()]->set_server_tls(*logins);
  });
  put_in_force(*process_, config, *logins);
  process_->resolver.expire_all();
  run_everywhere(process_->shared, [&](engine::Worker& worker) {
    process_->threads[worker.index()]->reconfigure(config, *logins);
  });
  process_->shared.registry.assume_writes();  // Until now, some were noted as the old files had it.
  return {};
}

std::vector<net::TlsFile> Proxy::tls_files() const {
  const std::lock_guard lock(process_->files_mutex);
  return process_->tls_files;
}

void Proxy::set_reload_status(stats::ReloadStatus status) {
  const std::lock_guard lock(process_->files_mutex);
  process_->reloads = status;
}

void Proxy::drain_servers() {
  process_->shared.draining_since = Clock::now();
  process_->shared.broadcast([](engine::Worker& worker) { worker.reroute(); });
}

void Proxy::pause_unless_needed(const std::function<void(bool paused)>& done) {
  auto needed = std::make_shared<std::atomic<bool>>(false);
  const auto look = [needed](engine::Worker& worker) {
    worker.for_each_client([&needed](engine::Client& client) {
      if (client.checkout().outlasts_drain()) *needed = true;
    });
  };
  process_->shared.broadcast(look, [this, needed, done] {
    if (!*needed) {
      process_->shared.registry.set_paused(true);
      process_->shared.broadcast([](engine::Worker& worker) { worker.reroute(); });
      process_->shared.workers.front()->post([this] { operations_->dismiss_pinned_at_rest(); });
    }
    done(!*needed);
  });
}

void Proxy::close_clients_in_turn(double progress) {
  process_->shared.broadcast(
      [progress](engine::Worker& worker) { engine::close_clients_in_turn(worker, progress); });
}

void Proxy::refuse_unix_logins() { process_->refusing_unix_logins = true; }

std::size_t Proxy::server_count() const {
  std::size_t count = 0;
  for (const auto& pool : process_->shared.registry.pools())
    count += static_cast<std::size_t>(pool->pool->in_use());
  return count;
}

std::size_t Proxy::client_count() const {
  const engine::Shared& shared = process_->shared;
  const int count = shared.registry.clients() + shared.predecessor_servers;
  return static_cast<std::size_t>(count);
}

config::SnapshotPtr Proxy::config() const { return process_->shared.registry.config(); }

void Proxy::gather(stats::Detail detail, std::function<void(stats::Snapshot)> done) {
  collect_stats(*process_, detail, std::move(done));
}

void Proxy::check_servers(std::function<void()> done) {
  WorkerThread& first = *process_->threads.front();
  first.worker().post(
      [&first, done = std::move(done)]() mutable { first.server_check().run(std::move(done)); });
}

Result<catalog::Explanation> Proxy::explain(const std::string& database, std::string_view text) {
  const auto found = process_->shared.registry.database(database);
  if (!found) return fail(found.error());
  if ((*found)->layout().config->sharded()) return fail("the database is sharded; name one shard");
  if (const auto refusal = (*found)->catalog.refusal())
    return fail("the server does not let its catalog be read: " + *refusal);
  return catalog::explain(text, (*found)->catalog.snapshot().get());
}

Control::Ticket Proxy::perform(Operation operation, std::string target, Done done) {
  Ticket ticket = std::make_shared<Notices>();
  process_->shared.workers.front()->post(
      [this, operation, target = std::move(target), wanted = std::weak_ptr(ticket),
       done = std::move(done)] { operations_->perform(operation, target, wanted, done); });
  return ticket;
}

}  // namespace pgbraid::runtime
