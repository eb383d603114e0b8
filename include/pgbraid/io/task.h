#pragma once

#include <absl/functional/any_invocable.h>

#include <memory>

namespace pgbraid::io {

// A move-only callable.
template <typename... Args>
using Callback = absl::AnyInvocable<void(Args...)>;
using Task = Callback<>;

// Calls a callback that may destroy its own holder.
template <typename Function, typename... Args>
void call_last(Function& callback, Args&&... args) {
  Function taken = std::move(callback);
  taken(std::forward<Args>(args)...);
}

// The base of an asynchronous operation. Destroying one cancels it.
class AsyncOperation {
 public:
  AsyncOperation() = default;
  AsyncOperation(const AsyncOperation&) = delete;
  AsyncOperation& operator=(const AsyncOperation&) = delete;
  virtual ~AsyncOperation() = default;
};

// Owns an operation under way. Its callback runs once, on the loop, and never before the call
// that started it has returned. Destroying the handle (on that loop's thread, inside the callback
// too) drops the callback. The handle stays non-null after the callback has run.
using Pending = std::unique_ptr<AsyncOperation>;

}  // namespace pgbraid::io
