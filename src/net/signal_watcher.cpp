#include "pgbraid/net/signal_watcher.h"

#include <uv.h>

namespace pgbraid::net {

SignalWatcher::SignalWatcher(Loop& loop, int signal, io::Task callback)
    : handle_(allocate_handle<uv_signal_t>()), callback_(std::move(callback)) {
  uv_signal_init(loop.raw(), handle_.get());
  handle_->data = this;
  uv_signal_start(
      handle_.get(),
      [](uv_signal_t* handle, int) { static_cast<SignalWatcher*>(handle->data)->callback_(); },
      signal);
}

}  // namespace pgbraid::net
