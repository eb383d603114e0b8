#pragma once

#include "pgbraid/engine/deadlines.h"
#include "pgbraid/session/timeouts.h"

namespace pgbraid::engine {

class Client;

// Enforces one client's timeouts: those of its database, user and tenant, and those of its own
// session that no server can see while the client has none.
//
// A change of activity only asks for a check, and the check works out the exact time of the next.
// So a busy client pays for that only now and then.
class ClientTimeouts {
 public:
  explicit ClientTimeouts(Client& client) : client_(client) {}

  // Call it whenever the client's activity changes. It has the timeouts checked shortly, if any
  // can apply.
  void watch();
  void check_by(Time time);
  // Acts on a timeout that has run out, and asks to be called again when the next one will.
  void check(Time now);
  void stop();

 private:
  [[nodiscard]] session::Timeouts limits() const;
  [[nodiscard]] session::Activity::Doing doing() const;

  Client& client_;
  Time next_check_ = Deadlines::kNone;
};

}  // namespace pgbraid::engine
