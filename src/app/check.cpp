#include "pgbraid/app/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <set>

#include "accepted_secrets.h"
#include "check_cache.h"
#include "check_report.h"
#include "check_tokens.h"
#include "hash_login.h"
#include "pgbraid/auth/secret.h"
#include "pgbraid/login/password_command.h"
#include "pgbraid/session/server_support.h"
#include "shard_check.h"
#include "test_connection.h"

namespace pgbraid::app {
namespace {

// Whether the secret is one with which libpq cannot log in.
bool is_hash(std::string_view secret) {
  const auth::SecretKind kind = auth::kind_of(secret);
  return kind == auth::SecretKind::kMd5 || kind == auth::SecretKind::kScram;
}

// Whether the error would be the same in every database of that server.
bool is_about_password(std::string_view error) {
  const auto says = [error](std::string_view part) { return error.find(part) != error.npos; };
  return (says("password") || says("SCRAM secret")) && !says("database \"");
}

// Whether clients may send the password itself, which the pooler then uses in place of a hash.
bool learns_passwords(const config::Snapshot& snapshot) {
  const auto sends = [](config::AuthType method) {
    using enum config::AuthType;
    return method == kPlain || method == kPam || method == kLdap;
  };
  return sends(snapshot.settings.auth_type) ||
         std::any_of(snapshot.hba.begin(), snapshot.hba.end(),
                     [&](const config::HbaRule& rule) { return sends(rule.method); });
}

bool is_missing_database(std::string_view error) {
  return error.starts_with("FATAL:  database \"") || error.starts_with("database \"");
}

session::ServerSupport try_features(TestConnection& connection) {
  session::ServerSupport support;
  for (const session::FeatureTrial& trial : session::feature_trials()) {
    if (support.has(trial.feature) && !connection.query(trial.query)) support.remove(trial.feature);
  }
  return support;
}

// Tries every host of every database, and on each server every user whose secret is stored.
//
// A user need not be welcome everywhere, so only a wrong password is a problem at once. Other
// refusals count if they leave a database with no user, or in the end a user with no database.
class Checker {
 public:
  Checker(const config::Snapshot& snapshot, std::ostream& out)
      : snapshot_(snapshot), report_(out, !snapshot.url.empty()) {
    // With other methods an empty secret lets nobody in, or the client brings the password.
    const bool passwordless = snapshot.settings.auth_type == config::AuthType::kTrust ||
                              snapshot.settings.auth_type == config::AuthType::kCert;
    for (const auto& [user, secret] : snapshot.userlist) {
      if (secret.empty() ? passwordless : !is_hash(secret)) listed_.push_back({user, secret});
      if (is_hash(secret) && !learns_passwords(snapshot)) hashed_.emplace(user, secret);
    }
    std::sort(listed_.begin(), listed_.end(),
              [](const StoredLogin& a, const StoredLogin& b) { return a.user < b.user; });
  }

  void check(const config::Database& database) {
    for (const config::Endpoint& endpoint : database.endpoints) {
      report_.set_subject(
          fmt::format("{} at {} port {}", database.name, endpoint.host, endpoint.port));
      check_host(database, endpoint);
    }
    check_auth_query(database);
  }

  // Call it once every shard has been checked by itself.
  void compare_shards(const config::Database& database) {
    report_.set_subject(database.name);
    std::vector<ShardSession> shards;
    for (const config::Shard& shard : database.shards) {
      auto connection = connect_to_primary(*snapshot_.database(shard.name));
      if (!connection) {
        return report_.warning(fmt::format(
            "the shards were not compared, as that needs a login to the primary of {} with a plain "
            "password",
            shard.name));
      }
      shards.push_back({shard.name, std::move(*connection)});
    }
    std::swap(shards.front(), shards[database.home()]);
    compare_schemas(database, shards, report_);
    compare_sequences(database, shards, report_);
  }

  // Ends the report, and gives the number of problems.
  int finish() {
    for (const auto& [user, cause] : refused_) {
      if (admitted_.contains(user)) continue;
      report_.set_subject("user " + user);
      // The console's users often have no role, and `*` leads to databases that were not tried.
      if (uses_console(user) || (snapshot_.fallback && !is_about_password(cause))) {
        report_.warning(cause);
      } else {
        report_.problem(cause);
      }
    }
    return report_.problems();
  }

