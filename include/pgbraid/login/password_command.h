#pragma once

#include <compare>
#include <optional>
#include <string>

#include "pgbraid/base/result.h"
#include "pgbraid/config/snapshot.h"

namespace pgbraid::login {

// A database's password_command, with what it is asked for. A cloud's token holds for one host,
// port and user, so each of those has a password of its own.
struct PasswordRequest {
  std::string command;
  std::string host;
  int port = 0;
  std::string user;

  auto operator<=>(const PasswordRequest&) const = default;
};

// Nothing if that user's password does not come from a command.
[[nodiscard]] std::optional<PasswordRequest> password_request(const config::Database& database,
                                                              const config::Endpoint& endpoint,
                                                              const std::string& user);

// Runs the command, and blocks until it ends. An error names the cause, and never quotes the
// command or anything that it printed.
[[nodiscard]] Result<std::string> run_password_command(const PasswordRequest& request,
                                                       Duration timeout);

}  // namespace pgbraid::login
