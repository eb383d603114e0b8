#pragma once

#include <memory>
#include <utility>

#include "pgbraid/net/loop.h"

namespace pgbraid::admin {

// Held by an object, on its loop's thread, for as long as it wants to be called back.
using CallbackGuard = std::shared_ptr<void>;
[[nodiscard]] inline CallbackGuard make_callback_guard() { return std::make_shared<char>(); }

// Wraps `callback` so that any thread may call it, at any time: it then runs in a later turn of
// `loop`, unless `guard` has been dropped by then.
template <typename Callback>
[[nodiscard]] auto on_loop(const net::Loop& loop, const CallbackGuard& guard, Callback callback) {
  return [mailbox = loop.mailbox(), wanted = std::weak_ptr(guard),
          callback = std::move(callback)](auto... arguments) {
    mailbox->post([wanted, callback, ... arguments = std::move(arguments)]() mutable {
      if (!wanted.expired()) callback(std::move(arguments)...);
    });
  };
}

}  // namespace pgbraid::admin
