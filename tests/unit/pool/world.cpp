#include "world.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace pgbraid::pool::test {
namespace {

constexpr int kMostEventsAtOneTime = 100'000;

// Runs `event` later, unless the server has by then been dropped or used anew.
void later(World& world, Server& server, Duration delay, std::function<void()> event) {
  const auto owner = std::find_if(world.servers.begin(), world.servers.end(),
                                  [&](const auto& other) { return other.get() == &server; });
  world.after(delay, [weak = std::weak_ptr(*owner), uses = server.uses, event = std::move(event)] {
    const auto alive = weak.lock();
    if (alive && alive->uses == uses && alive->state() != PooledConnection::State::kGone) event();
  });
}

}  // namespace

Duration Crowd::percentile(double fraction) const {
  if (waits.empty()) return Duration::max();
  auto sorted = waits;
  std::sort(sorted.begin(), sorted.end());
  return sorted[static_cast<std::size_t>(fraction * static_cast<double>(sorted.size() - 1))];
}

Dispatcher& Site::dispatcher(WorkerId worker) const { return hosts[worker]->dispatcher; }

World::~World() {
  for (Client& client : clients_) {
    client.host->dispatcher.remove(client);
    client.slot.reset();
  }
  for (const auto& server : servers) {
    if (server->state() == PooledConnection::State::kMoving)
      server->host->dispatcher.arrived(*server, now_);
    server->host->dispatcher.lost(*server, now_);
  }
  servers.clear();
  sites.clear();
}

Site& World::site(const Limits& limits, const Pool::Caps& caps) {
  Site& site = sites.emplace_back();
  site.pool = std::make_shared<Pool>(workers_, limits, caps);
  site.caps = caps;
  for (WorkerId worker = 0; worker < workers_; ++worker) {
    site.hosts.push_back(std::make_unique<Host>(*this, site, worker));
  }
  return site;
}

Crowd& World::crowd(Site& site, int clients, const Script& script, int worker) {
  Crowd& crowd = crowds.emplace_back();
  crowd.script = script;
  for (int i = 0; i < clients; ++i) {
    Client& client = clients_.emplace_back();
    client.host = site.hosts[worker >= 0 ? worker : clients_.size() % workers_].get();
    client.crowd = &crowd;
    client.tenant = script.tenant;
    client.batchable = script.batchable;
    client.long_running = script.long_running;
    client.internal = script.internal;
    client.dedicated = script.dedicated;
    crowd.clients.push_back(&client);
    after({}, [this, &client] { ask(client); });
  }
  return crowd;
}

TenantRef World::tenant(std::string_view name, const TenantRule& rule) {
  TenantRef tenant = tenants_.find(name);
  tenant->set_rule(rule);
  return tenant;
}

void World::after(Duration delay, std::function<void()> event) {
  events_.emplace(now_ + delay, std::move(event));
}

void World::run(Duration span) {
  const Time end = now_ + span;
  int at_one_time = 0;
  while (!events_.empty() && events_.begin()->first <= end) {
    auto event = events_.extract(events_.begin());
    at_one_time = event.key() > now_ ? 0 : at_one_time + 1;
    if (at_one_time > kMostEventsAtOneTime) throw std::runtime_error("a dispatcher spins");
    now_ = std::max(now_, event.key());
    event.mapped()();
    if (check) check();
  }
  now_ = end;
}

void World::ask(Client& client) {
  const Script& script = client.crowd->script;
  if (script.requests >= 0 && client.asked >= script.requests) return;
  ++client.asked;
  if (script.pick_tenant) client.tenant = script.pick_tenant();
  client.deadline = script.timeout == Duration{} ? kNever : now_ + script.timeout;
  Dispatcher& dispatcher = client.host->dispatcher;
  if (PooledConnection* connection =
          client.batchable ? nullptr : dispatcher.try_acquire(client, now_)) {
    start(client, static_cast<Server&>(*connection));
  } else {
    dispatcher.enqueue(client, now_);
  }
}

void World::ask_again(Client& client) {
  after(client.crowd->script.think + hop(), [this, &client] { ask(client); });
}

void World::start(Client& client, Server& server) {
  if (client.server != nullptr || client.queued() || server.host != client.host ||
      client.host->site.pool->paused() || client.host->dispatcher.close_needed(server) ||
      (client.tenant && client.tenant->paused())) {
    throw std::runtime_error("a wrong grant");
  }
  Crowd& crowd = *client.crowd;
  crowd.waits.push_back(now_ - client.waiting_since());
  crowd.most_holding = std::max(crowd.most_holding, ++crowd.holding);
  ++client.grants;
  client.server = &server;
  server.clients.push_back(&client);
  if (server.clients.size() > 1) return;
  ++server.uses;
  later(*this, server, crowd.script.work, [this, &server] {
    const auto pin = server.clients.front()->crowd->script.pin;
    if (pin) {
      server.host->dispatcher.pin(server, *pin, now_);
    } else {
      finish(server);
    }
  });
}

