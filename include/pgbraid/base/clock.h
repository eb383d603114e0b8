#pragma once

#include <chrono>

namespace pgbraid {

// The monotonic clock. Modules below the engine never read it: they are handed a Time.
struct Clock : std::chrono::steady_clock {
  [[nodiscard]] static time_point now() {
    return simulated != nullptr ? *simulated : steady_clock::now();
  }

  // A simulation points this at its own time. It is null in the daemon.
  static inline thread_local const time_point* simulated = nullptr;
};
using Time = Clock::time_point;
using Duration = Clock::duration;

}  // namespace pgbraid
