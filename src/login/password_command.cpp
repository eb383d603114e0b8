#include "pgbraid/login/password_command.h"

#include "pgbraid/config/text.h"
#include "pgbraid/net/command.h"

namespace pgbraid::login {
namespace {

constexpr std::size_t kLongestPassword = 65535;  // As in PostgreSQL.

Result<std::string> password_in(const std::string& output) {
  const auto lines = config::lines_of("", output);
  if (!lines) return fail("what it printed is not text");
  if (lines->empty()) return fail("it printed nothing");
  if (lines->size() > 1) return fail("it printed more than one line");
  return std::string(lines->front().text);
}

}  // namespace

std::optional<PasswordRequest> password_request(const config::Database& database,
                                                const config::Endpoint& endpoint,
                                                const std::string& user) {
  if (database.password_command.empty() || (!database.user.empty() && user != database.user))
    return std::nullopt;
  return PasswordRequest{database.password_command, endpoint.host, endpoint.port, user};
}

// The user's name may be a client's choice, so it goes in a variable and never into the text.
Result<std::string> run_password_command(const PasswordRequest& request, Duration timeout) {
  return net::run_shell_command({.text = request.command,
                                 .variables = {{"PGHOST", request.host},
                                               {"PGPORT", std::to_string(request.port)},
                                               {"PGUSER", request.user}},
                                 .timeout = timeout,
                                 .max_output = kLongestPassword})
      .and_then(password_in)
      .map_error([](const std::string& why) { return "password_command failed: " + why; });
}

}  // namespace pgbraid::login
