#include "pgbraid/runtime/operations.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "pgbraid/engine/client.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/log/log.h"
#include "pgbraid/routing/plan.h"

namespace pgbraid::runtime {
namespace {

constexpr Duration kPollPeriod = std::chrono::milliseconds(5);

using Progress = std::optional<Result<>>;

Progress done_if(bool condition) { return condition ? Progress(Result<>()) : std::nullopt; }

Progress at_once() { return Result<>(); }

Progress poll_pause(PauseWait& wait, const Operations::Ticket& ticket) {
  const auto pinned = wait.poll(Clock::now());
  if (!pinned) return std::nullopt;
  for (const PauseWait::PinnedClient& client : *pinned) {
    log::warning("paused, but {}", client.description);
    if (const auto notices = ticket.lock()) notices->push_back(client.description);
  }
  return Result<>();
}

int servers_in_use(engine::Registry& registry, const engine::Registry::DatabaseRef& database) {
  std::vector<engine::Registry::DatabaseRef> parts{database};
  const engine::DatabaseLayout layout = database->layout();
  for (const config::Shard& shard : layout.config->shards) {
    if (const auto found = registry.database(shard.name)) parts.push_back(*found);
  }
  int sum = 0;
  for (const auto& part : parts) {
    for (const auto& pool : registry.pools(part.get())) sum += pool->pool->in_use();
  }
  return sum;
}

// `name` may be the tenant's key in any spelling, or the name of its group. A token may list
// several tenants.
bool is_of_tenant(engine::Client& client, const std::string& name) {
  const config::TenantType type = client.account().database->config().tenant_type;
  const auto key = config::TenantKey::parse(type, name);
  const auto is_named = [&](const std::string& tenant) {
    return tenant == (key ? key->text() : name) ||
           config::tenant_rule(client.worker().config(), tenant, type).name == name;
  };
  const std::string tenant = client.checkout().current_tenant();
  const session::Grant* grant = client.session().grant;
  return (!tenant.empty() && is_named(tenant)) ||
         (grant != nullptr && std::ranges::any_of(grant->tenants, is_named));
}

}  // namespace

Operations::Operations(engine::Shared& shared)
    : shared_(shared), timer_(shared.workers.front()->loop(), [this] { poll(); }) {}

void Operations::perform(Operation operation, const std::string& target, const Ticket& ticket,
                         Control::Done done) {
  Started started = start(operation, target, ticket);
  if (!started) return done(fail(started.error()));
  if (const Progress progress = (*started)()) return done(*progress);
  waits_.push_back({std::move(*started), ticket, std::move(done)});
  timer_.repeat(kPollPeriod);
}

void Operations::dismiss_pinned_at_rest() {
  PauseWait wait(shared_, [this] { return shared_.registry.pools(); });
  Condition at_rest = [this, wait = std::move(wait)]() mutable {
    auto pinned = wait.poll(Clock::now());
    if (!pinned) return done_if(false);
    shared_.broadcast([clients = std::move(*pinned)](engine::Worker& worker) {
      for (const PauseWait::PinnedClient& each : clients) {
        if (engine::Client* client = worker.client(each.id))
          client->dismiss(engine::pooler_error("server shutting down"));
      }
    });
    return done_if(true);
  };
  waits_.push_back({std::move(at_rest), own_ticket_, [](const Result<>& /*outcome*/) {}});
  timer_.repeat(kPollPeriod);
}

void Operations::poll() {
  std::erase_if(waits_, [](Wait& wait) {
    if (wait.ticket.expired()) return true;
    const Progress progress = wait.condition();
    if (progress) wait.done(*progress);
    return progress.has_value();
  });
  if (waits_.empty()) timer_.stop();
}

Operations::Started Operations::start(Operation operation, const std::string& target,
                                      const Ticket& ticket) {
  if (operation == Operation::kKillClient) return kill_client(target);
  if (operation == Operation::kKillTenant) return kill_tenant(target, ticket);
  if (operation == Operation::kSuspend) return suspend();
  if (operation == Operation::kPauseTenant) return pause_tenant(target, ticket);
  if (operation == Operation::kResumeTenant) return resume_tenant(target);
  const auto databases = find(target);
  if (!databases) return fail(databases.error());
  switch (operation) {
    case Operation::kPause:
      return pause(*databases, target.empty(), ticket);
    case Operation::kResume:
      return resume(*databases, target.empty());
    case Operation::kKill:
      return kill(*databases, target.empty());
    case Operation::kWaitClose:
      return [this, all = *databases] {
        return done_if(std::ranges::all_of(
            pools_of(all), [](const auto& shared) { return shared->pool->close_needed() == 0; }));
      };
    case Operation::kReconnect:
      for (const auto& database : *databases) shared_.registry.reconnect(database.get());
      return at_once;
    default:
      if (target.empty()) return fail("a database is required");
      databases->front()->disabled = operation == Operation::kDisable;
      return at_once;
  }
}

// The named database, then its shards; with no name, every database.
Result<Operations::Databases> Operations::find(const std::string& name) {
  if (name.empty()) return shared_.registry.databases();
  const auto named = shared_.registry.database(name);
  if (!named) return fail(named.error());
  Databases databases{*named};
  const engine::DatabaseLayout layout = (*named)->layout();
  for (const config::Shard& shard : layout.config->shards) {
    if (const auto found = shared_.registry.database(shard.name)) databases.push_back(*found);
  }
  return databases;
}

PauseWait::Pools Operations::pools_of(const Databases& databases) const {
  PauseWait::Pools pools;
  for (const auto& database : databases)
    std::ranges::move(shared_.registry.pools(database.get()), std::back_inserter(pools));
  return pools;
}

Operations::Condition Operations::everywhere(const std::function<void(engine::Worker&)>& task) {
  const auto finished = std::make_shared<std::atomic<bool>>(false);
  shared_.broadcast(task, [finished] { *finished = true; });
  return [finished] { return done_if(*finished); };
}

Operations::Started Operations::pause(const Databases& databases, bool all, const Ticket& ticket) {
  engine::Registry& registry = shared_.registry;
  if (registry.paused() || shared_.suspended) return fail("already suspended/paused");
  if (all) {
    registry.set_paused(true);
  } else {
    registry.pause(databases.front()->name);
  }
  PauseWait wait(shared_, [this, databases, all] {
    return all ? shared_.registry.pools() : pools_of(databases);
  });
  return [this, databases, all, ticket, wait = std::move(wait)]() mutable -> Progress {
    if (all ? !shared_.registry.paused() : !databases.front()->paused)
      return fail("the pause was ended by RESUME");
    return poll_pause(wait, ticket);
  };
}

Operations::Started Operations::resume(const Databases& databases, bool all) {
  engine::Registry& registry = shared_.registry;
  if (shared_.draining()) return fail("pooler is shutting down");
  if (!all) {
    if (auto resumed = registry.resume(databases.front()->name); !resumed)
      return fail(resumed.error());
    // Requests that any shard could answer may be waiting for one that stays paused.
    return everywhere([](engine::Worker& worker) {
      worker.reroute();
      wake_pinned_clients(worker);
    });
  }
  if (shared_.suspended.exchange(false)) {
    return everywhere([](engine::Worker& worker) {
      worker.for_each_client([](engine::Client& client) { client.proceed(); });
    });
  }
  if (!registry.paused()) return fail("pooler is not paused/suspended");
  registry.set_paused(false);
  return everywhere(wake_pinned_clients);
}

Operations::Started Operations::kill(const Databases& databases, bool all) {
  if (shared_.registry.paused() || shared_.suspended) return fail("already suspended/paused");
  std::set<const engine::SharedDatabase*> doomed;
  for (const auto& database : databases) {
    if (all || database == databases.front()) shared_.registry.pause(database->name);
    database->killed = true;
    doomed.insert(database.get());
  }
  return everywhere([doomed, databases](engine::Worker& worker) {
    worker.dismiss_if(
        [&doomed](const engine::Account& account) {
          return doomed.contains(account.database->shared.get());
        },
        engine::pooler_error("database removed"));
    for (const auto& [shared, pool] :
         std::remove_cvref_t<decltype(worker.pools())>(worker.pools())) {
      if (doomed.contains(shared->database.get())) pool->close_servers("database killed");
    }
  });
}

Operations::Started Operations::kill_client(const std::string& id) {
  std::uint64_t number = 0;
  std::from_chars(id.data(), id.data() + id.size(), number);
  const auto found = std::make_shared<std::atomic<bool>>(false);
  return [found, asked = everywhere([found, number](engine::Worker& worker) {
                   engine::Connection* connection = worker.connection(number);
                   if (connection == nullptr) return;
                   *found = true;
                   connection->dismiss(engine::pooler_error("admin forced disconnect"));
                 })]() -> Progress {
    if (!asked()) return std::nullopt;
    return *found ? Result<>() : fail("client not found");
  };
}

Operations::Started Operations::kill_tenant(const std::string& name, const Ticket& ticket) {
  const auto has_tenants = [](const auto& database) {
    return database->layout().tenants != nullptr;
  };
  const config::SnapshotPtr config = shared_.registry.config();
  if (std::ranges::none_of(shared_.registry.databases(), has_tenants) &&
      !(config->fallback && !config->fallback->tenant_from.empty()))
    return fail("no database has tenants: see tenant_from");
  const auto dropped = std::make_shared<std::atomic<int>>(0);
  const auto drop = [dropped, name](engine::Worker& worker) {
    worker.for_each_client([&](engine::Client& client) {
      if (!is_of_tenant(client, name)) return;
      ++*dropped;
      client.dismiss(engine::pooler_error("admin forced disconnect"));
    });
  };
  return [dropped, name, ticket, asked = everywhere(drop)]() -> Progress {
    if (!asked()) return std::nullopt;
    if (const auto notices = ticket.lock())
      notices->push_back(fmt::format("clients of tenant {} dropped: {}", name, dropped->load()));
    return Result<>();
  };
}

// Asks the workers, round after round, until no client has anything under way.
Operations::Started Operations::suspend() {
  if (shared_.registry.paused() || shared_.suspended.exchange(true))
    return fail("already suspended/paused");
  const Duration timeout = shared_.registry.config()->settings.suspend_timeout;
  const Time deadline = timeout > Duration::zero() ? Clock::now() + timeout : Time::max();
  const auto busy = std::make_shared<std::atomic<bool>>(true);
  return [this, deadline, busy, round = Condition(at_once)]() mutable -> Progress {
    if (!shared_.suspended) return fail("the suspension was ended by RESUME");
    if (!round()) return std::nullopt;
    if (!busy->exchange(false)) return Result<>();
    round = everywhere([deadline, busy](engine::Worker& worker) {
      worker.for_each_client([&](engine::Client& client) {
        if (!client.busy()) return;
        *busy = true;
        if (worker.now() >= deadline) client.dismiss(engine::pooler_error("suspend_timeout"));
      });
    });
    return std::nullopt;
  };
}

Operations::Started Operations::pause_tenant(const std::string& name, const Ticket& ticket) {
  const auto stopped = shared_.registry.pause_tenant(name);
  if (!stopped) return fail(stopped.error());
  PauseWait wait(shared_, [this] { return shared_.registry.pools(); }, *stopped);
  return [tenants = *stopped, ticket, wait = std::move(wait)]() mutable -> Progress {
    if (!std::ranges::all_of(tenants, [](const auto& tenant) { return tenant->paused(); }))
      return fail("the pause was ended by RESUME TENANT");
    return poll_pause(wait, ticket);
  };
}

Operations::Started Operations::resume_tenant(const std::string& name) {
  if (auto resumed = shared_.registry.resume_tenant(name); !resumed) return fail(resumed.error());
  return everywhere(wake_pinned_clients);
}

Result<> check_rehoming(engine::Registry& registry, const config::SnapshotPtr& after) {
  const config::SnapshotPtr before = registry.config();
  std::vector<routing::Rehoming> moves = routing::rehomed(before, after);
  for (const auto& database : registry.databases())
    moves.push_back(routing::unplaced(*before, *after, database->name, *database->placements()));
  for (const routing::Rehoming& move : moves) {
    const auto database = registry.database(move.database);
    if (!database) continue;
    const bool paused = registry.paused() || (*database)->paused;
    if (paused && servers_in_use(registry, *database) == 0) continue;
    if (paused && move.whole_database) {
      return fail(fmt::format(
          "this would move tenants of database \"{}\" while it still uses servers: wait for PAUSE "
          "to return, and end any pinned client that it names with KILL_CLIENT",
          move.database));
    }
    if (move.whole_database) {
      return fail(
          fmt::format("this would move tenants of database \"{0}\" to other shards: see `pgbraid "
                      "plan`, and PAUSE {0} first",
                      move.database));
    }
    const engine::DatabaseLayout layout = (*database)->layout();
    for (const std::string& name : move.tenants) {
      const pool::TenantRef tenant = layout.tenant(name);
      if (!tenant || !tenant->paused() || !tenant->at_rest()) {
        return fail(
            fmt::format("this would move tenant \"{0}\" of database \"{1}\" to another shard: "
                        "PAUSE TENANT {0} first, and end any pinned client that it names with "
                        "KILL_CLIENT",
                        name, move.database));
      }
    }
  }
  return {};
}

}  // namespace pgbraid::runtime
