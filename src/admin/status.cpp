#include "pgbraid/admin/status.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>

#include "pgbraid/admin/cache_report.h"
#include "pgbraid/admin/diagnosis.h"
#include "pgbraid/admin/problems.h"
#include "pgbraid/admin/shards.h"
#include "pgbraid/admin/text.h"
#include "pgbraid/config/snapshot.h"

namespace pgbraid::admin {
namespace {

using Json = nlohmann::json;

double in_seconds(Duration span) { return std::chrono::duration<double>(span).count(); }

// {"total": n, "rows": [...]} of the rows that `wanted` accepts, highest `rank` first.
template <typename Row, typename Wanted, typename Rank, typename Describe>
Json top_rows(const std::vector<Row>& all, Wanted wanted, Rank rank, Describe describe) {
  std::vector<const Row*> rows;
  for (const Row& row : all) {
    if (wanted(row)) rows.push_back(&row);
  }
  std::stable_sort(rows.begin(), rows.end(), [&](auto a, auto b) { return rank(*a) > rank(*b); });
  Json list = Json::array();
  for (std::size_t i = 0; i < std::min(rows.size(), kStatusRows); ++i) {
    list.push_back(describe(*rows[i]));
  }
  return {{"total", rows.size()}, {"rows", std::move(list)}};
}

constexpr auto kEveryRow = [](const auto& /*row*/) { return true; };

// Gauges, and the counters from which the page works out rates. The console is left out.
Json totals_json(const stats::Snapshot& snapshot) {
  stats::Counters sum;
  for (const auto& database : snapshot.databases) {
    if (database.name != config::kConsoleDatabase) sum += database.counters;
  }
  stats::PoolRow all;
  for (const auto& pool : snapshot.pools) {
    if (pool.database == config::kConsoleDatabase) continue;
    all.cl_active += pool.cl_active;
    all.cl_waiting += pool.cl_waiting;
    all.sv_active += pool.sv_active;
    all.sv_idle += pool.sv_idle + pool.sv_used + pool.sv_tested;
    all.max_wait = std::max(all.max_wait, pool.max_wait);
  }
  return {{"clients", all.cl_active + all.cl_waiting},
          {"waiting", all.cl_waiting},
          {"max_wait", in_seconds(all.max_wait)},
          {"backends_in_use", all.sv_active},
          {"backends", all.sv_active + all.sv_idle},
          {"transactions", sum.transaction.count()},
          {"queries", sum.query.count()},
          {"assignments", sum.wait.count()},
          {"wait_time", static_cast<double>(sum.wait.sum) / 1e6}};
}

// The pools that a problem names come first, so that they are never cut.
Json pools_json(const stats::Snapshot& snapshot, const std::vector<stats::PoolRow>& pools,
                const std::vector<Problem>& problems) {
  const auto rank = [&](const stats::PoolRow& row) {
    return problems.end() - std::ranges::find(problems, row.database, &Problem::database);
  };
  return top_rows(pools, kEveryRow, rank, [&](const stats::PoolRow& row) {
    const bool sharded = is_sharded(snapshot, row.database);
    return Json{{"database", printable(row.database)},
                {"user", printable(row.user)},
                {"host", printable(row.host)},
                {"mode", row.pool_mode},
                {"clients", row.cl_active + row.cl_waiting},
                {"waiting", row.cl_waiting},
                {"max_wait", in_seconds(row.max_wait)},
                {"active", row.sv_active},
                {"size", row.size},
                {"sharded", sharded},
                {"pinned", row.sv_pinned},
                {"down", !sharded && (row.server_down || !row.error.empty())},
                {"error", printable(row.error)}};
  });
}

Json tenants_json(const stats::Snapshot& snapshot) {
  return top_rows(
      snapshot.tenants, kEveryRow,
      [](auto& row) {
        // Those that hold much are the cause of waiting, and come before those that wait.
        const double held = backends_held(row);
        return std::tuple(held >= 1 ? held : 0, row.paused, row.waiting, held, row.backend_time);
      },
      [](const stats::TenantRow& row) {
        return Json{{"database", printable(row.database)},
                    {"tenant", printable(row.name)},
                    {"shard", printable(row.shard)},
                    {"active", row.active},
                    {"waiting", row.waiting},
                    {"transactions", row.transactions},
                    {"backend_time", in_seconds(row.backend_time)},
                    {"wait_p99", static_cast<double>(row.wait.percentile(99)) / 1e6},
                    {"refusals", row.refusals},
                    {"recent_backends", row.recent_backends},
                    {"recent_transactions", row.recent_transactions},
                    {"recent_wait", in_seconds(row.recent_wait)},
                    {"recent_refusals", row.recent_refusals},
                    {"paused", row.paused}};
      });
}

Json shards_json(const stats::Snapshot& snapshot) {
  return top_rows(
      shard_loads(snapshot), kEveryRow,
      [](const ShardLoad& row) {
        const auto unwell = [](auto& host) { return !host.up || is_lagging(host); };
        return std::pair(std::ranges::any_of(row.hosts, unwell), row.waiting > 0);
      },
      [](const ShardLoad& row) {
        Json hosts = Json::array();
        for (const auto& host : row.hosts) {
          hosts.push_back({{"host", printable(host.host)},
                           {"port", host.port},
                           {"role", host.role},
                           {"up", host.up},
                           {"error", printable(host.error)},
                           {"lagging", is_lagging(host)},
                           {"active", host.active},
                           {"waiting", host.waiting},
                           {"lag", in_seconds(host.lag)}});
        }
        return Json{{"database", printable(row.database)},
                    {"shard", printable(row.shard)},
                    {"hosts", std::move(hosts)},
                    {"active", row.active},
                    {"waiting", row.waiting},
                    {"transactions", row.transactions},
                    {"tenants", row.tenants},
                    {"recent_transactions", row.recent_transactions},
                    {"top_tenant", printable(row.recent_top_tenant)}};
      });
}

// Who holds the server, and has done so for `age`.
Json holder_json(const stats::ConnectionRow& row, Duration age) {
  return {{"client", row.link},
          {"database", printable(row.database)},
          {"user", printable(row.user)},
          {"application", printable(row.application_name)},
          {"address", printable(row.client_addr)},
          {"tenant", printable(row.tenant)},
          {"backend_pid", row.remote_pid},
          {"age", in_seconds(age)}};
}

Json pins_json(const stats::Snapshot& snapshot) {
  const auto age = [&](const stats::ConnectionRow& row) { return snapshot.now - row.pinned_since; };
  return top_rows(
      snapshot.servers, [](auto& row) { return !row.pin_reason.empty(); }, age,
      [&](const stats::ConnectionRow& row) {
        Json pin = holder_json(row, age(row));
        pin["reason"] = printable(row.pin_reason);
        return pin;
      });
}

// Quick transactions come and go between two looks, and would only make the list flicker.
Json holders_json(const stats::Snapshot& snapshot, bool show_sql) {
  const auto age = [&](const stats::ConnectionRow& row) {
    const bool in_session = row.transaction_age == Duration::zero() && row.pin_reason.empty();
    return in_session ? snapshot.now - row.request_time : row.transaction_age;
  };
  const auto wanted = [&](const stats::ConnectionRow& row) {
    return row.link != 0 &&
           (age(row) >= std::chrono::milliseconds(250) || row.last_long_use > Duration::zero());
  };
  const auto rank = [&](const stats::ConnectionRow& row) {
    return std::pair(row.transaction_age, age(row));
  };
  return top_rows(snapshot.servers, wanted, rank, [&](const stats::ConnectionRow& row) {
    Json holder = holder_json(row, age(row));
    holder["activity"] = row.activity;
    holder["query_id"] = stats::query_id_text(row.query_id);
    if (show_sql) holder["query"] = printable(row.query);
    return holder;
  });
}

Json queries_json(const stats::Snapshot& snapshot, bool show_sql) {
  return top_rows(
      snapshot.queries, [](auto& row) { return row.recent_backends > 0; },
      [](auto& row) { return row.recent_backends; },
      [&](const stats::QueryRow& row) {
        Json query = {{"database", printable(row.database)},
                      {"query_id", stats::query_id_text(row.id)},
                      {"recent_backends", row.recent_backends},
                      {"recent_calls", row.recent_calls},
                      {"p99", in_seconds(row.latencies.percentile(99))},
                      {"top_tenant", printable(row.tenant.get())},
                      {"top_application", printable(row.application.get())},
                      {"reason", printable(row.reason())}};
        if (show_sql) query["query"] = printable(row.text);
        return query;
      });
}

Json caches_json(const stats::Snapshot& snapshot) {
  return top_rows(
      cache_lines(snapshot), [](auto& line) { return line.totals != nullptr; },
      [](auto& line) { return line.figures.saved; },
      [](const CacheLine& line) {
        return Json{{"database", printable(line.figures.database)},
                    {"hits", line.figures.hits},
                    {"misses", line.figures.misses},
                    {"saved", in_seconds(line.figures.saved)},
                    {"bytes", line.totals->bytes},
                    {"lag", in_seconds(line.totals->lag)},
                    {"reason", printable(line.figures.remark)}};
      });
}

Json uncached_json(const stats::Snapshot& snapshot, bool show_sql) {
  return top_rows(
      snapshot.cache_shapes, [](auto& row) { return !row.remark.empty(); },
      [](auto& row) { return row.misses; },
      [&](const stats::CacheShapeRow& row) {
        Json shape = {{"database", printable(row.database)},
                      {"query_id", stats::query_id_text(row.id)},
                      {"reason", printable(row.remark)}};
        if (show_sql) shape["query"] = printable(row.text);
        return shape;
      });
}

const char* health_name(Health health) {
  if (health == Health::kGood) return "good";
  return health == Health::kWarning ? "warning" : "bad";
}

const char* state_name(const stats::Snapshot& snapshot) {
  if (snapshot.draining) return "draining";
  if (snapshot.state == stats::State::kActive) return "active";
  return snapshot.state == stats::State::kPaused ? "paused" : "suspended";
}

}  // namespace

std::string status_json(const stats::Snapshot& snapshot, bool show_sql) {
  const std::vector<stats::PoolRow> pools = pools_by_host(snapshot);
  const std::vector<Problem> problems = find_problems(snapshot, pools);
  Health worst = Health::kGood;
  Json listed = Json::array();
  for (const Problem& problem : problems) {
    worst = std::max(worst, problem.health);
    listed.push_back({{"health", health_name(problem.health)}, {"text", problem.text}});
  }
  return Json{{"version", PGBRAID_VERSION},
              {"time", in_seconds(snapshot.now.time_since_epoch())},
              {"state", state_name(snapshot)},
              {"workers", snapshot.workers},
              {"health", health_name(worst)},
              {"reason", problems.empty() ? "No client is waiting." : problems.front().text},
              {"problems", std::move(listed)},
              {"totals", totals_json(snapshot)},
              {"pools", pools_json(snapshot, pools, problems)},
              {"holders", holders_json(snapshot, show_sql)},
              {"tenants", tenants_json(snapshot)},
              {"queries", queries_json(snapshot, show_sql)},
              {"caches", caches_json(snapshot)},
              {"uncached", uncached_json(snapshot, show_sql)},
              {"shards", shards_json(snapshot)},
              {"pins", pins_json(snapshot)}}
      .dump();
}

}  // namespace pgbraid::admin
