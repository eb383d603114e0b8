#pragma once

#include <deque>
#include <memory>

#include "pgbraid/engine/keyed_read.h"
#include "pgbraid/engine/shared_database.h"
#include "pgbraid/io/timer.h"

namespace pgbraid::engine {

class Worker;

// Holds one worker's reads of one database until its change feed has proved that it has delivered
// every commit from before they arrived. One proof serves all the reads of a turn.
//
// A slow feed has a fixed price: once a proof is overdue, no read waits until it has come.
class FreshnessGate {
 public:
  FreshnessGate(Worker& worker, std::shared_ptr<SharedDatabase> database);

  [[nodiscard]] bool open() const { return overdue_ == 0; }
  // Calls Checkout::on_proof later, unless the read is destroyed first.
  void await_proof(KeyedRead& read);
  // The feed answers each ticket, in order.
  void on_answer(std::uint64_t ticket, bool proven);

 private:
  void ask();
  void check_patience();
  void release(std::uint64_t last_ticket, bool proven);

  Worker& worker_;
  std::shared_ptr<SharedDatabase> database_;
  UnprovenReads reads_;
  std::uint64_t asked_ = 0;    // The last ticket that has gone to the feed.
  std::deque<Time> asked_at_;  // Of each that is unanswered.
  std::uint64_t overdue_ = 0;  // The ticket whose answer opens the gate again; zero if it is open.
  bool will_ask_ = false;      // At the end of this turn.
  io::Timer patience_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace pgbraid::engine
