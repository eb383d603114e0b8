#include "pgbraid/engine/server_setup.h"

#include "pgbraid/engine/catalog_check.h"
#include "pgbraid/engine/connection.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {
namespace {

// Equal for a primary and its standbys, and different after a reload that names other servers, or
// once the database has been dropped and made again.
Digest identify_database(const config::Database& entry, const session::Defaults& defaults) {
  Digest identity = digest(defaults.database_oid());
  for (const config::Endpoint& endpoint : entry.endpoints)
    identity = chain(identity, fmt::format("{}:{}", endpoint.host, endpoint.port));
  return identity;
}

}  // namespace

ServerSetup::ServerSetup(Server& server)
    : server_(server),
      connecting_(server.pool().worker.network().connect(
          server.pool(), {}, Network::Use::kPooled,
          [this](LoginOutcome outcome) { on_login(std::move(outcome)); })) {}

void ServerSetup::on_login(LoginOutcome outcome) {
  if (!outcome) {
    const bool rejected = outcome.error().kind == LoginFailure::Kind::kRejected;
    return server_.fail_to_open(
        rejected ? pool::OpenFailure::kRejected : pool::OpenFailure::kUnreachable,
        outcome.error().error);
  }
  LocalPool& pool = server_.pool();
  server_.adopt(std::move(*outcome));
  pool.refresh(pool.worker.now());
  server_.internal_query().set_up(pool.database->config().connect_query, pool.context);
  server_.run_internal_query([this](const session::Answers& answers) { on_defaults(answers); },
                             pool.worker.settings().server_connect_timeout);
}

void ServerSetup::on_defaults(const session::Answers& answers) {
  session::Backend& backend = server_.backend();
  if (!answers || !backend.at_rest()) {
    return server_.fail_to_open(
        pool::OpenFailure::kRejected,
        answers ? pooler_error("connect_query left a transaction open") : answers.error());
  }
  LocalPool& pool = server_.pool();
  auto defaults = std::make_shared<const session::Defaults>(*answers);
  note_standby(*pool.shared, defaults->standby(), backend.report);
  backend.database = identify_database(pool.database->config(), *defaults);
  pool.defaults = backend.defaults = pool.shared->note_backend(backend.report, std::move(defaults));
  // An empty query shows how much of any statement's time is the network's.
  server_.internal_query().check("");
  server_.run_internal_query(
      [this, sent = Clock::now()](const session::Answers& /*answers*/) {
        on_round_trip(Clock::now() - sent);
      },
      pool.worker.settings().server_connect_timeout);
}

void ServerSetup::on_round_trip(Duration took) {
  server_.pool().database->counters.add(stats::Count::kServerConnects);
  round_trip_ = took;
  await_snapshot();
}

void ServerSetup::await_snapshot() {
  constexpr Duration kRetryDelay = std::chrono::milliseconds(5);
  LocalPool& pool = server_.pool();
  if (!pool.shared->database->catalog.lacks_required_snapshot())
    return server_.finish_opening(round_trip_);
  const bool started = start_first_catalog_check(server_, [this](io::Task build) {
    if (!server_.backend().at_rest())
      return server_.fail_to_open(pool::OpenFailure::kUnreachable,
                                  pooler_error("the catalog could not be read"));
    building_snapshot_ = server_.pool().worker.loop().compute(
        std::move(build), [this] { server_.finish_opening(round_trip_); });
  });
  if (started) return;
  if (!retry_)
    retry_ = std::make_unique<io::Timer>(pool.worker.loop(), [this] { await_snapshot(); });
  retry_->start(kRetryDelay);
}

}  // namespace pgbraid::engine
