#include "pgbraid/login/plan.h"

#include <unistd.h>

#include <algorithm>

#include "pgbraid/token/authority.h"

namespace pgbraid::login {
namespace {

tl::unexpected<LoginRefusal> turn_away(std::string message, std::string detail = {}) {
  return tl::unexpected(LoginRefusal{std::move(message), std::move(detail)});
}

const config::HbaRule* rule_for(const config::Snapshot& snapshot, const LoginAttempt& attempt) {
  using Transport = config::ConnectionFacts::Transport;
  const Transport by_tcp = attempt.tls ? Transport::kTls : Transport::kTcp;
  const std::string address = attempt.peer.host();
  const wire::Startup& startup = attempt.startup;
  return config::match_hba(
      snapshot.hba, {attempt.peer.is_unix() ? Transport::kUnix : by_tcp, address, startup.database,
                     startup.user, startup.replication == wire::Replication::kPhysical});
}

std::optional<engine::Rights> console_rights(const config::Settings& settings,
                                             const std::string& user) {
  if (config::lists_user(settings.admin_users, user)) return engine::Rights::kAdmin;
  if (config::lists_user(settings.stats_users, user) ||
      settings.auth_type == config::AuthType::kAny) {
    return engine::Rights::kStats;
  }
  return std::nullopt;
}

bool forces_user(const config::Snapshot& snapshot, const config::Database& database) {
  const auto forced = [&snapshot](const config::Shard& shard) {
    const auto entry = snapshot.database(shard.name);
    return entry && !entry->user.empty();
  };
  return !database.user.empty() ||
         (database.sharded() &&
          std::all_of(database.shards.begin(), database.shards.end(), forced));
}

std::optional<std::string> why_no_token(const LoginAttempt& attempt) {
  if (!attempt.tls && !attempt.peer.is_local()) return std::string(token::kNeedsTls);
  if (attempt.startup.replication != wire::Replication::kNone)
    return "a token cannot open a replication connection";
  return std::nullopt;
}

// The console and unknown databases have no lookups but those that [pgbouncer] describes in full.
std::optional<SecretQuery> secret_query(const config::Snapshot& snapshot,
                                        const wire::Startup& startup) {
  const config::Settings& settings = snapshot.settings;
  SecretQuery query{settings.auth_dbname, settings.auth_user, settings.auth_query, startup.user};
  if (const auto database = snapshot.database(startup.database)) {
    const auto rules = config::effective(snapshot, *database, startup.user);
    query = {rules.auth_dbname, rules.auth_user, rules.auth_query, startup.user};
  }
  if (query.auth_user.empty() || query.database.empty()) return std::nullopt;
  return query;
}

// The secret of some real user, always the same one for a name.
std::string_view secret_to_imitate(const config::NameMap<std::string>& userlist,
                                   const std::string& user) {
  if (userlist.empty()) return {};
  std::size_t bucket = userlist.bucket(user);
  while (userlist.bucket_size(bucket) == 0) bucket = (bucket + 1) % userlist.bucket_count();
  return userlist.begin(bucket)->second;
}

}  // namespace

Result<LoginPlan, LoginRefusal> plan_login(const config::Snapshot& snapshot,
                                           const LoginAttempt& attempt) {
  using config::AuthType;
  const config::Settings& settings = snapshot.settings;
  const wire::Startup& startup = attempt.startup;
  if (settings.client_tls_sslmode >= config::SslMode::kRequire && !attempt.tls &&
      !attempt.peer.is_unix()) {
    return turn_away("SSL required");
  }

  LoginPlan plan{.method = settings.auth_type, .ldap_options = settings.auth_ldap_options};
  if (startup.database == config::kConsoleDatabase) {
    if (startup.user == config::kConsoleDatabase && attempt.uid == geteuid()) {
      return LoginPlan{.method = AuthType::kAny, .rights = engine::Rights::kAdmin};
    }
    plan.rights = console_rights(settings, startup.user);
  }
  bool rule_lists_users = false;
  if (plan.method == AuthType::kHba) {
    const config::HbaRule* rule = rule_for(snapshot, attempt);
    if (rule == nullptr) return turn_away("no authentication method is found");
    if (rule->method == AuthType::kReject) return turn_away("login rejected");
    plan.method = rule->method;
    plan.ident_map = rule->map;
    plan.oauth_scope = rule->oauth_scope;
    rule_lists_users = !rule->users.all;
    if (!rule->ldap_options.empty()) plan.ldap_options = rule->ldap_options;
  }

  // Every customer has a token, so none opens the console: that takes a password.
  if (takes_token(plan.method) && startup.database == config::kConsoleDatabase)
    plan.method = AuthType::kMd5;
  if (takes_token(plan.method)) {
    if (const auto why = why_no_token(attempt)) return turn_away(*why);
    const auto database = snapshot.database(startup.database);
    plan.token_names_user = !rule_lists_users && database && !forces_user(snapshot, *database);
    return plan;
  }

  if (plan.method == AuthType::kAny) {
    const auto database = snapshot.database(startup.database);
    if (database && !forces_user(snapshot, *database)) {
      return turn_away("bouncer config error", "auth_type=any needs user= on the database's line");
    }
  } else if (const std::string* secret = snapshot.secret(startup.user)) {
    plan.secret = *secret;
    plan.second_secret = snapshot.secrets(startup.user)[1];
  } else if (plan.method != AuthType::kPam && plan.method != AuthType::kLdap) {
    plan.query = secret_query(snapshot, startup);
  }
  return plan;
}

auth::Challenger::Terms challenge_terms(const config::Snapshot& snapshot,
                                        const LoginAttempt& attempt, const LoginPlan& plan) {
  using Method = auth::Challenger::Method;
  auth::Challenger::Terms terms{Method::kScram, attempt.startup.user, plan.secret.value_or(""),
                                snapshot.settings.scram_iterations,
                                attempt.tls ? attempt.tls->server_end_point : ""};
  terms.second_secret = plan.second_secret;
  if (plan.method == config::AuthType::kPlain) terms.method = Method::kPlain;
  if (plan.method == config::AuthType::kMd5) terms.method = Method::kMd5;
  if (!terms.secret.empty() || !terms.second_secret.empty() || terms.method == Method::kPlain)
    return terms;

  // The method and the iteration count follow the secret, so a user who has none borrows them.
  // PostgreSQL, where lookups go, stores SCRAM secrets by default.
  if (plan.query) {
    terms.method = Method::kScram;
  } else if (const auto model =
                 auth::read_verifier(secret_to_imitate(snapshot.userlist, terms.user))) {
    terms.method = Method::kScram;
    terms.iterations = model->iterations;
  }
  return terms;
}

}  // namespace pgbraid::login
