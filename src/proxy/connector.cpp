#include "pgbraid/proxy/connector.h"

#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
namespace {

// Whoever waits for a connection beside the pool may itself hold the one that would make room.
constexpr Duration kSlotPatience = std::chrono::seconds(10);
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

Connector::Connector(LocalPool& pool, wire::Parameters parameters,
                     net::Callback<ServerLogin::Outcome> done, Use use)
    : pool_(pool),
      database_(pool.shared->database->layout().config),
      parameters_(startup_parameters(*database_, std::move(parameters))),
      done_(std::move(done)),
      use_(use) {
  const bool rotates = database_->load_balance_hosts == config::LoadBalance::kRoundRobin;
  turn_ = rotates ? pool.shared->next_host++ : pool.shared->next_host.load();
  try_host();
}

void Connector::try_host() {
  Worker& worker = pool_.worker;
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
  target.tls = worker.setup().logins.server_tls;
  target.socket_options = socket_options(settings);
  target.resolver = &worker.shared().resolver;
  target.timeout = settings.server_connect_timeout;
  if (use_ == Use::kPooled && fixed == SharedPool::kAnyHost && tried_ + 1 == endpoints.size()) {
    target.silence = pool::ConnectHistory::kOutage;
    target.on_silence = [this, run = pool_.shared->pool->connects().run()](const wire::Error& why) {
      pool_.shared->pool->note_silence(run, pack(why), pool_.worker.now());
    };
  }
  login_ = std::make_unique<ServerLogin>(
      worker.loop(), std::move(target),
      [this](ServerLogin::Outcome outcome) { on_outcome(std::move(outcome)); });
}

void Connector::on_outcome(ServerLogin::Outcome outcome) {
  SharedPool& shared = *pool_.shared;
  if (!outcome && shared.host == SharedPool::kAnyHost) {
    if (database_->load_balance_hosts == config::LoadBalance::kDisable)
      shared.next_host = turn_ + tried_ + 1;
    if (++tried_ < database_->endpoints.size()) return try_host();
  }
  if (!outcome && outcome.error().error.code == kTooManyConnections)
    shared.pool->note_server_full();
  call_last(done_, std::move(outcome));
}

DedicatedConnection::DedicatedConnection(std::shared_ptr<LocalPool> pool,
                                         wire::Parameters parameters, net::Callback<Outcome> done,
                                         Purpose purpose)
    : pool_(std::move(pool)), parameters_(std::move(parameters)), done_(std::move(done)) {
  if (purpose == Purpose::kService) {
    permit_ = pool::ServicePermit::take(*pool_->shared->pool);
    if (!permit_) {
      refusal_.emplace(pool_->worker.loop(), [this] { on_refused(pool::Refusal::kNoRoom); });
      refusal_->start({});
      return;
    }
  }
  if (pool::Slot slot = pool_->shared->pool->try_dedicated_slot()) {
    on_slot(std::move(slot));
    return;
  }
  dedicated = internal = true;
  deadline = pool_->worker.now() + kSlotPatience;
  pool_->dispatcher().enqueue(*this, pool_->worker.now());
}

void DedicatedConnection::on_slot(pool::Slot slot) {
  slot_ = std::move(slot);
  connector_ = std::make_unique<Connector>(
      *pool_, std::move(parameters_),
      [this](ServerLogin::Outcome outcome) {
        call_last(done_,
                  outcome ? Outcome(std::move(*outcome)) : tl::unexpected(outcome.error().error));
      },
      Connector::Use::kDedicated);
}

void DedicatedConnection::on_refused(pool::Refusal /*why*/) {
  call_last(done_, tl::unexpected(no_room_under_caps()));
}

}  // namespace pgbraid::proxy
