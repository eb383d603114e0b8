#include "pgbraid/engine/server_setup.h"

#include <absl/strings/str_join.h>

#include "pgbraid/engine/catalog_check.h"
#include "pgbraid/engine/connection.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/support_trial.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/sql/words.h"
#include "pgbraid/token/seal.h"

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

session::DefaultsInquiry plan_inquiry(LocalPool& pool, const session::Report& report,
                                      session::ServerSupport support) {
  constexpr std::size_t kMostNames = 256;
  const std::string& connect_query = pool.database->config().connect_query;
  session::DefaultsInquiry inquiry{support, !connect_query.empty()};
  inquiry.may_have_login_trigger = report.value("server_version") >= "17";
  if (connect_query.empty()) return inquiry;
  session::Classified classified;
  const catalog::Verdict& verdict =
      pool.context.classify(classified, connect_query, report.dialect());
  const auto add = [&inquiry](const std::string& name) {
    if (session::is_custom(name)) inquiry.settings.append(name).push_back(' ');
  };
  for (const std::string& name : verdict.reached_settings) add(name);
  for (const sql::Command& command : verdict.analysis.commands) {
    for (const sql::Assignment& assignment : command.assignments) add(assignment.name.text);
  }
  inquiry.functions =
      absl::StrJoin(sql::plain_names(connect_query, report.dialect(), kMostNames), " ");
  return inquiry;
}

}  // namespace

// auth_query needs rights that clients must not have.
bool must_confine_role(const LocalPool& pool) {
  const config::Database& entry = pool.database->config();
  if (!entry.confines_tenants || pool.worker.settings().tenant_key_file.empty()) return false;
  const std::string& user = pool.shared->user;
  return !entry.user.empty() ||
         user != config::effective(pool.worker.config(), entry, user).auth_user;
}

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
  const auto known = pool.shared->facts.support.get();
  server_.internal_query().write_connect_query(pool.database->config().connect_query);
  known ? ask_defaults(*known) : try_support();
}

void ServerSetup::try_support() {
  tried_support_ = true;
  try_server(server_, [this](const Result<session::ServerSupport, wire::Error>& support) {
    support ? ask_defaults(*support)
            : server_.fail_to_open(pool::OpenFailure::kRejected, support.error());
  });
}

void ServerSetup::ask_defaults(session::ServerSupport support) {
  const session::Report& report = server_.backend().report;
  const session::DefaultsInquiry inquiry = plan_inquiry(server_.pool(), report, support);
  exec::InternalQuery& query = server_.internal_query();
  support.has(session::Feature::kOwnSql) ? query.ask_as_it_is(session::Defaults::questions(inquiry))
                                         : query.try_each(std::array{std::string_view()});
  server_.run_internal_query(
      [this, inquiry](const session::Answers& answers) { on_defaults(answers, inquiry); },
      server_.pool().worker.settings().server_connect_timeout);
}

void ServerSetup::on_defaults(const session::Answers& answers,
                              const session::DefaultsInquiry& inquiry) {
  session::Backend& backend = server_.backend();
  if (!answers && backend.at_rest() && session::is_refusal(answers.error().code)) {
    // A right may have been revoked since the pool's trial, or the trial may have missed something.
    if (!tried_support_) return try_support();
    note_support(server_.pool(), session::ServerSupport::none());
    return ask_defaults(session::ServerSupport::none());
  }
  if (!answers || !backend.at_rest()) {
    return server_.fail_to_open(
        pool::OpenFailure::kRejected,
        answers ? pooler_error("connect_query left a transaction open") : answers.error());
  }
  LocalPool& pool = server_.pool();
  const bool asked = inquiry.support.has(session::Feature::kOwnSql);
  auto defaults = asked ? std::make_shared<const session::Defaults>(*answers, inquiry)
                        : std::make_shared<const session::Defaults>(backend.report);
  note_standby(*pool.shared, defaults->standby(), backend.report);
  backend.database = identify_database(pool.database->config(), *defaults);
  if (asked)
    pool.shared->facts.parses.note_horizon(backend.database,
                                           session::Defaults::horizon_among(*answers));
  pool.defaults = backend.defaults = pool.shared->note_backend(backend.report, std::move(defaults));
  must_confine_role(pool) ? check_role() : measure_round_trip();
}

void ServerSetup::check_role() {
  const auto refuse = [this](std::string_view why) {
    server_.fail_to_open(pool::OpenFailure::kRejected,
                         {"28000", fmt::format("role \"{}\" cannot be used with tenant_claim: {}",
                                               server_.pool().shared->user, why)});
  };
  if (!server_.backend().defaults->support().has(session::Feature::kOwnSql))
    return refuse("its server cannot be given a seal as a bound parameter");
  server_.internal_query().ask_as_it_is({{token::role_objection_query()}});
  server_.run_internal_query(
      [this, refuse](const session::Answers& answers) {
        const std::string why =
            answers ? session::sole_value(answers->front()) : answers.error().message;
        why.empty() ? measure_round_trip() : refuse(why);
      },
      server_.pool().worker.settings().server_connect_timeout);
}

// An empty query shows how much of any statement's time is the network's.
void ServerSetup::measure_round_trip() {
  LocalPool& pool = server_.pool();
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
  if (!pool.shared->database->catalog.lacks_required_snapshot() ||
      !server_.backend().defaults->support().has(session::Feature::kOwnSql))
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
