#include "pgbraid/exec/write_group.h"

#include <algorithm>

#include "pgbraid/base/assert.h"
#include "pgbraid/session/sequence_keeper.h"

namespace pgbraid::exec {
namespace {

using namespace std::chrono_literals;
using session::Own;
using session::Receiver;
using stats::Count;

// The lock timeout lets a write wait for another group's commit, and ends a deadlock with one.
constexpr BatchRequests::Opening kWriteOpening{Own::kBeginReadCommitted, "20", "50"};
constexpr Duration kLongestLockWait = 20ms;
// Each write keeps its rows locked until all are done, so a group is closed at this forecast.
constexpr Duration kMostWriteCost = 4ms;
constexpr std::size_t kMostWrites = 128;

Count count_of(catalog::MergeObstacle obstacle) {
  switch (obstacle) {
    case catalog::MergeObstacle::kClock:
      return Count::kUnmergedClock;
    case catalog::MergeObstacle::kDeferred:
      return Count::kUnmergedDeferred;
    case catalog::MergeObstacle::kNotInert:
      return Count::kUnmergedCode;
    default:
      return Count::kUnmergedStatement;
  }
}

// The group begins and commits under the pool's defaults, and has its own timeouts.
bool begins_or_commits_otherwise(const session::Settings& settings) {
  return std::ranges::any_of(settings.all(), [](const session::Setting& setting) {
    return setting.value && (setting.name == "synchronous_commit" ||
                             setting.name == "default_transaction_read_only");
  });
}

}  // namespace

bool is_autocommit_write(const request::Request& request, const session::ClientSession& client) {
  return request.runs() && client.status == wire::Status::kIdle && request.verdict() != nullptr &&
         session::sole_verb(*request.verdict()) == sql::Verb::kWrite;
}

std::optional<Count> merge_obstacle(const request::Request& request,
                                    const session::ClientSession& client,
                                    const session::Defaults& defaults,
                                    const session::Context& context) {
  const catalog::Verdict& verdict = *request.verdict();
  if (verdict.kind == catalog::Class::kUnknown) return Count::kUnmergedCatalog;
  if (!verdict.mergeable) return count_of(verdict.merge_obstacle);
  if (!verdict.watched) return Count::kUnmergedCatalog;
  if (!verdict.analysis.commands.front().assignments.empty() || verdict.reaches_hidden_setting ||
      !std::ranges::all_of(verdict.reached_settings, session::is_custom)) {
    return Count::kUnmergedStatement;
  }
  if (may_name_the_present(request)) return Count::kUnmergedClock;
  if (session::SequenceKeeper::would_read_back(verdict, client, context))
    return Count::kUnmergedSequence;
  if (!fits_in_batch(request, client, defaults) || begins_or_commits_otherwise(*client.settings))
    return Count::kUnmergedSession;
  return std::nullopt;
}

void WriteGroup::begin(session::Context& context, ShapeHistory& history) {
  // The last client's default would decide whether the transaction is READ ONLY.
  if (begins_or_commits_otherwise(*backend_.state.settings)) backend_.reuse.require_scrub();
  requests_.begin(context, history, kWriteOpening);
  PGBRAID_ASSERT(requests_.has_tripwire());
  phase_ = Phase::kWriting;
  commit_notices_.clear();
}

std::size_t WriteGroup::add(BatchMember& member, session::ClientSession& client,
                            const request::Request& request, Duration cost) {
  const catalog::Verdict& verdict = *request.verdict();
  PGBRAID_ASSERT(verdict.mergeable && verdict.watched);
  const std::size_t place = requests_.add(member, client, request, cost);
  requests_.restore(verdict.reached_settings);
  session::SequenceKeeper::note_shared_run(verdict, client, backend_);
  return place;
}

bool WriteGroup::full(bool /*spare*/) const {
  return requests_.run().forecast >= kMostWriteCost || requests_.size() >= kMostWrites;
}

Duration WriteGroup::finish_sending() {
  requests_.write_end();
  backend_.sync(Receiver::kPooler);
  return 2 * (kLongestLockWait + requests_.history().patience(requests_.run().forecast));
}

Result<void, session::BackendFailure> WriteGroup::read_replies(Buffer& in, Time now) {
  now_ = now;
  auto read = backend_.read_replies(in, *this);
  if (const auto failure = requests_.take_failure()) {
    for (const Digest shape : failure->culprits) requests_.history().note_failed_write(shape, now);
  }
  tell_members();
  return read;
}

void WriteGroup::give_up(Count cause) {
  if (phase_ == Phase::kCommitting) phase_ = Phase::kInDoubt;
  phase_ == Phase::kCommitted || phase_ == Phase::kInDoubt ? tell_members()
                                                           : requests_.send_back_all(cause);
}

void WriteGroup::tell_members() {
  if (phase_ == Phase::kCommitted) return requests_.pass_answers(commit_notices_);
  if (phase_ == Phase::kInDoubt) return requests_.report_unknown_outcome();
  if (phase_ == Phase::kCommitting || !requests_.stopped()) return;
  requests_.send_back_unanswered(Count::kFallbackOtherWrite);
  const bool fired = backend_.tripwire.answer() == session::Tripwire::Answer::kFired;
  requests_.send_back_all(fired ? Count::kFallbackCatalog : Count::kFallbackOtherWrite);
}

void WriteGroup::on_rows(const session::Entry& /*entry*/, std::string_view bytes) {
  requests_.on_rows(bytes);
}

void WriteGroup::on_reply(const session::Entry* entry, const wire::Frame& reply) {
  if (phase_ == Phase::kWriting) requests_.on_reply(entry, reply);
  if (phase_ == Phase::kCommitting && entry != nullptr) on_commit_reply(reply);
}

void WriteGroup::on_commit_reply(const wire::Frame& reply) {
  if (reply.type == wire::back::kNoticeResponse) {
    commit_notices_ += reply.bytes;
  } else if (reply.type == wire::back::kErrorResponse) {
    // Nothing is left to check at commit, so the error may be a proxy's, which has lost the answer.
    phase_ = Phase::kInDoubt;
    backend_.reuse.require_close("it could not commit a group of writes");
  } else if (reply.type == wire::back::kCommandComplete) {
    PGBRAID_ASSERT(reply.body().starts_with("COMMIT"));
    phase_ = Phase::kCommitted;
    requests_.context().counters->add(Count::kWriteGroups);
    requests_.context().counters->add(Count::kMergedWrites, requests_.size());
  }
}

void WriteGroup::on_outcome(session::Entry& entry, session::Outcome outcome) {
  if (phase_ != Phase::kWriting) return;
  requests_.on_outcome(entry, outcome);
  if (entry.kind != session::Kind::kSync) return;
  requests_.finish(now_);
  if (requests_.stopped()) {
    phase_ = Phase::kRolledBack;
    if (backend_.status != wire::Status::kIdle)
      backend_.query("ROLLBACK", {.receiver = Receiver::kDiscard});
    return;
  }
  PGBRAID_ASSERT(backend_.status == wire::Status::kInTransaction &&
                 backend_.tripwire.answer() == session::Tripwire::Answer::kQuiet);
  phase_ = Phase::kCommitting;
  backend_.query("COMMIT", {.receiver = Receiver::kPooler});
}

}  // namespace pgbraid::exec