 private:
  // What is known of one host and port. Many databases may share it.
  struct Server {
    Result<> reached;
    bool accepts_a_hash = false;
    std::set<std::string>
        settled;  // Listed users who have logged in, or whose failure is reported.
    std::map<std::string, std::string> bad_passwords;  // Listed user to error.
  };
  // One database on one of its hosts.
  struct Location {
    const config::Database& database;
    const config::Endpoint& endpoint;
    Server& server;
  };

  void check_host(const config::Database& database, const config::Endpoint& endpoint) {
    std::vector<StoredLogin> logins = logins_for(database);
    for (StoredLogin& login : logins) {
      if (const Result<> ran = use_password_command(database, endpoint, login); !ran)
        return report_.problem(ran.error(), "run it by hand, with PGHOST, PGPORT and PGUSER set");
    }
    const auto [known, is_new] = servers_.try_emplace({endpoint.host, endpoint.port});
    const Location location{database, endpoint, known->second};
    if (is_new) {
      TestConnection knock =
          connection_to(location, logins.empty() ? StoredLogin() : logins.front());
      if (!knock.answers()) location.server.reached = knock.connect();
    }
    if (!location.server.reached) return report_.problem(location.server.reached.error());
    check_replication_login(location);
    const Result<bool> has_hashed_user = check_hashed_users(location);
    if (!has_hashed_user) return report_.problem(has_hashed_user.error());
    if (logins.empty()) {
      return report_.ok("the server answers; no query was tried, as no plain password is stored");
    }

    std::map<std::string, std::string> errors;  // By user.
    for (const StoredLogin& login : logins) {
      TestConnection connection = connection_to(location, login);
      const Result<> connected = log_in(location, connection, login.user);
      if (connected) {
        inspect(connection, database, login.user);
        working_logins_[database.name].emplace_back(endpoint, login);
        if (database.user.empty() && database.password_command.empty())
          check_other_users(location, connection);
        return;
      }
      if (is_missing_database(connected.error())) return report_.problem(connected.error());
      errors[login.user] = connected.error();
    }
    std::set<std::string_view> reported;
    for (const auto& [user, error] : errors) {
      if (*has_hashed_user) {
        refused_[user] = error;
      } else if (reported.insert(error).second) {
        report_.problem(error);
      }
    }
  }

  // It tries only the user that has already logged in there.
  std::optional<TestConnection> connect_to_primary(const config::Database& shard) {
    for (const auto& [endpoint, login] : working_logins_[shard.name]) {
      TestConnection connection(snapshot_.settings, shard, endpoint, login);
      if (connection.connect() &&
          connection.query(
              "SET search_path = pg_catalog; SET lock_timeout = '5s'; SET jit = off") &&
          connection.query("SELECT pg_is_in_recovery()") == "f") {
        return connection;
      }
    }
    return std::nullopt;
  }

  // The cache's role need not be a client's. Its rights are checked along with the publication.
  void check_replication_login(const Location& location) {
    const config::Database& database = location.database;
    const config::CacheSource& source = database.cache_source;
    if (source.publication.empty() || source.user.empty() || source.user == database.user) return;
    const std::string* secret = snapshot_.secret(source.user);
    StoredLogin login{source.user, secret != nullptr ? *secret : ""};
    if (is_hash(login.password) || !use_password_command(database, location.endpoint, login))
      return;
    if (const Result<> connected = connection_to(location, login).connect(); !connected)
      report_.problem("replication_user: " + connected.error());
  }

  // Tries the users whose secrets are hashes, and returns whether the server has accepted any. An
  // error means that nobody can use the database.
  Result<bool> check_hashed_users(const Location& location) {
    const auto try_hash = [&](const StoredLogin& login) {
      return log_in_with_hash(snapshot_, location.database, location.endpoint, login)
          .map([&](const std::string& found) { report_.ok(found); });
    };
    if (!location.database.password_command.empty()) return false;
    if (!location.database.user.empty()) {
      const StoredLogin forced = login_at(location.database, location.database.user);
      if (!is_hash(forced.password) || learns_passwords(snapshot_)) return false;
      return try_hash(forced).map([] { return true; });
    }
    for (const auto& [user, secret] : hashed_) {
      if (location.server.settled.contains(user)) continue;
      const Result<> tried = try_hash({user, secret});
      if (!tried && is_missing_database(tried.error())) return fail(tried.error());
      if (tried || is_about_password(tried.error())) location.server.settled.insert(user);
      if (tried) {
        admitted_.insert(user);
        location.server.accepts_a_hash = true;
      } else {
        refused_[user] = tried.error();
      }
    }
    return location.server.accepts_a_hash;
  }

