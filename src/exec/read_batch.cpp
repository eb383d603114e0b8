#include "pgbraid/exec/read_batch.h"

#include <algorithm>

#include "pgbraid/base/assert.h"

namespace pgbraid::exec {
namespace {

using namespace std::chrono_literals;
using session::Own;
using session::Receiver;
using session::Tripwire;
using stats::Count;

// A read waits 2 ms for a lock, or runs for 50 ms, before it is sent again singly.
constexpr BatchRequests::Opening kReadOpening{Own::kBeginReadOnly, "2", "50"};
// A read waits for all the others, so a batch is closed once it is forecast to take this long.
constexpr Duration kMostReadCost = 2ms;
constexpr Duration kMostSpareCost = 300us;
constexpr std::size_t kMostReads = 128;

}  // namespace

std::optional<Count> transaction_obstacle(const request::Request& request,
                                          const session::ClientSession& client,
                                          const session::Defaults& defaults) {
  if (client.status == wire::Status::kFailed || !request.batchable()) {
    const catalog::Verdict* first = request.first_verdict();
    return first != nullptr && first->changes_rows ? Count::kReplayForWrite
                                                   : Count::kReplayForStatement;
  }
  for (const request::Step& step : request.steps()) {
    if (step.row_limit != 0) return Count::kReplayForStatement;  // The portal would live on.
    if (step.verdict->uses_clock) return Count::kReplayForClock;
  }
  if (may_name_the_present(request)) return Count::kReplayForClock;
  const bool unchecked = client.deferred() != nullptr && client.deferred()->has_unchecked_setting;
  if (unchecked || !fits_in_batch(request, client, defaults)) return Count::kReplayForSession;
  return std::nullopt;
}

bool can_batch(const request::Request& request, const session::ClientSession& client,
               const session::Defaults& defaults) {
  // Without its Sync, a request is the start of an implicit transaction.
  if (client.status != wire::Status::kIdle || !request.synced())
    return !transaction_obstacle(request, client, defaults);
  return request.batchable() && fits_in_batch(request, client, defaults);
}

void note_read(session::ClientSession& client, Digest server, Time now) {
  if (client.status == wire::Status::kIdle) return;
  session::Deferred& transaction = client.ensure_extras().deferred;
  transaction.has_snapshot = true;
  if (!transaction.first_read) transaction.first_read = {{}, now};
  if (transaction.first_read->server == Digest{}) transaction.first_read->server = server;
}

void ReadBatch::begin(session::Context& context, ShapeHistory& history) {
  begin(context, history, kReadOpening);
}

void ReadBatch::begin(session::Context& context, ShapeHistory& history,
                      BatchRequests::Opening opening) {
  requests_.begin(context, history, opening);
  recovering_ = false;
}

std::size_t ReadBatch::add(BatchMember& member, session::ClientSession& client,
                           const request::Request& request, Duration cost) {
  PGBRAID_ASSERT(request.batchable());
  if (client.status != wire::Status::kIdle)
    note_read(client, backend_.server(), requests_.context().now);
  return requests_.add(member, client, request, cost);
}

bool ReadBatch::full(bool spare) const {
  return requests_.run().forecast >= (spare ? kMostSpareCost : kMostReadCost) ||
         requests_.size() >= kMostReads;
}

void ReadBatch::write_end() {
  requests_.write_end();
  backend_.run(Own::kCommit, Receiver::kPrefix);
  backend_.sync(Receiver::kPooler);
}

Duration ReadBatch::finish_sending() {
  write_end();
  requests_.context().counters->record_batch(requests_.size());
  return requests_.history().patience(requests_.run().forecast);
}

Result<void, session::BackendFailure> ReadBatch::read_replies(Buffer& in, Time now) {
  now_ = now;
  auto read = backend_.read_replies(in, *this);
  if (const auto failure = requests_.take_failure()) {
    for (const Digest shape : failure->culprits) requests_.history().bar(shape, now);
  }
  tell_members();
  return read;
}

void ReadBatch::give_up(Count cause) {
  requests_.stop(cause);
  tell_members();
  requests_.send_back_all(cause);
}

void ReadBatch::tell_members() {
  const Tripwire::Answer answer =
      requests_.has_tripwire() ? backend_.tripwire.answer() : Tripwire::Answer::kQuiet;
  if (answer == Tripwire::Answer::kFired) return requests_.send_back_all(Count::kFallbackCatalog);
  if (answer == Tripwire::Answer::kQuiet) requests_.pass_answers();
  if (requests_.stopped()) requests_.send_back_unanswered();
  if (backend_.ledger.empty()) requests_.send_back_all(Count::kFallbackError);
}

void ReadBatch::on_rows(const session::Entry& /*entry*/, std::string_view bytes) {
  requests_.on_rows(bytes);
}

void ReadBatch::on_reply(const session::Entry* entry, const wire::Frame& reply) {
  requests_.on_reply(entry, reply);
}

void ReadBatch::on_outcome(session::Entry& entry, session::Outcome outcome) {
  requests_.on_outcome(entry, outcome);
  if (entry.kind != session::Kind::kSync || recovering_) return;
  requests_.finish(now_);
  if (backend_.status != wire::Status::kIdle) recover();
}

// The error has made the server skip the tripwire, for which the reads before it are waiting.
void ReadBatch::recover() {
  recovering_ = true;
  backend_.query("ROLLBACK", {.receiver = Receiver::kDiscard});
  if (!requests_.has_tripwire() || !requests_.has_answers() || backend_.reuse.must_close() ||
      backend_.tripwire.answer() != Tripwire::Answer::kAwaited) {
    return;
  }
  backend_.run(Own::kProbe, Receiver::kPrefix);
  backend_.tripwire.check(Tripwire::Reaction::kNone, *backend_.state.settings, requests_.context());
  backend_.sync(Receiver::kPooler);
}

}  // namespace pgbraid::exec
