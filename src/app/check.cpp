#include "pgbraid/app/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <ostream>

#include "pgbraid/auth/secret.h"
#include "probe.h"

namespace pgbraid::app {
namespace {

// More would look like an attack in the server's log.
constexpr std::size_t kMostUsersTried = 3;

struct Remedy {
  std::string_view sign;  // A part of libpq's error.
  std::string_view for_file;
  std::string_view for_url = {};  // If it differs.
};

std::string_view remedy_for(std::string_view error, bool from_url) {
  constexpr Remedy kRemedies[] = {
      {"translate host name", "correct host= in [databases], or this machine's DNS",
       "correct the URL's host, or this machine's DNS"},
      {"Connection refused", "start PostgreSQL, or correct host=, port= or its listen_addresses",
       "start PostgreSQL, or correct the URL's host or port, or its listen_addresses"},
      {"No such file", "start PostgreSQL, or set host= to its unix_socket_directories"},
      {"timeout expired", "check the host, the port and any firewall on the way"},
      {"password authentication failed", "correct the password in auth_file or [databases]",
       "correct the password in the URL or PGPASSWORD"},
      {"no password supplied", "give the user a password in auth_file or [databases]"},
      {"pg_hba.conf", "let this machine and user in, in the server's pg_hba.conf"},
      {"role \"", "create the role on the server, or correct the user's name"},
      {"permission denied", "grant the user what the error names"},
      {"database \"", "create the database, or correct dbname= in [databases]",
       "create the database, or correct its name in the URL"},
      {"does not support SSL", "turn ssl on in the server, or lower server_tls_sslmode",
       "turn ssl on in the server, or lower the URL's sslmode"},
      {"certificate", "check server_tls_ca_file, and that host= is the name in the certificate",
       "check sslrootcert, and that the URL's host is the name in the certificate"},
      {"database system is", "wait until the server has started"}};
  for (const auto& [sign, for_file, for_url] : kRemedies) {
    if (error.find(sign) != std::string_view::npos)
      return from_url && !for_url.empty() ? for_url : for_file;
  }
  return "look in the server's log for the cause";
}

class Checker {
 public:
  Checker(const config::Snapshot& snapshot, std::ostream& report)
      : snapshot_(snapshot), report_(report) {
    for (const auto& [user, secret] : snapshot.userlist) {
      if (auth::kind_of(secret) == auth::SecretKind::kPlain) candidates_.push_back({user, secret});
    }
    // The console's users often have no role on the server.
    const auto rank = [&](const Account& account) {
      return std::pair(config::contains(snapshot.settings.admin_users, account.user) ||
                           config::contains(snapshot.settings.stats_users, account.user),
                       std::string_view(account.user));
    };
    std::sort(candidates_.begin(), candidates_.end(),
              [&](const Account& a, const Account& b) { return rank(a) < rank(b); });
    candidates_.resize(std::min(candidates_.size(), kMostUsersTried));
  }

  void check(const config::Database& database) {
    for (const config::Endpoint& endpoint : database.endpoints) {
      place_ = fmt::format("{} at {} port {}", database.name, endpoint.host, endpoint.port);
      check(database, endpoint);
    }
  }
  [[nodiscard]] int problems() const { return problems_; }

 private:
  void check(const config::Database& database, const config::Endpoint& endpoint) {
    const config::Effective rules = config::effective(snapshot_, database, database.user);
    const std::vector<Account> accounts = accounts_for(database, rules);
    // Many databases may share a server that takes seconds to fail.
    const auto [server, is_new] = servers_.try_emplace({endpoint.host, endpoint.port});
    if (is_new) {
      Probe knock(snapshot_.settings, endpoint, database.dbname,
                  accounts.empty() ? Account() : accounts.front());
      if (!knock.answers()) server->second = knock.connect();
    }
    if (!server->second) return problem(server->second.error());
    if (accounts.empty()) {
      return say("ok", "the server answers; no login was tried, as no plain password is stored");
    }

    std::string first_error;
    for (const Account& account : accounts) {
      Probe probe(snapshot_.settings, endpoint, database.dbname, account);
      const Result<> connected = probe.connect();
      if (connected) return inspect(probe, database, rules, account.user);
      if (first_error.empty()) first_error = connected.error();
    }
    problem(first_error);
  }

  // The users whom libpq can log in as: it cannot use a stored hash.
  [[nodiscard]] std::vector<Account> accounts_for(const config::Database& database,
                                                  const config::Effective& rules) const {
    Account account{database.user, database.password};
    if (account.user.empty()) account = {rules.auth_user, ""};
    if (account.user.empty()) return candidates_;
    const std::string* listed = snapshot_.secret(account.user);
    if (account.password.empty() && listed != nullptr) account.password = *listed;
    const auth::SecretKind kind = auth::kind_of(account.password);
    if (kind == auth::SecretKind::kMd5 || kind == auth::SecretKind::kScram) return {};
    return {account};
  }

  void inspect(Probe& probe, const config::Database& database, const config::Effective& rules,
               const std::string& user) {
    if (const auto ran = probe.query(database.connect_query); !ran) {
      return problem("connect_query: " + ran.error(), "correct connect_query in [databases]");
    }
    if (user == rules.auth_user && rules.auth_dbname == database.name) {
      if (const auto ran = probe.query(rules.auth_query, user.c_str()); !ran) {
        return problem("auth_query: " + ran.error(), "correct auth_query, or let auth_user run it");
      }
    }
    const auto about = probe.query(
        "SELECT 'PostgreSQL ' || current_setting('server_version') || "
        "CASE WHEN pg_is_in_recovery() THEN ', a standby' ELSE '' END");
    const auto slots = probe.query("SHOW max_connections");
    if (!about || !slots) return problem(about ? slots.error() : about.error());
    say("ok", fmt::format("logged in as {}; {}", user, *about));

    int most = rules.pool_size + rules.reserve_pool_size;
    if (rules.max_db_connections > 0) most = std::min(most, rules.max_db_connections);
    if (most > std::strtol(slots->c_str(), nullptr, 10)) {
      say("warning", fmt::format("one pool may open {} connections, but the server's "
                                 "max_connections is {}; lower pool_size",
                                 most, *slots));
    }
  }

  void say(std::string_view verdict, std::string_view text) {
    report_ << fmt::format("{:<8} {}: {}\n", verdict, place_, text) << std::flush;
  }
  void problem(std::string_view error, std::string_view remedy = {}) {
    ++problems_;
    say("problem", error);
    if (remedy.empty()) remedy = remedy_for(error, !snapshot_.url.empty());
    report_ << fmt::format("{:<8} to fix: {}\n", "", remedy);
  }

  const config::Snapshot& snapshot_;
  std::ostream& report_;
  std::vector<Account> candidates_;  // For databases that name no user.
  std::map<std::pair<std::string, int>, Result<>> servers_;
  std::string place_;
  int problems_ = 0;
};

}  // namespace

int check_databases(const config::Snapshot& snapshot, std::ostream& report) {
  Checker checker(snapshot, report);
  for (const auto& [name, database] : snapshot.databases) checker.check(*database);
  if (snapshot.fallback) {
    // Any name may be asked for; this is the one that a server is sure to have.
    config::Database any = *snapshot.fallback;
    if (any.dbname.empty() || any.dbname == "*") any.dbname = "postgres";
    checker.check(any);
  }
  return checker.problems();
}

}  // namespace pgbraid::app
