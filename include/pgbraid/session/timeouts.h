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
  // The session's statement_timeout, while it waits for a server. It fails only the request.
  Duration own_statement{};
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
  // How much of each of the two ages passed before the end of a pause or a failover that kept the
  // client waiting. Only query_wait_timeout counts that time.
  Duration request_excused{};
  Duration transaction_excused{};
};

// The error to disconnect the client with, if it has run out of time.
[[nodiscard]] std::optional<wire::Error> overdue(const Activity& activity,
                                                 const Timeouts& timeouts);

// Whether a request that waits for a server has used up its statement_timeout.
[[nodiscard]] bool statement_overdue(const Activity& activity, const Timeouts& timeouts);

// How long it will be until the next timeout runs out, if the activity goes on. Nothing if none
// will.
[[nodiscard]] std::optional<Duration> time_left(const Activity& activity, const Timeouts& timeouts);

}  // namespace pgbraid::session
