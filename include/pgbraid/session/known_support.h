#pragma once

#include <mutex>
#include <optional>
#include <utility>

#include "pgbraid/session/server_support.h"

namespace pgbraid::session {

// What a pool's server was last found to support. Safe on any thread.
class KnownSupport {
 public:
  // Nothing if the next backend that opens is to try the server.
  [[nodiscard]] std::optional<ServerSupport> get() const {
    const std::lock_guard lock(mutex_);
    return current_ ? std::optional(last_) : std::nullopt;
  }
  // Returns whether it differs from the last finding.
  bool set(ServerSupport support) {
    const std::lock_guard lock(mutex_);
    current_ = true;
    return std::exchange(last_, support) != support;
  }
  void forget() {
    const std::lock_guard lock(mutex_);
    current_ = false;
  }

 private:
  mutable std::mutex mutex_;  // Guards the rest.
  ServerSupport last_;
  bool current_ = false;
};

}  // namespace pgbraid::session
