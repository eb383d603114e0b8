#pragma once

#include "pgbraid/io/loop.h"

namespace pgbraid::io {

// Calls back on the loop after a delay, give or take a millisecond. Arming costs no system call
// and no allocation. The callback may re-arm, stop or destroy the timer.
class Timer {
 public:
  Timer(Loop& loop, Task callback) : alarm_(loop.make_alarm(std::move(callback))) {}

  // Both replace any earlier schedule.
  void start(Duration delay) { alarm_->set(delay, Duration::zero()); }
  void repeat(Duration period) { alarm_->set(period, period); }
  void stop() { alarm_->stop(); }
  [[nodiscard]] bool active() const { return alarm_->active(); }

 private:
  std::unique_ptr<Alarm> alarm_;
};

// Runs `task` on a later turn of the loop, unless the handle is dropped first. An operation whose
// result is known at once delivers it this way, since it must not call back before it returns.
[[nodiscard]] Pending call_soon(Loop& loop, Task task);

}  // namespace pgbraid::io
