#include "pgbraid/proxy/greeting.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "pgbraid/proxy/worker.h"
#include "pgbraid/sql/lexer.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::proxy {
namespace {

using session::kApplicationName;

// A login waits this long for a server to check its parameters. After that they are taken on trust
// if the pool has ever had a server, and a bad one ends the session at its first statement.
constexpr Duration kPatience = std::chrono::milliseconds(250);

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
Welcome with_name(Welcome welcome, const std::string& given) {
  const bool escapes = welcome.report->value("server_version") >= "16";
  std::string name;
  for (const char c : given) {
    if (is_clean_name({&c, 1})) {
      name += c;
    } else {
      name += escapes ? fmt::format("\\x{:02x}", static_cast<unsigned char>(c)) : "?";
    }
  }
  name.resize(std::min(name.size(), sql::kMaxNameBytes));
  welcome.settings =
      welcome.settings->with(std::array{session::Setting{std::string(kApplicationName), name}});
  auto report = std::make_shared<session::Report>(*welcome.report);
  report->set(kApplicationName, name);
  welcome.report = std::move(report);
  return welcome;
}

Welcome on_trust(Welcome fresh, const session::SettingsRef& parameters) {
  auto report = std::make_shared<session::Report>(*fresh.report);
  for (const auto& [name, value] : fresh.report->all()) {
    if (const auto own = parameters->value(session::lower_case(name))) report->assume(name, *own);
  }
  return {as_reported(*parameters, *report), std::move(report), std::move(fresh.defaults)};
}

}  // namespace

void write_welcome(Buffer& out, const session::Report& report, std::string_view cancel_key,
                   std::string_view notice) {
  wire::Writer(out, wire::back::kAuthentication).int32(0);
  for (const auto& [name, value] : report.all()) wire::write_parameter_status(out, name, value);
  wire::Writer(out, wire::back::kBackendKeyData).bytes(cancel_key);
  if (!notice.empty())
    wire::write_error(out, wire::Severity::kNotice, {"00000", std::string(notice)});
  wire::write_ready(out, wire::Status::kIdle);
}

Greeting::Greeting(Admitted admitted, const Identity& identity)
    : self_(std::move(admitted)), long_key_(identity.protocol_version >= wire::kProtocol32) {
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
        fmt::format("{} - {}", application_name_.value_or(""), self_.stream->peer().text());
  }
  self_.head.set_application_name(application_name_.value_or(""));
  parameters_ = session::Settings::make(std::move(settings));
}

const Target& Greeting::target() const {
  const auto& targets = self_.account->targets();
  return targets[shard_ % targets.size()];
}

bool Greeting::held() const {
  return self_.account->worker.shared().suspended || self_.account->database->shared->killed;
}

void Greeting::begin() {
  const std::size_t limit =
      static_cast<std::size_t>(self_.account->worker.settings().max_client_settings);
  if (limit > 0 && parameters_->all().size() > limit) {
    return dismiss(session::past_limit("settings", "max_client_settings", limit));
  }
  for (std::size_t tried = 0; tried < self_.account->targets().size(); ++tried, ++shard_) {
    const auto* primary = target().primary();
    if (primary == nullptr) continue;
    // With no server left, the one behind the pool may be another by now. And a standby may have
    // been promoted, which it says only when next asked something.
    const SharedPool& pool = *(*primary)->shared;
    auto known = pool.welcome(parameters_->id());
    if (known && !held() && pool.pool->in_use() > 0 && !known->report->standby())
      return finish(std::move(*known));
  }
  self_.stream->set_handler(this);

  patience_ = std::make_unique<net::Timer>(self_.account->worker.loop(), [this] { on_patience(); });
  patience_->repeat(kPatience);
  if (!held()) ask_server();
}

void Greeting::ask_server() {
  query_ = std::make_unique<InternalQuery>(
      target(), std::vector<session::Question>{},
      [this](const session::Answers& answers, session::Backend* backend) {
        on_answer(answers, backend);
      },
      parameters_);
}

void Greeting::on_answer(const session::Answers& answers, session::Backend* backend) {
  if (!answers) return dismiss(answers.error());
  const Welcome welcome{as_reported(*parameters_, backend->report),
                        std::make_shared<const session::Report>(backend->report),
                        backend->defaults};
  backend->residue.settings = welcome.settings;
  if (const auto* primary = target().primary())
    (*primary)->shared->remember(parameters_->id(), welcome);
  finish(welcome);
}

void Greeting::on_patience() {
  Worker& worker = self_.account->worker;
  const Duration timeout = worker.settings().client_login_timeout;
  if (timeout > Duration::zero() && worker.now() - self_.connected >= timeout) {
    return dismiss(pooler_error(target().live() ? "client_login_timeout"
                                                : "client_login_timeout (server down)"));
  }
  if (held()) return;
  if (!query_) return ask_server();
  if (query_->started()) return;
  for (const auto& pool : target().pools()) {
    // Its first server is still reading the catalog, by which the first statement is judged.
    if (pool->shared->database->catalog.lacks_required_picture() && target().live()) break;
    if (auto known = pool->shared->welcome(parameters_->id())) return finish(std::move(*known));
    if (auto fresh = pool->shared->welcome(Digest{}))
      return finish(on_trust(std::move(*fresh), parameters_));
  }
  // Another shard may be up, and a reload may have pointed the database elsewhere.
  if (self_.account->targets().size() > 1 && !target().live()) ++shard_;
  if (!query_->waits_for(target())) ask_server();
}

void Greeting::finish(Welcome welcome) {
  stop_waiting();
  Worker& worker = self_.account->worker;
  const auto* primary = target().primary();
  std::shared_ptr<LocalPool> pool = primary != nullptr ? *primary : target().pools().front();
  pool->defaults = welcome.defaults;
  if (application_name_) {
    // Clients that are alike share one copy of their settings.
    const Digest key = chain(welcome.settings->id(), *application_name_);
    auto known = pool->shared->welcome(key);
    const bool stale = !known || known->report->standby() != welcome.report->standby();
    welcome = stale ? with_name(std::move(welcome), *application_name_) : std::move(*known);
    if (stale && !worker.settings().application_name_add_host) pool->shared->remember(key, welcome);
  }
  write_welcome(self_.stream->out(), *welcome.report, self_.key.bytes(long_key_),
                worker.settings().login_notify_message);
  self_.account->database->counters.add(stats::Count::kClientLogins);

  session::Client session;
  const std::uint64_t id = session.id = self_.id;
  session.baseline = session.settings = std::move(welcome.settings);
  session.report = std::move(welcome.report);
  session.mode = mode_of(self_.account->limits().pool_mode);
  worker.lodge(id, std::make_unique<Client>(std::move(self_), std::move(pool), std::move(session)));
}

void Greeting::stop_waiting() {
  patience_.reset();
  query_.reset();
}

void Greeting::dismiss(const wire::Error& error) {
  stop_waiting();
  self_.end(error.message, &error);
}

void Greeting::on_closed(std::string_view /*reason*/) {
  stop_waiting();
  self_.end("client unexpected eof", nullptr);
}

void Greeting::describe(stats::ConnectionRow& row, Time now) const {
  self_.describe(row);
  row.wait = now - self_.connected;
}

}  // namespace pgbraid::proxy
