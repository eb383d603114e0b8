#include "pgbraid/engine/support_trial.h"

#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/log/log.h"

namespace pgbraid::engine {
namespace {

using TrialDone = io::Callback<Result<session::ServerSupport, wire::Error>>;

// The short query comes first, so that a server which is not PostgreSQL sees no other.
enum class TrialStage : std::uint8_t { kOwnSql, kEverything, kEachFeature };

void run_trial(Server& server, TrialStage stage, TrialDone done) {
  const auto trials = session::feature_trials();
  std::vector<std::string_view> queries;
  if (stage == TrialStage::kEverything) queries = {session::trial_of_everything()};
  if (stage == TrialStage::kOwnSql) queries = {trials.front().query};
  if (stage == TrialStage::kEachFeature) {
    for (const session::FeatureTrial& trial : trials) queries.push_back(trial.query);
  }
  server.internal_query().try_each(queries);
  auto judge = [&server, stage, trials,
                done = std::move(done)](const session::Answers& answers) mutable {
    if (!answers) return done(tl::unexpected(answers.error()));
    if (!server.backend().at_rest())
      return done(tl::unexpected(pooler_error("connect_query left a transaction open")));
    session::ServerSupport support;
    for (std::size_t i = 0; i < answers->size(); ++i) {
      if (!(*answers)[i].empty()) support.remove(trials[i].feature);
    }
    if (stage == TrialStage::kOwnSql && support.complete())
      return run_trial(server, TrialStage::kEverything, std::move(done));
    if (stage == TrialStage::kEverything && !support.complete())
      return run_trial(server, TrialStage::kEachFeature, std::move(done));
    note_support(server.pool(), support);
    done(support);
  };
  server.run_internal_query(std::move(judge),
                            server.pool().worker.settings().server_connect_timeout);
}

}  // namespace

void try_server(Server& server, TrialDone done) {
  if (!server.backend().report.from_console())
    return run_trial(server, TrialStage::kOwnSql, std::move(done));
  note_support(server.pool(), session::ServerSupport::none());
  done(session::ServerSupport::none());
}

void note_support(LocalPool& pool, session::ServerSupport support) {
  if (!pool.shared->facts.support.set(support) || support.complete()) return;
  pool.database->counters.add(stats::Count::kStepDowns);
  log::warning("{}/{} {}", pool.shared->database->name, pool.shared->user,
               session::describe_step_down(support));
}

}  // namespace pgbraid::engine
