#include "pgbraid/io/timer.h"

namespace pgbraid::io {

Pending call_soon(Loop& loop, Task task) {
  struct Call final : AsyncOperation, Timer {
    using Timer::Timer;
  };
  auto call = std::make_unique<Call>(loop, std::move(task));
  call->start(Duration::zero());
  return call;
}

}  // namespace pgbraid::io
