#pragma once

#include <optional>

#include "pgbraid/session/grant.h"
#include "pgbraid/token/key_source.h"
#include "pgbraid/token/redactor.h"

namespace pgbraid::engine {

class Client;

// A transaction's own token, and the session as it was before.
struct RequestToken {
  session::GrantRef grant;
  session::SettingsRef settings;
  session::ReportRef report;
  std::uint64_t statement_serial = 0;
  bool ended = false;
  bool unsent = false;  // The backend in use has yet to be given its settings.
};

// The tokens of one client: that of its login, and that of its present transaction, which
// overrides it. The grant in force reaches backends as two of the session's settings, the tenant
// and its seal, so prefixes and batches carry it like any others.
//
// A transaction with a token of its own counts as another client's. When it ends, the session is
// put back as it was before the token, and the backend is not treated as this client's last.
class ClientTokens {
 public:
  enum class Next : std::uint8_t {
    kGo,
    kWait,    // The client will be told to proceed.
    kRefuse,  // The request at the front must fail with refusal().
    kEnd,     // The login's token has expired.
  };

  // `login` is null for a client that has logged in without a token.
  ClientTokens(Client& client, session::GrantRef login);

  // One of these two must come before the client's input is read. `dropping` says that the message
  // at the front will be dropped.
  [[nodiscard]] Next before_request(bool dropping);
  [[nodiscard]] Next before_relaying();
  // When the client's timeouts are checked. The client may be gone afterwards.
  void on_timer(Time now);
  void on_completion(wire::Status status);

  [[nodiscard]] wire::Error refusal() const { return refusal_.value_or(wire::Error{}); }
  // Why a statement that is about to be relayed may not run.
  [[nodiscard]] std::optional<wire::Error> objection(const catalog::Verdict& verdict,
                                                     session::Arguments& arguments) const;
  // The settings for a token that has come after the visit began. They are given once, for the
  // statement that had the token.
  [[nodiscard]] std::vector<session::Setting> take_late_settings(const catalog::Verdict& verdict);

  // All that another process needs to go on with this client.
  struct State {
    session::GrantRef login;
    std::optional<RequestToken> request;
    std::optional<wire::Error> refusal;
    token::Redactor redactor;
  };
  [[nodiscard]] State state() const { return {login_, request_, refusal_, redactor_}; }
  // It must have been constructed with the state's login.
  void resume(State state);

 private:
  [[nodiscard]] bool has_expired() const;
  [[nodiscard]] Next read_input(std::size_t offset, const session::Statement* unnamed);
  [[nodiscard]] bool take(const token::Redactor::Found& found);
  [[nodiscard]] std::optional<wire::Error> obstacle_to(const session::Grant& grant) const;
  void begin_request_token(session::GrantRef grant);
  void end_request_token(const RequestToken& token);
  void end_last_visit();
  void renew_login_seal();
  void impose_settings();
  [[nodiscard]] std::vector<session::Setting> settings_of(const session::Grant& grant) const;

  Client& client_;
  session::GrantRef login_;
  Time login_ends_ = Time::max();
  std::optional<RequestToken> request_;
  session::SettingsRef imposed_;  // The session's settings, when last seen to hold the grant's.
  std::optional<wire::Error> refusal_;
  std::optional<token::KeyWait> key_wait_;
  token::Redactor redactor_;
};

}  // namespace pgbraid::engine
