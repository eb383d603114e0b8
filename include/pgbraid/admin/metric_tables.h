#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "pgbraid/admin/exposition.h"
#include "pgbraid/admin/shards.h"
#include "pgbraid/stats/count_names.h"
#include "pgbraid/stats/snapshot.h"

// Every metric that has a series for each row of a list. A new one is a new line here; its prefix
// and labels come from src/admin/metrics.cpp.
namespace pgbraid::admin::metric_tables {

using stats::Count;
using stats::Counters;
using stats::DatabaseRow;
using stats::HostRow;
using stats::PoolRow;
using stats::TenantRow;
using enum MetricKind;

template <typename Row>
struct Metric {
  std::string_view name;
  std::string_view help;
  MetricKind kind;
  double (*value)(const Row&);
};

template <typename Number>
double as_value(Number number) {
  return static_cast<double>(number);
}
inline double as_value(Duration span) { return std::chrono::duration<double>(span).count(); }
inline double from_micros(std::uint64_t micros) { return as_value(micros) / 1e6; }

template <auto kMember>
constexpr auto kField = [](const auto& row) { return as_value(row.*kMember); };
template <Count kCount>
constexpr auto kCounted = [](const DatabaseRow& row) { return as_value(row.counters[kCount]); };
template <auto kHistogram>
constexpr auto kEntries =
    [](const DatabaseRow& row) { return as_value((row.counters.*kHistogram).count()); };
template <auto kHistogram>
constexpr auto kTimeSpent =
    [](const DatabaseRow& row) { return from_micros((row.counters.*kHistogram).sum); };
template <unsigned kPercent>
constexpr auto kWaitPercentile =
    [](const TenantRow& row) { return from_micros(row.wait.percentile(kPercent)); };

inline constexpr std::pair<std::string_view, std::string_view> kListMetrics[] = {
    {"databases", "pgbouncer_databases"},
    {"users", "pgbouncer_users"},
    {"pools", "pgbouncer_pools"},
    {"free_clients", "pgbouncer_free_clients"},
    {"used_clients", "pgbouncer_used_clients"},
    {"login_clients", "pgbouncer_login_clients"},
    {"free_servers", "pgbouncer_free_servers"},
    {"used_servers", "pgbouncer_used_servers"},
    {"dns_names", "pgbouncer_cached_dns_names"},
    {"dns_zones", "pgbouncer_cached_dns_zones"},
    {"dns_queries", "pgbouncer_in_flight_dns_queries"},
};

inline constexpr Metric<DatabaseRow> kDatabaseMetrics[] = {
    {"pool_size", "Servers allowed in each pool.", kGauge, kField<&DatabaseRow::pool_size>},
    {"reserve_pool", "Further servers allowed in a pinch.", kGauge,
     kField<&DatabaseRow::reserve_pool_size>},
    {"max_connections", "Servers allowed in all.", kGauge, kField<&DatabaseRow::max_connections>},
    {"current_connections", "Servers open.", kGauge, kField<&DatabaseRow::current_connections>},
    {"paused", "1 while paused.", kGauge, kField<&DatabaseRow::paused>},
    {"disabled", "1 while logins are refused.", kGauge, kField<&DatabaseRow::disabled>},
};

// The exporter renamed the first seven in its version 0.11; we give both names.
inline constexpr std::size_t kStatsWithOldNames = 7;
inline constexpr Metric<DatabaseRow> kStatsMetrics[] = {
    {"queries_pooled_total", "Queries.", kCounter, kEntries<&Counters::query>},
    {"queries_duration_seconds_total", "Time in queries.", kCounter, kTimeSpent<&Counters::query>},
    {"sql_transactions_pooled_total", "Transactions.", kCounter, kEntries<&Counters::transaction>},
    {"server_in_transaction_seconds_total", "Time in transactions.", kCounter,
     kTimeSpent<&Counters::transaction>},
    {"client_wait_seconds_total", "Time spent waiting for a server.", kCounter,
     kTimeSpent<&Counters::wait>},
    {"received_bytes_total", "Bytes from clients.", kCounter, kCounted<Count::kBytesReceived>},
    {"sent_bytes_total", "Bytes to clients.", kCounter, kCounted<Count::kBytesSent>},
    {"client_parses_total", "Parses from clients.", kCounter, kCounted<Count::kClientParses>},
    {"server_parses_total", "Parses sent to servers.", kCounter, kCounted<Count::kServerParses>},
    {"binds_total", "Binds of prepared statements.", kCounter, kCounted<Count::kBinds>},
    {"server_assignments_total", "Servers given to clients.", kCounter, kEntries<&Counters::wait>},
};

inline constexpr Metric<DatabaseRow> kOwnDatabaseMetrics[] = {
    {"avg_wait_time_seconds", "Average wait for a server, over one to two stats_periods.", kPeak,
     [](const DatabaseRow& row) { return from_micros(row.averages.wait_time); }},
    {"client_logins_total", "Successful logins.", kCounter, kCounted<Count::kClientLogins>},
    {"pins_total", "Clients pinned to a server.", kCounter, kCounted<Count::kPinsTaken>},
    {"pin_evictions_total", "Pinned clients disconnected to free a server.", kCounter,
     kCounted<Count::kPinsEvicted>},
    {"scrubs_total", "Servers cleaned between clients.", kCounter, kCounted<Count::kScrubs>},
    {"step_downs_total", "Times a pool found that its server refuses SQL of the pooler's.",
     kCounter, kCounted<Count::kStepDowns>},
    {"probes_total", "Readings of a session's state.", kCounter, kCounted<Count::kProbes>},
    {"replays_total", "Times a client's state was put on a server.", kCounter,
     kCounted<Count::kReplays>},
    {"reads_total", "Inert reads, batched or not.", kCounter, kCounted<Count::kReads>},
    {"batched_reads_total", "Reads sent in a batch.", kCounter, kCounted<Count::kBatchedReads>},
    {"shared_reads_total", "Reads answered by the execution of an equal one.", kCounter,
     kCounted<Count::kSharedReads>},
    {"cache_hits_total", "Reads answered from the cache.", kCounter, kCounted<Count::kCacheHits>},
    {"cache_misses_total", "Reads that might have been, and went to a server.", kCounter,
     kCounted<Count::kCacheMisses>},
    {"cache_saved_seconds_total", "What the hits took a server when they were cached.", kCounter,
     [](const DatabaseRow& row) { return from_micros(row.counters[Count::kCacheSavedMicros]); }},
    {"batches_total", "Batches sent.", kCounter, kEntries<&Counters::batch>},
    {"merged_writes_total", "Writes committed in a group.", kCounter,
     kCounted<Count::kMergedWrites>},
    {"write_groups_total", "Groups of writes committed.", kCounter, kCounted<Count::kWriteGroups>},
    {"deferred_begins_total", "BEGINs answered without a server.", kCounter,
     kCounted<Count::kDeferredBegins>},
    {"backendless_transactions_total", "Transactions that read, and never held a server.", kCounter,
     kCounted<Count::kBackendlessTransactions>},
    {"tripwire_checks_total", "Checks for DDL from elsewhere.", kCounter,
     kCounted<Count::kTripwireChecks>},
    {"tripwire_firings_total", "Such checks that found a possible change.", kCounter,
     kCounted<Count::kTripwireFirings>},
    {"local_parses_total", "Parses answered without a server.", kCounter,
     kCounted<Count::kLocalParses>},
    {"backend_moves_total", "Servers moved between workers.", kCounter,
     kCounted<Count::kBackendMoves>},
    {"catalog_scans_total", "Readings of the catalog.", kCounter, kCounted<Count::kCatalogScans>},
    {"notifications_total", "Notifications passed on.", kCounter, kCounted<Count::kNotifications>},
    {"replica_reads_total", "Reads sent to a replica.", kCounter, kCounted<Count::kReplicaReads>},
    {"replica_retries_total", "Replica reads repeated on the primary.", kCounter,
     kCounted<Count::kReplicaRetries>},
    {"failover_losses_total", "New primaries that lacked WAL which the last one had flushed.",
     kCounter, kCounted<Count::kFailoverLosses>},
    {"failover_lost_wal_bytes_total", "The WAL that they lacked, as far as it was seen.", kCounter,
     kCounted<Count::kFailoverLostBytes>},
    {"server_connects_total", "Servers opened.", kCounter, kCounted<Count::kServerConnects>},
    {"server_connect_failures_total", "Failed attempts to open a server.", kCounter,
     kCounted<Count::kServerConnectFailures>},
    {"assertion_failures_total", "Connections closed because of a bug in pgbraid.", kCounter,
     kCounted<Count::kAssertionFailures>},
};

// A counter of each database that has one series for each value of a label.
struct CounterFamily {
  using Case = stats::NamedCount;

