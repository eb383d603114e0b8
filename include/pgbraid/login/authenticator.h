#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "pgbraid/auth/challenger.h"
#include "pgbraid/auth/external.h"
#include "pgbraid/io/timer.h"
#include "pgbraid/login/plan.h"
#include "pgbraid/login/token_login.h"
#include "pgbraid/net/offload.h"

namespace pgbraid::login {

// Carries out a LoginPlan: finds the secret, asks the client, and has slow checks run off the
// loop. It writes to the stream but never reads it.
class Authenticator {
 public:
  enum class State : std::uint8_t { kWorking, kWantsMessage, kAccepted, kRefused };

  // `resumed` runs whenever work off the loop has come back, and may destroy this object.
  Authenticator(LoginHost& host, net::Stream& stream, LoginAttempt attempt,
                std::function<void()> resumed);
  Authenticator(const Authenticator&) = delete;
  Authenticator& operator=(const Authenticator&) = delete;
  ~Authenticator() = default;

  [[nodiscard]] State state() const { return state_; }
  // In kWantsMessage: the body of a PasswordMessage.
  void on_message(std::string_view body);
  // In kAccepted, once.
  [[nodiscard]] Identity take_identity();
  // In kRefused.
  [[nodiscard]] const LoginRefusal& refusal() const { return refusal_; }

 private:
  void on_lookup(FoundUser found);
  void begin();
  void check_certificate();
  void check_peer();
  void ask_for_token();
  void check_elsewhere(std::string_view body);
  void on_checked(const auth::Checked& checked);
  void on_step(const Result<auth::Step>& step);
  [[nodiscard]] bool may_be_user(const std::string& system_user) const;
  [[nodiscard]] std::string why_wrong() const;
  void resume();
  void accept();
  void refuse(LoginRefusal refusal);
  template <typename Work, typename Then>
  void off_loop(net::WorkKind kind, Work work, Then then);

  LoginHost& host_;
  net::Stream& stream_;
  LoginAttempt attempt_;
  std::function<void()> resumed_;
  config::SnapshotPtr snapshot_;
  LoginPlan plan_;  // After a lookup, its secret is the one that was found.
  State state_ = State::kWorking;
  std::optional<auth::Challenger> challenger_;
  std::optional<TokenLogin> token_login_;
  session::GrantRef grant_;
  auth::Credentials credentials_;
  LoginRefusal refusal_;
  std::optional<io::Timer> delay_;
  io::Pending work_;
};

}  // namespace pgbraid::login
