#include "pgbraid/admin/problems.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "pgbraid/admin/diagnosis.h"
#include "pgbraid/admin/text.h"

namespace pgbraid::admin {
namespace {

using enum Health;
using Problems = std::vector<Problem>;

// An open transaction holds its locks and keeps VACUUM back, however much room the pool has.
constexpr std::chrono::seconds kForgottenTransaction{10};
// Where replica_max_lag sets no limit, or a high one.
constexpr std::chrono::seconds kNotableLag{10};
// A cache is out of use for a moment at each start and each change of the catalog.
constexpr std::chrono::seconds kNotableCacheOutage{3};

// Adds the problem of each of the first few rows that are `wrong`, and counts the rest.
template <typename Rows, typename Wrong, typename Describe>
void add_each(Problems& problems, const Rows& rows, Wrong wrong, Describe describe) {
  constexpr int kMostOfAKind = 5;
  int count = 0;
  for (const auto& row : rows) {
    if (std::invoke(wrong, row) && ++count <= kMostOfAKind) problems.push_back(describe(row));
  }
  if (count > kMostOfAKind)
    problems.back().text += fmt::format(" There are {} more like it.", count - kMostOfAKind);
}

// Such as "shard s1 of app", or just the name.
std::string name_database(const stats::Snapshot& snapshot, const std::string& name) {
  const auto shard = std::ranges::find(snapshot.shards, name, &stats::ShardRow::shard);
  return shard == snapshot.shards.end()
             ? brief(name)
             : fmt::format("shard {} of {}", brief(name), brief(shard->database));
}

std::string with_error(const std::string& sentence, const std::string& error) {
  return error.empty() ? sentence + "." : fmt::format("{}: {}.", sentence, brief_error(error));
}

void add_outages(const stats::Snapshot& snapshot, std::span<const stats::PoolRow> pools,
                 Problems& problems) {
  std::set<std::string_view> told;  // The errors that a host's sentence has given.
  add_each(problems, snapshot.databases, &stats::DatabaseRow::no_primary, [&](const auto& row) {
    return Problem{
        kBad,
        fmt::format("No host of {} is known to be the primary.", name_database(snapshot, row.name)),
        row.name};
  });
  for (const stats::HostRow& host : snapshot.hosts) {
    if (!host.up) told.insert(host.error);
  }
  add_each(
      problems, snapshot.hosts, [](const auto& host) { return !host.up; },
      [&](const stats::HostRow& host) {
        return Problem{kBad,
                       with_error(fmt::format("The server {}:{} of {} is down", host.host,
                                              host.port, name_database(snapshot, host.database)),
                                  host.error),
                       host.database};
      });
  const auto refused = [&](const stats::PoolRow& pool) {
    return (pool.server_down || !pool.error.empty()) && !pool.no_primary && pool.cl_waiting == 0 &&
           !told.contains(pool.error);
  };
  add_each(problems, pools, refused, [&](const stats::PoolRow& pool) {
    return Problem{kBad,
                   with_error(fmt::format("The latest attempt to reach {} as {} failed",
                                          name_database(snapshot, pool.database), brief(pool.user)),
                              pool.error),
                   pool.database};
  });
}

void add_lag(const stats::Snapshot& snapshot, Problems& problems) {
  add_each(problems, snapshot.hosts, is_lagging, [&](const stats::HostRow& host) {
    const double seconds = std::chrono::duration<double>(host.lag).count();
    return Problem{
        kWarning,
        fmt::format("The replica {}:{} of {} is {}{}.", host.host, host.port,
                    name_database(snapshot, host.database),
                    seconds > 0 ? fmt::format("{:.{}f} s behind", seconds, seconds < 10 ? 1 : 0)
                                : "not known to have caught up",
                    host.passed_over ? ", so it serves no reads" : ""),
        host.database};
  });
}

// What an operator has switched off, and limits that are shutting new clients out.
void add_closed_doors(const stats::Snapshot& snapshot, Problems& problems) {
  if (snapshot.draining) problems.push_back({kWarning, "The pooler is shutting down."});
  if (snapshot.state != stats::State::kActive) {
    problems.push_back(
        {kWarning, fmt::format("The pooler is {}: requests wait until RESUME.",
                               snapshot.state == stats::State::kPaused ? "paused" : "suspended")});
  }
  const auto of_database = [&](Health health, const char* text) {
    return [&snapshot, health, text](const stats::DatabaseRow& row) {
      return Problem{health, fmt::format(fmt::runtime(text), name_database(snapshot, row.name)),
                     row.name};
    };
  };
  add_each(problems, snapshot.databases, &stats::DatabaseRow::paused,
           of_database(kWarning, "Requests for {} are paused until RESUME."));
  add_each(problems, snapshot.databases, &stats::DatabaseRow::disabled,
           of_database(kBad, "Logins to {} are refused: it is disabled until ENABLE."));
  add_each(problems, snapshot.tenants, &stats::TenantRow::paused, [](const stats::TenantRow& row) {
    return Problem{kWarning, fmt::format("Tenant {} of {} is paused until RESUME TENANT.",
                                         brief(row.name), brief(row.database))};
  });

  const auto at_limit = [](const auto& row) {
    return row.max_client_connections > 0 &&
           row.current_client_connections >= row.max_client_connections;
  };
  if (snapshot.at_max_clients)
    problems.push_back({kBad, "New logins are refused: max_client_conn is reached."});
  add_each(
      problems, snapshot.databases, at_limit,
      of_database(kBad, "New logins to {} are refused: max_db_client_connections is reached."));
  add_each(problems, snapshot.users, at_limit, [](const stats::UserRow& row) {
    return Problem{kBad, fmt::format("New logins as {} are refused: max_user_client_connections "
                                     "is reached.",
                                     brief(row.name))};
  });
}

std::string name_client(const stats::IncidentClient& client) {
  std::string text =
      fmt::format("{} on {} from {}", brief(client.user), brief(client.database), client.address);
  if (!client.application.empty()) text += ", application " + brief(client.application);
  if (!client.tenant.empty()) text += ", tenant " + brief(client.tenant);
  return text;
}

void add_incidents(const stats::Snapshot& snapshot, Problems& problems) {
  using Kind = stats::IncidentCause::Kind;
  for (const stats::IncidentRow& row : snapshot.incidents) {
    const Kind kind = row.cause->kind;
    if (row.recent == 0 || kind == Kind::kIdleTimeout) continue;
    const auto count = static_cast<std::int64_t>(row.recent);
    const std::string what = kind == Kind::kLoginRefused
                                 ? counted(count, "login was", "logins were") + " refused"
                             : kind == Kind::kRequestRefused
                                 ? counted(count, "request was", "requests were") + " refused"
                                 : counted(count, "client", "clients") + " timed out";
    problems.push_back(
        {kWarning,
         fmt::format("{} in the last {} s ({}). The latest: {}.", what,
                     stats::Incidents::kRecent.count(), row.cause->name, name_client(row.latest)),
         row.latest.database});
  }
}

void add_holders(const stats::Snapshot& snapshot, std::span<const stats::PoolRow> pools,
                 Problems& problems) {
  const auto full = [](const stats::PoolRow& pool) {
    return pool.cl_waiting == 0 && pool.size > 0 && pool.sv_active >= pool.size;
  };
  add_each(problems, pools, full, [&](const stats::PoolRow& pool) {
    return Problem{kWarning, diagnose_full(snapshot, pool), pool.database};
  });

  int forgotten = 0;
  const stats::ConnectionRow* oldest = nullptr;
  for (const stats::ConnectionRow& server : snapshot.servers) {
    if (!server.idle_in_transaction || server.transaction_age < kForgottenTransaction) continue;
    ++forgotten;
    if (oldest == nullptr || server.transaction_age > oldest->transaction_age) oldest = &server;
  }
  if (oldest == nullptr) return;
  problems.push_back(
      {kWarning,
       fmt::format("{} idle in a transaction of {} s or more. The oldest is client {}: {}.",
                   counted(forgotten, "client is", "clients are"), kForgottenTransaction.count(),
                   oldest->link,
                   name_client({oldest->database, oldest->user, oldest->client_addr,
                                oldest->application_name, oldest->tenant})),
       oldest->database});
}

void add_moves(const stats::Snapshot& snapshot, Problems& problems) {
  const auto abandoned = [](const stats::MoveRow& move) {
    return !move.running && !move.slot.empty();
  };
  add_each(problems, snapshot.moves, abandoned, [](const stats::MoveRow& move) {
    return Problem{kWarning,
                   fmt::format("The move of tenant {} of {} has stopped, and its slot keeps WAL on "
                               "shard {}.",
                               brief(move.tenant), brief(move.database), brief(move.source)),
                   move.database};
  });
}

void add_caches(const stats::Snapshot& snapshot, Problems& problems) {
  const auto missed = [](const stats::CacheRow& cache) {
    return cache.missed_for >= kNotableCacheOutage;
  };
  add_each(problems, snapshot.caches, missed, [&](const stats::CacheRow& cache) {
    return Problem{kWarning,
                   with_error(fmt::format("The cache of {} is not in use",
                                          name_database(snapshot, cache.database)),
                              cache.obstacle),
                   cache.database};
  });
}

void add_files(const stats::Snapshot& snapshot, Problems& problems) {
  if (snapshot.reloads.failing) {
    problems.push_back(
        {kWarning, "The last reload failed, so older files are in force. The log has the cause."});
  }
  const auto expired = [now = std::chrono::system_clock::to_time_t(snapshot.wall)](
                           const auto& certificate) { return certificate.second <= now; };
  add_each(problems, snapshot.certificate_expiries, expired, [](const auto& certificate) {
    return Problem{kBad, fmt::format("The certificate from {} has expired.", certificate.first)};
  });
}

}  // namespace

bool is_lagging(const stats::HostRow& host) { return host.passed_over || host.lag >= kNotableLag; }

std::vector<Problem> find_problems(const stats::Snapshot& snapshot,
                                   std::span<const stats::PoolRow> pools) {
  Problems others;
  add_outages(snapshot, pools, others);
  add_closed_doors(snapshot, others);
  add_incidents(snapshot, others);
  add_holders(snapshot, pools, others);
  add_lag(snapshot, others);
  add_moves(snapshot, others);
  add_caches(snapshot, others);
  add_files(snapshot, others);
  std::ranges::stable_sort(others, std::greater{}, &Problem::health);

  Problems problems;
  add_each(
      problems, pools, [](const stats::PoolRow& pool) { return pool.cl_waiting > 0; },
      [&](const stats::PoolRow& pool) {
        return Problem{pool.server_down ? kBad : kWarning, diagnose_waiting(snapshot, pool),
                       pool.database};
      });
  for (Problem& problem : others) {
    problem.text = printable(problem.text);
    problems.push_back(std::move(problem));
  }
  return problems;
}

}  // namespace pgbraid::admin
