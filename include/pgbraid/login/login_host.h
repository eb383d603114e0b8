#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "pgbraid/auth/secret.h"
#include "pgbraid/base/result.h"
#include "pgbraid/config/snapshot.h"
#include "pgbraid/engine/console_rights.h"
#include "pgbraid/net/stream.h"
#include "pgbraid/session/grant.h"
#include "pgbraid/wire/startup.h"

namespace pgbraid::token {
class Authority;
}

namespace pgbraid::login {

class ClientLogin;

// Who a client has proved to be, and what it asked for.
struct Identity {
  std::string user;
  std::string database;  // Not known to exist.
  std::int32_t protocol_version = wire::kProtocol30;
  wire::Parameters parameters;  // As wire::Startup has them, without the ignored ones.
  wire::Replication replication = wire::Replication::kNone;
  std::optional<engine::Rights> console;  // Set exactly when the database is the console.
  // For logging in to servers as `user`: from its secret, and from what the client sent.
  auth::Credentials credentials;
  session::GrantRef grant = {};  // If it has logged in with a token.
};

// One run of auth_query.
struct SecretQuery {
  std::string database;  // The entry of [databases] to run it in; never the console.
  std::string auth_user;
  std::string text;
  std::string user;  // Its parameter.

  bool operator==(const SecretQuery&) const = default;
};

// Why a client is turned away.
struct LoginRefusal {
  std::string message;
  std::string detail = {};  // For the log alone: it may tell which users exist.
  std::string code = "08P01";
  bool routine = false;  // It is a step of a normal login, and so is neither logged nor counted.
};

// A row of auth_query. The name need not be the one that was asked for.
struct UserSecret {
  std::string name;
  std::string secret;  // Empty for NULL.
};
// Nothing if there is no such user.
using FoundUser = Result<std::optional<UserSecret>, LoginRefusal>;

// The interface through which a ClientLogin reaches its owner. All calls come on the login's loop.
class LoginHost {
 public:
  [[nodiscard]] virtual config::SnapshotPtr config() const = 0;
  // LoginSetup::client_tls.
  [[nodiscard]] virtual std::shared_ptr<const net::TlsContext> client_tls() const = 0;
  // LoginSetup::tokens.
  [[nodiscard]] virtual std::shared_ptr<token::Authority> token_authority() const = 0;
  // `done` must not run before this returns, and may drop the handle.
  [[nodiscard]] virtual io::Pending look_up_secret(const SecretQuery& query,
                                                   io::Callback<FoundUser> done) = 0;

  // Exactly one of these three ends a login, never from its constructor. Each may destroy it.
  // A stream has no handler, and may hold input and output.

  // The client is waiting for AuthenticationOk.
  virtual void on_authenticated(ClientLogin& login, std::unique_ptr<net::Stream> stream,
                                Identity identity) = 0;
  // `key` is a process id and a secret. The sender takes the closing of the stream to mean that
  // the cancel has been delivered.
  virtual void on_cancel_request(ClientLogin& login, std::unique_ptr<net::Stream> stream,
                                 std::string key) = 0;
  // The client has left, or has been refused; that is logged already.
  virtual void on_login_failed(ClientLogin& login) = 0;

 protected:
  ~LoginHost() = default;
};

}  // namespace pgbraid::login
