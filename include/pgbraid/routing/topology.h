#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pgbraid/routing/commit_positions.h"
#include "pgbraid/routing/primary_history.h"
#include "pgbraid/routing/standby_check.h"

namespace pgbraid::routing {

enum class Role : std::uint8_t { kUnknown, kDown, kPrimary, kReplica };

// The error with which a running host has refused the monitor's login or query.
struct HostRefusal {
  Time attempted;
  std::string user;
  std::string code;  // SQLSTATE.
  std::string message;
};

// What is known of a database's hosts. A plain value: give each worker a copy.
struct TopologyView {
  struct Host {
    Role role = Role::kUnknown;
    // A replica has replayed every write that was acknowledged before this time.
    std::optional<Time> replayed_until;
    std::optional<HostRefusal> refusal;  // Until the host answers again, or is found to be down.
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

// Decides from periodic samples which host is the primary, and which standbys may serve reads. It
// is not thread-safe.
class Topology {
 public:
  Topology(std::size_t hosts, Duration max_lag, PrimaryHistory history = {});

  // A sample that was requested before the host's latest is ignored.
  void observe(std::size_t host, const Sample& sample);
  // Call it at once when a connection breaks, too: after a restart a standby may be further back
  // than it was, or follow another server.
  void observe_down(std::size_t host);
  // The host is running, and its role cannot be read. If it was the primary, it stays so until
  // another host can take its place.
  void observe_refusal(std::size_t host, HostRefusal refusal);

  [[nodiscard]] const TopologyView& view() const { return view_; }
  [[nodiscard]] const PrimaryHistory& history() const { return history_; }
  // Whether several hosts claim to be the primary, and nothing tells which of them is.
  [[nodiscard]] bool contested() const { return claimants().size() > 1; }
  // Why the host is not used in the role that it claims; empty if nothing speaks against it.
  [[nodiscard]] std::string_view objection(std::size_t host) const;
  // The bytes of WAL that changes of primary have lost since the last call.
  [[nodiscard]] std::uint64_t take_lost_bytes() { return std::exchange(lost_bytes_, 0); }

  // No standby serves reads until it has shown a WalMarker. See StandbyCheck for these four.
  [[nodiscard]] bool needs_marker() const;
  void on_marker_written(std::size_t host, const MarkerRef& marker, Time requested, Time written);
  [[nodiscard]] MarkerRef take_due_marker(std::size_t host);
  void on_marker_checked(std::size_t host, const MarkerRef& marker, bool found);
  // Whether the primary should run kFlushWal, for the sake of a standby.
  [[nodiscard]] bool take_flush_request();

 private:
  struct HostState {
    std::optional<Sample> latest;
    bool answering = false;  // `latest` still holds.
    StandbyCheck check;
  };

  // The hosts that claim to be the primary, but for those that the history rules out.
  [[nodiscard]] std::vector<std::size_t> claimants() const;
  // Whether the host is a standby that reports a position and may follow the primary.
  [[nodiscard]] bool is_candidate_replica(std::size_t host) const;
  [[nodiscard]] std::optional<Time> replayed_until(std::size_t host) const;
  void elect();
  void follow(std::size_t primary);
  void update_view();

  TopologyView view_;
  std::vector<HostState> hosts_;
  PrimaryHistory history_;
  std::optional<Sample> followed_;  // The last sample that follow() took.
  CommitPositions commits_;
  std::uint64_t lost_bytes_ = 0;
};

}  // namespace pgbraid::routing
