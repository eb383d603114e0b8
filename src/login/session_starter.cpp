#include "pgbraid/login/session_starter.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "pgbraid/engine/worker.h"
#include "pgbraid/login/login_query.h"
#include "pgbraid/sql/lexer.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::login {
namespace {

using session::kApplicationName;

// A login waits this long for a server to check its parameters. After that they are taken on trust
// if the pool has ever had a server, and a bad one ends the session at its first statement.
constexpr Duration kPatience = std::chrono::milliseconds(250);
// A query_timeout that suits queries may be less than it takes to open a connection.
constexpr Duration kLeastQueryTimeout = std::chrono::seconds(2);

bool is_clean_name(std::string_view name) {
  return std::all_of(name.begin(), name.end(), [](char c) { return c >= ' ' && c <= '~'; });
}

session::Mode mode_of(config::PoolMode mode) {
  if (mode == config::PoolMode::kSession) return session::Mode::kSession;
  return mode == config::PoolMode::kTransaction ? session::Mode::kTransaction
                                                : session::Mode::kStatement;
}

// The parameters as the server has reported them, where it has.
session::SettingsRef as_reported(const session::Settings& parameters,
                                 const session::Report& report) {
  std::vector<session::Setting> spelt;
  for (const auto& [name, value] : report.all()) {
    std::string lower = session::lower_case(name);
    if (parameters.find(lower) != nullptr && is_clean_name(value))
      spelt.push_back({std::move(lower), value});
  }
  return parameters.with(spelt);
}

// The server keeps only printable ASCII of an application_name, in a way that changed in 16.
engine::SessionStart with_name(engine::SessionStart start, const std::string& given) {
  const bool escapes = start.report->value("server_version") >= "16";
  std::string name;
  for (const char c : given) {
    if (is_clean_name({&c, 1})) {
      name += c;
    } else {
      name += escapes ? fmt::format("\\x{:02x}", static_cast<unsigned char>(c)) : "?";
    }
  }
  name.resize(std::min(name.size(), sql::kMaxNameBytes));
  start.settings =
      start.settings->with(std::array{session::Setting{std::string(kApplicationName), name}});
  auto report = std::make_shared<session::Report>(*start.report);
  report->set(kApplicationName, name);
  start.report = std::move(report);
  return start;
}

engine::SessionStart on_trust(engine::SessionStart fresh, const session::SettingsRef& parameters) {
  auto report = std::make_shared<session::Report>(*fresh.report);
  for (const auto& [name, value] : fresh.report->all()) {
    if (const auto own = parameters->value(session::lower_case(name))) report->assume(name, *own);
  }
  return {as_reported(*parameters, *report), std::move(report), std::move(fresh.defaults)};
}

}  // namespace

void write_login_replies(Buffer& out, const session::Report& report, std::string_view cancel_key,
                         std::string_view notice) {
  wire::Writer(out, wire::back::kAuthentication).int32(0);
  for (const auto& [name, value] : report.all()) wire::write_parameter_status(out, name, value);
  wire::Writer(out, wire::back::kBackendKeyData).bytes(cancel_key);
  if (!notice.empty())
    wire::write_error(out, wire::Severity::kNotice, {"00000", std::string(notice)});
  wire::write_ready(out, wire::Status::kIdle);
}

SessionStarter::SessionStarter(engine::AuthenticatedClient admitted, const Identity& identity)
    : self_(std::move(admitted)),
      long_key_(identity.protocol_version >= wire::kProtocol32),
      grant_(identity.grant) {
  std::vector<session::Setting> settings;
  for (const wire::Parameter& parameter : identity.parameters) {
    std::string name = session::lower_case(parameter.name);
    if (name == kApplicationName) {
      application_name_ = parameter.value;
    } else {
      settings.push_back({std::move(name), parameter.value});
    }
  }
  if (self_.account->worker.settings().application_name_add_host) {
    application_name_ =
        fmt::format("{} - {}", application_name_.value_or("app"), self_.stream->peer().text());
  }
  self_.counted.set_application_name(application_name_.value_or(""));
  parameters_ = session::Settings::make(std::move(settings));
}

const engine::Target& SessionStarter::target() const {
  const auto& targets = self_.account->targets();
  return targets[shard_ % targets.size()];
}

bool SessionStarter::held() const {
  return self_.account->worker.shared().suspended || self_.account->database->shared->killed;
}

