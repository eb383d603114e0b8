#pragma once

#include <algorithm>
#include <thread>

#include "pgbraid/base/clock.h"

namespace pgbraid::move {

// Returns whether `condition` became true by the deadline. It is tried at least once, and less
// often the longer the wait has lasted.
template <typename Condition>
[[nodiscard]] bool poll_until(Time deadline, Condition condition) {
  using std::chrono::milliseconds;
  const Time start = Clock::now();
  while (!condition()) {
    const Time now = Clock::now();
    if (now >= deadline) return false;
    std::this_thread::sleep_for(
        std::clamp<Duration>((now - start) / 16, milliseconds(1), milliseconds(100)));
  }
  return true;
}

[[nodiscard]] inline std::int64_t milliseconds_in(Duration duration) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
}

}  // namespace pgbraid::move
