#include "pgbraid/login/token_login.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "pgbraid/config/text.h"
#include "pgbraid/net/offload.h"
#include "pgbraid/wire/reader.h"

namespace pgbraid::login {
namespace {

constexpr std::string_view kOauthBearer = "OAUTHBEARER";

// The token in a SASLInitialResponse. It is empty if the client has none yet.
Result<std::string_view> read_bearer_token(std::string_view body) {
  constexpr std::string_view kKey = "auth=";
  constexpr std::string_view kScheme = "bearer ";
  wire::Reader reader(body);
  const std::string_view mechanism = reader.string();
  const std::string_view message = reader.value().value_or("");
  if (!reader.finished() || mechanism != kOauthBearer ||
      !(message.starts_with("n,,\1") || message.starts_with("y,,\1")) ||
      !message.ends_with("\1\1")) {
    return fail("the OAUTHBEARER message is malformed");
  }
  for (std::string_view pair : config::split(message, '\1')) {
    if (!pair.starts_with(kKey)) continue;
    pair.remove_prefix(kKey.size());
    if (pair.empty()) return pair;
    if (lower(pair.substr(0, kScheme.size())) != kScheme) break;
    return config::trim(pair.substr(kScheme.size()));
  }
  return fail("the OAUTHBEARER message has no bearer token");
}

// Tells a client that has no token where to get one, as PostgreSQL does.
std::string discovery_response(std::string issuer, const std::string& scope) {
  if (issuer.find("/.well-known/") == std::string::npos)
    issuer += "/.well-known/openid-configuration";
  const auto escaped = [](const std::string& text) {
    return absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}});
  };
  return fmt::format(R"({{"status":"invalid_token","openid-configuration":"{}","scope":"{}"}})",
                     escaped(issuer), escaped(scope));
}

}  // namespace

TokenLogin::TokenLogin(net::Stream& stream, const LoginAttempt& attempt, const LoginPlan& plan,
                       const config::Snapshot& snapshot,
                       std::shared_ptr<token::Authority> authority, io::Callback<Outcome> done)
    : stream_(stream),
      attempt_(attempt),
      plan_(plan),
      snapshot_(snapshot),
      database_(snapshot.database(attempt.startup.database)),
      authority_(std::move(authority)),
      done_(std::move(done)),
      poll_(stream.loop(), [this] {
        key_wait_ && !key_wait_->over(Clock::now()) ? poll_.start(token::KeyWait::kPollPeriod)
                                                    : verify();
      }) {
  plan.method == config::AuthType::kOauth
      ? auth::write_request(stream.out(), auth::AuthRequest::kSasl,
                            std::string(kOauthBearer).append(2, '\0'))
      : auth::write_request(stream.out(), auth::AuthRequest::kPassword);
}

bool TokenLogin::on_message(std::string_view body) {
  const bool by_sasl = plan_.method == config::AuthType::kOauth;
  Result<std::string_view> token = auth::read_password(body).value_or("");
  if (by_sasl) token = told_issuer_ ? fail("the client has no token") : read_bearer_token(body);
  if (by_sasl && token && token->empty()) {
    told_issuer_ = true;
    auth::write_request(stream_.out(), auth::AuthRequest::kSaslContinue,
                        discovery_response(snapshot_.settings.auth_jwt_issuer, plan_.oauth_scope));
    return true;
  }
  token_ = token.value_or("");
  token ? verify() : refuse(token.error());
  return false;
}

void TokenLogin::verify() {
  const auto claim = database_ ? token::tenant_claim_of(*database_) : token::TenantClaim{};
  work_ = net::offload(
      stream_.loop(), net::WorkKind::kCompute,
      [authority = authority_, token = token_, claim] { return authority->admit(token, claim); },
      [this](const auto& verified) { on_verified(verified); });
}

void TokenLogin::on_verified(const Result<session::GrantRef, token::Rejection>& verified) {
  if (!verified && verified.error().key_may_be_new && !key_wait_) {
    key_wait_ = authority_->await_keys(Clock::now());
    return poll_.start(token::KeyWait::kPollPeriod);
  }
  if (!verified) return refuse(verified.error().message);
  const session::Grant& grant = **verified;
  const std::string& user = attempt_.startup.user;
  if (plan_.token_names_user && grant.subject != user && grant.role != user) {
    return refuse(
        "neither the token's sub nor its role is this user, and the database's line has no user=");
  }
  io::call_last(done_, *verified);
}

// libpq asks for the issuer on one connection, and then brings its token on another.
void TokenLogin::refuse(std::string_view why) {
  const LoginRefusal refusal{fmt::format("token authentication failed: {}", why), "",
                             token::kBadTokenCode, told_issuer_};
  work_ = io::call_soon(stream_.loop(),
                        [this, refusal] { io::call_last(done_, tl::unexpected(refusal)); });
}

}  // namespace pgbraid::login
