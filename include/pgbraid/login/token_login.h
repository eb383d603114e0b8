#pragma once

#include <functional>
#include <optional>

#include "pgbraid/io/timer.h"
#include "pgbraid/login/plan.h"
#include "pgbraid/token/authority.h"

namespace pgbraid::login {

// Asks a client for a token, as its password or by SASL OAUTHBEARER (RFC 7628), and has that
// verified off the loop. It writes to the stream but never reads it.
class TokenLogin {
 public:
  using Outcome = Result<session::GrantRef, LoginRefusal>;

  // Writes the first request. `done` runs on the loop, never from a call of ours, and may destroy
  // this object. `attempt`, `plan` and `snapshot` must outlive it.
  TokenLogin(net::Stream& stream, const LoginAttempt& attempt, const LoginPlan& plan,
             const config::Snapshot& snapshot, std::shared_ptr<token::Authority> authority,
             io::Callback<Outcome> done);

  // Takes the body of a PasswordMessage. Returns whether the client is to send another.
  [[nodiscard]] bool on_message(std::string_view body);

 private:
  void verify();
  void on_verified(const Result<session::GrantRef, token::Rejection>& verified);
  void refuse(std::string_view why);

  net::Stream& stream_;
  const LoginAttempt& attempt_;
  const LoginPlan& plan_;
  const config::Snapshot& snapshot_;
  config::DatabasePtr database_;  // Null if there is no such line.
  std::shared_ptr<token::Authority> authority_;
  io::Callback<Outcome> done_;
  std::string token_;
  bool told_issuer_ = false;
  std::optional<token::KeyWait> key_wait_;
  io::Timer poll_;
  io::Pending work_;
};

}  // namespace pgbraid::login
