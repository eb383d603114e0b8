#include "pgbraid/admin/status.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>

#include "pgbraid/admin/shards.h"
#include "pgbraid/admin/text.h"
#include "pgbraid/config/snapshot.h"

namespace pgbraid::admin {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kStatusRows = 25;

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

Json pools_json(const stats::Snapshot& snapshot) {
  const auto sharded = [&](const std::string& database) {
    return std::any_of(snapshot.shards.begin(), snapshot.shards.end(),
                       [&](auto& row) { return row.database == database; });
  };
  return top_rows(
      snapshot.pools, [](auto& row) { return row.database != config::kConsoleDatabase; },
      [](auto& row) { return std::tuple(row.server_down, row.cl_waiting > 0, row.cl_active > 0); },
      [&](const stats::PoolRow& row) {
        return Json{{"database", printable(row.database)},
                    {"user", printable(row.user)},
                    {"mode", row.pool_mode},
                    {"clients", row.cl_active + row.cl_waiting},
                    {"waiting", row.cl_waiting},
                    {"max_wait", in_seconds(row.max_wait)},
                    {"active", row.sv_active},
                    {"size", row.size},
                    {"sharded", sharded(row.database)},
                    {"pinned", row.sv_pinned},
                    {"down", row.server_down}};
      });
}

Json tenants_json(const stats::Snapshot& snapshot) {
  return top_rows(
      snapshot.tenants, kEveryRow,
      [](auto& row) { return std::tuple(row.waiting > 0, row.backend_time); },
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
                    {"paused", row.paused}};
      });
}

Json shards_json(const stats::Snapshot& snapshot) {
  return top_rows(
      shard_loads(snapshot), kEveryRow, [](auto& row) { return row.waiting > 0; },
      [](const ShardLoad& row) {
        Json hosts = Json::array();
        for (const auto& host : row.hosts) {
          hosts.push_back({{"host", printable(host.host)},
                           {"port", host.port},
                           {"role", host.role},
                           {"up", host.up},
                           {"lag", in_seconds(host.lag)}});
        }
        return Json{{"database", printable(row.database)},
                    {"shard", printable(row.shard)},
                    {"hosts", std::move(hosts)},
                    {"active", row.active},
                    {"waiting", row.waiting},
                    {"transactions", row.transactions},
                    {"tenants", row.tenants},
                    {"top_tenant", printable(row.top_tenant)}};
      });
}

Json pins_json(const stats::Snapshot& snapshot) {
  return top_rows(
      snapshot.servers, [](auto& row) { return !row.pin_reason.empty(); },
      [&](auto& row) { return snapshot.now - row.pinned_since; },
      [&](const stats::ConnectionRow& row) {
        return Json{{"client", row.link},
                    {"database", printable(row.database)},
                    {"user", printable(row.user)},
                    {"application", printable(row.application_name)},
                    {"reason", printable(row.pin_reason)},
                    {"backend_pid", row.remote_pid},
                    {"age", in_seconds(snapshot.now - row.pinned_since)}};
      });
}

const char* state_name(const stats::Snapshot& snapshot) {
  if (snapshot.draining) return "draining";
  if (snapshot.state == stats::State::kActive) return "active";
  return snapshot.state == stats::State::kPaused ? "paused" : "suspended";
}

}  // namespace

std::string status_json(const stats::Snapshot& snapshot) {
  return Json{
      {"version", PGBRAID_VERSION},      {"time", in_seconds(snapshot.now.time_since_epoch())},
      {"state", state_name(snapshot)},   {"workers", snapshot.workers},
      {"reason", diagnose(snapshot)},    {"totals", totals_json(snapshot)},
      {"pools", pools_json(snapshot)},   {"tenants", tenants_json(snapshot)},
      {"shards", shards_json(snapshot)}, {"pins", pins_json(snapshot)}}
      .dump();
}

}  // namespace pgbraid::admin
