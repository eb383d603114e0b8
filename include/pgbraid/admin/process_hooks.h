#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "pgbraid/base/result.h"

namespace pgbraid::admin {

enum class Shutdown : std::uint8_t { kNow, kWaitForServers, kWaitForClients };

// The actions that the console needs from the process. All are called on the console's loop.
struct ProcessHooks {
  // A reload applies fully or not at all. The console passes a failure's text on as a hint.
  std::function<Result<>()> reload;
  // Gives a notice for the operator, or an empty text.
  std::function<Result<std::string>(const std::string& name, const std::string& value)> set;
  // Must not destroy the console before it returns.
  std::function<void(Shutdown)> shutdown;
  // Once every stats_period, with the "stats: ..." line. Logging it is up to the callee.
  std::function<void(const std::string& line)> on_stats;
  // `done` gets a notice for the operator, or the reason why this process carries on.
  std::function<void(std::function<void(Result<std::string>)> done)> upgrade = {};
};

}  // namespace pgbraid::admin