void World::unload(Server& server, bool done) {
  ++server.uses;
  for (Client* client : std::exchange(server.clients, {})) {
    client->server = nullptr;
    --client->crowd->holding;
    if (!done && client->batchable) {
      client->host->dispatcher.requeue(*client, now_);
      continue;
    }
    client->crowd->done += done ? 1 : 0;
    ask_again(*client);
  }
}

void World::finish(Server& server) {
  unload(server, true);
  server.host->dispatcher.release(server, now_);
}

void World::kill(Server& server) {
  unload(server, false);
  server.host->dispatcher.lost(server, now_);
  hang_up(server);
}

void World::hang_up(Server& server) {
  after(hop(), [this, &server] {
    --server.host->site.connections;
    std::erase_if(servers, [&](const auto& other) { return other.get() == &server; });
  });
}

void Host::grant(Waiter& waiter, PooledConnection& connection) {
  auto& server = static_cast<Server&>(connection);
  if (!server.clients.empty()) throw std::runtime_error("a connection was granted twice");
  world.start(static_cast<Client&>(waiter), server);
  while (waiter.batchable && dispatcher.busy() && server.clients.size() < 8) {
    Waiter* companion = dispatcher.take_companion();
    if (companion == nullptr) break;
    if (!companion->batchable) throw std::runtime_error("a wrong companion");
    world.start(static_cast<Client&>(*companion), server);
  }
  site.largest_batch = std::max(site.largest_batch, server.clients.size());
}

void Host::grant_slot(Waiter& waiter, Slot slot) {
  auto& client = static_cast<Client&>(waiter);
  client.slot = std::move(slot);
  client.crowd->waits.push_back(world.now() - client.waiting_since());
  ++client.grants;
  ++site.dedicated;
  world.after(client.crowd->script.work, [this, &client] {
    --site.dedicated;
    client.slot.reset();
    world.ask_again(client);
  });
}

void Host::reject(Waiter& waiter, Refusal why) {
  auto& client = static_cast<Client&>(waiter);
  ++client.crowd->refusals[why];
  world.after(20ms, [this, &client] { world.ask_again(client); });
}

void Host::notify_waiting(Waiter& waiter) { ++static_cast<Client&>(waiter).crowd->notified; }

void Host::open(Opening opening) {
  Server& server = *world.servers.emplace_back(std::make_shared<Server>(std::move(opening)));
  server.host = this;
  ++site.attempts;
  site.most_connections = std::max(site.most_connections, ++site.connections);
  later(world, server, World::kConnectTime, [this, &server] {
    if (site.failure) {
      dispatcher.open_failed(server, *site.failure, "no entry", world.now());
      world.hang_up(server);
    } else {
      dispatcher.opened(server, world.now());
    }
  });
}

void Host::close(PooledConnection& connection, CloseReason why) {
  ++site.closed[why];
  world.hang_up(static_cast<Server&>(connection));
}

void Host::check(PooledConnection& connection) {
  ++site.checks;
  later(world, static_cast<Server&>(connection), 100us,
        [this, &connection] { dispatcher.release(connection, world.now()); });
}

void Host::send(PooledConnection& connection, WorkerId worker) {
  ++site.moves;
  auto& server = static_cast<Server&>(connection);
  server.host = site.hosts[worker].get();
  later(world, server, world.hop(),
        [this, &server] { server.host->dispatcher.arrived(server, world.now()); });
}

void Host::evict(PooledConnection& connection) {
  auto& server = static_cast<Server&>(connection);
  ++server.clients.front()->crowd->evicted;
  world.finish(server);
}

void Host::wants_dispatch() {
  world.after({}, [this] { dispatch(); });
}

void Host::wake(WorkerId /*worker*/) {
  world.after(world.hop(), [this] { dispatch(); });
}

void Host::dispatch() {
  ++site.dispatches;
  dispatcher.dispatch(world.now());
  arm();
}

void Host::arm() {
  const Time deadline = dispatcher.next_deadline();
  if (deadline >= armed_) return;
  armed_ = deadline;
  world.after(deadline - world.now(), [this, deadline] {
    if (armed_ != deadline) return;
    armed_ = kNever;
    site.dispatches += dispatcher.next_deadline() <= world.now() ? 1 : 0;
    dispatcher.tick(world.now());
    arm();
  });
}

}  // namespace pgbraid::pool::test
