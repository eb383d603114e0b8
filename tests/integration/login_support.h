#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "harness/harness.h"

namespace pgbraid::test {

// Logs in with libpq and gives "ok:" and the query's result, or else the error.
inline std::string try_login(const Pooler& pooler, const std::string& keywords,
                             const std::string& query = "SELECT current_user") {
  try {
    return "ok:" + Libpq(conninfo(pooler.port(), keywords)).sql(query);
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

// Each case is libpq's keywords, and a part of what try_login must give.
inline void expect_logins(const Pooler& pooler,
                          const std::vector<std::pair<std::string, std::string>>& cases,
                          const std::string& query = "SELECT current_user") {
  for (const auto& [keywords, expected] : cases) {
    const std::string outcome = try_login(pooler, keywords, query);
    EXPECT_TRUE(contains(outcome, expected)) << keywords << "\ngave " << outcome;
  }
}

inline std::string userlist_of(const Parameters& secrets) {
  std::string text;
  for (const auto& [user, secret] : secrets) text += fmt::format("\"{}\" \"{}\"\n", user, secret);
  return text;
}

// Sets a role's password, and gives the secret that PostgreSQL made of it.
inline std::string set_password(Postgres& server, const std::string& role,
                                const std::string& password,
                                const std::string& encryption = "scram-sha-256") {
  return server.sql(fmt::format(
      "SET password_encryption = '{}'; ALTER ROLE {} PASSWORD '{}'; RESET password_encryption; "
      "SELECT rolpassword FROM pg_authid WHERE rolname = '{}'",
      encryption, role, password, role));
}

// A throwaway CA. Its files are NAME.crt and NAME.key; its own name is `ca`.
class Authority {
 public:
  Authority() { make("ca", {"-subj", "/CN=test CA"}); }

  // Gives the files' path without the extension.
  std::string issue(const std::string& name, const std::string& alternative = "DNS:unused.test") {
    return make(
        name, {"-subj", "/CN=" + name, "-CA", certificate(), "-CAkey", directory_ / "ca.key",
               "-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=" + alternative});
  }
  [[nodiscard]] std::string certificate() const { return directory_ / "ca.crt"; }
  // Lets PostgreSQL and slapd read what has been issued.
  void share() const { give_to_unprivileged(directory_.path()); }

 private:
  std::string make(const std::string& name, Strings arguments) {
    std::string stem = directory_ / name;
    arguments.insert(arguments.begin(), {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                                         "ec_paramgen_curve:P-256", "-nodes", "-days", "2",
                                         "-keyout", stem + ".key", "-out", stem + ".crt"});
    must_run({arguments});
    return stem;
  }

  TempDir directory_;
};

}  // namespace pgbraid::test
