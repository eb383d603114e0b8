#pragma once

#include <memory>

// libuv's types, named here so that users of net need not include <uv.h>.
struct uv_loop_s;
struct uv_poll_s;
struct uv_signal_s;

namespace pgbraid::net {

// libuv uses a handle until its close callback runs, so the memory is freed there.
struct CloseHandle {
  void operator()(void* handle) const noexcept;
};

// Owns an initialised libuv handle. Destroy it on its loop's thread, before the loop.
template <typename T>
using Handle = std::unique_ptr<T, CloseHandle>;

// Uninitialised memory that CloseHandle can free.
template <typename T>
[[nodiscard]] T* allocate_handle() {
  return static_cast<T*>(::operator new(sizeof(T)));
}

}  // namespace pgbraid::net
