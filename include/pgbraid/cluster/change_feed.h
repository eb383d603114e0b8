#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "pgbraid/cluster/catalog_guard.h"
#include "pgbraid/cluster/replication_stream.h"
#include "pgbraid/engine/database_services.h"

namespace pgbraid::cluster {

// One attempt to follow a database's changes, from its two logins until anything goes wrong.
//
// It proves to the workers that the cache's ChangeLog is up to date. After a request for that has
// arrived it takes a sample, and answers once the stream has passed the sample's position in the
// WAL, or at once if no transaction has ended since a sample that it has passed.
class ChangeFeed {
 public:
  // `on_failure` is the last call, and may not destroy the feed before the end of the turn.
  ChangeFeed(std::shared_ptr<engine::LocalPool> pool, std::shared_ptr<cache::DatabaseCache> cache,
             const CatalogGuard::Source& source,
             std::function<void(const std::string&)> on_failure);

  [[nodiscard]] const engine::SharedPool& pool() const { return *pool_->shared; }
  void prove(engine::ProofRequest request);
  // Call it every few dozen milliseconds.
  void tick();
  // Empties the cache, closes the connections, and calls `on_failure`.
  void end(const std::string& why);

 private:
  enum class Phase : std::uint8_t {
    kConnecting,
    // A transaction that committed before the stream began may not be visible yet, and will never
    // be delivered. All that had begun by then must end first.
    kAwaitingOlderTransactions,
    kFollowing,
    kEnded,
  };

  // Requests whose sample the stream has yet to pass.
  struct Unproven {
    cache::Lsn position = 0;
    bool flushed = false;  // The server has been seen, or told, to flush the WAL that far.
    std::string snapshot;
    std::vector<engine::ProofRequest> requests;
  };

  void query(std::string text, io::Callback<const std::string&> done);
  void on_stream_started();
  void take_sample();
  void on_sample(const SideConnection::Answer& answer);
  void take_snapshot();
  void settle();
  void flush_wal();
  void check_slot();
  void on_slot_state(const cache::SlotState& slot, cache::Lsn confirmable);
  void answer(std::vector<engine::ProofRequest> requests, bool proven);
  void refuse_all();

  engine::Worker& worker_;
  const std::shared_ptr<engine::LocalPool> pool_;
  const std::shared_ptr<cache::DatabaseCache> cache_;
  std::function<void(const std::string&)> on_failure_;
  Phase phase_ = Phase::kConnecting;
  cache::ChangeTracker tracker_;
  std::unique_ptr<SideConnection> connection_;
  std::unique_ptr<ReplicationStream> stream_;
  CatalogGuard guard_;
  std::uint64_t first_followed_xid_ = UINT64_MAX;  // Every later transaction is delivered.

  std::vector<engine::ProofRequest> unsampled_;  // They need the next sample.
  std::vector<engine::ProofRequest> sampled_;    // Theirs is under way.
  std::deque<Unproven> unproven_;
  bool sampling_ = false;
  Time sampled_at_;
  std::string last_snapshot_;
  std::string passed_snapshot_;  // Of the last sample that the stream has passed.
  io::Timer flush_timer_;
  bool flushing_ = false;

  Time next_slot_check_ = Time::max();
  cache::Lsn lag_mark_ = 0;  // A position that the server had flushed at `lag_marked_at_`.
  Time lag_marked_at_;
};

// Tells a worker's gate.
void answer_proof_request(engine::Worker& from, engine::ProofRequest request, bool proven);

}  // namespace pgbraid::cluster
