#pragma once

#include <uv.h>

#include <algorithm>

#include "pgbraid/net/loop.h"

namespace pgbraid::net {

// The result is at least 1, as libuv would rerun a timer that re-arms itself at 0 and never poll.
inline std::uint64_t whole_milliseconds(Duration span) {
  return std::max<std::int64_t>(std::chrono::ceil<std::chrono::milliseconds>(span).count(), 1);
}

// An io::Timer's alarm, as one of libuv's timers.
class UvAlarm final : public io::Alarm {
 public:
  UvAlarm(Loop& loop, io::Task callback)
      : handle_(allocate_handle<uv_timer_t>()), callback_(std::move(callback)) {
    uv_timer_init(loop.raw(), handle_.get());
    handle_->data = this;
  }

  void set(Duration delay, Duration period) override {
    uv_timer_start(
        handle_.get(), [](uv_timer_t* handle) { static_cast<UvAlarm*>(handle->data)->callback_(); },
        whole_milliseconds(delay), period > Duration::zero() ? whole_milliseconds(period) : 0);
  }
  void stop() override { uv_timer_stop(handle_.get()); }
  [[nodiscard]] bool active() const override {
    return uv_is_active(reinterpret_cast<const uv_handle_t*>(handle_.get())) != 0;
  }

 private:
  Handle<uv_timer_t> handle_;
  io::Task callback_;
};

}  // namespace pgbraid::net
