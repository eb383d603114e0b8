#include "pgbraid/admin/metrics.h"

#include <fmt/core.h>

#include <limits>
#include <utility>

#include "pgbraid/admin/metric_tables.h"
#include "pgbraid/admin/reports.h"
#include "pgbraid/admin/shards.h"
#include "pgbraid/admin/version.h"
#include "pgbraid/base/buffer.h"
#include "pgbraid/log/log.h"

// The pgbouncer_ names are pgbouncer_exporter's, so that its dashboards work; the rest are ours.
namespace pgbraid::admin {
namespace {

using namespace metric_tables;
using Member = Grouping::Member;

template <typename Row, typename Describe>
Grouping group(const std::vector<Row>& rows, std::vector<std::string_view> labels, int limit,
               Describe describe) {
  std::vector<Member> members;
  members.reserve(rows.size());
  for (const Row& row : rows) members.push_back(describe(row));
  return {std::move(labels), members, static_cast<std::size_t>(std::max(limit, 1))};
}

template <typename Row>
void add_table(Exposition& out, std::string_view prefix,
               std::type_identity_t<std::span<const Metric<Row>>> metrics,
               const std::vector<Row>& rows, const Grouping& grouping) {
  std::vector<double> values(rows.size());
  for (const auto& metric : metrics) {
    for (std::size_t i = 0; i < rows.size(); ++i) values[i] = metric.value(rows[i]);
    out.add(fmt::format("{}{}", prefix, metric.name), metric.help, metric.kind, grouping, values);
  }
}

Member by_database(const DatabaseRow& row) {
  return {{row.name}, as_value(row.counters.query.count())};
}

// Each bucket is a series, so fewer databases are named here than elsewhere.
template <typename Histogram>
void add_histogram(Exposition& out, std::string_view name, std::string_view help,
                   const std::vector<DatabaseRow>& rows, int limit,
                   Histogram stats::Counters::* member, double unit) {
  std::vector<double> bounds;
  for (std::size_t i = 0; i < Histogram{}.buckets.size(); ++i) {
    bounds.push_back(as_value(Histogram::bound(i)) / unit);
  }
  bounds.back() = std::numeric_limits<double>::infinity();
  std::vector<double> values;
  for (const auto& row : rows) {
    for (const auto count : (row.counters.*member).buckets) values.push_back(as_value(count));
    values.push_back(as_value((row.counters.*member).sum) / unit);
  }
  const int databases = limit / static_cast<int>(bounds.size() + 2);
  out.add_histogram(name, help, group(rows, {"database"}, databases, by_database), bounds, values);
}

void add_family(Exposition& out, const CounterFamily& family,
                const std::vector<DatabaseRow>& databases, int limit) {
  std::vector<Member> members;
  std::vector<double> values;
  for (const auto& database : databases) {
    for (const auto& [cause, count] : family.cases) {
      values.push_back(as_value(database.counters[count]));
      members.push_back({{database.name, std::string(cause)}, values.back()});
    }
  }
  out.add(std::string(family.name), family.help, kCounter,
          {{"database", std::string(family.label)}, members, static_cast<std::size_t>(limit)},
          values);
}

void add_databases(Exposition& out, const std::vector<DatabaseRow>& rows, int limit) {
  const auto by_entry = [](const DatabaseRow& row) {
    return Member{
        {row.name, row.host, std::to_string(row.port), row.dbname, row.force_user, row.pool_mode},
        by_database(row).weight};
  };
  add_table(out, "pgbouncer_databases_", kDatabaseMetrics, rows,
            group(rows, {"name", "host", "port", "database", "force_user", "pool_mode"}, limit,
                  by_entry));

  const Grouping grouping = group(rows, {"database"}, limit, by_database);
  add_table(out, "pgbouncer_stats_totals_", kStatsMetrics, rows, grouping);
  add_table(out, "pgbouncer_stats_", std::span(kStatsMetrics).first(kStatsWithOldNames), rows,
            grouping);
  add_table(out, "pgbraid_", kOwnDatabaseMetrics, rows, grouping);
  for (const CounterFamily& family : kCounterFamilies) add_family(out, family, rows, limit);

  add_histogram(out, "pgbraid_wait_duration_seconds", "Time from asking for a server to having it.",
                rows, limit, &Counters::wait, 1e6);
  add_histogram(out, "pgbraid_query_duration_seconds", "Time of a query, waiting included.", rows,
                limit, &Counters::query, 1e6);
  add_histogram(out, "pgbraid_transaction_duration_seconds",
                "Time of a transaction, waiting included.", rows, limit, &Counters::transaction,
                1e6);
  add_histogram(out, "pgbraid_batch_size", "Reads in a batch.", rows, limit, &Counters::batch, 1);
}

void add_pools(Exposition& out, const stats::Snapshot& snapshot, int limit) {
  // A pool in trouble is always named before one that is merely large.
  const Grouping pools = group(snapshot.pools, {"database", "user"}, limit, [](const PoolRow& row) {
    const double trouble = row.cl_waiting + row.sv_pinned + (row.server_down ? 1 : 0);
    return Member{{row.database, row.user}, trouble * 1e6 + row.cl_active};
  });
  add_table(out, "pgbouncer_pools_", kPoolMetrics, snapshot.pools, pools);
  add_table(out, "pgbraid_", kOwnPoolMetrics, snapshot.pools, pools);
}

void add_clients(Exposition& out, const std::vector<stats::ClientGroupRow>& rows, int limit) {
  std::vector<double> values;
  const Grouping grouping =
      group(rows, {"database", "user", "application_name", "state"}, limit,
            [&values](const stats::ClientGroupRow& row) {
              return Member{{row.database, row.user, row.application_name, row.state},
                            values.emplace_back(row.clients)};
            });
  out.add("pgbouncer_client_connections", "Client connections.", kGauge, grouping, values);
}

void add_tenants_and_shards(Exposition& out, const stats::Snapshot& snapshot,
                            const config::Settings& settings) {
  const int limit = settings.metrics_max_series;
  const int tenant_series = std::min(limit - 1, settings.metrics_max_tenants) + 1;
  add_table(out, "pgbraid_tenant_", kTenantMetrics, snapshot.tenants,
            group(snapshot.tenants, {"database", "tenant", "shard"}, tenant_series,
                  [](const TenantRow& row) {
                    return Member{{row.database, row.name, row.shard}, as_value(row.backend_time)};
                  }));
  add_table(out, "pgbraid_host_", kHostMetrics, snapshot.hosts,
            group(snapshot.hosts, {"database", "host", "port"}, limit, [](const HostRow& row) {
              return Member{{row.database, row.host, std::to_string(row.port)}, row.up ? 0.0 : 1.0};
            }));
  std::vector<stats::MoveRow> slots = snapshot.moves;
  std::erase_if(slots, [](const stats::MoveRow& row) { return row.slot.empty(); });
  add_table(out, "pgbraid_move_", kMoveMetrics, slots,
            group(slots, {"database", "shard", "slot"}, limit, [](const stats::MoveRow& row) {
              return Member{{row.database, row.source, row.slot}, as_value(row.slot_bytes)};
            }));
  add_table(out, "pgbraid_cache_", kCacheMetrics, snapshot.caches,
            group(snapshot.caches, {"database"}, limit, [](const stats::CacheRow& row) {
              return Member{{row.database}, as_value(row.bytes)};
            }));
  const std::vector<ShardLoad> shards = shard_loads(snapshot);
  add_table(out, "pgbraid_shard_", kShardMetrics, shards,
            group(shards, {"database", "shard"}, limit, [](const ShardLoad& row) {
              return Member{{row.database, row.shard}, as_value(row.transactions)};
            }));
}

void add_login_health(Exposition& out, const stats::Snapshot& snapshot, int limit) {
  out.add("pgbraid_reload_failures_total", "Reloads that were refused.", kCounter,
          as_value(snapshot.reloads.failures));
  out.add("pgbraid_last_reload_successful", "0 while the files on disk are refused.", kGauge,
          as_value(!snapshot.reloads.failing));
  out.add("pgbraid_password_command_failures_total", "Runs of password_command that failed.",
          kCounter, as_value(snapshot.password_command_failures));
  std::vector<Member> files;
  std::vector<double> expiries;
  for (const auto& [path, expiry] : snapshot.certificate_expiries) {
    expiries.push_back(static_cast<double>(expiry));
    files.push_back({{path}, -expiries.back()});  // Past the limit, the soonest keep their names.
  }
  out.add("pgbraid_certificate_expiry_timestamp_seconds",
          "When the certificate in force from this file expires.", MetricKind::kPeak,
          {{"file"}, files, static_cast<std::size_t>(std::max(limit, 1))}, expiries);
}

void add_incidents(Exposition& out, const std::vector<stats::IncidentRow>& rows, int limit) {
  using Kind = stats::IncidentCause::Kind;
  const auto add = [&](const char* name, const char* help, std::initializer_list<Kind> kinds) {
    std::vector<Member> members;
    std::vector<double> values;
    for (const stats::IncidentRow& row : rows) {
      if (std::ranges::count(kinds, row.cause->kind) > 0)
        members.push_back(
            {{std::string(row.cause->name)}, values.emplace_back(as_value(row.total))});
    }
    out.add(name, help, kCounter,
            {{"reason"}, members, static_cast<std::size_t>(std::max(limit, 1))}, values);
  };
  add("pgbraid_login_refusals_total", "Logins that the pooler refused.", {Kind::kLoginRefused});
  add("pgbraid_request_refusals_total", "Requests that a limit refused.", {Kind::kRequestRefused});
  add("pgbraid_timeouts_total", "Clients and requests that the pooler timed out.",
      {Kind::kTimeout, Kind::kIdleTimeout});
}

void add_whole_process(Exposition& out, const stats::Snapshot& snapshot,
                       const config::Settings& settings) {
  out.add("pgbouncer_up", "1 whenever the pooler answers.", kGauge, 1);
  out.add("pgbouncer_version_info", "The version, in a label.", kGauge,
          {{"version"}, {Member{{std::string(kVersion)}}}, 1}, std::vector{1.0});
  for (const ListRow& row : lists(snapshot)) {
    for (const auto& [list, name] : kListMetrics) {
      if (list != row.name) continue;
      out.add(name, fmt::format("{} of SHOW LISTS.", list), kGauge, as_value(row.items));
    }
  }
  out.add("pgbouncer_config_max_client_connections", "max_client_conn.", kGauge,
          settings.max_client_conn);
  out.add("pgbouncer_config_max_user_connections", "max_user_connections.", kGauge,
          settings.max_user_connections);
  out.add("pgbraid_workers", "Worker threads.", kGauge, snapshot.workers);
  out.add("pgbraid_paused", "1 during a global pause or a suspension.", kGauge,
          as_value(snapshot.state != stats::State::kActive));
  out.add("pgbraid_draining", "1 once a shutdown has begun.", kGauge, as_value(snapshot.draining));
  out.add("pgbraid_buffer_bytes", "Memory lent to connections for bytes in flight.", kGauge,
          as_value(Buffer::bytes_lent()));
  out.add("pgbraid_log_lines_dropped_total", "Log lines that could not be written.", kCounter,
          as_value(log::dropped_lines()));
  add_process_metrics(out);
}

}  // namespace

std::string render_metrics(const stats::Snapshot& snapshot, const config::Settings& settings,
                           Remainders& remainders) {
  Exposition out(remainders);
  add_whole_process(out, snapshot, settings);
  add_login_health(out, snapshot, settings.metrics_max_series);
  add_databases(out, snapshot.databases, settings.metrics_max_series);
  add_incidents(out, snapshot.incidents, settings.metrics_max_series);
  add_pools(out, snapshot, settings.metrics_max_series);
  add_clients(out, snapshot.client_groups, settings.metrics_max_series);
  add_tenants_and_shards(out, snapshot, settings);
  return out.text();
}

}  // namespace pgbraid::admin
