#include "pgbraid/cluster/change_feed.h"

#include "pgbraid/base/text.h"
#include "pgbraid/engine/local_cache.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/routing/wal_marker.h"

namespace pgbraid::cluster {
namespace {

// With no requests, samples still confirm new entries, and the slot's position is still confirmed.
constexpr Duration kIdleSamplePeriod = std::chrono::seconds(1);
constexpr Duration kSlotCheckPeriod = std::chrono::seconds(1);
// The stream shows only WAL that has been flushed. If no commit does that so soon, the feed does.
constexpr Duration kFlushPatience = std::chrono::milliseconds(1);
// Beyond these limits it is quicker to start again from the present, with an empty cache.
constexpr Duration kStreamSilenceLimit = std::chrono::seconds(20);
constexpr Duration kLongestFeedLag = std::chrono::seconds(30);
// For a slot whose position cannot be confirmed, and so never moves.
constexpr std::uint64_t kMostUnconfirmedWal = std::uint64_t{64} << 20U;
constexpr std::uint64_t kSmallestWalPage = 1024;

}  // namespace

void answer_proof_request(engine::Worker& from, engine::ProofRequest request, bool proven) {
  engine::Worker& to = *from.shared().workers[request.worker];
  auto tell = [&to, request = std::move(request), proven] {
    engine::LocalDatabase* database = to.find(request.database.get());
    if (database != nullptr && database->local_cache() != nullptr)
      database->local_cache()->gate.on_answer(request.ticket, proven);
  };
  &to == &from ? to.loop().defer(std::move(tell)) : to.post(std::move(tell));
}

ChangeFeed::ChangeFeed(std::shared_ptr<engine::LocalPool> pool,
                       std::shared_ptr<cache::DatabaseCache> cache,
                       const CatalogGuard::Source& source,
                       std::function<void(const std::string&)> on_failure)
    : worker_(pool->worker),
      pool_(std::move(pool)),
      cache_(std::move(cache)),
      on_failure_(std::move(on_failure)),
      tracker_(cache_->log, source.tenant_column),
      connection_(std::make_unique<SideConnection>(
          pool_,
          SideConnection::Handlers{[this](const auto& failure) { end(failure.error.message); }})),
      guard_(*connection_, *cache_, pool_->shared->database->catalog, source,
             [this](const std::string& why) { end(why); }),
      flush_timer_(worker_.loop(), [this] { flush_wal(); }) {
  cache_->on_wrong_server = false;
  query(cache::server_facts_query(source.publication),
        [this, publication = source.publication](const std::string& row) {
          auto facts = cache::read_server_facts(row);
          if (!facts) return end(facts.error());
          guard_.start(std::move(*facts));
          stream_ = std::make_unique<ReplicationStream>(
              pool_, publication, tracker_,
              ReplicationStream::Handlers{[this] { on_stream_started(); }, [this] { settle(); },
                                          [this](const std::string& why) { end(why); }});
        });
}

void ChangeFeed::end(const std::string& why) {
  if (std::exchange(phase_, Phase::kEnded) == Phase::kEnded) return;
  cache_->suspend(why);
  refuse_all();
  flush_timer_.stop();
  ReplicationStream::discard(std::move(stream_));
  SideConnection::discard(std::move(connection_));
  on_failure_(why);
}

// `done` gets the first row, which is empty if there is none. An error ends the feed.
void ChangeFeed::query(std::string text, io::Callback<const std::string&> done) {
  connection_->query(std::move(text),
                     [this, done = std::move(done)](const SideConnection::Answer& answer) mutable {
                       if (!answer) return end(answer.error().message);
                       done(answer->empty() ? "" : answer->front());
                     });
}

// The slot is checked first, which shows that both connections have reached one server.
void ChangeFeed::on_stream_started() {
  phase_ = Phase::kAwaitingOlderTransactions;
  cache_->suspend("the transactions that began before the change feed have yet to end");
  check_slot();
  query("SELECT txid_current()", [this](const std::string& row) {
    first_followed_xid_ = parse_integer<std::uint64_t>(row).value_or(UINT64_MAX);
    take_snapshot();
  });
}

void ChangeFeed::tick() {
  const Time now = worker_.now();
  if (cache_->on_wrong_server) return end("the pools have reached another server");
  if (stream_ && now - stream_->last_heard() > kStreamSilenceLimit)
    return end("the replication connection has fallen silent");
  if (now >= next_slot_check_) check_slot();
  if (phase_ == Phase::kConnecting || sampling_) return;

  if (phase_ == Phase::kFollowing) guard_.tend(now);
  if (!guard_.armed()) refuse_all();
  if (phase_ == Phase::kFollowing && tracker_.unconfirmed() == 0 &&
      now - sampled_at_ < kIdleSamplePeriod) {
    return;
  }
  guard_.armed() ? take_sample() : take_snapshot();
}

void ChangeFeed::prove(engine::ProofRequest request) {
  unsampled_.push_back(std::move(request));
  if (!guard_.armed()) return refuse_all();
  if (!sampling_) take_sample();
}

void ChangeFeed::take_sample() {
  sampling_ = true;
  sampled_at_ = worker_.now();
  sampled_.swap(unsampled_);
  connection_->query(cache::sample_query(last_snapshot_),
                     [this](const SideConnection::Answer& answer) { on_sample(answer); });
}

void ChangeFeed::on_sample(const SideConnection::Answer& answer) {
  sampling_ = false;
  std::optional<cache::Sample> sample = guard_.check(answer);
  if (!sample) {
    last_snapshot_.clear();
    refuse_all();
    return guard_.tend(worker_.now());
  }
  tracker_.note_sample(std::move(sample->snapshot));
  last_snapshot_ = sample->snapshot_text;
  if (!unproven_.empty() && unproven_.back().requests.empty()) unproven_.pop_back();
  unproven_.push_back({sample->inserted, sample->flushed >= sample->inserted,
                       std::move(sample->snapshot_text), std::exchange(sampled_, {})});
  settle();
  if (!unsampled_.empty()) take_sample();
}

// Stands in for a sample while the guard is not armed, so that the tracker can still forget the
// transactions that have ended.
void ChangeFeed::take_snapshot() {
  if (std::exchange(sampling_, true)) return;
  sampled_at_ = worker_.now();
  query("SELECT txid_current_snapshot()", [this](const std::string& row) {
    sampling_ = false;
    auto snapshot = cache::TransactionSnapshot::read(row);
    if (!snapshot) return end("the server's snapshot cannot be read");
    if (snapshot->oldest_running() > first_followed_xid_) phase_ = Phase::kFollowing;
    tracker_.note_sample(std::move(*snapshot));
    if (phase_ == Phase::kFollowing) guard_.tend(worker_.now());
    if (guard_.armed() && !unsampled_.empty()) take_sample();
  });
}

void ChangeFeed::settle() {
  while (!unproven_.empty() && (unproven_.front().position <= tracker_.position() ||
                                unproven_.front().snapshot == passed_snapshot_)) {
    passed_snapshot_ = std::move(unproven_.front().snapshot);
    answer(std::move(unproven_.front().requests), true);
    unproven_.pop_front();
    flush_timer_.stop();
  }
  const auto needs_flush = [](const Unproven& each) {
    return !each.flushed && !each.requests.empty();
  };
  if (!flushing_ && !flush_timer_.active() && std::ranges::any_of(unproven_, needs_flush))
    flush_timer_.start(kFlushPatience);
}

// An asynchronous commit, or a transaction that has written and is idle, may otherwise leave the
// WAL unflushed for seconds. A failure only makes the requests wait.
void ChangeFeed::flush_wal() {
  flushing_ = true;
  for (Unproven& each : unproven_) each.flushed = true;
  connection_->query(std::string(routing::kFlushWal[0]));
  connection_->query(std::string(routing::kFlushWal[1]),
                     [this](const SideConnection::Answer& /*answer*/) {
                       flushing_ = false;
                       settle();
                     });
}

void ChangeFeed::answer(std::vector<engine::ProofRequest> requests, bool proven) {
  for (engine::ProofRequest& request : requests)
    answer_proof_request(worker_, std::move(request), proven);
}

void ChangeFeed::refuse_all() {
  for (Unproven& each : std::exchange(unproven_, {})) answer(std::move(each.requests), false);
  answer(std::exchange(sampled_, {}), false);
  answer(std::exchange(unsampled_, {}), false);
}

// Only a position from before the server was seen to want no such standby is confirmed, so that no
// commit is ever taken to be safe on the pooler's word.
void ChangeFeed::check_slot() {
  next_slot_check_ = Time::max();
  query(cache::slot_query(stream_->slot()),
        [this, position = tracker_.position()](const std::string& row) {
          const auto slot = cache::read_slot_state(row);
          slot ? on_slot_state(*slot, position) : end("the server lacks the feed's slot");
        });
}

void ChangeFeed::on_slot_state(const cache::SlotState& slot, cache::Lsn confirmable) {
  const Time now = worker_.now();
  next_slot_check_ = now + kSlotCheckPeriod;
  stream_->confirm(slot.counts_as_standby ? 0 : confirmable);
  if (slot.held_bytes > (slot.counts_as_standby ? kMostUnconfirmedWal : slot.max_wal_size))
    return end("its slot was holding back WAL, and is made anew");

  const cache::Lsn position = tracker_.position();
  if (position >= lag_mark_) {
    // A flush that ends with a page may end inside a record, which the stream cannot pass.
    lag_mark_ = slot.flushed % kSmallestWalPage == 0 ? 0 : slot.flushed;
    lag_marked_at_ = now;
  }
  if (now - lag_marked_at_ > kLongestFeedLag) return end("the change feed has fallen far behind");
  cache_->set_lag(position == 0 ? 0 : slot.flushed - std::min(position, slot.flushed),
                  now - lag_marked_at_);
}

}  // namespace pgbraid::cluster
