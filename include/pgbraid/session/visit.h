#pragma once

#include "pgbraid/session/backend.h"
#include "pgbraid/session/context.h"
#include "pgbraid/session/session_effects.h"

namespace pgbraid::session {

// One client's use of one backend, from the grant until the server is idle again, with what its
// statements may have done to the session so far.
struct Visit {
  ClientSession& client;
  Backend& backend;
  Context& context;
  SessionEffects& effects;

  // False in session mode, where the client keeps the backend and nothing has to follow it.
  [[nodiscard]] bool pooled() const { return client.mode != Mode::kSession; }
  // The dialect in which the server will read a text that is sent now.
  [[nodiscard]] sql::Dialect dialect() const {
    return effects.literal_settings.in_force(client.report)->dialect();
  }
};

}  // namespace pgbraid::session
