#pragma once

#include <cstddef>
#include <vector>

#include "pgbraid/pool/post.h"

namespace pgbraid::pool {

// The waiters of one tenant and kind on one lane, oldest first.
struct Flow {
  enum class State : std::uint8_t {
    kPlain,    // Has no tenant, and is in no heap.
    kUnused,   // On the free list.
    kReady,    // In its kind's heap, by rank.
    kDelayed,  // In the heap of those over max_rate; `rank` is when it is looked at again.
    kParked,   // Until an Admission.
  };

  List<Waiter> waiters;
  TenantRef tenant;
  Time rank{};
  std::size_t heap_index = 0;
  Kind kind = Kind::kOrdinary;
  State state = State::kPlain;
  // The first waiter's turn under max_rate, and the rate that it was booked at; zero if it has
  // none.
  Time turn{};
  Duration booked_spacing{};
  bool permit = false;  // The first waiter has one of max_connections.

  [[nodiscard]] bool held_back() const {
    return state == State::kDelayed || state == State::kParked;
  }
};

// A binary heap of flows, lowest rank first, from which any can be taken.
class FlowHeap {
 public:
  [[nodiscard]] Flow* top() const { return entries_.empty() ? nullptr : entries_.front().flow; }
  void push(Flow& flow);
  void erase(Flow& flow);
  // Call after changing the flow's rank.
  void update(Flow& flow) { settle(flow.heap_index, {flow.rank, &flow}); }

 private:
  struct Entry {
    Time rank;
    Flow* flow;
  };
  void settle(std::size_t hole, Entry entry);

  std::vector<Entry> entries_;
};

}  // namespace pgbraid::pool