  std::string_view name;
  std::string_view help;
  std::string_view label;
  std::span<const Case> cases;
};

inline constexpr CounterFamily::Case kFallbackCauses[] = {
    {"error", Count::kFallbackError},
    {"timeout", Count::kFallbackTimeout},
    {"overflow", Count::kFallbackOverflow},
    {"lost_backend", Count::kFallbackLostBackend},
    {"changed_shape", Count::kFallbackChangedShape},
    {"catalog", Count::kFallbackCatalog},
    {"other_write", Count::kFallbackOtherWrite},
};

inline constexpr CounterFamily kCounterFamilies[] = {
    {"pgbraid_batch_fallbacks_total",
     "Reads and writes that left their batch and were queued again.", "cause", kFallbackCauses},
    {"pgbraid_unmerged_writes_total", "Autocommit writes that ran alone.", "reason",
     stats::kUnmergedReasons},
    {"pgbraid_replayed_transactions_total", "Deferred transactions that took a server.", "reason",
     stats::kReplayReasons},
};

inline constexpr Metric<PoolRow> kPoolMetrics[] = {
    {"client_active_connections", "Clients served or idle.", kGauge, kField<&PoolRow::cl_active>},
    {"client_waiting_connections", "Clients waiting.", kGauge, kField<&PoolRow::cl_waiting>},
    {"client_active_cancel_connections", "Cancels passed on.", kGauge,
     kField<&PoolRow::cl_active_cancel_req>},
    {"client_waiting_cancel_connections", "Cancels not yet passed on.", kGauge,
     kField<&PoolRow::cl_waiting_cancel_req>},
    {"server_active_connections", "Servers in use.", kGauge, kField<&PoolRow::sv_active>},
    {"server_active_cancel_connections", "Connections carrying a cancel.", kGauge,
     kField<&PoolRow::sv_active_cancel>},
    {"server_being_canceled_connections", "Servers held until a cancel lands.", kGauge,
     kField<&PoolRow::sv_being_canceled>},
    {"server_idle_connections", "Servers ready for use.", kGauge, kField<&PoolRow::sv_idle>},
    {"server_used_connections", "Servers due a check.", kGauge, kField<&PoolRow::sv_used>},
    {"server_testing_connections", "Servers being checked.", kGauge, kField<&PoolRow::sv_tested>},
    {"server_login_connections", "Servers logging in.", kGauge, kField<&PoolRow::sv_login>},
    {"client_maxwait_seconds", "Longest present wait.", kPeak, kField<&PoolRow::max_wait>},
};

inline constexpr Metric<PoolRow> kOwnPoolMetrics[] = {
    {"cl_waiting", "Clients waiting for a server.", kGauge, kField<&PoolRow::cl_waiting>},
    {"sv_pinned", "Servers pinned to a client.", kGauge, kField<&PoolRow::sv_pinned>},
    {"pool_size", "Servers allowed; 0 is unlimited.", kGauge, kField<&PoolRow::size>},
    {"server_down", "1 if its server cannot be reached, or refuses the login.", kPeak,
     kField<&PoolRow::server_down>},
};

inline constexpr Metric<TenantRow> kTenantMetrics[] = {
    {"active", "Servers the tenant holds.", kGauge, kField<&TenantRow::active>},
    {"waiting", "The tenant's waiting clients.", kGauge, kField<&TenantRow::waiting>},
    {"paused", "1 while the tenant is paused.", kGauge, kField<&TenantRow::paused>},
    {"transactions_total", "Transactions.", kCounter, kField<&TenantRow::transactions>},
    {"refusals_total", "Requests refused by a limit.", kCounter, kField<&TenantRow::refusals>},
    {"backend_seconds_total", "Time holding a server.", kCounter, kField<&TenantRow::backend_time>},
    {"wait_seconds_total", "Time spent waiting for a server.", kCounter,
     [](const TenantRow& row) { return from_micros(row.wait.sum); }},
    {"wait_p50_seconds", "Median of all waits, rounded up to a bucket.", kPeak,
     kWaitPercentile<50>},
    {"wait_p95_seconds", "95th percentile of all waits, likewise.", kPeak, kWaitPercentile<95>},
    {"wait_p99_seconds", "99th percentile of all waits, likewise.", kPeak, kWaitPercentile<99>},
};

inline constexpr Metric<stats::CacheRow> kCacheMetrics[] = {
    {"up", "1 while the cache is in use.", kGauge,
     [](const stats::CacheRow& row) { return as_value(row.obstacle.empty()); }},
    {"entries", "Cached results.", kGauge, kField<&stats::CacheRow::entries>},
    {"bytes", "Memory that they take.", kGauge, kField<&stats::CacheRow::bytes>},
    {"evictions_total", "Results dropped to make room.", kCounter,
     kField<&stats::CacheRow::evictions>},
    {"feed_lag_bytes", "WAL that the change feed has yet to pass.", kGauge,
     kField<&stats::CacheRow::lag_bytes>},
    {"feed_lag_seconds", "How long it has been behind.", kPeak, kField<&stats::CacheRow::lag>},
};

inline constexpr Metric<HostRow> kHostMetrics[] = {
    {"down", "1 if the host cannot be reached.", kGauge,
     [](const HostRow& row) { return as_value(!row.up); }},
    {"primary", "1 if the host is known to be the primary.", kGauge,
     [](const HostRow& row) { return as_value(std::string_view(row.role) == "primary"); }},
    {"lag_seconds", "How far a replica is behind.", kPeak, kField<&HostRow::lag>},
    {"active", "Servers in use on the host.", kGauge, kField<&HostRow::active>},
    {"waiting", "Clients queued for the host.", kGauge, kField<&HostRow::waiting>},
};

inline constexpr Metric<stats::MoveRow> kMoveMetrics[] = {
    {"slot_bytes", "WAL that a move's replication slot retains on its source.", kPeak,
     kField<&stats::MoveRow::slot_bytes>},
    {"slot_abandoned", "1 if a move holds a slot and no `pgbraid move` is running it.", kPeak,
     [](const stats::MoveRow& row) { return as_value(!row.running); }},
};

inline constexpr Metric<ShardLoad> kShardMetrics[] = {
    {"active", "Servers in use on the shard.", kGauge, kField<&ShardLoad::active>},
    {"waiting", "Clients waiting for the shard.", kGauge, kField<&ShardLoad::waiting>},
    {"tenants", "Tenants seen on the shard.", kGauge, kField<&ShardLoad::tenants>},
    {"transactions_total", "Transactions.", kCounter, kField<&ShardLoad::transactions>},
    {"transaction_seconds_total", "Time in transactions.", kCounter,
     [](const ShardLoad& row) { return from_micros(row.transaction_time); }},
};

}  // namespace pgbraid::admin::metric_tables
