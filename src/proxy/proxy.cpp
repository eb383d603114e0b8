#include "pgbraid/proxy/proxy.h"

#include <sched.h>

#include <algorithm>
#include <future>

#include "pgbraid/proxy/census.h"
#include "pgbraid/proxy/client.h"
#include "pgbraid/proxy/login_service.h"
#include "pgbraid/proxy/operations.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
namespace {

// The other half of the cores is left to the kernel's networking, and to whatever runs beside us.
unsigned worker_count(const config::Settings& settings) {
  if (settings.workers > 0) return static_cast<unsigned>(settings.workers);
  cpu_set_t usable;
  const int cores = sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : 1;
  return static_cast<unsigned>(std::clamp(cores / 2, 1, 8));
}

Result<std::shared_ptr<const Setup>> prepare(config::SnapshotPtr config) {
  auto logins = prepare_logins(*config);
  if (!logins) return fail(logins.error());
  return std::make_shared<const Setup>(Setup{std::move(config), std::move(*logins)});
}

void put_in_force(Shared& shared, const config::SnapshotPtr& config) {
  shared.resolver.set_ttl(config->settings.dns_max_ttl, config->settings.dns_nxdomain_ttl);
  shared.registry.apply(config);
}

void run_everywhere(Shared& shared, const std::function<void(Worker&)>& task) {
  auto finished = std::make_shared<std::promise<void>>();
  auto future = finished->get_future();
  shared.broadcast(task, [finished = std::move(finished)] { finished->set_value(); });
  future.wait();
}

}  // namespace

Shared::Shared(unsigned worker_count) : registry(worker_count) {}
Shared::~Shared() = default;

void Shared::broadcast(const std::function<void(Worker&)>& task, std::function<void()> then) {
  struct Round {
    std::function<void(Worker&)> task;
    std::function<void()> then;
    std::atomic<std::size_t> left;
  };
  const auto round = std::make_shared<Round>(task, std::move(then), workers.size());
  for (const auto& worker : workers) {
    worker->post([round, &worker = *worker] {
      round->task(worker);
      if (--round->left == 0) round->then();
    });
  }
}

Result<std::unique_ptr<Proxy>> Proxy::start(config::SnapshotPtr config) {
  const auto setup = prepare(std::move(config));
  if (!setup) return fail(setup.error());
  const unsigned count = worker_count((*setup)->config->settings);
  auto shared = std::make_unique<Shared>(count);
  put_in_force(*shared, (*setup)->config);
  for (unsigned index = 0; index < count; ++index) {
    shared->workers.push_back(std::make_unique<Worker>(*shared, index, *setup));
  }
  return std::make_unique<Proxy>(std::move(shared));
}

Proxy::Proxy(std::unique_ptr<Shared> shared)
    : shared_(std::move(shared)), operations_(std::make_unique<Operations>(*shared_)) {
  for (const auto& worker : shared_->workers) worker->start();
}

Proxy::~Proxy() { stop(); }

void Proxy::stop() {
  for (const auto& worker : shared_->workers) worker->stop();
}

void Proxy::set_console(ConsoleDoor& console) { shared_->console = &console; }

net::Loop& Proxy::accept_loop() { return shared_->workers.front()->loop(); }

void Proxy::adopt(net::Socket socket) {
  Worker& worker = *shared_->workers[shared_->next_worker++ % shared_->workers.size()];
  if (worker.is_current()) return worker.login_service().receive(std::move(socket));
  worker.post([&worker, socket = std::move(socket)]() mutable {
    worker.login_service().receive(std::move(socket));
  });
}

Result<> Proxy::apply(config::SnapshotPtr config) {
  if (auto allowed = check_rehoming(shared_->registry, config); !allowed) return allowed;
  const auto setup = prepare(std::move(config));
  if (!setup) return fail(setup.error());
  put_in_force(*shared_, (*setup)->config);
  shared_->resolver.expire_all();
  run_everywhere(*shared_, [&setup](Worker& worker) { worker.reconfigure(*setup); });
  shared_->registry.assume_writes();  // Until now, some were noted as the old files had it.
  return {};
}

void Proxy::drain_servers() {
  shared_->draining = true;
  shared_->registry.set_paused(true);
  shared_->broadcast([](Worker& worker) { worker.reroute(); });
  shared_->workers.front()->post([this] { operations_->dismiss_pinned_at_rest(); });
}

void Proxy::refuse_unix_logins() { shared_->refusing_unix_logins = true; }

std::size_t Proxy::server_count() const {
  std::size_t count = 0;
  for (const auto& pool : shared_->registry.pools())
    count += static_cast<std::size_t>(pool->pool->in_use());
  return count;
}

std::size_t Proxy::client_count() const {
  return static_cast<std::size_t>(shared_->registry.clients());
}

config::SnapshotPtr Proxy::config() const { return shared_->registry.config(); }

void Proxy::gather(stats::Detail detail, std::function<void(stats::Snapshot)> done) {
  take_census(*shared_, detail, std::move(done));
}

Control::Ticket Proxy::perform(Operation operation, std::string target, Done done) {
  Ticket ticket = std::make_shared<Notices>();
  shared_->workers.front()->post(
      [this, operation, target = std::move(target), wanted = std::weak_ptr(ticket),
       done = std::move(done)] { operations_->perform(operation, target, wanted, done); });
  return ticket;
}

}  // namespace pgbraid::proxy
