#include "pgbraid/login/connector.h"

#include "pgbraid/engine/worker.h"

namespace pgbraid::login {
namespace {

constexpr std::string_view kTooManyConnections = "53300";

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
  engine::Worker& worker = pool_.worker;
  const config::Settings& settings = worker.settings();
  const auto& endpoints = database_->endpoints;
  const int fixed = pool_.shared->host;
  ServerTarget target;
  // A database that has just become sharded has no endpoints, and the login then fails.
  if (!endpoints.empty()) {
    target.endpoint = endpoints[(fixed >= 0 ? static_cast<std::size_t>(fixed) : turn_ + tried_) %
                                endpoints.size()];
    target.first_address = fixed >= 0 ? turn_ : turn_ / endpoints.size();
  }
  target.dbname = database_->dbname;
  target.user = pool_.shared->user;
  target.credentials = pool_.shared->database->credentials(worker.config(), target.user);
  target.parameters = parameters_;
  target.ssl_mode = settings.server_tls_sslmode;
  target.tls = network_.setup.server_tls;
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
