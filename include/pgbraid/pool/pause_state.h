#pragma once

#include <atomic>

#include "pgbraid/pool/limits.h"

namespace pgbraid::pool {

// Whether a pool or a tenant is paused, and when it last was. Safe on any thread.
class PauseState {
 public:
  // Returns whether that changed anything.
  bool set(bool paused, Time now) {
    if (paused == this->paused()) return false;
    holds_pinned_ = false;
    resumed_at_ = paused ? kNever : now;
    return true;
  }
  [[nodiscard]] bool paused() const { return resumed_at_.load() == kNever; }
  // kNever during a pause, and kLongAgo if there has been none.
  [[nodiscard]] Time resumed_at() const { return resumed_at_; }

  // A pause holds back pinned clients too, but only once the other transactions have ended, as
  // those may be waiting for a lock that a pinned client is about to release.
  void hold_pinned(bool hold) { holds_pinned_ = hold; }
  [[nodiscard]] bool holds_pinned() const { return holds_pinned_ && paused(); }

 private:
  std::atomic<Time> resumed_at_{kLongAgo};
  std::atomic<bool> holds_pinned_ = false;
};

}  // namespace pgbraid::pool
