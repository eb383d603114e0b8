#include "accepted_secrets.h"

#include "hash_login.h"

namespace pgbraid::app {
namespace {

// Null if no database logs in to its server with that user's line of the userlist.
config::DatabasePtr database_using_secret(const config::Snapshot& snapshot,
                                          const std::string& user) {
  const auto uses_secret = [&user](const config::DatabasePtr& line) {
    return line && !line->sharded() && line->password.empty() && line->password_command.empty() &&
           (line->user.empty() || line->user == user);
  };
  for (const auto& [name, line] : snapshot.databases) {
    if (uses_secret(line)) return line;
  }
  return uses_secret(snapshot.fallback) ? snapshot.fallback : nullptr;
}

}  // namespace

config::Snapshot with_accepted_secrets_first(config::Snapshot snapshot) {
  for (auto& rotation : snapshot.second_secrets) {
    const std::string& user = rotation.first;
    const config::DatabasePtr line = database_using_secret(snapshot, user);
    if (!line) continue;
    // A server checks the password before it looks for the database.
    const auto is_refused = [&](const std::string& secret) {
      const auto tried = log_in_with_hash(snapshot, *line, line->endpoints.front(), {user, secret});
      return !tried && tried.error().find("database \"") == std::string::npos;
    };
    std::string& first = snapshot.userlist.at(user);
    if (is_refused(first) && !is_refused(rotation.second)) std::swap(first, rotation.second);
  }
  return snapshot;
}

}  // namespace pgbraid::app
