#pragma once

#include <optional>

#include "pgbraid/exec/relay_host.h"
#include "pgbraid/session/visit.h"

namespace pgbraid::exec {

// Holds a LISTEN, and the COMMIT that follows it, until the shared listener has caught up. The
// listener is subscribed before a LISTEN can commit, so that nothing is missed. Just before the
// commit it is asked again, so that nothing from before is delivered.
class ListenGate {
 public:
  // The backend has been made to listen on the client's channels for this visit.
  void note_channels_shown() { channels_shown_ = true; }
  // Why a statement cannot run, if it reads the session's channels and the backend lacks them. The
  // pool then shows them to every later transaction.
  [[nodiscard]] std::optional<wire::Error> refuse(const catalog::Verdict& verdict,
                                                  const session::Visit& visit) const;

  // Asks the host for the listener, if the statement needs that. Call it again after on_ready().
  [[nodiscard]] bool must_wait(const catalog::Verdict& verdict, const session::Visit& visit,
                               RelayHost& host);
  [[nodiscard]] bool awaits_listener() const { return state_ == State::kAsked; }
  void on_ready() { state_ = State::kReady; }
  // Whether the message at the front of the input has had to wait.
  [[nodiscard]] bool holds_message() const { return state_ != State::kUnasked; }
  void next_message() { state_ = State::kUnasked; }
  // The statement is being sent.
  void note_statement(const catalog::Verdict& verdict, const session::Visit& visit);

 private:
  enum class State : std::uint8_t { kUnasked, kAsked, kReady };

  State state_ = State::kUnasked;
  bool channels_shown_ = false;
  bool committed_ = false;  // A LISTEN of this visit has been followed by a COMMIT.
};

}  // namespace pgbraid::exec
