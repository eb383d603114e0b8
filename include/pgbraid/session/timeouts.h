#pragma once

#include <cstdint>
#include <optional>

#include "pgbraid/base/clock.h"
#include "pgbraid/wire/messages.h"

namespace pgbraid::session {

// What may end a client's connection. Zero is no timeout.
struct Timeouts {
  // The operator's.
  Duration query{};
  Duration wait{};
  Duration transaction{};
  Duration idle_transaction{};
  Duration idle_client{};
  // The session's own, which no server can enforce while the client has none.
  Duration own_idle_transaction{};
  Duration own_idle_session{};
};

struct Activity {
  enum class Doing : std::uint8_t {
    kNothing,
    kHoldingServer,
    kParked,  // Waiting, but in no pool's queue, which would have its own timeout.
    kQueued,
    kRunning,
  };

  Doing doing = Doing::kNothing;
  bool in_transaction = false;
  Duration request_age{};  // Since the request began, or with none since the last one ended.
  Duration transaction_age{};
};

// The error to disconnect the client with, if it has run out of time.
[[nodiscard]] std::optional<wire::Error> overdue(const Activity& activity,
                                                 const Timeouts& timeouts);

}  // namespace pgbraid::session
