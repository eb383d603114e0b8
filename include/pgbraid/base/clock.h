#pragma once

#include <chrono>

namespace pgbraid {

// Modules without I/O never read the clock: they are handed a Time.
using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

}  // namespace pgbraid
