#include "pgbraid/engine/catalog_check.h"

#include "pgbraid/catalog/queries.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"
#include "pgbraid/log/log.h"
#include "pgbraid/session/login_defaults.h"

namespace pgbraid::engine {
namespace {

void build_snapshot(SharedDatabase& database, const CatalogWatch::Look& look,
                    const session::Answers& answers) {
  if (!answers) database.catalog.give_up(look, Clock::now());
  const Result<> built =
      answers ? database.catalog.finish_scan(look, *answers) : fail(answers.error().message);
  if (!built) log::warning("could not read the catalog of {}: {}", database.name, built.error());
}

void scan(Server& server, CatalogWatch::Look look, io::Callback<io::Task> done) {
  server.pool().database->counters.add(stats::Count::kCatalogScans);
  server.ask(CatalogWatch::scan_questions(), session::Settings::none(),
             [database = server.pool().shared->database, look,
              done = std::move(done)](session::Answers answers) mutable {
               done([database, look, answers = std::move(answers)] {
                 build_snapshot(*database, look, answers);
               });
             });
}

void on_checked(Server& server, CatalogWatch::Look look, const session::Answers& answers) {
  LocalPool& pool = server.pool();
  SharedDatabase& database = *pool.shared->database;
  if (!answers) return database.catalog.give_up(look, Clock::now());
  note_standby(*pool.shared, session::sole_value(answers->at(3)) == "t", server.backend().report);
  if (session::sole_value(answers->at(2)) != server.backend().defaults->fingerprint() &&
      !pool.dispatcher().close_needed(server)) {
    pool.worker.shared().registry.reconnect(&database);
  }
  if (!database.catalog.confirm(look, session::sole_value(answers->at(1)), Clock::now()))
    scan(server, look,
         [&loop = pool.worker.loop()](io::Task build) { loop.compute(std::move(build)); });
}

}  // namespace

void note_standby(const SharedPool& pool, bool standby, session::Report& report) {
  report.set_standby(standby && pool.host == SharedPool::kAnyHost);
}

bool start_catalog_check(Server& server) {
  LocalPool& pool = server.pool();
  const auto look =
      pool.shared->database->catalog.begin_look(pool.worker.now(), pool.context.snapshot_doubted);
  if (!look) return false;
  pool.context.snapshot_doubted = false;
  static const std::vector<session::Question> kQuestions{
      {"SELECT pg_catalog.set_config('jit', 'off', true)"},
      {std::string(catalog::fingerprint_query())},
      {std::string(session::login_defaults_query())},
      {"SELECT pg_catalog.pg_is_in_recovery()"}};
  server.ask(kQuestions, session::Settings::none(),
             [&server, look = *look](const session::Answers& answers) {
               on_checked(server, look, answers);
             });
  return true;
}

void start_first_catalog_scan(Server& server, io::Callback<io::Task> done) {
  scan(server, {Clock::now(), server.pool().shared->database->catalog.changes()}, std::move(done));
}

}  // namespace pgbraid::engine
