// Random pools, clients and mishaps. PGBRAID_SIM_RUNS sets how many; PGBRAID_SIM_SEED the first.
#include <gtest/gtest.h>

#include <cstdlib>
#include <stdexcept>

#include "world.h"

namespace pgbraid::pool::test {
namespace {

void require(bool holds, const char* invariant) {
  if (!holds) throw std::runtime_error(invariant);
}

class Simulation {
 public:
  explicit Simulation(std::uint64_t seed) : world_(1 + seed % 4, seed) {
    for (auto& cap : caps_) cap = std::make_shared<Cap>(maybe(8));
    for (std::size_t i = 0; i < tenants_.size(); ++i) {
      tenants_[i] = world_.tenant(std::to_string(i), rule());
    }
    const bool with_tenants = coin();
    for (int sites = 1 + world_.pick(3); sites > 0; --sites) {
      Site& site =
          world_.site(limits(), {caps_[world_.pick(2)], caps_[2 + world_.pick(2)], caps_[4]});
      site.dispatcher().keep_warm(coin());
      for (int crowds = 1 + world_.pick(3); crowds > 0; --crowds) {
        world_.crowd(site, 1 + world_.pick(6), script(with_tenants));
      }
    }
    world_.check = [this] { check(); };
  }

  void run() {
    for (int step = 0; step < 40; ++step) {
      world_.run(1us * world_.pick(20'000));
      mishap();
    }
    drain();
  }

 private:
  bool coin(int sides = 2) { return world_.pick(sides) == 0; }
  int maybe(int most) { return coin() ? 0 : 1 + world_.pick(most); }
  template <typename Items>
  auto& any(Items& items) {
    return items[world_.pick(static_cast<int>(items.size()))];
  }

  Limits limits() {
    return {.size = world_.pick(7),
            .min_size = maybe(2),
            .reserve = maybe(2),
            .reserve_timeout = 10ms * maybe(5),
            .wait_notify = 10ms * maybe(5),
            .lifetime = 50ms * maybe(5),
            .idle_timeout = 20ms * maybe(5),
            .check_delay = coin() ? Duration::max() : 1ms * world_.pick(5),
            .login_retry = 300ms,
            .round_robin = coin()};
  }

  TenantRule rule() {
    return {.weight = 1.0 + maybe(4),
            .max_connections = maybe(3),
            .max_rate = 50.0 * maybe(4),
            .max_queue = coin() ? maybe(5) : 0};
  }

  Script script(bool with_tenants) {
    Script script = {.work = 1ms + 1ms * maybe(30), .think = 1ms * maybe(30)};
    script.timeout = coin() ? 10ms * maybe(9) : 0ms;
    const int kind = world_.pick(12);
    script.batchable = kind < 3;
    script.long_running = kind == 3 || kind == 4;
    script.internal = kind == 5;
    script.dedicated = kind == 6;
    if (kind == 7) script.pin = coin();
    if (with_tenants && !script.internal && !script.dedicated && !coin(5))
      script.tenant = any(tenants_);
    return script;
  }

  void mishap() {
    Site& site = any(world_.sites);
    Client& client = *any(any(world_.crowds).clients);
    Server* server = world_.servers.empty() ? nullptr : any(world_.servers).get();
    const auto state = server != nullptr ? server->state() : PooledConnection::State::kGone;
    switch (world_.pick(12)) {
      case 0:
        return site.pool->set_paused(coin(3));
      case 1:
        return site.pool->reconnect();
      case 2:
        return site.pool->set_limits(limits());
      case 3:
        return any(caps_)->set_limit(maybe(8));
      case 4:
        return any(tenants_)->set_rule(rule());
      case 5:
        return any(tenants_)->set_paused(coin(3));
      case 6:
        site.failure.reset();
        if (coin(3)) site.failure = coin() ? OpenFailure::kRejected : OpenFailure::kUnreachable;
        return;
      case 7:
      case 8:
        if (!client.queued()) return;
        client.host->dispatcher.remove(client);
        return world_.ask_again(client);
      default:
        if (state == PooledConnection::State::kPinned && coin()) return world_.finish(*server);
        if (state != PooledConnection::State::kMoving && state != PooledConnection::State::kGone) {
          world_.kill(*server);
        }
    }
  }

  // Nothing grows past its limit, though a lowered limit may leave it above for a while.
  void bound(const void* what, int count, int limit, const char* invariant) {
    int& before = counts_[what];
    require(limit == 0 || count <= limit || count <= before, invariant);
    before = count;
  }

  void check() {
    for (const Site& site : world_.sites) {
      const Limits limits = site.pool->limits();
      const int most = limits.size == 0 ? 0 : limits.size + limits.reserve;
      int& largest = largest_[&site];
      largest = most == 0 ? 1000 : std::max(largest, most);
      require(site.connections <= site.pool->in_use(), "a connection has no slot");
      require(site.pool->in_use() <= largest, "a pool is over its size");
      if (site.pool->in_use() == 0 && !has_waiters(site)) largest = most == 0 ? 1000 : most;
    }
    for (const auto& cap : caps_) {
      int sockets = 0;
      for (const Site& site : world_.sites) {
        if (site.caps.database == cap || site.caps.user == cap || site.caps.server == cap) {
          sockets += site.connections + site.dedicated;
        }
      }
      require(sockets <= cap->used(), "a socket is not counted under its cap");
      bound(cap.get(), cap->used(), cap->limit(), "a cap is exceeded");
    }
    for (const TenantRef& tenant : tenants_) {
      const auto held = std::count_if(world_.servers.begin(), world_.servers.end(), [&](auto& s) {
        return std::any_of(s->clients.begin(), s->clients.end(),
                           [&](const Client* client) { return client->tenant == tenant; });
      });
      require(held <= tenant->active(), "a tenant holds a connection without a permit");
    }
  }

  static bool has_waiters(const Site& site) {
    return std::any_of(site.hosts.begin(), site.hosts.end(),
                       [](const auto& host) { return host->dispatcher.waiting() > 0; });
  }

  // No timeout hides a lost wake-up: everyone who still waits must be served, and all is returned.
  void drain() {
    for (Crowd& crowd : world_.crowds) {
      crowd.script.requests = 0;
      crowd.script.pin.reset();
    }
    for (const auto& server : world_.servers) {
      if (server->state() == PooledConnection::State::kPinned) world_.finish(*server);
    }
    for (const TenantRef& tenant : tenants_) tenant->set_paused(false);
    for (Site& site : world_.sites) {
      site.failure.reset();
      site.pool->set_paused(false);
    }
    for (int done = -1; done != served();) {
      done = served();
      world_.run(600ms);
    }
    for (Site& site : world_.sites) {
      require(!has_waiters(site), "a waiter was forgotten");
      site.pool->set_paused(true);
    }
    world_.run(10ms);
    for (const Site& site : world_.sites) {
      require(site.pool->in_use() + site.pool->close_needed() + site.pool->pinned() == 0,
              "a paused pool keeps a connection");
    }
    for (const auto& cap : caps_) require(cap->used() == 0, "a cap leaks");
    for (const TenantRef& tenant : tenants_) {
      require(tenant->active() == 0 && tenant->figures().waiting == 0, "a tenant leaks");
    }
  }

  [[nodiscard]] int served() const {
    std::size_t grants = 0;
    for (const Crowd& crowd : world_.crowds) grants += crowd.waits.size();
    return static_cast<int>(grants);
  }

  World world_;
  std::array<std::shared_ptr<Cap>, 5> caps_;
  std::array<TenantRef, 3> tenants_;
  std::map<const void*, int> counts_;
  std::map<const Site*, int> largest_;
};

std::uint64_t from_environment(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

}  // namespace

TEST(PoolSimulation, KeepsItsInvariants) {
  const std::uint64_t first = from_environment("PGBRAID_SIM_SEED", 1);
  const std::uint64_t runs = from_environment("PGBRAID_SIM_RUNS", 40);
  for (std::uint64_t seed = first; seed < first + runs; ++seed) {
    ASSERT_NO_THROW(Simulation(seed).run()) << "PGBRAID_SIM_SEED=" << seed;
  }
}

TEST(PoolSimulation, NoConnectionCirclesBetweenWorkersThatDisagree) {
  for (const std::uint64_t seed : {111, 513}) EXPECT_NO_THROW(Simulation(seed).run()) << seed;
}

}  // namespace pgbraid::pool::test
