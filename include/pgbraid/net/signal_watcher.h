#pragma once

#include "pgbraid/net/loop.h"

namespace pgbraid::net {

// Calls back on the loop whenever the process receives the signal.
class SignalWatcher {
 public:
  SignalWatcher(Loop& loop, int signal, io::Task callback);
  SignalWatcher(const SignalWatcher&) = delete;
  SignalWatcher& operator=(const SignalWatcher&) = delete;
  ~SignalWatcher() = default;

 private:
  Handle<uv_signal_s> handle_;
  io::Task callback_;
};

}  // namespace pgbraid::net
