#pragma once

#include "connection.h"
#include "journal.h"
#include "pgbraid/base/clock.h"

namespace pgbraid::move {

// The poolers that follow the home shard, as their advisory locks there show them. Waiting for them
// spares their clients an error. No row depends on it: the fence stops those that are late.
class Poolers {
 public:
  Poolers(Connection& home, const Journal& journal) : home_(home), journal_(journal) {}

  // Whether all, but those given up on, have put the latest revision into effect by the deadline.
  // Throws if one does not know the target of `move`.
  [[nodiscard]] bool applied_by(Time deadline, const Move& move);
  // Waits a while for that, and gives up on those who are silent. Returns how many they are.
  std::size_t roll_call(const Move& move);

 private:
  Connection& home_;
  const Journal& journal_;
  Strings behind_;  // The server pids of those who lacked the revision at the last look.
  Strings silent_;
};

}  // namespace pgbraid::move
