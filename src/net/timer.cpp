#include "pgbraid/net/timer.h"

#include <uv.h>

#include <algorithm>

namespace pgbraid::net {
namespace {

// The result is at least 1, as libuv would rerun a timer that re-arms itself at 0 and never poll.
std::uint64_t whole_milliseconds(Duration span) {
  return std::max<std::int64_t>(std::chrono::ceil<std::chrono::milliseconds>(span).count(), 1);
}

}  // namespace

Timer::Timer(Loop& loop, Task callback)
    : handle_(allocate_handle<uv_timer_t>()), callback_(std::move(callback)) {
  uv_timer_init(loop.raw(), handle_.get());
  handle_->data = this;
}

void Timer::arm(Duration delay, Duration period) {
  uv_timer_start(
      handle_.get(), [](uv_timer_t* handle) { static_cast<Timer*>(handle->data)->callback_(); },
      whole_milliseconds(delay), period > Duration::zero() ? whole_milliseconds(period) : 0);
}

void Timer::stop() { uv_timer_stop(handle_.get()); }

bool Timer::active() const {
  return uv_is_active(reinterpret_cast<const uv_handle_t*>(handle_.get())) != 0;
}

Pending call_soon(Loop& loop, Task task) {
  struct Call final : AsyncOperation, Timer {
    using Timer::Timer;
  };
  auto call = std::make_unique<Call>(loop, std::move(task));
  call->start(Duration::zero());
  return call;
}

SignalWatcher::SignalWatcher(Loop& loop, int signal, Task callback)
    : handle_(allocate_handle<uv_signal_t>()), callback_(std::move(callback)) {
  uv_signal_init(loop.raw(), handle_.get());
  handle_->data = this;
  uv_signal_start(
      handle_.get(),
      [](uv_signal_t* handle, int) { static_cast<SignalWatcher*>(handle->data)->callback_(); },
      signal);
}

}  // namespace pgbraid::net
