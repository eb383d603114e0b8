#pragma once

#include <optional>

#include "pgbraid/session/defaults.h"
#include "pgbraid/session/messages.h"

namespace pgbraid::session {

// Records a READ ONLY transaction on a replica, so that it can be begun again on the primary when
// it comes to a statement that only the primary can answer.
//
// That is invisible while the transaction is READ COMMITTED, where each statement has a snapshot of
// its own, and has done nothing but local assignments and inert reads.
class MovableTransaction {
 public:
  // A visit begins. The client's transaction, if it has one, is still a deferred one.
  void begin(const ClientSession& client, const Defaults& defaults);
  // Takes note of a statement that is being sent.
  void note(const catalog::Verdict& verdict, Arguments& arguments);
  // Gives the transaction as a deferred one, or nothing if it cannot be moved.
  [[nodiscard]] std::optional<Deferred> take();

 private:
  [[nodiscard]] bool record(const sql::Command& command, const catalog::Verdict& verdict,
                            Arguments& arguments);

  Deferred record_;
  bool read_committed_by_default_ = false;
  bool open_ = false;
  bool movable_ = false;
};

}  // namespace pgbraid::session
