#include "pgbraid/login/authenticator.h"

#include <pwd.h>

#include <array>

namespace pgbraid::login {
namespace {

constexpr std::chrono::seconds kLdapTimeout{10};
constexpr const char* kNoSuchUser = "no such user";

// Blocks: the name may come from a directory.
std::optional<std::string> system_user_name(uid_t uid) {
  std::array<char, 16'384> storage{};
  passwd entry{};
  passwd* found = nullptr;
  if (getpwuid_r(uid, &entry, storage.data(), storage.size(), &found) != 0 || found == nullptr) {
    return std::nullopt;
  }
  return entry.pw_name;
}

auth::Checked ask_pam_or_ldap(const LoginPlan& plan, const std::string& user,
                              const std::string& password, const io::Address& peer) {
  if (plan.method == config::AuthType::kPam) {
    return auth::check_pam(user, password, peer.is_unix() ? "" : peer.host());
  }
  const auto options = auth::read_ldap_options(plan.ldap_options);
  if (!options) return tl::unexpected(auth::Denial{options.error()});
  return auth::check_ldap(*options, user, password, kLdapTimeout);
}

}  // namespace

template <typename Work, typename Then>
void Authenticator::off_loop(net::WorkKind kind, Work work, Then then) {
  state_ = State::kWorking;
  work_ = net::offload(stream_.loop(), kind, std::move(work), [this, then](const auto& result) {
    then(result);
    resume();
  });
}

// The callback is copied because it may destroy this object.
void Authenticator::resume() { std::function<void()>{resumed_}(); }

Authenticator::Authenticator(LoginHost& host, net::Stream& stream, LoginAttempt attempt,
                             std::function<void()> resumed)
    : host_(host),
      stream_(stream),
      attempt_(std::move(attempt)),
      resumed_(std::move(resumed)),
      snapshot_(host.config()) {
  auto plan = plan_login(*snapshot_, attempt_);
  if (!plan) {
    refuse(std::move(plan.error()));
    return;
  }
  plan_ = std::move(*plan);
  if (!plan_.query) {
    begin();
    return;
  }
  work_ = host_.look_up_secret(*plan_.query, [this](FoundUser found) {
    on_lookup(std::move(found));
    resume();
  });
}

void Authenticator::on_lookup(FoundUser found) {
  if (!found) return refuse(std::move(found.error()));
  std::optional<UserSecret>& user = *found;
  // As in PgBouncer, the client logs in under the name that the query returns. That name's rules
  // then hold, so an alias is no way around them.
  if (user && user->name != attempt_.startup.user) {
    attempt_.startup.user = std::move(user->name);
    auto plan = plan_login(*snapshot_, attempt_);
    if (!plan) return refuse(std::move(plan.error()));
    plan_ = std::move(*plan);
  }
  if (user && plan_.query) plan_.secret = std::move(user->secret);
  begin();
}

void Authenticator::begin() {
  using config::AuthType;
  credentials_ = auth::Credentials::from_secret(plan_.secret.value_or(""));
  switch (plan_.method) {
    case AuthType::kAny:
      return accept();
    case AuthType::kTrust:
      return plan_.secret ? accept() : refuse({"\"trust\" authentication failed", kNoSuchUser});
    case AuthType::kCert:
      return check_certificate();
    case AuthType::kPeer:
      return check_peer();
    case AuthType::kPam:
    case AuthType::kLdap:
      auth::write_request(stream_.out(), auth::AuthRequest::kPassword);
      break;
    case AuthType::kPlain:
    case AuthType::kMd5:
    case AuthType::kScram:
      challenger_.emplace(challenge_terms(*snapshot_, attempt_, plan_), stream_.out());
      break;
    case AuthType::kJwt:
    case AuthType::kOauth:
      ask_for_token();
      break;
    case AuthType::kHba:
    case AuthType::kReject:
      return refuse({"login rejected"});
  }
  state_ = State::kWantsMessage;
}

bool Authenticator::may_be_user(const std::string& system_user) const {
  return config::ident_allows(snapshot_->ident, plan_.ident_map, system_user,
                              attempt_.startup.user);
}

void Authenticator::check_certificate() {
  constexpr const char* kFailed = "certificate authentication failed";
  const auto name = attempt_.tls ? attempt_.tls->peer_name : std::nullopt;
  if (!name) return refuse({kFailed, "no certificate signed by client_tls_ca_file was shown"});
  if (!may_be_user(*name)) return refuse({kFailed, "the certificate names " + *name});
  if (!plan_.secret) return refuse({kFailed, kNoSuchUser});
  accept();
}

void Authenticator::check_peer() {
  static constexpr const char* kFailed = "unix socket login rejected";
  if (!attempt_.uid) return refuse({kFailed, "peer authentication needs a unix socket"});
  off_loop(
      net::WorkKind::kBlocking, [uid = *attempt_.uid] { return system_user_name(uid); },
      [this](const std::optional<std::string>& name) {
        if (!name) return refuse({kFailed, "the client's uid has no name"});
        if (!may_be_user(*name)) return refuse({kFailed, "the client runs as " + *name});
        if (!plan_.secret) return refuse({kFailed, kNoSuchUser});
        accept();
      });
}

void Authenticator::ask_for_token() {
  token_login_.emplace(stream_, attempt_, plan_, *snapshot_, host_.token_authority(),
                       [this](TokenLogin::Outcome outcome) {
                         grant_ = outcome.value_or(nullptr);
                         outcome ? accept() : refuse(std::move(outcome.error()));
                         resume();
                       });
}

void Authenticator::on_message(std::string_view body) {
  if (token_login_) {
    if (!token_login_->on_message(body)) state_ = State::kWorking;
    return;
  }
  if (!challenger_) return check_elsewhere(body);
  on_step(challenger_->on_message(body, stream_.out()));
}

void Authenticator::check_elsewhere(std::string_view body) {
  const std::string password(auth::read_password(body).value_or(""));
  // The server may hold another password than the directory; auth_file can name it.
  if (credentials_.password.empty()) credentials_.password = password;
  off_loop(
      net::WorkKind::kBlocking,
      [plan = plan_, user = attempt_.startup.user, password, peer = attempt_.peer] {
        return ask_pam_or_ldap(plan, user, password, peer);
      },
      [this](const auth::Checked& checked) { on_checked(checked); });
}

void Authenticator::on_checked(const auth::Checked& checked) {
  if (checked) return accept();
  const bool pam = plan_.method == config::AuthType::kPam;
  refusal_ = {pam ? "PAM authentication failed" : "LDAP authentication failed",
              checked.error().why};
  delay_.emplace(stream_.loop(), [this] {
    state_ = State::kRefused;
    resume();
  });
  delay_->start(checked.error().delay);
}

void Authenticator::on_step(const Result<auth::Step>& step) {
  if (!step) return refuse({step.error(), why_wrong()});
  if (*step == auth::Step::kMessage) return;
  if (*step == auth::Step::kDone) {
    credentials_ = challenger_.value().proven();
    return accept();
  }
  off_loop(
      net::WorkKind::kCompute,
      [derivation = challenger_.value().derivation()] { return auth::derive_keys(derivation); },
      [this](const auth::ScramKeys& keys) {
        on_step(challenger_.value().on_keys(keys, stream_.out()));
      });
}

std::string Authenticator::why_wrong() const {
  if (!plan_.secret) return kNoSuchUser;
  const auth::SecretKind kind = auth::kind_of(*plan_.secret);
  if (kind == auth::SecretKind::kNone) return "the user's secret is empty, NULL or expired";
  if (kind == auth::SecretKind::kMd5 && plan_.method == config::AuthType::kScram) {
    return "SCRAM cannot use the user's MD5 secret";
  }
  return {};
}

void Authenticator::accept() {
  // A client can draw an exchange out, so what it proved must still be what is demanded.
  if (const auto current = host_.config(); current != snapshot_) {
    auto now = plan_login(*current, attempt_);
    if (!now) return refuse(std::move(now.error()));
    if (now->query) now->secret = plan_.secret;
    plan_.rights = now->rights;
    // A rotation adds a secret beside the one that was proved, or takes the other one away.
    const std::string proved =
        credentials_.of_second_secret ? plan_.second_secret : plan_.secret.value_or("");
    if (!proved.empty() && (proved == now->secret || proved == now->second_secret)) {
      credentials_.of_second_secret = proved != now->secret;
      plan_.secret = now->secret;
      plan_.second_secret = now->second_secret;
    }
    if (*now != plan_) return refuse({"login rejected", "a reload changed the user's rules"});
  }
  if (attempt_.startup.database == config::kConsoleDatabase && !plan_.rights) {
    return refuse({"not allowed", "the user is in neither admin_users nor stats_users"});
  }
  state_ = State::kAccepted;
}

void Authenticator::refuse(LoginRefusal refusal) {
  refusal_ = std::move(refusal);
  state_ = State::kRefused;
}

Identity Authenticator::take_identity() {
  wire::Startup& startup = attempt_.startup;
  return {std::move(startup.user), std::move(startup.database),
          startup.version,         std::move(startup.parameters),
          startup.replication,     plan_.rights,
          std::move(credentials_), std::move(grant_)};
}

}  // namespace pgbraid::login