  // A wrong password is sent only once to a server, whose log would otherwise look like an attack.
  Result<> log_in(const Location& location, TestConnection& connection, const std::string& user) {
    if (!location.database.user.empty() || !location.database.password_command.empty())
      return connection.connect();
    auto& bad_passwords = location.server.bad_passwords;
    if (const auto bad = bad_passwords.find(user); bad != bad_passwords.end())
      return fail(bad->second);
    Result<> connected = connection.connect();
    if (connected) {
      location.server.settled.insert(user);
      admitted_.insert(user);
    } else if (is_about_password(connected.error())) {
      bad_passwords[user] = connected.error();
    }
    return connected;
  }

  // A server answers a missing role like a wrong password, so `session` asks its catalog first.
  void check_other_users(const Location& location, TestConnection& session) {
    for (const StoredLogin& login : listed_) {
      const std::string& user = login.user;
      if (location.server.settled.contains(user)) continue;
      const auto may_connect = session.query(
          "SELECT has_database_privilege(oid, current_database(), 'CONNECT') FROM pg_roles "
          "WHERE rolname = $1",
          user.c_str());
      if (may_connect && *may_connect != "t") {
        refused_[user] = may_connect->empty() ? fmt::format("role \"{}\" does not exist", user)
                                              : fmt::format("permission denied for database \"{}\"",
                                                            location.database.dbname);
        continue;
      }
      TestConnection connection = connection_to(location, login);
      const Result<> connected = log_in(location, connection, user);
      if (connected) {
        report_.ok("logged in as " + user);
      } else if (is_about_password(connected.error())) {
        location.server.settled.insert(user);
        report_.problem(fmt::format("user {}: {}", user, connected.error()));
      } else {
        refused_[user] = connected.error();
      }
    }
  }

  void inspect(TestConnection& connection, const config::Database& database,
               const std::string& user) {
    const std::pair<const char*, const std::string&> startup_parameters[] = {
        {"client_encoding", database.client_encoding},
        {"datestyle", database.datestyle},
        {"timezone", database.timezone}};
    for (const auto& [name, value] : startup_parameters) {
      if (value.empty()) continue;
      const std::string set = fmt::format("SELECT pg_catalog.set_config('{}', $1, true)", name);
      if (const auto ran = connection.query(set, value.c_str()); !ran)
        return report_.problem(ran.error(), fmt::format("correct {}= in [databases]", name));
    }
    if (const auto ran = connection.query(database.connect_query); !ran) {
      return report_.problem("connect_query: " + ran.error(),
                             "correct connect_query in [databases]");
    }
    const session::ServerSupport support = try_features(connection);
    const auto version = connection.query("SHOW server_version");
    const auto standby = connection.query("SELECT pg_catalog.pg_is_in_recovery()");
    report_.ok(fmt::format("logged in as {}{}{}", user, version ? "; PostgreSQL " + *version : "",
                           standby == "t" ? ", a standby" : ""));
    if (!support.complete()) report_.warning(session::describe_step_down(support));
    if (standby != "t") check_cache(connection, database, report_);
    check_tokens(connection, snapshot_, database, report_);
    const auto slots = connection.query("SHOW max_connections");
    if (!slots) return;

    const config::Effective rules = config::effective(snapshot_, database, database.user);
    int most = rules.pool_size + rules.reserve_pool_size;
    if (rules.max_db_connections > 0) most = std::min(most, rules.max_db_connections);
    if (most > std::strtol(slots->c_str(), nullptr, 10)) {
      report_.warning(
          fmt::format("one pool may open {} connections, but the server's max_connections is {}; "
                      "lower pool_size",
                      most, *slots));
    }
  }

  // Runs auth_query in the database, and as the user, that a login to `database` would use.
  void check_auth_query(const config::Database& database) {
    const config::Effective rules = config::effective(snapshot_, database, database.user);
    if (rules.auth_user.empty() ||
        !auth_queries_.insert({rules.auth_dbname, rules.auth_user, rules.auth_query}).second) {
      return;
    }
    report_.set_subject(database.name);
    const config::DatabasePtr named = snapshot_.database(rules.auth_dbname);
    if (!named) {
      return report_.problem("auth_dbname is not in [databases]", "add it, or correct the name");
    }
    const config::Database& placement = rules.auth_dbname == database.name ? database : *named;
    const config::Endpoint& endpoint = placement.endpoints.front();
    const auto server = servers_.find({endpoint.host, endpoint.port});
    StoredLogin login = login_at(placement, rules.auth_user);
    if (server != servers_.end() && !server->second.reached) return;
    if (const Result<> ran = use_password_command(placement, endpoint, login); !ran)
      return report_.problem("auth_user: " + ran.error());
    if (auth::kind_of(login.password) == auth::SecretKind::kScram) {
      report_.warning(
          "auth_user has only a SCRAM secret, which cannot answer a server that asks for a "
          "password; store its plain password");
    }
    if (is_hash(login.password)) return;

    TestConnection connection(snapshot_.settings, placement, endpoint, login);
    if (const Result<> connected = connection.connect(); !connected)
      return report_.problem("auth_user: " + connected.error());
    (void)connection.query(
        placement.connect_query);  // It may set search_path; its errors have their own line.
    if (const auto ran = connection.query(rules.auth_query, login.user.c_str()); !ran)
      report_.problem("auth_query: " + ran.error(), "correct auth_query, or let auth_user run it");
  }

