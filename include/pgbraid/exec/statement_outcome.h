#pragma once

#include "pgbraid/session/visit_tracker.h"

// A relay changes a client's statements when it sends a Parse, Describe or Close. These functions
// make such a change final, or take it back, once the server has dealt with the message.
namespace pgbraid::exec {

// `translated` says that the client and the server have different ids for user-defined types.
void settle_statement(session::Entry& entry, session::Outcome outcome,
                      session::VisitTracker& tracker, bool translated);
void undo_statement(const session::Entry& entry, session::ClientSession& client);

}  // namespace pgbraid::exec
