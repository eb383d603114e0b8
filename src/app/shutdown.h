#pragma once

#include <optional>

#include "pgbraid/admin/process_hooks.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/runtime/proxy.h"

namespace pgbraid::app {

// Stops the main loop once the clients or servers that a shutdown waits for have gone. Console
// clients do not count, as a monitoring agent would never leave. With shutdown_grace_period, it
// closes the clients instead of waiting for them.
class Drain {
 public:
  Drain(net::Loop& loop, runtime::Proxy& proxy);

  // A later call may make the shutdown more urgent, never less.
  void begin(admin::Shutdown mode);
  [[nodiscard]] bool begun() const { return mode_.has_value(); }

 private:
  void look();
  void pause_pools();
  void finish(std::string_view side);

  net::Loop& loop_;
  runtime::Proxy& proxy_;
  std::optional<admin::Shutdown> mode_;
  Time began_;
  Duration grace_period_{};
  enum class Pools : std::uint8_t { kServing, kAsked, kPaused };
  Pools pools_ = Pools::kServing;
  io::Timer next_look_;
};

}  // namespace pgbraid::app
