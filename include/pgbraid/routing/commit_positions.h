#pragma once

#include <deque>
#include <optional>
#include <string>

#include "pgbraid/routing/sample.h"

namespace pgbraid::routing {

// Records a primary's WAL position over time, to tell which commits a standby has.
//
// A primary sampled at time T at position L had acknowledged nothing beyond L before T, so a
// standby that has replayed its WAL up to L has everything acknowledged before T.
class CommitPositions {
 public:
  // The sample must have a position, no lower than the last one's.
  void add(const Sample& sample);

  // A standby at `position` has every write that was acknowledged before this time. Nothing if it
  // is further back than the oldest position that is remembered.
  [[nodiscard]] std::optional<Time> replayed_until(Lsn position) const;

  // Whether the newest position has lain in unflushed WAL for a while, where no standby can reach
  // it. A commit that is followed at once by an open transaction's write leaves it so, and the
  // server may not flush that for 15 s. True at most once for each position.
  [[nodiscard]] bool take_flush_request();

 private:
  struct Entry {
    Lsn position;
    Time first_seen;
    Time last_seen;
    bool flush_requested = false;
  };

  std::deque<Entry> entries_;  // Ascending in time and position.
  std::string snapshot_;       // Of the last sample, as is the next.
  std::optional<Lsn> flushed_;
};

}  // namespace pgbraid::routing
