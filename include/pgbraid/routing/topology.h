#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <vector>

#include "pgbraid/base/clock.h"

namespace pgbraid::routing {

// Returns one row: in recovery (t or f), a WAL position as a decimal number, and on a primary its
// timeline in hex. There the position is the end of the last record inserted, which covers
// asynchronous commits too.
extern const std::string_view kSampleQuery;

struct Sample {
  Time requested;          // Read before the query was sent.
  bool reachable = false;  // False for an error or a timeout too.
  bool in_recovery = false;
  std::uint64_t lsn = 0;
  std::uint32_t timeline = 0;
};
// From the columns of kSampleQuery. Unreachable if they make no sense.
[[nodiscard]] Sample read_sample(Time requested, std::string_view in_recovery, std::string_view lsn,
                                 std::string_view timeline = {});

enum class Role : std::uint8_t { kUnknown, kDown, kPrimary, kReplica };

// What is known of a database's hosts. A plain value: give each worker a copy.
struct TopologyView {
  struct Host {
    Role role = Role::kUnknown;
    // A replica has replayed every write that was acknowledged before this time.
    std::optional<Time> replayed_until;
  };
  std::vector<Host> hosts;  // In the order of Database::endpoints.
  // Nothing until every host has answered or failed once, and while none or several claim it.
  std::optional<std::size_t> primary;
  Duration max_lag{};

  // A replica that is up and at most max_lag behind.
  [[nodiscard]] bool healthy(std::size_t host, Time now) const;
  // Whether a read that must see the writes acknowledged up to `last_write` may go there.
  [[nodiscard]] bool can_read(std::size_t host, Time last_write, Time now) const;
};

// Turns periodic samples of each host into a view. Not thread-safe.
//
// A primary sampled at time T at position L had acknowledged nothing beyond L before T, so a
// replica that has reached L has everything acknowledged before T.
class Topology {
 public:
  Topology(std::size_t hosts, Duration max_lag);

  // A sample older than the host's latest is ignored. When a connection to a replica breaks,
  // report it as unreachable at once: after a restart it may be further back than it was.
  void observe(std::size_t host, const Sample& sample);
  [[nodiscard]] const TopologyView& view() const { return view_; }

 private:
  struct Mark {
    Time requested;
    std::uint64_t lsn;
  };
  struct Progress {
    std::optional<Sample> latest;
    // Seen to replay the current primary's WAL. A standby stranded on an older timeline has
    // positions that look comparable and are not.
    bool following = false;
  };

  void elect();
  void add_mark(std::size_t primary);
  void prove(std::size_t host);

  TopologyView view_;
  std::vector<Progress> progress_;
  std::optional<std::size_t> marked_;  // The host whose WAL marks_ describes.
  // The latest that a primary was elected on. One that is still on an earlier timeline lacks
  // writes that have been acknowledged since, even if no other host answers.
  std::uint32_t timeline_ = 0;
  Time marked_since_;
  std::deque<Mark> marks_;  // Ascending in time and position; not empty once marked_ is set.
};

}  // namespace pgbraid::routing
