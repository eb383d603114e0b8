#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "pgbraid/base/clock.h"
#include "pgbraid/routing/wal_marker.h"

namespace pgbraid::routing {

using MarkerRef = std::shared_ptr<const WalMarker>;

// Tracks the proof that one standby replays the current primary's WAL. A new check replaces it
// whenever that is in doubt again.
class StandbyCheck {
 public:
  enum class State : std::uint8_t {
    kNeedsMarker,
    kAwaitsReplay,  // A marker has been written, and the standby has yet to get that far.
    kAsking,
    kFollows,
    kDiverged,
  };

  // The doubt arose at `since`, so a marker from before then proves nothing.
  explicit StandbyCheck(Time since = {}) : since_(since) {}

  [[nodiscard]] State state() const { return state_; }

  // The primary was asked to write this marker at `requested`, and had done so at `written`.
  void offer(const MarkerRef& marker, Time requested, Time written) {
    if (state_ != State::kNeedsMarker || requested < since_) return;
    state_ = State::kAwaitsReplay;
    marker_ = marker;
    written_ = written;
  }

  // The marker to look for now, once the standby's position says that it has it; else null.
  [[nodiscard]] MarkerRef take_due_marker(std::optional<Time> replayed_until) {
    if (state_ != State::kAwaitsReplay || replayed_until <= written_) return nullptr;
    state_ = State::kAsking;
    return marker_;
  }

  void conclude(const MarkerRef& marker, bool found) {
    if (state_ == State::kAsking && marker == marker_)
      state_ = found ? State::kFollows : State::kDiverged;
  }

 private:
  State state_ = State::kNeedsMarker;
  Time since_;
  MarkerRef marker_;
  Time written_;
};

}  // namespace pgbraid::routing
