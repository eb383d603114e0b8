#include "pgbraid/login/connector.h"

#include "pgbraid/engine/worker.h"

namespace pgbraid::login {
namespace {

constexpr std::string_view kTooManyConnections = "53300";

// Either the server has refused the login, or the credentials could not answer its method.
bool may_be_wrong_password(const engine::LoginFailure& failure) {
  return failure.kind == engine::LoginFailure::Kind::kRejected &&
         (failure.error.code.starts_with("28") || failure.error.code == "08P01");
}

wire::Parameters startup_parameters(const config::Database& database, wire::Parameters own) {
  wire::Parameters all;
  const auto add = [&all](const char* name, const std::string& value) {
    if (!value.empty()) all.push_back({name, value});
  };
  add("client_encoding", database.client_encoding);
  add("DateStyle", database.datestyle);
  add("TimeZone", database.timezone);
  add("application_name", database.application_name);
  all.insert(all.end(), std::make_move_iterator(own.begin()), std::make_move_iterator(own.end()));
  return all;
}

}  // namespace

Connector::Connector(const SocketNetwork& network, engine::LocalPool& pool,
                     wire::Parameters parameters, engine::Network::Use use,
                     io::Callback<engine::LoginOutcome> done)
    : network_(network),
      pool_(pool),
      database_(pool.shared->database->layout().config),
      parameters_(startup_parameters(*database_, std::move(parameters))),
      done_(std::move(done)),
      use_(use) {
  const bool rotates = database_->load_balance_hosts == config::LoadBalance::kRoundRobin;
  turn_ = rotates ? pool.shared->next_host++ : pool.shared->next_host.load();
  try_host();
}

void Connector::try_host() {
  const auto& endpoints = database_->endpoints;
  const int fixed = pool_.shared->host;
  // A database that has just become sharded has no endpoints, and the login then fails.
  if (!endpoints.empty()) {
    endpoint_ = endpoints[(fixed >= 0 ? static_cast<std::size_t>(fixed) : turn_ + tried_) %
                          endpoints.size()];
  }
  request_ = password_request(*database_, endpoint_, pool_.shared->user);
  password_switched_ = false;
  uses_second_secret_ = pool_.shared->uses_second_secret;
  find_credentials();
}

void Connector::find_credentials() {
  if (request_) {
    password_wait_ = network_.passwords.get(
        network_.loop, *request_,
        [this](Result<PasswordCache::Password> password) { on_password(std::move(password)); });
    return;
  }
  auto known = pool_.shared->database->all_credentials(pool_.worker.config(), pool_.shared->user);
  if (known[0].empty() || known[1].empty()) uses_second_secret_ = !known[1].empty();
  log_in(std::move(known[uses_second_secret_ ? 1 : 0]));
}

void Connector::on_password(Result<PasswordCache::Password> password) {
  cached_password_.reset();
  if (!password) {
    return on_outcome(tl::unexpected(
        engine::LoginFailure{engine::LoginFailure::Kind::kRejected,
                             engine::pooler_error("server login failed: " + password.error())}));
  }
  if (password->cached) cached_password_ = password->text;
  log_in({.password = std::move(password->text)});
}

// Returns whether there is another password to try on this host.
bool Connector::switch_password() {
  if (std::exchange(password_switched_, true)) return false;
  if (request_) {
    if (cached_password_) network_.passwords.discard(*request_, *cached_password_);
    return cached_password_.has_value();
  }
  const auto known =
      pool_.shared->database->all_credentials(pool_.worker.config(), pool_.shared->user);
  uses_second_secret_ = !uses_second_secret_;
  return !known[0].empty() && !known[1].empty();
}

void Connector::log_in(auth::Credentials credentials) {
  const config::Settings& settings = pool_.worker.settings();
  const auto& endpoints = database_->endpoints;
  const int fixed = pool_.shared->host;
  const ServerTlsTable::Entry& tls = network_.setup.server_tls->of(database_->name);
  ServerTarget target;
  target.endpoint = endpoint_;
  if (!endpoints.empty()) target.first_address = fixed >= 0 ? turn_ : turn_ / endpoints.size();
  target.dbname = database_->dbname;
  target.user = pool_.shared->user;
  target.credentials = std::move(credentials);
  target.parameters = parameters_;
  target.ssl_mode = tls.mode;
  target.tls = tls.context;
  target.socket_options = socket_options(settings);
  target.resolver = &network_.resolver;
  target.timeout = settings.server_connect_timeout;
  if (use_ == engine::Network::Use::kPooled && fixed == engine::SharedPool::kAnyHost &&
      tried_ + 1 == endpoints.size()) {
    target.silence = pool::ConnectHistory::kOutage;
    target.on_silence = [this, run = pool_.shared->pool->connects().run()](const wire::Error& why) {
      pool_.shared->pool->note_silence(run, engine::pack(why), pool_.worker.now());
    };
  }
  login_ = std::make_unique<ServerLogin>(
      network_.loop, std::move(target),
      [this](engine::LoginOutcome outcome) { on_outcome(std::move(outcome)); });
}

void Connector::on_outcome(engine::LoginOutcome outcome) {
  engine::SharedPool& shared = *pool_.shared;
  if (outcome) shared.uses_second_secret = uses_second_secret_;
  if (!outcome && may_be_wrong_password(outcome.error()) && switch_password())
    return find_credentials();
  if (!outcome && shared.host == engine::SharedPool::kAnyHost) {
    if (database_->load_balance_hosts == config::LoadBalance::kDisable)
      shared.next_host = turn_ + tried_ + 1;
    if (++tried_ < database_->endpoints.size()) return try_host();
  }
  if (!outcome && outcome.error().error.code == kTooManyConnections)
    shared.pool->note_server_full();
  io::call_last(done_, std::move(outcome));
}

}  // namespace pgbraid::login
