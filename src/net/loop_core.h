#pragma once

#include <absl/container/flat_hash_map.h>
#include <uv.h>

#include <vector>

#include "pgbraid/net/loop.h"

namespace pgbraid::net {

struct Loop::Core {
  uv_loop_t loop{};
  uv_prepare_t before_poll{};  // libuv runs it after the timers and just before it polls.
  uv_idle_t no_sleep{};        // While active, the poll does not block.
  uv_async_t bell{};
  // Swapped with the live lists while those are worked through, so that neither reallocates.
  std::vector<io::Task> posted;
  std::vector<io::Task> deferred;
  // The streams that were given to close_after_flush() and have not closed yet.
  absl::flat_hash_map<const io::AsyncOperation*, io::Pending> lingering;
};

}  // namespace pgbraid::net
