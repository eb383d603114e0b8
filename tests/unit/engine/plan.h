#pragma once

#include <string>
#include <vector>

#include "unit/exec/model.h"
#include "unit/exec/notation.h"

namespace pgbraid::engine::test {

using namespace exec::test;

// One client's life. The nth part's statements and values carry the digit n, from 1.
struct Part {
  // As in notation.h, and "wait" for all that a direct connection would have sent by then.
  // Sync and Terminate follow.
  std::string script;
  std::vector<Setting> startup = {};
  Mode mode = Mode::kTransaction;
  bool may_fail = false;  // Its replies are not compared, and it may be disconnected.
  std::string raw = {};   // Bytes that are sent ahead of the script.
};

// All that decides a run of the simulation.
struct Plan {
  std::vector<Part> parts;
  std::uint64_t seed = 1;
  std::size_t backends = 2;          // In each pool.
  std::size_t largest_piece = 4096;  // Of the bytes that move at one time.
  std::size_t max_copies = 200;
  bool snapshot_at_once = true;  // Otherwise the catalog is read only once there is traffic.
  bool mishaps = false;          // Cancels, lost backends and vanishing clients.
  bool always_batch = false;
  bool stalls = true;  // Now and then, time jumps ahead.
  // At this step, if there is one, the migration is run by someone who does not use the pooler.
  std::optional<std::size_t> migration_step = {};
  unsigned workers = 1;
  // Two shards, for the tenants whose app.tenant is "c", the client's digit, and then "x" or "y".
  bool sharded = false;
  bool replica = false;  // Each primary has a standby that lags, and serves reads.
};

}  // namespace pgbraid::engine::test
