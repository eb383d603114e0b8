#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>

#include "pgbraid/engine/registry.h"

namespace pgbraid::cluster {

// The users whom a monitor tries in turn, once a host has refused the one that it was using. Any
// role may be dropped or have its password changed, while the database's other users carry on.
class UserRotation {
 public:
  // Puts a user in line, unless it is there already.
  void offer(const std::string& user);
  // Nothing if all have been tried within the last second. Users who have working connections to
  // the database come first, and the one who has just been `refused` comes last.
  [[nodiscard]] std::optional<std::string> next(const engine::Registry& registry,
                                                const engine::SharedDatabase& database,
                                                const std::string& refused, Time now);

 private:
  std::deque<std::string> line_;
  std::set<std::string> in_line_;
  Time next_round_;
};

}  // namespace pgbraid::cluster