  // Replaces the stored password with the command's, if the database has one for that user.
  Result<> use_password_command(const config::Database& database, const config::Endpoint& endpoint,
                                StoredLogin& stored) const {
    const auto request = login::password_request(database, endpoint, stored.user);
    if (!request) return {};
    return login::run_password_command(*request, snapshot_.settings.password_command_timeout)
        .map([&stored](std::string password) { stored.password = std::move(password); });
  }

  // How the pooler logs in to `database` on behalf of `user`.
  [[nodiscard]] StoredLogin login_at(const config::Database& database,
                                     const std::string& user) const {
    StoredLogin login{database.user, database.password};
    if (login.user.empty()) login = {user, ""};
    const std::string* listed = snapshot_.secret(login.user);
    if (login.password.empty() && listed != nullptr) login.password = *listed;
    return login;
  }

  // Returns the logins to try for a database, with the one most likely to work first.
  [[nodiscard]] std::vector<StoredLogin> logins_for(const config::Database& database) const {
    if (!database.password_command.empty()) {
      // The command serves every user alike, so one of them is enough to try it.
      if (!database.user.empty()) return {{database.user, ""}};
      std::set<std::string> users;
      for (const auto& [user, secret] : snapshot_.userlist) {
        if (!uses_console(user)) users.insert(user);
      }
      if (users.empty()) return {};
      return {{*users.begin(), ""}};
    }
    if (!database.user.empty()) {
      const StoredLogin forced = login_at(database, database.user);
      return is_hash(forced.password) ? std::vector<StoredLogin>() : std::vector{forced};
    }
    std::vector<StoredLogin> logins = listed_;
    std::stable_partition(logins.begin(), logins.end(),
                          [&](const StoredLogin& login) { return login.user == database.dbname; });
    return logins;
  }

  [[nodiscard]] TestConnection connection_to(const Location& location,
                                             const StoredLogin& login) const {
    return {snapshot_.settings, location.database, location.endpoint, login};
  }

  [[nodiscard]] bool uses_console(const std::string& user) const {
    return config::lists_user(snapshot_.settings.admin_users, user) ||
           config::lists_user(snapshot_.settings.stats_users, user);
  }

  const config::Snapshot& snapshot_;
  CheckReport report_;
  std::vector<StoredLogin> listed_;            // The users of auth_file that libpq can log in as.
  std::map<std::string, std::string> hashed_;  // Its other users, and their secrets.
  std::map<std::pair<std::string, int>, Server> servers_;
  // By database: a login that each of its hosts has accepted.
  std::map<std::string, std::vector<std::pair<config::Endpoint, StoredLogin>>> working_logins_;
  std::set<std::string> admitted_;                     // Listed users who have logged in somewhere.
  std::map<std::string, std::string> refused_;         // Listed user to the latest refusal.
  std::set<std::array<std::string, 3>> auth_queries_;  // Those tried: database, user and text.
};

}  // namespace

int check_databases(const config::Snapshot& loaded, std::ostream& report) {
  const config::Snapshot snapshot = with_accepted_secrets_first(loaded);
  Checker checker(snapshot, report);
  for (const auto& [name, database] : snapshot.databases) checker.check(*database);
  for (const auto& [name, database] : snapshot.databases) {
    if (database->shards.size() > 1) checker.compare_shards(*database);
  }
  if (snapshot.fallback) {
    // Any name may be asked for; this is the one that a server is sure to have.
    config::Database any = *snapshot.fallback;
    if (any.dbname.empty() || any.dbname == "*") any.dbname = "postgres";
    checker.check(any);
  }
  return checker.finish();
}

}  // namespace pgbraid::app
