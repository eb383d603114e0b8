#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "pgbraid/base/clock.h"
#include "pgbraid/stats/histogram.h"

namespace pgbraid::stats {

// Things that are counted one by one. admin/metric_tables.h names and explains each.
enum class Count : std::uint8_t {
  kBytesReceived,  // From clients.
  kBytesSent,      // To clients.
  kClientParses,
  kServerParses,
  kBinds,
  kClientLogins,
  kPinsTaken,
  kPinsEvicted,
  kScrubs,
  kStepDowns,
  kProbes,
  kReplays,
  kReads,  // Inert reads, batched or not.
  kBatchedReads,
  kFallbackError,  // The causes for which a request leaves its batch and is queued again.
  kFallbackTimeout,
  kFallbackOverflow,
  kFallbackLostBackend,
  kFallbackChangedShape,
  kFallbackCatalog,
  kFallbackOtherWrite,
  kTripwireChecks,
  kTripwireFirings,
  kSharedReads,  // Reads answered by the execution of an equal one.
  kCacheHits,
  kCacheMisses,
  kCacheSavedMicros,
  kWriteGroups,
  kMergedWrites,
  kUnmergedQuiet,  // The reasons for which an autocommit write runs alone.
  kUnmergedHistory,
  kUnmergedRetry,
  kUnmergedCatalog,
  kUnmergedCode,
  kUnmergedStatement,
  kUnmergedClock,
  kUnmergedDeferred,
  kUnmergedSequence,
  kUnmergedSession,
  kDeferredBegins,
  kBackendlessTransactions,
  kReplayForQuiet,  // The reasons for which a deferred transaction takes a backend.
  kReplayForHistory,
  kReplayForRetry,
  kReplayForWrite,
  kReplayForStatement,
  kReplayForClock,
  kReplayForSession,
  kLocalParses,
  kBackendMoves,
  kCatalogScans,
  kNotifications,
  kReplicaReads,
  kReplicaRetries,
  kFailoverLosses,
  kFailoverLostBytes,
  kServerConnects,
  kServerConnectFailures,
  kAssertionFailures,
  kEnd,
};

// What one worker has done for one database: about a kilobyte.
//
// Invariant: only that worker touches it, so nothing is atomic. Readers ask the worker for a copy.
struct Counters {
  std::array<std::uint64_t, static_cast<std::size_t>(Count::kEnd)> counts = {};
  TimeHistogram wait;         // One entry for each server assignment, even if it took no time.
  TimeHistogram query;        // Includes time in the queue; a pipeline is one query.
  TimeHistogram transaction;  // Includes time in the queue.
  SizeHistogram batch;        // One entry for each batch: the reads in it.

  void add(Count what, std::uint64_t amount = 1) {
    counts[static_cast<std::size_t>(what)] += amount;
  }
  [[nodiscard]] std::uint64_t operator[](Count what) const {
    return counts[static_cast<std::size_t>(what)];
  }

  void record_assignment(Duration waited) { wait.record(micros(waited)); }
  void record_query(Duration took) { query.record(micros(took)); }
  void record_transaction(Duration took) { transaction.record(micros(took)); }
  // Counts the batch and its reads as kBatchedReads.
  void record_batch(std::size_t reads) {
    batch.record(reads);
    add(Count::kBatchedReads, reads);
  }

  Counters& operator+=(const Counters& other) {
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
    wait += other.wait;
    query += other.query;
    transaction += other.transaction;
    batch += other.batch;
    return *this;
  }
};

// The figures of SHOW STATS, as totals or as averages. Times are in microseconds.
struct Figures {
  std::uint64_t assignments = 0;
  std::uint64_t transactions = 0;
  std::uint64_t queries = 0;
  std::uint64_t received = 0;
  std::uint64_t sent = 0;
  std::uint64_t transaction_time = 0;
  std::uint64_t query_time = 0;
  std::uint64_t wait_time = 0;
  std::uint64_t client_parses = 0;
  std::uint64_t server_parses = 0;
  std::uint64_t binds = 0;
  std::uint64_t logins = 0;

  bool operator==(const Figures&) const = default;
};

// In the order of SHOW STATS.
inline constexpr std::array kFigures = {
    &Figures::assignments,   &Figures::transactions,     &Figures::queries,    &Figures::received,
    &Figures::sent,          &Figures::transaction_time, &Figures::query_time, &Figures::wait_time,
    &Figures::client_parses, &Figures::server_parses,    &Figures::binds,      &Figures::logins};

[[nodiscard]] inline Figures totals(const Counters& counters) {
  return {.assignments = counters.wait.count(),
          .transactions = counters.transaction.count(),
          .queries = counters.query.count(),
          .received = counters[Count::kBytesReceived],
          .sent = counters[Count::kBytesSent],
          .transaction_time = counters.transaction.sum,
          .query_time = counters.query.sum,
          .wait_time = counters.wait.sum,
          .client_parses = counters[Count::kClientParses],
          .server_parses = counters[Count::kServerParses],
          .binds = counters[Count::kBinds],
          .logins = counters[Count::kClientLogins]};
}

}  // namespace pgbraid::stats
