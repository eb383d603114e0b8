#include "advice.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>
#include <optional>

#include "pgbraid/app/process.h"
#include "pgbraid/auth/challenger.h"
#include "pgbraid/net/descriptors.h"

namespace pgbraid::app {
namespace {

std::optional<std::string> closed_databases(const config::Snapshot& snapshot) {
  using enum config::AuthType;
  const config::AuthType method = snapshot.settings.auth_type;
  const bool needs_known_user =
      method == kTrust || method == kPlain || method == kMd5 || method == kScram;
  if (!needs_known_user || !snapshot.userlist.empty()) return std::nullopt;

  std::vector<std::string_view> closed;
  const auto consider = [&](const config::Database& database) {
    if (config::effective(snapshot, database, database.user).auth_user.empty())
      closed.push_back(database.name);
  };
  for (const auto& [name, database] : snapshot.databases) consider(*database);
  if (snapshot.fallback) consider(*snapshot.fallback);
  if (closed.empty()) return std::nullopt;
  const bool all = closed.size() == snapshot.databases.size() + (snapshot.fallback ? 1 : 0);
  const std::string others =
      closed.size() > 1 ? fmt::format(" and {} more", closed.size() - 1) : "";
  return fmt::format("nobody can log in{}, as auth_file lists no user and no auth_user is set",
                     all ? "" : fmt::format(" to {}{}", closed.front(), others));
}

std::string directory_of(const std::string& file) {
  const auto slash = file.rfind('/');
  return slash == std::string::npos ? "" : file.substr(0, slash);
}

}  // namespace

std::vector<std::string> advice_on(const config::Snapshot& snapshot) {
  std::vector<std::string> advice = snapshot.notes;
  for (const auto& [user, second] : snapshot.second_secrets) {
    if (snapshot.settings.auth_type == config::AuthType::kPlain ||
        auth::checks_both(snapshot.userlist.at(user), second))
      continue;
    advice.push_back(fmt::format(
        "an MD5 or SCRAM login can check only one of the two secrets of user {}: give two SCRAM "
        "secrets the same salt and iterations, or store one of the passwords plain",
        user));
  }
  if (snapshot.databases.empty() && !snapshot.fallback)
    advice.emplace_back("[databases] is empty, so only the console can be reached");
  for (const auto& sentence : {closed_databases(snapshot),
                               descriptor_shortage(snapshot.settings, net::descriptor_limit())}) {
    if (sentence) advice.push_back(*sentence);
  }
  return advice;
}

std::vector<std::string> missing_directories(const config::Settings& settings) {
  const bool abstract = settings.unix_socket_dir.starts_with('@');
  const std::pair<const char*, std::string> wanted[] = {
      {"logfile", directory_of(settings.logfile)},
      {"pidfile", directory_of(settings.pidfile)},
      {"unix_socket_dir", abstract ? "" : settings.unix_socket_dir}};
  std::vector<std::string> missing;
  for (const auto& [setting, directory] : wanted) {
    // A service's directory under /run exists only while it runs.
    if (directory.empty() || directory.starts_with("/run/") || directory.starts_with("/var/run/"))
      continue;
    struct stat status{};
    if (stat(directory.c_str(), &status) != 0 && errno == ENOENT) {
      missing.push_back(fmt::format("{}: the directory {} does not exist, and a start needs it",
                                    setting, directory));
    }
  }
  return missing;
}

}  // namespace pgbraid::app
