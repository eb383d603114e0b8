#pragma once

#include "pgbraid/net/loop.h"

namespace pgbraid::net {

// Calls back on the loop after a delay, give or take a millisecond. Arming costs no system call
// and no allocation. The callback may re-arm, stop or destroy the timer. About 200 bytes.
class Timer {
 public:
  Timer(Loop& loop, Task callback);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() = default;

  // Both replace any earlier schedule.
  void start(Duration delay) { arm(delay, Duration::zero()); }
  void repeat(Duration period) { arm(period, period); }
  void stop();
  [[nodiscard]] bool active() const;

 private:
  void arm(Duration delay, Duration period);

  Handle<uv_timer_s> handle_;
  Task callback_;
};

// Runs `task` on a later turn of the loop, unless the handle is dropped first. An operation whose
// result is known at once delivers it this way, since it must not call back before it returns.
[[nodiscard]] Pending call_soon(Loop& loop, Task task);

// Calls back on the loop whenever the process receives the signal.
class SignalWatcher {
 public:
  SignalWatcher(Loop& loop, int signal, Task callback);
  SignalWatcher(const SignalWatcher&) = delete;
  SignalWatcher& operator=(const SignalWatcher&) = delete;
  ~SignalWatcher() = default;

 private:
  Handle<uv_signal_s> handle_;
  Task callback_;
};

}  // namespace pgbraid::net
