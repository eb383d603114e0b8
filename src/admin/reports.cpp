#include "pgbraid/admin/reports.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "pgbraid/admin/cache_report.h"
#include "pgbraid/admin/connection_reports.h"
#include "pgbraid/admin/shards.h"
#include "pgbraid/admin/version.h"
#include "pgbraid/base/buffer.h"
#include "pgbraid/stats/averager.h"

namespace pgbraid::admin {
namespace {

using stats::Figures;

// PgBouncer spells each figure differently from one report to the next.
struct FigureNames {
  std::uint64_t Figures::* figure;
  std::string_view total, average;              // SHOW STATS
  std::string_view only_totals, only_averages;  // SHOW STATS_TOTALS and STATS_AVERAGES
  std::string_view summed;                      // SHOW TOTALS, after total_ and avg_
};
// clang-format off
constexpr FigureNames kFigureNames[] = {
    {&Figures::assignments, "total_server_assignment_count", "avg_server_assignment_count",
     "server_assignment_count", "server_assignment_count", "server_assignment_count"},
    {&Figures::transactions, "total_xact_count", "avg_xact_count",
     "xact_count", "xact_count", "xact_count"},
    {&Figures::queries, "total_query_count", "avg_query_count",
     "query_count", "query_count", "query_count"},
    {&Figures::received, "total_received", "avg_recv",
     "bytes_received", "bytes_received", "client_bytes"},
    {&Figures::sent, "total_sent", "avg_sent", "bytes_sent", "bytes_sent", "server_bytes"},
    {&Figures::transaction_time, "total_xact_time", "avg_xact_time",
     "xact_time", "xact_time", "xact_time"},
    {&Figures::query_time, "total_query_time", "avg_query_time",
     "query_time", "query_time", "query_time"},
    {&Figures::wait_time, "total_wait_time", "avg_wait_time",
     "wait_time", "wait_time", "wait_time"},
    {&Figures::client_parses, "total_client_parse_count", "avg_client_parse_count",
     "client_parse_count", "avg_client_parse_count", "ps_client_parse_count"},
    {&Figures::server_parses, "total_server_parse_count", "avg_server_parse_count",
     "server_parse_count", "avg_server_parse_count", "ps_server_parse_count"},
    {&Figures::binds, "total_bind_count", "avg_bind_count",
     "bind_count", "avg_bind_count", "ps_bind_count"},
    {&Figures::logins, "total_client_login_count", "avg_client_login_count",
     "client_login_count", "avg_client_login_count", "client_login_count"},
};
// clang-format on
static_assert(std::size(kFigureNames) == stats::kFigures.size());

using Spelling = std::string_view FigureNames::*;

template <Spelling kTotals, Spelling kAverages>
void show_stats(Table& table, const ReportInput& input) {
  const auto add = [&](const Figures& figures, Spelling spelling) {
    if (spelling == nullptr) return;
    for (const auto& names : kFigureNames) table.numeric(names.*spelling, figures.*names.figure);
  };
  table.list(input.snapshot.databases, [&](const stats::DatabaseRow& row) {
    table.text("database", row.name);
    add(totals(row.counters), kTotals);
    add(row.averages, kAverages);
  });
}

void show_totals(Table& table, const ReportInput& input) {
  Figures sum;
  for (const auto& database : input.snapshot.databases) sum += totals(database.counters);
  for (const bool average : {false, true}) {
    const Figures& figures = average ? input.snapshot.averages : sum;
    table.list(std::span(kFigureNames), [&](const FigureNames& names) {
      table.text("name", fmt::format("{}_{}", average ? "avg" : "total", names.summed));
      table.numeric("value", names.figure == nullptr ? 0 : figures.*names.figure);
    });
  }
}

std::int64_t whole_seconds(Duration span) {
  return static_cast<std::int64_t>(stats::micros(span) / 1'000'000);
}

void show_pools(Table& table, const ReportInput& input) {
  table.list(input.snapshot.pools, [&](const stats::PoolRow& row) {
    table.text("database", row.database)
        .text("user", row.user)
        .int4("cl_active", row.cl_active)
        .int4("cl_waiting", row.cl_waiting)
        .int4("cl_active_cancel_req", row.cl_active_cancel_req)
        .int4("cl_waiting_cancel_req", row.cl_waiting_cancel_req)
        .int4("sv_active", row.sv_active)
        .int4("sv_active_cancel", row.sv_active_cancel)
        .int4("sv_being_canceled", row.sv_being_canceled)
        .int4("sv_idle", row.sv_idle)
        .int4("sv_used", row.sv_used)
        .int4("sv_tested", row.sv_tested)
        .int4("sv_login", row.sv_login)
        .int4("maxwait", whole_seconds(row.max_wait))
        .int4("maxwait_us", static_cast<std::int64_t>(stats::micros(row.max_wait) % 1'000'000))
        .text("pool_mode", row.pool_mode)
        .text_or_null("load_balance_hosts", row.load_balance_hosts);
  });
}

void show_databases(Table& table, const ReportInput& input) {
  table.list(input.snapshot.databases, [&](const stats::DatabaseRow& row) {
    table.text("name", row.name)
        .text_or_null("host", row.host)
        .int4("port", row.port)
        .text("database", row.dbname)
        .text_or_null("force_user", row.force_user)
        .int4("pool_size", row.pool_size)
        .int4("min_pool_size", row.min_pool_size)
        .int4("reserve_pool_size", row.reserve_pool_size)
        .int4("server_lifetime", whole_seconds(row.server_lifetime))
        .text_or_null("pool_mode", row.pool_mode)
        .text_or_null("load_balance_hosts", row.load_balance_hosts)
        .int4("max_connections", row.max_connections)
        .int4("current_connections", row.current_connections)
        .int4("max_client_connections", row.max_client_connections)
        .int4("current_client_connections", row.current_client_connections)
        .int4("paused", row.paused ? 1 : 0)
        .int4("disabled", row.disabled ? 1 : 0);
  });
}

void show_users(Table& table, const ReportInput& input) {
  const auto size = [](int value) { return value < 0 ? "" : fmt::format("{:9}", value); };
  table.list(input.snapshot.users, [&](const stats::UserRow& row) {
    table.text("name", row.name)
        .text("pool_size", size(row.pool_size))
        .text("reserve_pool_size", size(row.reserve_pool_size))
        .text_or_null("pool_mode", row.pool_mode)
        .int4("max_user_connections", row.max_connections)
        .int4("current_connections", row.current_connections)
        .int4("max_user_client_connections", row.max_client_connections)
        .int4("current_client_connections", row.current_client_connections);
  });
}

void show_lists(Table& table, const ReportInput& input) {
  table.list(lists(input.snapshot),
             [&](const ListRow& row) { table.text("list", row.name).int4("items", row.items); });
}

void show_config(Table& table, const ReportInput& input) {
  table.list(input.settings, [&](const config::SettingRow& row) {
    // In PgBouncer these have no default, where other settings have an empty one.
    constexpr std::array<std::string_view, 6> kNullable = {
        "auth_dbname", "auth_file", "auth_ident_file", "auth_ldap_options", "auth_user", "user"};
    table.text("key", row.key);
    if (std::find(kNullable.begin(), kNullable.end(), row.key) != kNullable.end()) {
      table.text_or_null("value", row.value).text_or_null("default", row.default_value);
    } else {
      table.text("value", row.value).text("default", row.default_value);
    }
    table.text("changeable", row.changeable ? "yes" : "no");
  });
}

void show_state(Table& table, const ReportInput& input) {
  using Named = std::pair<std::string_view, stats::State>;
  const std::array states = {Named{"active", stats::State::kActive},
                             Named{"paused", stats::State::kPaused},
                             Named{"suspended", stats::State::kSuspended}};
  table.list(states, [&](const Named& state) {
    table.text("key", state.first);
    table.text("value", state.second == input.snapshot.state ? "yes" : "no");
  });
}

void show_peers(Table& table, const ReportInput& input) {
  table.list(input.snapshot.peers, [&](const stats::PeerRow& row) {
    table.int4("peer_id", row.id).text("host", row.host).int4("port", row.port);
    table.int4("pool_size", row.pool_size);
  });
}

void show_peer_pools(Table& table, const ReportInput& input) {
  table.list(input.snapshot.peers, [&](const stats::PeerRow& row) {
    table.int4("peer_id", row.id).int4("cl_active_cancel_req", row.cl_active_cancel_req);
    table.int4("cl_waiting_cancel_req", row.cl_waiting_cancel_req);
    table.int4("sv_active_cancel", row.sv_active_cancel).int4("sv_login", row.sv_login);
  });
}

// I/O buffers are the only memory that we keep count of, by the byte.
void show_mem(Table& table, const ReportInput& /*input*/) {
  table.list(std::array{static_cast<std::int64_t>(Buffer::bytes_lent())}, [&](std::int64_t bytes) {
    table.text("name", "buffers").int4("size", 1).int4("used", bytes).int4("free", 0);
    table.int4("memtotal", bytes);
  });
}

void show_dns_hosts(Table& table, const ReportInput& input) {
  table.list(input.snapshot.dns_hosts, [&](const stats::DnsRow& row) {
    table.text("hostname", row.hostname).int8("ttl", whole_seconds(row.ttl));
    table.text("addrs", row.addrs);
  });
}

// Always empty: names are looked up again as they expire, and zones are not polled.
void show_dns_zones(Table& table, const ReportInput& /*input*/) {
  table.null("zonename", Type::kText).null("serial", Type::kInt8).null("count", Type::kInt4);
}

void show_version(Table& table, const ReportInput& /*input*/) {
  table.list(std::array{kVersion}, [&](std::string_view text) { table.text("version", text); });
}

void show_tenants(Table& table, const ReportInput& input) {
  std::vector<stats::TenantRow> tenants = input.snapshot.tenants;
  std::sort(tenants.begin(), tenants.end(),
            [](auto& a, auto& b) { return a.backend_time > b.backend_time; });
  table.list(tenants, [&](const stats::TenantRow& row) {
    table.text("database", row.database)
        .text("tenant", row.name)
        .text_or_null("shard", row.shard)
        .text("weight", fmt::format("{}", row.weight))
        .int4("active", row.active)
        .int4("waiting", row.waiting)
        .numeric("xact_count", row.transactions)
        .numeric("backend_time", stats::micros(row.backend_time))
        .numeric("wait_p50", row.wait.percentile(50))
        .numeric("wait_p95", row.wait.percentile(95))
        .numeric("wait_p99", row.wait.percentile(99))
        .numeric("refusals", row.refusals)
        .int4("paused", row.paused ? 1 : 0);
  });
}

// A row for each host of each shard.
void show_shards(Table& table, const ReportInput& input) {
  std::vector<std::pair<ShardLoad, stats::HostRow>> rows;
  for (const auto& load : shard_loads(input.snapshot)) {
    if (load.hosts.empty()) rows.emplace_back(load, stats::HostRow{});
    for (const auto& host : load.hosts) rows.emplace_back(load, host);
  }
  table.list(rows, [&](const auto& row) {
    const auto& [load, host] = row;
    table.text("database", load.database)
        .text("shard", load.shard)
        .text_or_null("host", host.host)
        .int4("port", host.port)
        .text("role", host.role)
        .int4("up", host.up ? 1 : 0)
        .numeric("lag", stats::micros(host.lag))
        .int4("sv_active", load.active)
        .int4("cl_waiting", load.waiting)
        .numeric("xact_count", load.transactions)
        .numeric("xact_time", load.transaction_time)
        .int4("tenants", load.tenants)
        .text_or_null("top_tenant", load.top_tenant)
        .numeric("top_tenant_time", stats::micros(load.top_tenant_time));
  });
}

void show_queries(Table& table, const ReportInput& input) {
  using stats::micros;
  using stats::Way;
  table.list(input.snapshot.queries, [&](const stats::QueryRow& row) {
    table.text_or_null("database", row.database)
        .text_or_null("query_id", stats::query_id_text(row.id))
        .text("query", row.text)
        .numeric("calls", row.calls)
        .numeric("backend_time", micros(row.backend_time))
        .numeric("wait_time", micros(row.wait_time))
        .numeric("p50", micros(row.latencies.percentile(50)))
        .numeric("p99", micros(row.latencies.percentile(99)))
        .numeric("rows", row.rows)
        .numeric("errors", row.errors)
        .text_or_null("top_tenant", row.tenant.get())
        .text_or_null("top_application", row.application.get())
        .numeric("local", row.ran(Way::kLocal))
        .numeric("batched", row.ran(Way::kBatched))
        .numeric("merged", row.ran(Way::kMerged))
        .numeric("cached", row.ran(Way::kCached))
        .numeric("alone", row.ran(Way::kAlone))
        .numeric("scrubbed", row.scrubbed)
        .numeric("pinned", row.pinned)
        .text_or_null("reason", row.reason());
  });
}

void show_moves(Table& table, const ReportInput& input) {
  table.list(input.snapshot.moves, [&](const stats::MoveRow& move) {
    table.text("database", move.database)
        .text("tenant", move.tenant)
        .text("source", move.source)
        .text("target", move.target)
        .text("state", move.state)
        .int4("running", move.running ? 1 : 0)
        .text_or_null("slot", move.slot)
        .int8("slot_bytes", move.slot_bytes);
  });
}

constexpr stats::Detail kBothSides = {.clients = true, .servers = true};

constexpr ConsoleReport kReports[] = {
    {"STATS", show_stats<&FigureNames::total, &FigureNames::average>},
    {"STATS_TOTALS", show_stats<&FigureNames::only_totals, nullptr>},
    {"STATS_AVERAGES", show_stats<nullptr, &FigureNames::only_averages>},
    {"TOTALS", show_totals},
    {"POOLS", show_pools},
    {"DATABASES", show_databases},
    {"USERS", show_users},
    {"CLIENTS", show_clients, {.clients = true}},
    {"SERVERS", show_servers, {.servers = true}},
    {"SOCKETS", show_sockets, kBothSides},
    {"ACTIVE_SOCKETS", show_active_sockets, kBothSides},
    {"FDS", show_fds, kBothSides, true},
    {"LISTS", show_lists},
    {.name = "CONFIG", .fill = show_config, .reads_settings = true},
    {"STATE", show_state},
    {"PEERS", show_peers},
    {"PEER_POOLS", show_peer_pools},
    {"MEM", show_mem},
    {"DNS_HOSTS", show_dns_hosts},
    {"DNS_ZONES", show_dns_zones},
    {"VERSION", show_version},
    {"TENANTS", show_tenants, {.tenants = true}},
    {"CACHE", show_cache, {.cache_shapes = true}},
    {"SHARDS", show_shards, {.tenants = true}},
    {"QUERIES", show_queries, {.queries = SIZE_MAX}},
    {"MOVES", show_moves},
};

}  // namespace

std::span<const ConsoleReport> reports() { return kReports; }

std::vector<ListRow> lists(const stats::Snapshot& snapshot) {
  std::int64_t clients = snapshot.login_clients;
  std::int64_t servers = 0;
  for (const auto& pool : snapshot.pools) {
    clients += pool.cl_active + pool.cl_waiting;
    servers += pool.sv_active + pool.sv_being_canceled + pool.sv_idle + pool.sv_used +
               pool.sv_tested + pool.sv_login;
  }
  // We keep no lists of free connection objects.
  return {{"databases", std::ssize(snapshot.databases)},
          {"users", std::ssize(snapshot.users)},
          {"peers", std::ssize(snapshot.peers)},
          {"pools", std::ssize(snapshot.pools)},
          {"peer_pools", std::ssize(snapshot.peers)},
          {"free_clients", 0},
          {"used_clients", clients},
          {"login_clients", snapshot.login_clients},
          {"free_servers", 0},
          {"used_servers", servers},
          {"dns_names", std::ssize(snapshot.dns_hosts)},
          {"dns_zones", 0},
          {"dns_queries", snapshot.dns_queries},
          {"dns_pending", 0}};
}

}  // namespace pgbraid::admin
