#include "pgbraid/engine/local_pool.h"

#include <fmt/format.h>

#include "pgbraid/engine/client.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/log/log.h"

namespace pgbraid::engine {
namespace {

constexpr std::size_t kSqlStateSize = 5;
constexpr Duration kFailureRemembered = std::chrono::minutes(1);

Server& server_of(pool::PooledConnection& connection) { return static_cast<Server&>(connection); }
ServerWaiter& borrower_of(pool::Waiter& waiter) { return static_cast<ServerWaiter&>(waiter); }

std::string_view describe(pool::CloseReason why) {
  switch (why) {
    case pool::CloseReason::kLifetime:
      return "server lifetime over";
    case pool::CloseReason::kIdleTimeout:
      return "server idle timeout";
    case pool::CloseReason::kPaused:
      return "pause mode";
    case pool::CloseReason::kOutdated:
      return "database configuration changed";
    case pool::CloseReason::kSurplus:
      return "too many servers in the pool";
    case pool::CloseReason::kVacated:
      return "its database is to be dropped, copied or altered";
    case pool::CloseReason::kEvicted:
      break;
  }
  return "evicted";
}

}  // namespace

std::string pack(const wire::Error& error) {
  return fmt::format("{:5.5}{}", error.code, error.message);
}

wire::Error unpack(const std::string& packed) {
  if (packed.size() < kSqlStateSize)
    return pooler_error("server login has been failing (server_login_retry)");
  return {packed.substr(0, kSqlStateSize), packed.substr(kSqlStateSize)};
}

wire::Error no_room_under_caps() {
  return {
      "53300",
      "no room for another server connection (max_db_connections, max_user_connections or "
      "max_server_connections)",
      "Each database whose clients LISTEN, and each watched host, has a connection of its own."};
}

LocalPool::LocalPool(Worker& owner, std::shared_ptr<SharedPool> pool)
    : worker(owner),
      shared(std::move(pool)),
      database(owner.local(shared->database)),
      last_used_(owner.now()),
      dispatcher_(shared->pool, owner.index(), *this) {
  context.classifier = &database->classifier;
  context.counters = &database->counters;
  context.facts = &shared->facts;
  reconfigure();
}

LocalPool::~LocalPool() = default;

void LocalPool::reconfigure() {
  const config::Settings& settings = worker.settings();
  const auto size = [](std::size_t limit) { return limit == 0 ? SIZE_MAX : limit; };
  context.options = {
      .pin_temp_objects = settings.pin_temp_objects,
      .simple_queries = !settings.disable_pqexec,
      .max_copies = static_cast<std::size_t>(settings.max_prepared_statements),
      .max_statements = static_cast<std::size_t>(settings.max_client_statements),
      .max_settings = static_cast<std::size_t>(settings.max_client_settings),
      .max_channels = static_cast<std::size_t>(settings.max_client_channels),
      .max_query_statements = static_cast<std::size_t>(settings.max_query_statements),
      .max_statement_size = size(settings.max_statement_size),
      .max_packet_size = size(settings.max_packet_size),
      .longest_replica_lag = database->config().replica_max_lag,
      .hostile_clients = database->config().confines_tenants};
  sharing.set_has_cache(database->layout().cache != nullptr);
  next_address_check_ = {};
}

std::string LocalPool::host_name() const {
  const auto& endpoints = database->config().endpoints;
  if (shared->host == SharedPool::kAnyHost || shared->host >= std::ssize(endpoints)) return {};
  const config::Endpoint& endpoint = endpoints[static_cast<std::size_t>(shared->host)];
  return fmt::format("{}:{}", endpoint.host, endpoint.port);
}

wire::Error LocalPool::explain(pool::Refusal why) const {
  switch (why) {
    case pool::Refusal::kWaitTimeout:
      return pooler_error("query_wait_timeout");
    case pool::Refusal::kDeadline:
      return session::statement_timed_out();
    case pool::Refusal::kPins:
      return {"53300",
              fmt::format("no server connection is free: all {} are pinned by clients that hold "
                          "advisory locks or other session state",
                          shared->pool->pinned()),
              "SHOW SERVERS says who is pinned, and why. Raise the pool size or set "
              "reserve_pool_size."};
    case pool::Refusal::kQueueFull:
      return {"53300", "too many requests of this tenant are waiting (max_queue)",
              "Try again shortly."};
    case pool::Refusal::kNoRoom:
      return no_room_under_caps();
    case pool::Refusal::kLoginFailed:
      break;
  }
  return unpack(shared->pool->login_error());
}

// A client that prepares a statement may be waiting for the reply on the very thread that drives
// the transactions which hold every server, as pgbench does. Then no server will ever come free.
bool LocalPool::parses_overdue(Duration waited) const {
  const pool::Pool& pool = *shared->pool;
  if (pool.paused() || pool.in_use() == 0 || pool.unreachable()) return false;
  const auto opening = [](const auto& server) {
    return server.first->state() == Server::State::kOpening;
  };
  if (std::ranges::any_of(servers_, opening)) return false;
  // A worker that has no server knows nothing of what the others' are doing.
  const auto kept = [](const auto& server) { return server.first->kept_by_client(); };
  const bool stuck = !servers_.empty() && std::ranges::all_of(servers_, kept);
  return waited >= (stuck ? kParsePatience : kLongestParseWait);
}

void LocalPool::dispatch(Time now) {
  due_ = false;
  refresh(now);
  // The check goes ahead of the queue, or on a connection that was not ready before the dispatch.
  shared->login_check.start_if_requested(*this, now);
  dispatcher_.dispatch(now);
  shared->login_check.start_if_requested(*this, now);
  worker.tick_at(dispatcher_.next_deadline());
}

// The dispatch waits for the end of the turn, as it may add to the pools being ticked.
void LocalPool::tick(Time now) {
  if (now >= dispatcher_.next_deadline()) return wants_dispatch();
  worker.tick_at(dispatcher_.next_deadline());
}

void LocalPool::wants_dispatch() {
  if (!std::exchange(due_, true)) worker.dispatch_soon(*this);
}

void LocalPool::wake(pool::WorkerId /*self*/) {
  if (woken_.exchange(true)) return;
  worker.loop().post([owner = &worker, key = shared.get()] {
    LocalPool* pool = owner->find(key);
    if (pool == nullptr) return;
    pool->woken_ = false;
    pool->wants_dispatch();
  });
}

void LocalPool::count_warmth(int change) {
  warmth_ += change;
  dispatcher_.keep_warm(warmth_ > 0);
}

void LocalPool::grant(pool::Waiter& waiter, pool::PooledConnection& connection) {
  server_of(connection).take(worker.now());
  borrower_of(waiter).on_granted(server_of(connection));
}

void LocalPool::grant_slot(pool::Waiter& waiter, pool::Slot slot) {
  borrower_of(waiter).on_slot(std::move(slot));
}

void LocalPool::reject(pool::Waiter& waiter, pool::Refusal why) {
  borrower_of(waiter).on_refused(why);
}

void LocalPool::notify_waiting(pool::Waiter& waiter) { borrower_of(waiter).on_long_wait(); }

bool LocalPool::awaits_client(pool::PooledConnection& connection) {
  const Client* client = server_of(connection).client();
  return client != nullptr && !client->busy();
}

void LocalPool::open(pool::Opening opening) {
  if (opening.reserve) {
    log::warning("{}/{} taking connection from reserve_pool", shared->database->name, shared->user);
  }
  auto server = std::make_unique<Server>(*this, std::move(opening));
  Server* key = server.get();
  servers_.emplace(key, std::move(server));
}

void LocalPool::close(pool::PooledConnection& connection, pool::CloseReason why) {
  server_of(connection).close(worker.upgrading() ? "upgrade" : describe(why));
}

void LocalPool::check(pool::PooledConnection& connection) { server_of(connection).check(); }

void LocalPool::send(pool::PooledConnection& connection, pool::WorkerId to) {
  auto server = std::move(servers_.extract(&server_of(connection)).mapped());
  server->depart();
  database->counters.add(stats::Count::kBackendMoves);
  Worker& other = *worker.shared().workers[to];
  other.post([&other, pool = shared, server = std::move(server)]() mutable {
    other.local(pool)->receive(std::move(server));
  });
}

void LocalPool::receive(std::unique_ptr<Server> server) {
  Server* key = server.get();
  servers_.emplace(key, std::move(server));
  key->arrive(*this);
}

void LocalPool::evict(pool::PooledConnection& connection) {
  Client* client = server_of(connection).client();
  if (client == nullptr) return;
  database->counters.add(stats::Count::kPinsEvicted);
  client->dismiss({"57P01",
                   fmt::format("terminating an idle connection that pins a server connection ({}) "
                               "while others wait for one",
                               session::describe_pins(client->session().pins)),
                   "Drop temporary objects and close held cursors when done with them, or raise "
                   "the pool size."});
}

Server& LocalPool::adopt(pool::Slot slot, ServerSession session) {
  auto server = std::make_unique<Server>(*this, pool::Opening{std::move(slot)}, std::move(session));
  Server* key = server.get();
  return *servers_.emplace(key, std::move(server)).first->second;
}

void LocalPool::discard(Server& server) {
  if (auto node = servers_.extract(&server)) worker.loop().destroy_later(std::move(node.mapped()));
}

void LocalPool::close_servers(std::string_view why) {
  std::vector<Server*> all;
  all.reserve(servers_.size());
  for (const auto& [server, owned] : servers_) all.push_back(server);
  for (Server* server : all) server->kill(why);
}

bool LocalPool::sweep(Time now, bool wanted) {
  check_addresses(now);
  if (wanted || due_ || !servers_.empty() || dispatcher_.waiting() > 0) {
    last_used_ = now;
    return false;
  }
  const Duration timeout = worker.settings().pool_idle_timeout;
  if (shared->database->removed || shared->superseded ||
      (timeout > Duration::zero() && now - last_used_ >= timeout)) {
    return true;
  }
  // What is remembered of the server lets clients log in during a pause, and shows an outage.
  const pool::Pool& pool = *shared->pool;
  if (pool.paused() || pool.in_use() > 0 ||
      (pool.connects().failing() && now - last_used_ < kFailureRemembered)) {
    return false;
  }
  const bool listed =
      shared->user == database->config().user || worker.config().secret(shared->user) != nullptr;
  if (listed) shrink();
  return !listed;
}

// All of this is learnt again from the next backend.
void LocalPool::shrink() {
  shared->forget_welcomes();
  if (!defaults->fingerprint().empty()) defaults = std::make_shared<const session::Defaults>();
  history = {};
}

// Replaces servers whose host name no longer leads to them.
void LocalPool::check_addresses(Time now) {
  if (servers_.empty() || now < next_address_check_) return;
  next_address_check_ = now + worker.settings().dns_max_ttl;
  address_checks_.clear();
  for (const config::Endpoint& endpoint : database->config().endpoints) {
    if (endpoint.is_unix() || io::Address::parse(endpoint.host, 0)) continue;
    auto compare = [this, endpoint](Result<std::vector<io::Address>> addresses) {
      if (!addresses) return;
      const auto stale = [&](const auto& slot) {
        const Server& server = *slot.first;
        return server.host() == endpoint.host && server.address().port() == endpoint.port &&
               !dispatcher_.close_needed(server) &&
               std::ranges::find(*addresses, server.address()) == addresses->end();
      };
      if (std::any_of(servers_.begin(), servers_.end(), stale)) shared->reconnect();
    };
    address_checks_.push_back(worker.network().resolve(endpoint, std::move(compare)));
  }
}

}  // namespace pgbraid::engine
