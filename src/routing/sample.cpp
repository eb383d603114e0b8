#include "pgbraid/routing/sample.h"

#include "pgbraid/base/text.h"

namespace pgbraid::routing {
namespace {

// Each refusal leaves an error in the server's log, and a GRANT should still take effect.
constexpr Duration kRefusedFactRetry = std::chrono::minutes(1);
// A WAL file's name begins with its timeline.
constexpr std::size_t kTimelineDigits = 8;

std::optional<std::uint32_t> read_hex(std::string_view text) {
  return parse_integer<std::uint32_t>(text, 16);
}

std::optional<Lsn> read_lsn(std::string_view text) {
  const std::size_t slash = text.find('/');
  if (slash == std::string_view::npos) return std::nullopt;
  const auto high = read_hex(text.substr(0, slash));
  const auto low = read_hex(text.substr(slash + 1));
  return high && low ? std::optional(Lsn{*high} << 32 | *low) : std::nullopt;
}

// A cancel, a conflict with recovery or a shortage says nothing about the next attempt.
bool is_transient(std::string_view sqlstate) {
  return sqlstate.starts_with("57") || sqlstate.starts_with("40") || sqlstate.starts_with("53");
}

}  // namespace

std::string_view Sampler::query_for(Fact fact) {
  switch (fact) {
    case Fact::kSystemId:
      return "SELECT system_identifier FROM pg_catalog.pg_control_system()";
    case Fact::kTimeline:
      return "SELECT pg_catalog.pg_walfile_name('0/1')";
    case Fact::kRecoveryEnd:
    case Fact::kReplayed:
      return "SELECT pg_catalog.pg_last_wal_replay_lsn()";
    case Fact::kSnapshot:
      return "SELECT pg_catalog.txid_current_snapshot()";
    case Fact::kInserted:
      return "SELECT pg_catalog.pg_current_wal_insert_lsn()";
    case Fact::kFlushed:
      return "SELECT pg_catalog.pg_current_wal_flush_lsn()";
    case Fact::kRole:
      break;
  }
  return "SELECT pg_catalog.pg_is_in_recovery()";
}

// The role comes last, so a host that reports being a standby was one for all the other answers.
std::vector<Sampler::Fact> Sampler::wanted() const {
  using enum Fact;
  if (detail_ == Detail::kRole || (in_recovery_ && detail_ == Detail::kFailover)) return {kRole};
  if (in_recovery_) return {kSystemId, kReplayed, kRole};
  if (detail_ == Detail::kFailover) return {kSystemId, kTimeline, kRecoveryEnd, kFlushed, kRole};
  return {kSystemId, kTimeline, kRecoveryEnd, kSnapshot, kInserted, kFlushed, kRole};
}

std::vector<std::string_view> Sampler::begin(Time now) {
  requested_ = now;
  asked_ = wanted();
  std::erase_if(asked_, [&](Fact fact) { return due_.contains(fact) && now < due_.at(fact); });
  std::vector<std::string_view> queries;
  queries.reserve(asked_.size());
  for (const Fact fact : asked_) queries.push_back(query_for(fact));
  return queries;
}

Result<std::optional<Sample>, Sampler::QueryError> Sampler::finish(std::span<const Answer> answers,
                                                                   Time now) {
  const Answer& role = answers.back();
  if (!role) return tl::unexpected(role.error());
  if (*role != "t" && *role != "f")
    return tl::unexpected(QueryError{"XX000", "pg_is_in_recovery() gave no boolean"});
  if ((*role == "t") != in_recovery_) {
    *this = Sampler(detail_, !in_recovery_);
    return std::nullopt;
  }

  Sample sample = constants_;
  sample.requested = requested_;
  sample.answered = now;
  sample.in_recovery = in_recovery_;
  for (std::size_t i = 0; i + 1 < answers.size(); ++i) {
    if (answers[i]) {
      record(asked_[i], *answers[i], sample);
    } else {
      note_failure(asked_[i], answers[i].error(), now);
    }
  }
  return sample;
}

void Sampler::record(Fact fact, const std::string& value, Sample& sample) {
  switch (fact) {
    case Fact::kSystemId:
      constants_.system_id = sample.system_id = value;
      due_[fact] = Time::max();
      break;
    case Fact::kTimeline:
      constants_.timeline = sample.timeline = read_hex(value.substr(0, kTimelineDigits));
      due_[fact] = Time::max();
      break;
    case Fact::kRecoveryEnd:
      constants_.recovery_end = sample.recovery_end = read_lsn(value);
      due_[fact] = Time::max();
      break;
    case Fact::kSnapshot:
      sample.snapshot = value;
      break;
    case Fact::kInserted:
    case Fact::kReplayed:
      sample.position = read_lsn(value);
      position_error_ = sample.position ? "" : "it reports no WAL position";
      break;
    case Fact::kFlushed:
      sample.flushed = read_lsn(value);
      break;
    case Fact::kRole:
      break;
  }
}

void Sampler::note_failure(Fact fact, const QueryError& error, Time now) {
  if (is_transient(error.code)) return;
  due_[fact] = now + kRefusedFactRetry;
  if (fact == Fact::kInserted || fact == Fact::kReplayed) position_error_ = error.message;
}

}  // namespace pgbraid::routing
