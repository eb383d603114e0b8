#pragma once

#include <optional>
#include <string>

#include "pgbraid/auth/challenger.h"
#include "pgbraid/login/login_host.h"

// Decides from the configuration how one client must authenticate. It does no I/O.
namespace pgbraid::login {

// A client that has sent its startup packet.
struct LoginAttempt {
  wire::Startup startup;
  io::Address peer;
  std::optional<uid_t> uid;  // On a unix socket.
  std::optional<net::TlsInfo> tls;
};

struct LoginPlan {
  config::AuthType method = config::AuthType::kReject;  // kAny asks nothing; never kHba.
  std::string ident_map;
  std::string ldap_options;
  std::string oauth_scope;
  bool token_names_user = false;      // A token is good only for the user that it names.
  std::optional<std::string> secret;  // From auth_file.
  std::string second_secret = {};
  std::optional<SecretQuery> query;  // Set if the secret must be looked up.
  // On the console, once authenticated. Nothing: the client is then refused.
  std::optional<engine::Rights> rights;

  bool operator==(const LoginPlan&) const = default;
};

[[nodiscard]] Result<LoginPlan, LoginRefusal> plan_login(const config::Snapshot& snapshot,
                                                         const LoginAttempt& attempt);

// For a plan that asks for a password and checks it against `plan.secret`.
[[nodiscard]] auth::Challenger::Terms challenge_terms(const config::Snapshot& snapshot,
                                                      const LoginAttempt& attempt,
                                                      const LoginPlan& plan);

}  // namespace pgbraid::login
