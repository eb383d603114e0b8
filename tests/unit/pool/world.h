#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "pgbraid/pool/dispatcher.h"
#include "pgbraid/pool/tenants.h"

namespace pgbraid::pool::test {

using namespace std::chrono_literals;

class Host;
struct Client;

struct Server : PooledConnection {
  using PooledConnection::PooledConnection;
  Host* host = nullptr;
  std::vector<Client*> clients;
  int uses = 0;
};

// What a group of clients does.
struct Script {
  Duration work = 1ms;
  Duration think{};
  int requests = -1;  // Negative: without end.
  TenantRef tenant;
  std::function<TenantRef()> pick_tenant;  // If set, it names the tenant of each request.
  Duration timeout{};
  bool batchable = false;
  bool long_running = false;
  bool internal = false;
  bool dedicated = false;
  std::optional<bool>
      pin;  // Keeps its connection afterwards; the value is whether it is evictable.
};

// What that group saw.
struct Crowd {
  Script script;
  std::vector<Client*> clients;
  std::vector<Duration> waits;
  std::map<Refusal, int> refusals;
  int done = 0;
  int notified = 0;
  int evicted = 0;
  int holding = 0;
  int most_holding = 0;

  [[nodiscard]] Duration percentile(double fraction) const;
};

struct Client : Waiter {
  Host* host = nullptr;
  Crowd* crowd = nullptr;
  Server* server = nullptr;
  Slot slot;
  int asked = 0;
  int grants = 0;
};

// A pool with a dispatcher on each worker, and the server behind it.
struct Site {
  std::shared_ptr<Pool> pool;
  Pool::Caps caps;
  std::vector<std::unique_ptr<Host>> hosts;
  std::optional<OpenFailure> failure;
  std::map<CloseReason, int> closed;
  int connections = 0;  // Sockets of connections.
  int dedicated = 0;
  int most_connections = 0;
  int attempts = 0;
  int moves = 0;
  int checks = 0;
  int dispatches = 0;
  std::size_t largest_batch = 0;

  [[nodiscard]] Dispatcher& dispatcher(WorkerId worker = 0) const;
};

// Workers, clients and servers on one thread under a simulated clock. Whatever crosses between
// workers takes a random few microseconds, so the seed picks the order in which dispatchers run.
class World {
 public:
  static constexpr Duration kConnectTime = 3ms;

  explicit World(unsigned workers = 1, std::uint64_t seed = 1) : workers_(workers), random_(seed) {}
  ~World();

  Site& site(const Limits& limits, const Pool::Caps& caps = {});
  // Starts clients on the given worker, or spread over all.
  Crowd& crowd(Site& site, int clients, const Script& script, int worker = -1);
  TenantRef tenant(std::string_view name, const TenantRule& rule = {});

  void run(Duration span);
  void after(Duration delay, std::function<void()> event);
  [[nodiscard]] Time now() const { return now_; }
  int pick(int below) { return static_cast<int>(random_() % static_cast<unsigned>(below)); }
  Duration hop() { return 5us + 1us * pick(60); }

  void ask(Client& client);
  void start(Client& client, Server& server);
  void finish(Server& server);
  // The connection breaks.
  void kill(Server& server);
  void hang_up(Server& server);
  void ask_again(Client& client);

  std::deque<Site> sites;
  std::deque<Crowd> crowds;
  std::vector<std::shared_ptr<Server>> servers;
  std::function<void()> check;  // Runs after every event.

 private:
  void unload(Server& server, bool done);

  unsigned workers_;
  std::mt19937_64 random_;
  Time now_ = Time{} + 1h;
  std::multimap<Time, std::function<void()>> events_;
  std::deque<Client> clients_;
  Tenants tenants_;
};

class Host : public DispatcherHost {
 public:
  Host(World& its_world, Site& its_site, WorkerId worker)
      : world(its_world), site(its_site), dispatcher(site.pool, worker, *this) {}

  void grant(Waiter& waiter, PooledConnection& connection) override;
  void grant_slot(Waiter& waiter, Slot slot) override;
  void reject(Waiter& waiter, Refusal why) override;
  void notify_waiting(Waiter& waiter) override;
  void open(Opening opening) override;
  void close(PooledConnection& connection, CloseReason why) override;
  void check(PooledConnection& connection) override;
  void send(PooledConnection& connection, WorkerId worker) override;
  void evict(PooledConnection& connection) override;
  void wants_dispatch() override;
  void wake(WorkerId worker) override;

  World& world;
  Site& site;
  Dispatcher dispatcher;

 private:
  void dispatch();
  void arm();
  Time armed_ = kNever;
};

}  // namespace pgbraid::pool::test
