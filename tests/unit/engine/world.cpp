#include "world.h"

#include <algorithm>

#include "pgbraid/engine/client.h"
#include "pgbraid/engine/pooled_query.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/log/log.h"

namespace pgbraid::engine::test {
namespace {

using namespace std::chrono_literals;

template <typename List>
auto& nth(List& list, std::size_t place) {
  return *std::next(list.begin(), static_cast<std::ptrdiff_t>(place));
}

}  // namespace

World::World(Plan plan) : plan_(std::move(plan)), random_(plan_.seed), shared_(plan_.workers) {
  // Mishaps make the pooler warn.
  static const bool kSilenced = log::configure({.level = log::Level::kError}).has_value();
  require(kSilenced, "the log can be set up");
  const config::SnapshotPtr config = configuration_for(plan_);
  shared_.registry.apply(config);
  shared_.services = &cluster_;
  for (unsigned index = 0; index < plan_.workers; ++index)
    shared_.workers.push_back(&workers_.emplace_back(shared_, index, config, loop_, cluster_));
  for (Worker& worker : workers_) worker.start();
  for (const auto& database : shared_.registry.databases()) {
    if (plan_.snapshot_at_once) database->catalog.require_snapshot();
  }
  for (const Part& part : plan_.parts) {
    Player& player = players_.emplace_back(part, static_cast<char>('1' + players_.size()));
    player.worker = &nth(workers_, below(workers_.size()));
    log_in(player);
  }
}

World::~World() {
  for (Player& player : players_) player.login.reset();
  for (Worker& worker : workers_) worker.stop();
  while (loop_.run_deferred() || loop_.run_posted_task()) {
  }
}

// As a login does, this borrows a backend to learn its defaults. Unlike one, it takes the startup
// parameters on trust.
void World::log_in(Player& player) {
  Worker& worker = *player.worker;
  const auto account = worker.account(shared_.registry.database("app").value(), "app");
  auto admit = [this, &player, &worker, account](const Answers& answers, Backend* backend) {
    if (!answers) return log_in(player);
    const std::shared_ptr<LocalPool> pool = *account->targets().front().primary();
    pool->defaults = backend->defaults;
    player.id = shared_.next_id();
    ClientSession session = TestContext::client(player.id, player.part.startup);
    session.mode = player.part.mode;
    AuthenticatedClient admitted{player.id,
                                 std::make_unique<SimulatedStream>(player.link),
                                 shared_.registry.admit("app", "app").value(),
                                 Membership(account, true),
                                 CancelKeys::Key(shared_.cancel_keys, {player.id}, 0),
                                 worker.now()};
    worker.add_connection(player.id,
                          std::make_unique<Client>(std::move(admitted), pool, std::move(session)));
  };
  player.login = std::make_unique<PooledQuery>(account->targets().front(), std::vector<Question>{},
                                               std::move(admit));
}

Client* World::client_of(const Player& player) { return player.worker->client(player.id); }

Server* World::server_of(const ModelBackend& backend) const {
  for (const Worker& worker : workers_) {
    for (const auto& [shared, pool] : worker.pools()) {
      for (const auto& [server, owned] : pool->servers()) {
        if (server->pid() == backend.pid && !backend.link->pooler_done) return server;
      }
    }
  }
  return nullptr;
}

std::uint64_t World::count(stats::Count what) const {
  std::uint64_t sum = 0;
  for (const Worker& worker : workers_) {
    for (const auto& [shared, database] : worker.databases()) sum += database->counters[what];
  }
  return sum;
}

void World::run() {
  const auto done = [](const Player& player) { return player.link->pooler_done; };
  Duration waited{};
  for (std::size_t steps = 0;; ++steps) {
    require(steps < 400'000, "the work comes to an end");
    end_turn();
    loop_.advance(1us);
    if (plan_.stalls) let_time_pass();
    if (plan_.replica && below(40) == 0) cluster_.replicate();
    if (const bool migrates = steps == plan_.migration_step; migrates || below(300) == 0)
      change_catalog(migrates || below(4) == 0);
    if (plan_.mishaps && below(150) == 0) {
      suffer_mishap();
      continue;
    }
    if (step()) {
      waited = {};
      continue;
    }
    // Only a timer can make anything happen now.
    const Duration span = loop_.until_next_alarm().value_or(1h);
    waited += span;
    if (std::ranges::all_of(players_, done) || waited > 3s) break;
    loop_.advance(span);
  }
  require(count(stats::Count::kAssertionFailures) == 0, "no assertion fails");
  for (const std::string& write : cluster_.committed)
    require(!write.ends_with(kLeaked), "no write commits under another client's settings");
  for (const Player& player : players_) player.check_outcome(cluster_.committed);
  for (const ModelBackend& backend : cluster_.backends) {
    const Server* server = server_of(backend);
    require(server != nullptr && server->state() == Server::State::kIdle,
            "every backend returns to the pool");
  }
}

// Takes one of the steps that are possible, if any is.
bool World::step() {
  if (loop_.ring_alarm()) return true;
  const std::size_t count = players_.size() + cluster_.backends.size() + 1;
  const std::size_t first = below(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t at = (first + i) % count;
    if (at + 1 == count        ? loop_.run_posted_task()
        : at < players_.size() ? step(nth(players_, at))
                               : step(nth(cluster_.backends, at - players_.size()))) {
      return true;
    }
  }
  return false;
}

bool World::step(Player& player) {
  const Client* client = client_of(player);
  if (client == nullptr) return false;
  if (player.can_send()) {
    if (player.has_only_terminate_left() && !client->relaying())
      player.check_channels(client->session());
    player.send();
    if (below(4) == 0) return true;
  }
  return player.link->stream->deliver(piece_size()) || player.can_send();
}

bool World::step(ModelBackend& backend) {
  Link& link = *backend.link;
  Server* server = server_of(backend);  // Even if it is closed, it lasts until the turn ends.
  // The pooler's own questions are long, and splitting them finely would show nothing.
  const bool slowly = server != nullptr && server->serves_clients();
  if (!link.from_pooler.empty() && (link.to_pooler.empty() || below(2) == 0)) {
    backend.run(slowly ? 1 + below(32 * plan_.largest_piece) : 1 + below(8192));
    return true;
  }
  link.peer_done |= link.pooler_done && link.from_pooler.empty();
  if (link.stream == nullptr || !link.stream->deliver(slowly ? piece_size() : 1 + below(512)))
    return false;
  require(server == nullptr || server->backend().reuse.close_reason() != Server::kUnusableReply,
          "every reply matches the ledger");
  return true;
}

// A step is a turn's reading. This is the rest of that turn, as in net::Loop.
void World::end_turn() {
  check_idle_backends();
  do {
    for (Worker& worker : workers_) worker.dispatch();
  } while (loop_.run_deferred());
  for (const ModelBackend& backend : cluster_.backends) {
    if (backend.link->stream != nullptr) backend.link->stream->flush();
  }
  cluster_.backends.remove_if([](const ModelBackend& backend) {
    return backend.link->stream == nullptr && backend.link->from_pooler.empty();
  });
  for (Player& player : players_) {
    if (player.link->stream != nullptr) player.link->stream->flush();
    player.read_replies();
  }
}

void World::check_idle_backends() {
  for (ModelBackend& backend : cluster_.backends) {
    Server* server = server_of(backend);
    if (server == nullptr || server->state() != Server::State::kIdle || backend.link->peer_done)
      continue;
    // What needs no answer, such as a Flush, may still be on its way.
    backend.link->stream->flush();
    if (!backend.link->from_pooler.empty()) backend.run();
    backend.model.cancel_in = 0;
    require(backend.model.at_rest() && backend.link->to_pooler.empty() &&
                backend.link->stream->in().empty(),
            "a backend that returns to the pool is at rest");
    require(!server->lease().relay().running() && server->lease().relay().quiet(),
            "a visit leaves nothing for the next");
    most_statements = std::max(most_statements, backend.model.statement_count());
  }
}

// Now and then everything stalls, so that batches time out and the catalog snapshot grows old. That
// spares the moments when a client is queued, as a long wait may rightly change its replies.
void World::let_time_pass() {
  const auto queued = [](const Player& player) {
    Client* client = client_of(player);
    return client != nullptr && client->checkout().waiting();
  };
  if (below(plan_.largest_piece < 100 ? 500 : 50) != 0 || std::ranges::any_of(players_, queued))
    return;
  loop_.advance(below(4) == 0 ? 900ms : 35ms);
}

// Someone who does not use the pooler runs ANALYZE or the migration.
void World::change_catalog(bool migrates) {
  if (cluster_.backends.empty()) return;
  ModelHost& host = *nth(cluster_.backends, below(cluster_.backends.size())).model.host;
  ++host.invalidations;
  host.migrated |= migrates && !host.replayed;
}

void World::suffer_mishap() {
  const std::size_t kind = below(6);
  if (Player& player = nth(players_, below(players_.size())); kind < 2) {
    Client* client = client_of(player);
    if (client == nullptr) return;
    player.disturbed = true;
    if (kind == 0) return client->cancel(nullptr);
    player.link->peer_done = true;
    return;
  }
  if (cluster_.backends.empty()) return;
  ModelBackend& backend = nth(cluster_.backends, below(cluster_.backends.size()));
  Server* server = server_of(backend);
  if (server == nullptr || server->state() == Server::State::kOpening) return;
  for (Player& player : players_)
    player.disturbed |= server->client() != nullptr && server->client()->id() == player.id;
  if (kind > 2) {
    // An operator cancels one of the statements that the backend has been sent.
    backend.model.cancel_in = 1 + static_cast<int>(below(6));
    backend.run();
    backend.model.cancel_in = 0;
    return;
  }
  // The pooler hears of the loss before it can give the backend to anyone else.
  // Writes whose COMMIT has been sent are in doubt. Other members of a batch must notice nothing.
  const Ledger& ledger = server->backend().ledger;
  const bool committing = !ledger.empty() && ledger.head().kind == Kind::kQuery;
  for (Player& player : players_) {
    Client* client = client_of(player);
    player.disturbed |=
        client != nullptr && client->checkout().batch_server() == server && committing;
  }
  backend.link->to_pooler.clear();
  backend.link->from_pooler.clear();
  backend.link->peer_done = true;
  backend.link->stream->deliver(0);
}

}  // namespace pgbraid::engine::test
