#pragma once

#include <uv.h>

#include "pgbraid/net/loop.h"

namespace pgbraid::net {

// Makes `handle` a stopped watcher of `fd`. Returns 0, or an errno and leaves it empty.
[[nodiscard]] inline int open_poll(Handle<uv_poll_t>& handle, Loop& loop, int fd, void* owner) {
  auto* poll = allocate_handle<uv_poll_t>();
  if (const int status = uv_poll_init(loop.raw(), poll, fd); status < 0) {
    ::operator delete(poll);
    return -status;
  }
  poll->data = owner;
  handle.reset(poll);
  return 0;
}

}  // namespace pgbraid::net
