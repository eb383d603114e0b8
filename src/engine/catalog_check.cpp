#include "pgbraid/engine/catalog_check.h"

#include <fmt/format.h>

#include "pgbraid/engine/primary_borrower.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/support_trial.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/log/log.h"
#include "pgbraid/session/login_defaults.h"

namespace pgbraid::engine {
namespace {

// The server's own timeout ends a step before this, unless it has fallen silent.
constexpr Duration kStepDeadline = std::chrono::seconds(3);

// Holds a CatalogWatch's claim, and gives it back however its holder ends.
struct ReleaseClaim {
  std::shared_ptr<SharedDatabase> database;
  void operator()(CatalogWatch* watch) const { watch->release_claim(); }
};
using Claim = std::unique_ptr<CatalogWatch, ReleaseClaim>;

Claim claim_check(const std::shared_ptr<SharedDatabase>& database) {
  return {database->catalog.try_claim() ? &database->catalog : nullptr, {database}};
}

// Whether the server lacks, or will not show, something that a scan needs.
bool is_refusal(const wire::Error& error) {
  return error.code.starts_with("42") || error.code.starts_with("0A") ||
         error.code.starts_with("22") || error.code.starts_with("3F");
}

void build_catalog_snapshot(const Claim& claim) {
  const std::string& name = claim.get_deleter().database->name;
  const auto mark = claim->build_snapshot();
  if (mark && mark->empty()) log::info("statements in {} are no longer all scrubbed", name);
  if (mark && !mark->empty()) {
    log::warning("every statement in {} will be scrubbed, because it may run this code: {}", name,
                 fmt::to_string(fmt::join(*mark, " > ")));
  }
}

Result<CatalogWatch::Progress> accept_answers(Server& server, const Claim& claim,
                                              const session::Answers& answers, Time now) {
  auto progress = answers ? claim->accept_step(*answers, now) : fail(answers.error().message);
  if (progress) return progress;
  const bool refused = answers || is_refusal(answers.error());
  if (refused) {
    session::ServerSupport support = server.backend().defaults->support();
    support.remove(session::Feature::kCatalog);
    note_support(server.pool(), support);
  }
  log::print(refused ? log::Level::kDebug : log::Level::kWarning,
             "could not read the catalog of {}: {}", claim.get_deleter().database->name,
             progress.error());
  claim->abandon_check(now, refused ? std::optional(progress.error()) : std::nullopt);
  return progress;
}

// A replica's catalog may be behind, so only the primary's can confirm a snapshot.
bool is_on_primary(const LocalPool& pool) {
  const int host = pool.shared->host;
  return host == SharedPool::kAnyHost ||
         pool.database->hosts().primary == static_cast<std::size_t>(host);
}

// With `first`, it goes on to the check's end, and passes what remains to that callback.
void run_check_step(Server& server, Claim claim, io::Callback<io::Task> first) {
  LocalPool& pool = server.pool();
  std::vector<session::Question> questions;
  for (std::string& text : claim->next_step(Clock::now())) questions.push_back({std::move(text)});
  server.internal_query().ask(questions, session::Settings::none(), pool.context);
  auto on_answers = [&server, &pool, claim = std::move(claim),
                     first = std::move(first)](const session::Answers& answers) mutable {
    using Progress = CatalogWatch::Progress;
    // A first check cannot wait to learn which host is the primary. Its snapshot then only supplies
    // names, until another check has confirmed it.
    if (!is_on_primary(pool)) claim->note_change();
    const auto progress = accept_answers(server, claim, answers, Clock::now());
    io::Task rest = [] {};
    if (progress == Progress::kMoreSteps) {
      const bool wanted = pool.dispatcher().waiting() > 0 || pool.dispatcher().load_exceeds(1) ||
                          pool.shared->pool->paused();
      if (first || !wanted) run_check_step(server, std::move(claim), std::move(first));
      return;
    }
    if (progress == Progress::kNeedsBuild) {
      pool.database->counters.add(stats::Count::kCatalogScans);
      rest = [held = std::move(claim)] { build_catalog_snapshot(held); };
    }
    if (first) return first(std::move(rest));
    if (progress == Progress::kNeedsBuild) pool.worker.loop().compute(std::move(rest));
  };
  server.run_internal_query(std::move(on_answers), kStepDeadline);
}

bool start_step_if_due(Server& server) {
  LocalPool& pool = server.pool();
  const std::shared_ptr<SharedDatabase>& database = pool.shared->database;
  if (!server.backend().defaults->support().has(session::Feature::kCatalog) ||
      !database->catalog.step_due(pool.worker.now(), pool.context.snapshot_doubted))
    return false;
  if (std::exchange(pool.context.snapshot_doubted, false) && !is_on_primary(pool))
    database->catalog.request_check();
  if (!is_on_primary(pool)) {
    pool.database->primary_borrower().borrow_for(pool);
    return false;
  }
  if (pool.database->config().endpoints.size() > 1 &&
      !database->catalog.admits_host(server.backend().report.standby(), pool.worker.now())) {
    return false;
  }
  Claim claim = claim_check(database);
  if (!claim) return false;
  run_check_step(server, std::move(claim), nullptr);
  return true;
}

void on_defaults_checked(Server& server, const session::Answers& answers) {
  LocalPool& pool = server.pool();
  // Its successors find out what the server has revoked.
  if (!answers && answers.error().code == "42501" && !pool.dispatcher().close_needed(server))
    pool.shared->reconnect();
  if (!answers) return;
  pool.shared->facts.parses.note_horizon(server.backend().database, answers->at(3));
  note_standby(*pool.shared, session::sole_value(answers->at(2)) == "t", server.backend().report);
  if (session::sole_value(answers->at(1)) != server.backend().defaults->fingerprint() &&
      !pool.dispatcher().close_needed(server)) {
    pool.worker.shared().registry.reconnect(pool.shared->database.get());
  }
  start_step_if_due(server);
}

}  // namespace

void note_standby(const SharedPool& pool, bool standby, session::Report& report) {
  report.set_standby(standby && pool.host == SharedPool::kAnyHost);
}

bool start_catalog_check(Server& server) {
  LocalPool& pool = server.pool();
  using session::Feature;
  const session::ServerSupport support = server.backend().defaults->support();
  if (!support.has(Feature::kOwnSql)) return false;
  if (!pool.shared->database->catalog.take_defaults_check(pool.worker.now()))
    return start_step_if_due(server);
  const bool has_jit = server.backend().defaults->access("jit") == session::Access::kAnyone;
  const std::vector<session::Question> questions{
      {has_jit ? "SELECT pg_catalog.set_config('jit', 'off', true)" : ""},
      {session::login_defaults_query(support)},
      {support.has(Feature::kRecovery) ? "SELECT pg_catalog.pg_is_in_recovery()" : ""},
      {session::horizon_query(support)}};
  server.ask(questions, session::Settings::none(),
             [&server](const session::Answers& answers) { on_defaults_checked(server, answers); });
  return true;
}

bool start_first_catalog_check(Server& server, io::Callback<io::Task> done) {
  Claim claim = claim_check(server.pool().shared->database);
  if (!claim) return false;
  run_check_step(server, std::move(claim), std::move(done));
  return true;
}

}  // namespace pgbraid::engine
