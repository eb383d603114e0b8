#pragma once

#include <boost/intrusive/set.hpp>

#include "pgbraid/pool/worker_status.h"

namespace pgbraid::pool {

// A flow, as in fair queueing, is the waiters of one tenant and kind on one worker, oldest first.
// The flow with the lowest rank is served next.
struct Flow
    : boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
  enum class State : std::uint8_t {
    kPlain,    // It has no tenant, and is in no ordered set.
    kUnused,   // It is on the free list.
    kReady,    // It is ordered by rank among those of its kind.
    kDelayed,  // It is over max_rate, and `rank` is when it is looked at again.
    kParked,   // Its tenant is paused or at max_connections, until a TenantWakeup.
  };

  List<Waiter> waiters;
  TenantRef tenant;
  Time rank{};
  Kind kind = Kind::kOrdinary;
  State state = State::kPlain;
  // The first waiter's turn under max_rate, and the rate that it was reserved at; zero if it has
  // none.
  Time turn{};
  Duration reserved_spacing{};
  bool permit = false;  // The first waiter has one of max_connections.

  friend bool operator<(const Flow& one, const Flow& other) { return one.rank < other.rank; }
  [[nodiscard]] int size() const { return static_cast<int>(waiters.size()); }
  [[nodiscard]] bool held_back() const {
    return state == State::kDelayed || state == State::kParked;
  }
};

// Flows in order of rank. Among equals, the one inserted last comes last.
using FlowsByRank = boost::intrusive::multiset<Flow, boost::intrusive::constant_time_size<false>>;

}  // namespace pgbraid::pool