void SessionStarter::begin() {
  const std::size_t limit =
      static_cast<std::size_t>(self_.account->worker.settings().max_client_settings);
  if (limit > 0 && parameters_->all().size() > limit) {
    return dismiss(session::past_limit("settings", "max_client_settings", limit));
  }
  if (self_.account->tenant_source() == engine::TenantSource::kToken &&
      parameters_->find(session::kTokenSetting) != nullptr) {
    return dismiss(
        {"22023", "pgbraid.token cannot be a startup parameter: give the token as the password"});
  }
  proceed();
  if (!self_.stream) return;  // It has finished.
  self_.stream->set_handler(this);
  patience_ = std::make_unique<io::Timer>(self_.account->worker.loop(), [this] { on_patience(); });
  patience_->repeat(kPatience);
}

// Finishes from what is remembered if that may be relied on, and otherwise asks.
void SessionStarter::proceed() {
  if (!self_.stream || held() || proof_ || awaits_checks()) return;
  const Time now = self_.account->worker.now();
  const auto& targets = self_.account->targets();
  for (std::size_t tried = 0; tried < targets.size(); ++tried) {
    const auto* primary = targets[(shard_ + tried) % targets.size()].primary();
    // With no server left, the one behind the pool may be another by now.
    if (primary == nullptr || (*primary)->shared->pool->established() == 0) continue;
    engine::SharedPool& pool = *(*primary)->shared;
    engine::LoginCheck& check = pool.login_check;
    if (check.right_in_doubt() && !proved_ && !pool.pool->paused()) return prove_right(*primary);
    // A standby may have been promoted, which it says only when next asked something.
    auto known = pool.session_start(parameters_->id());
    if (!known || known->report->standby()) continue;
    const bool unanswered = check.overdue(now);
    if (check.current(self_.connected) ||
        (unanswered ? !may_be_down() : !(*primary)->dispatcher().has_idle())) {
      shard_ += tried;
      return finish(std::move(*known));
    }
    await_check(check);  // The backend that is about to be opened will do as well.
  }
  if (!query_) ask_server();
}

// Has every pool that the client may use checked, and waits for those that have a backend for it.
bool SessionStarter::awaits_checks() {
  const Time now = self_.account->worker.now();
  engine::LoginCheck* awaited = nullptr;
  for (const engine::Target& target : self_.account->targets()) {
    for (const auto& local : target.pools()) {
      pool::Pool& pool = *local->shared->pool;
      engine::LoginCheck& check = local->shared->login_check;
      if (pool.established() == 0) continue;
      // The login that asks waits too, or its first query would find the backend taken.
      const bool asked = check.request(self_.connected);
      if (asked) pool.wake_all();
      if ((asked || !check.current(self_.connected)) && !check.overdue(now) &&
          (check.running() || pool.idle() > 0))
        awaited = &check;
    }
  }
  if (awaited != nullptr) await_check(*awaited);
  return awaited != nullptr;
}

void SessionStarter::await_check(engine::LoginCheck& check) {
  engine::Worker& worker = self_.account->worker;
  const auto wake = [&worker, id = self_.id] {
    worker.post([&worker, id] {
      if (auto* greeting = dynamic_cast<SessionStarter*>(worker.connection(id)))
        greeting->proceed();
    });
  };
  check.await(wake);
  if (!check.pending()) wake();  // Another worker has just finished it.
}

// The server is the judge, and words the refusal. Clients that are already connected keep the
// pool's backends, as they would keep their own.
void SessionStarter::prove_right(const std::shared_ptr<engine::LocalPool>& pool) {
  query_.reset();
  proof_ = std::make_unique<engine::DedicatedConnection>(
      pool, wire::Parameters{},
      [this, shared = pool->shared](engine::DedicatedConnection::Outcome outcome) {
        if (!outcome) return dismiss(outcome.error());
        wire::write_empty(outcome->stream->out(), wire::front::kTerminate);
        outcome->stream->flush();
        shared->login_check.note_accepted();
        proved_ = true;
        proof_.reset();
        proceed();
      },
      engine::DedicatedConnection::Purpose::kClient);
}

void SessionStarter::ask_server() {
  retry_rejected_logins(target());
  // With no question, a backend that has the client's parameters would not be asked at all.
  std::vector<session::Question> questions;
  if (target().pools().front()->shared->login_check.running() && may_be_down())
    questions.push_back({"SELECT 1"});
  query_ = std::make_unique<engine::PooledQuery>(
      target(), std::move(questions),
      [this](const session::Answers& answers, session::Backend* backend) {
        on_answer(answers, backend);
      },
      parameters_);
}

void SessionStarter::on_answer(const session::Answers& answers, session::Backend* backend) {
  if (!answers) return dismiss(answers.error());
  const engine::SessionStart start{as_reported(*parameters_, backend->report),
                                   std::make_shared<const session::Report>(backend->report),
                                   backend->defaults};
  backend->state.settings = start.settings;
  if (const auto* primary = target().primary()) {
    engine::SharedPool& pool = *(*primary)->shared;
    if (const auto role = parameters_->value("role")) pool.login_check.note_startup_role(*role);
    pool.remember(parameters_->id(), start);
  }
  finish(start);
}

