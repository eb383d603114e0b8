#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/clock.h"
#include "pgbraid/base/result.h"

namespace pgbraid::routing {

// A position in the write-ahead log.
using Lsn = std::uint64_t;

// What a host has said about itself. Only its role is certain to be there: the rest comes from
// functions that an administrator may have revoked, and that services such as Aurora lack.
struct Sample {
  Time requested;  // Read before the first query was sent.
  bool in_recovery = false;
  // On a standby, the end of the last record replayed. On a primary, the end of the last record
  // inserted, which covers asynchronous commits too.
  std::optional<Lsn> position = {};
  Time answered = Time::max();
  std::string system_id = {};  // Shared by a primary and all its physical copies.

  // The rest is known only of a primary.
  std::optional<std::uint32_t> timeline = {};
  std::optional<Lsn> flushed = {};
  std::optional<Lsn> recovery_end = {};  // How far it had replayed when it left recovery.
  // Taken before `position` was read. Its text changes whenever a transaction with an id ends.
  std::string snapshot = {};
};

// Chooses the queries that make up a sample, and reads their answers. Each server session needs a
// sampler of its own.
//
// Each fact has a query of its own, because a function that may not be called fails the whole of
// any query that names it. A fact that the server refuses is left out for a minute.
class Sampler {
 public:
  enum class Detail : std::uint8_t {
    kRole,      // Nothing but pg_is_in_recovery().
    kFailover,  // What tells one primary's history from another's.
    kReplicas,  // Also what proves how far a standby has got.
  };
  struct QueryError {
    std::string code;  // SQLSTATE.
    std::string message;
  };
  // The only value of a query's only row; empty for NULL.
  using Answer = Result<std::string, QueryError>;

  // The first sample takes two rounds of queries unless the guess at the host's role is right.
  explicit Sampler(Detail detail, bool in_recovery = true)
      : detail_(detail), in_recovery_(in_recovery) {}

  // Starts a sample. The queries must run in this order.
  [[nodiscard]] std::vector<std::string_view> begin(Time now);
  // Takes one answer for each of those queries. Gives nothing if they were the queries for the
  // other role, so that the caller must begin again. Fails if the role could not be read.
  [[nodiscard]] Result<std::optional<Sample>, QueryError> finish(std::span<const Answer> answers,
                                                                 Time now);

  // The server's reason for withholding the WAL position; empty if it has given none.
  [[nodiscard]] const std::string& position_error() const { return position_error_; }

 private:
  enum class Fact : std::uint8_t {
    kSystemId,
    kTimeline,
    kRecoveryEnd,
    kSnapshot,
    kInserted,
    kFlushed,
    kReplayed,
    kRole,
  };

  [[nodiscard]] static std::string_view query_for(Fact fact);
  [[nodiscard]] std::vector<Fact> wanted() const;
  void record(Fact fact, const std::string& value, Sample& sample);
  void note_failure(Fact fact, const QueryError& error, Time now);

  Detail detail_;
  bool in_recovery_;
  Time requested_;
  std::vector<Fact> asked_;
  // When each fact is next asked for. One that cannot change while the role lasts is asked once.
  std::map<Fact, Time> due_;
  Sample constants_;  // Holds those facts.
  std::string position_error_;
};

}  // namespace pgbraid::routing
