#pragma once

#include "pgbraid/exec/handover.h"
#include "pgbraid/exec/send_gate.h"
#include "pgbraid/session/visit_tracker.h"

namespace pgbraid::exec {

// Writes what must precede a client's first message on a backend: the prefix, the tripwire's check
// and the replay of a deferred transaction.
class VisitOpening {
 public:
  struct Written {
    bool shows_channels = false;  // The backend listens on the client's channels for this visit.
    bool checks_inside = false;   // The tripwire's check comes last, with no COMMIT after it.
    bool opens_transaction = false;
  };

  // `quick` says that the request is known to take little time.
  VisitOpening(const request::Request& first, const session::ClientSession& client, bool quick);

  // Whether the request is one statement outside a transaction, and so the whole visit.
  [[nodiscard]] bool lone() const { return lone_; }
  [[nodiscard]] Written write(session::VisitTracker& tracker, SendGate& gate,
                              Handover& handover) const;

 private:
  [[nodiscard]] bool needs_channels(const session::Visit& visit) const;
  void replay_transaction(session::VisitTracker& tracker, Handover& handover) const;

  const catalog::Verdict* verdict_;  // Of the request's first text, if it has one.
  bool runs_;                        // As Request::runs().
  bool lone_;
  session::Tripwire::Reaction reaction_;
};

// In session mode no further prefix comes. This gives the backend the seal of the client's token
// again, after a RESET ALL or a change of key.
void restore_seal(const session::Visit& visit);

}  // namespace pgbraid::exec