std::optional<wire::Error> SessionStarter::timeout() const {
  engine::Worker& worker = self_.account->worker;
  const pool::Pool& pool = *target().pools().front()->shared->pool;
  const auto expired = [&](const char* setting) {
    wire::Error error = engine::pooler_error(setting);
    if (!target().live()) error.message += " (server down)";
    if (const std::string failure = pool.login_error(); !failure.empty())
      error.hint = engine::unpack(failure).message;
    return error;
  };
  const Duration for_login = worker.settings().client_login_timeout;
  if (for_login > Duration::zero() && worker.now() - self_.connected >= for_login)
    return expired("client_login_timeout");
  const Duration for_query = self_.account->limits().query_timeout;
  if (for_query == Duration::zero() || held() || target().primary() == nullptr) return std::nullopt;
  const Time since = std::max(self_.connected, pool.resumed_at(nullptr));
  if (since > worker.now() - std::max(for_query, kLeastQueryTimeout)) return std::nullopt;
  return expired("query_timeout");
}

// A sharded database takes logins while any shard does.
std::optional<wire::Error> SessionStarter::obstacle() const {
  std::optional<wire::Error> found;
  for (const engine::Target& each : self_.account->targets()) {
    found = login_obstacle(each, self_.connected);
    if (!found) break;
  }
  return found;
}

bool SessionStarter::may_be_down() const {
  return std::ranges::all_of(self_.account->targets(), server_may_be_down);
}

void SessionStarter::on_patience() {
  if (const auto error = timeout()) return dismiss(*error);
  if (held()) return;
  if (!query_) return proceed();
  if (query_->started() && !may_be_down()) return;
  if (const auto error = obstacle()) return dismiss(*error);
  if (query_->started()) return;
  for (const auto& pool : target().pools()) {
    // Its first server is still reading the catalog, by which the first statement is judged.
    if (may_be_down() ||
        (pool->shared->database->catalog.lacks_required_snapshot() && target().live()))
      break;
    if (auto known = pool->shared->session_start(parameters_->id()))
      return finish(std::move(*known));
    if (auto fresh = pool->shared->session_start(Digest{}))
      return finish(on_trust(std::move(*fresh), parameters_));
  }
  // Another shard may be up, and a reload may have pointed the database elsewhere.
  if (self_.account->targets().size() > 1 && !target().live()) ++shard_;
  if (!query_->waits_for(target())) ask_server();
}

void SessionStarter::finish(engine::SessionStart start) {
  stop_waiting();
  engine::Worker& worker = self_.account->worker;
  const auto* primary = target().primary();
  std::shared_ptr<engine::LocalPool> pool =
      primary != nullptr ? *primary : target().pools().front();
  pool->defaults = start.defaults;
  if (application_name_) {
    // Clients that are alike share one copy of their settings.
    const Digest key = chain(start.settings->id(), *application_name_);
    auto known = pool->shared->session_start(key);
    const bool stale = !known || known->report->standby() != start.report->standby();
    start = stale ? with_name(std::move(start), *application_name_) : std::move(*known);
    if (stale && !worker.settings().application_name_add_host) pool->shared->remember(key, start);
  }
  write_login_replies(self_.stream->out(), *start.report, self_.key.bytes(long_key_),
                      worker.settings().login_notify_message);
  self_.account->database->counters.add(stats::Count::kClientLogins);

  session::ClientSession session;
  const std::uint64_t id = session.id = self_.id;
  session.baseline = session.settings = std::move(start.settings);
  session.report = std::move(start.report);
  session.mode = mode_of(self_.account->limits().pool_mode);
  auto client =
      std::make_unique<engine::Client>(std::move(self_), std::move(pool), std::move(session));
  if (grant_) client->adopt_token(std::move(grant_));
  worker.add_connection(id, std::move(client));
}

void SessionStarter::stop_waiting() {
  patience_.reset();
  query_.reset();
  proof_.reset();
}

void SessionStarter::dismiss(const wire::Error& error) {
  stop_waiting();
  self_.end(error.message, &error);
}

void SessionStarter::on_closed(std::string_view /*reason*/) {
  stop_waiting();
  self_.end("client unexpected eof", nullptr);
}

void SessionStarter::describe(stats::ConnectionRow& row, Time now) const {
  self_.describe(row);
  row.wait = now - self_.connected;
}

}  // namespace pgbraid::login
