#include "pgbraid/engine/tenancy/client_tokens.h"

#include <fmt/format.h>

#include "pgbraid/engine/client.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/sql/quote.h"
#include "pgbraid/token/authority.h"

namespace pgbraid::engine {

using session::kSealSetting;
using session::kTokenSetting;

ClientTokens::ClientTokens(Client& client, session::GrantRef login)
    : client_(client), login_(std::move(login)) {
  if (!login_) return;
  login_ends_ = Clock::now() + token::time_left(*login_);
  client_.timeouts().check_by(login_ends_);
  session::ClientSession& session = client_.session();
  session.grant = login_.get();
  // A RESET returns to the token's tenant. What RESET restores is sent as text, so no seal may be.
  session.baseline = session.baseline->with(settings_of(*login_))->without({{kSealSetting}});
  impose_settings();
}

void ClientTokens::resume(State state) {
  request_ = std::move(state.request);
  refusal_ = std::move(state.refusal);
  redactor_ = std::move(state.redactor);
  if (request_) client_.session().grant = request_->grant.get();
  imposed_.reset();
}

bool ClientTokens::has_expired() const {
  return client_.worker().now() >= login_ends_ && client_.session().status == wire::Status::kIdle &&
         client_.checkout().state() == Checkout::State::kIdle &&
         (!client_.relaying() || client_.server()->lease().relay().quiet());
}

ClientTokens::Next ClientTokens::before_request(bool dropping) {
  if (has_expired()) return Next::kEnd;
  if (request_ && request_->ended) end_request_token(*std::exchange(request_, {}));
  if (request_) request_->unsent = false;
  // What a request with no token has left on its backend must not meet a later one's token.
  if (!login_ && client_.server() == nullptr) end_last_visit();
  renew_login_seal();
  // A pinned client's request is read when it is relayed, as only its backend can fail it.
  const Next next = dropping || client_.server() != nullptr ? Next::kGo : read_input(0, nullptr);
  impose_settings();
  return refusal_ && wire::peek_frame(client_.input().view()).whole() ? Next::kRefuse : next;
}

// The relay is in lockstep, so it takes nothing of the next request while it owes a reply.
ClientTokens::Next ClientTokens::before_relaying() {
  if (has_expired()) return Next::kEnd;
  exec::Relay& relay = client_.server()->lease().relay();
  if (relay.phase() != exec::Relay::Phase::kServing || relay.owes_ready()) return Next::kGo;
  if (client_.session().mode == session::Mode::kSession) renew_login_seal();
  return read_input(relay.body_left(), relay.pending_unnamed());
}

void ClientTokens::on_timer(Time now) {
  if (now < login_ends_) client_.timeouts().check_by(login_ends_);
  if (has_expired() || key_wait_) client_.proceed();
}

void ClientTokens::on_completion(wire::Status status) {
  refusal_.reset();
  key_wait_.reset();
  if (request_ && status == wire::Status::kIdle) request_->ended = true;
}

ClientTokens::Next ClientTokens::read_input(std::size_t offset, const session::Statement* unnamed) {
  if (client_.account().tenant_source() != TenantSource::kToken) return Next::kGo;
  const Time now = client_.worker().now();
  // Without a backend, a Flush may end a request that a batch answers.
  const token::Redactor::Place place{client_.session(), client_.pool().context, offset, unnamed,
                                     !client_.relaying()};
  if ((!key_wait_ || key_wait_->over(now)) &&
      redactor_.redact(client_.input(), place, [this](const auto& found) { return take(found); }))
    return Next::kGo;
  client_.timeouts().check_by(now + token::KeyWait::kPollPeriod);
  return Next::kWait;
}

// Returns false if the token must be offered again once the keys have been read.
bool ClientTokens::take(const token::Redactor::Found& found) {
  if (refusal_) return true;
  token::Authority* authority = client_.worker().network().token_authority();
  if (!found || authority == nullptr) {
    refusal_ = {"22023", found ? "no token can be verified without auth_jwt_keys" : found.error()};
    return true;
  }
  const Time now = client_.worker().now();
  auto grant =
      authority->admit(*found, token::tenant_claim_of(client_.account().database->config()));
  if (!grant && grant.error().key_may_be_new && !key_wait_) {
    key_wait_ = authority->await_keys(now);
    return false;
  }
  key_wait_.reset();
  refusal_ =
      grant ? obstacle_to(**grant) : wire::Error{token::kBadTokenCode, grant.error().message};
  if (refusal_) return true;
  if (!request_) begin_request_token(std::move(*grant));
  // A token may come again after ROLLBACK TO has undone its settings.
  if (request_) request_->unsent = client_.relaying();
  return true;
}

std::optional<wire::Error> ClientTokens::obstacle_to(const session::Grant& grant) const {
  const session::ClientSession& session = client_.session();
  if (!client_.stream().peer().is_local() && client_.stream().tls_description().empty())
    return wire::Error{token::kBadTokenCode, std::string(token::kNeedsTls)};
  if (request_) {
    const session::Grant& held = *request_->grant;
    if (held.tenants == grant.tenants && held.subject == grant.subject) return std::nullopt;
    return wire::Error{"25001", "this transaction already has another token",
                       "Give each token a transaction of its own, and end that with a Sync."};
  }
  if (session.mode == session::Mode::kSession)
    return wire::Error{"0A000", "pgbraid.token needs pool_mode = transaction"};
  if (session.pins == 0) return std::nullopt;
  return wire::Error{
      "55000",
      fmt::format("a token cannot be given while the session holds state on its server ({})",
                  session::describe_pins(session.pins)),
      "Run DISCARD ALL first."};
}

void ClientTokens::begin_request_token(session::GrantRef grant) {
  session::ClientSession& session = client_.session();
  session.grant = grant.get();
  request_ = {std::move(grant), session.settings, session.report, session::next_serial()};
  imposed_.reset();
  // So the statement itself needs no server.
  if (session::Context& context = client_.pool().context; !context.is_placeholder(kTokenSetting))
    context.learn_custom(kTokenSetting, session::Custom::kPlaceholder);
  client_.relaying() ? client_.checkout().guard().note_grant(session) : end_last_visit();
}

void ClientTokens::end_request_token(const RequestToken& token) {
  session::ClientSession& session = client_.session();
  client_.give_up_pins();
  session.grant = login_.get();
  session.settings = token.settings;
  imposed_.reset();
  if (session.report != token.report) {
    session::write_news(client_.stream().out(), *session.report, *token.report);
    session.report = token.report;
    client_.show_application_name(*session.report);
  }
  end_last_visit();
  session.sequence_visit = 0;
  if (!session.extras) return;
  session.extras->sequences = {};
  // Statements of the extended protocol are the driver's, which no SQL can have made.
  std::vector<std::string> prepared_by_sql;
  for (const auto& [name, statement] : session.extras->statements) {
    if (statement->from_sql && statement->serial > token.statement_serial)
      prepared_by_sql.push_back(name);
  }
  for (const std::string& name : prepared_by_sql) session.put(name, nullptr);
}

// The client's next visit will be prepared like a stranger's, even on the backend that it last had.
void ClientTokens::end_last_visit() { ++client_.session().visits; }

// A reload may have brought a new tenant_key_file.
void ClientTokens::renew_login_seal() {
  const token::Authority* authority = client_.worker().network().token_authority();
  if (!login_ || request_ || authority == nullptr) return;
  session::GrantRef renewed = authority->resealed(login_);
  if (renewed == login_) return;
  login_ = std::move(renewed);
  client_.session().grant = login_.get();
  imposed_.reset();
}

// Whatever SQL has assigned since, the next backend gets the grant's values.
void ClientTokens::impose_settings() {
  session::ClientSession& session = client_.session();
  if (session.grant == nullptr || session.settings == imposed_) return;
  session.settings = imposed_ = session.settings->with(settings_of(*session.grant));
  if (session.extras) session.extras->deferred.note_session_changed();
}

std::vector<session::Setting> ClientTokens::settings_of(const session::Grant& grant) const {
  std::vector<session::Setting> settings;
  const std::string& name = client_.account().database->config().tenant_from;
  if (client_.account().tenant_source() != TenantSource::kToken || grant.tenants.empty())
    return settings;
  const std::string& tenant = grant.tenants.front();
  if (!name.empty())
    settings.push_back(
        {name, name == session::kSearchPath ? sql::quote_identifier(tenant) : tenant});
  if (!grant.seal.empty()) settings.push_back({std::string(kSealSetting), grant.seal});
  return settings;
}

std::optional<wire::Error> ClientTokens::objection(const catalog::Verdict& verdict,
                                                   session::Arguments& arguments) const {
  if (refusal_ || client_.account().tenant_source() != TenantSource::kToken) return refusal_;
  if (request_ && request_->ended)
    return wire::Error{"40001", "the last transaction's token is still in force", "Try again."};
  if (!token::assigns_token(verdict, arguments)) return std::nullopt;
  return wire::Error{"22023", "pgbraid.token cannot be set in this way",
                     "Use SET LOCAL pgbraid.token = '...'."};
}

std::vector<session::Setting> ClientTokens::take_late_settings(const catalog::Verdict& verdict) {
  const auto assigns = [](const sql::Command& command) { return !command.assignments.empty(); };
  if (!request_ || !request_->unsent || std::ranges::none_of(verdict.analysis.commands, assigns))
    return {};
  request_->unsent = false;
  return settings_of(*request_->grant);
}

}  // namespace pgbraid::engine
