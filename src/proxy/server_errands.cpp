// The part of Server that does the pooler's own work on it: setting up, tidying and looking at the
// catalog.

#include "pgbraid/catalog/queries.h"
#include "pgbraid/net/log.h"
#include "pgbraid/net/offload.h"
#include "pgbraid/proxy/server.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
namespace {

// Takes long at scale, so it runs off the loops.
void build_picture(SharedDatabase& database, const CatalogWatch::Look& look,
                   const session::Answers& answers) {
  if (!answers) database.catalog.give_up(look, Clock::now());
  const Result<> built =
      answers ? database.catalog.finish_scan(look, *answers) : fail(answers.error().message);
  if (!built)
    net::log::warning("could not read the catalog of {}: {}", database.name, built.error());
}

// Equal for a primary and its standbys, and different after a reload that names other servers, or
// once the database has been dropped and made again.
Digest identify_database(const config::Database& entry, const session::Defaults& defaults) {
  Digest identity = digest(defaults.database_oid());
  for (const config::Endpoint& endpoint : entry.endpoints)
    identity = chain(identity, fmt::format("{}:{}", endpoint.host, endpoint.port));
  return identity;
}

// PostgreSQL 13 does not report its role, so it is asked at set-up and at each look at the catalog.
// Behind a database whose hosts are watched, clients see one server, and it takes writes.
void note_standby(const SharedPool& pool, bool standby, session::Report& report) {
  report.set_standby(standby && pool.host == SharedPool::kAnyHost);
}

}  // namespace

void Server::on_login(ServerLogin::Outcome outcome) {
  connector_.reset();
  if (!outcome) {
    const bool rejected = outcome.error().kind == LoginFailure::Kind::kRejected;
    return fail_to_open(rejected ? pool::OpenFailure::kRejected : pool::OpenFailure::kUnreachable,
                        outcome.error().error);
  }
  session_ = std::move(*outcome);
  session_.stream->set_handler(this);
  session_.stream->set_input_limit(SIZE_MAX);
  for (const wire::Parameter& parameter : std::exchange(session_.parameters, {})) {
    backend_.report.set(parameter.name, parameter.value);
  }
  Worker& worker = pool_->worker;
  if (worker.settings().log_connections) {
    net::log::info("{} new connection to server (from {})", name(),
                   session_.stream->local().text());
  }
  catalog_changes_ = pool_->shared->database->catalog.changes();
  pool_->refresh(worker.now());
  errand_.set_up(pool_->database->config().connect_query, pool_->context);
  run_errand([this](const session::Answers& answers) { on_set_up(answers); },
             worker.settings().server_connect_timeout);
}

void Server::on_set_up(const session::Answers& answers) {
  if (!answers || !backend_.at_rest()) {
    return fail_to_open(
        pool::OpenFailure::kRejected,
        answers ? pooler_error("connect_query left a transaction open") : answers.error());
  }
  auto defaults = std::make_shared<const session::Defaults>(*answers);
  note_standby(*pool_->shared, defaults->standby(), backend_.report);
  backend_.database = identify_database(pool_->database->config(), *defaults);
  backend_.defaults = pool_->shared->note_backend(backend_.report, std::move(defaults));
  pool_->defaults = backend_.defaults;
  // An empty query shows how much of any statement's time is the network's.
  errand_.check("");
  run_errand(
      [this, sent = Clock::now()](const session::Answers& /*answers*/) {
        round_trip_ = Clock::now() - sent;
        pool_->history.note_round_trip(round_trip_);
        pool_->database->counters.add(stats::Count::kServerConnects);
        const CatalogWatch& catalog = pool_->shared->database->catalog;
        catalog.lacks_required_picture() ? take_first_picture() : finish_opening();
      },
      pool_->worker.settings().server_connect_timeout);
}

void Server::take_first_picture() {
  const std::shared_ptr<SharedDatabase>& database = pool_->shared->database;
  const CatalogWatch::Look look{Clock::now(), database->catalog.changes()};
  pool_->database->counters.add(stats::Count::kCatalogScans);
  ask(CatalogWatch::scan_questions(), session::Settings::none(),
      [this, database, look](session::Answers answers) {
        if (!backend_.at_rest()) return break_down({"the catalog could not be read"});
        use_ = Use::kIdle;
        picturing_ = net::offload_task(
            pool_->worker.loop(), net::Lane::kCompute,
            [database, look, answers = std::move(answers)] {
              build_picture(*database, look, answers);
            },
            [this] {
              if (standing() == Standing::kOpening) finish_opening();
            });
      });
}

void Server::finish_opening() {
  use_ = Use::kIdle;
  pool_->lane().opened(*this, pool_->worker.now());
}

void Server::fail_to_open(pool::OpenFailure kind, const wire::Error& error) {
  Worker& worker = pool_->worker;
  std::string packed = pack(error);
  const bool news = packed != pool_->shared->pool->login_error();
  net::log::print(news ? net::log::Level::kWarning : net::log::Level::kDebug,
                  "{} server login failed: {}", name(), error.message);
  pool_->database->counters.add(stats::Count::kServerConnectFailures);
  errand_done_ = nullptr;
  pool_->lane().open_failed(*this, kind, std::move(packed), worker.now());
  close(error.message, news);
  // Requests that any shard could answer may be waiting here.
  if (news) worker.shared().broadcast([](Worker& each) { each.reroute(); });
}

void Server::ask(const std::vector<session::Question>& questions,
                 const session::SettingsRef& settings, net::Callback<session::Answers> done) {
  errand_.ask(questions, settings, pool_->context);
  run_errand(std::move(done));
}

void Server::check() {
  const config::Settings& settings = pool_->worker.settings();
  errand_.check(settings.server_check_query == "<empty>" ? "" : settings.server_check_query);
  run_errand(nullptr, settings.server_connect_timeout);
}

void Server::run_errand(net::Callback<session::Answers> done, Duration timeout) {
  use_ = Use::kErrand;
  errand_done_ = std::move(done);
  arm(timeout > Duration::zero() ? timeout : silence_limit(pool_->worker.settings()));
  flush();
}

void Server::finish_errand() {
  if (timer_) timer_->stop();
  if (const auto warning = errand_.take_warning()) {
    net::log::warning("{} connect_query or server_reset_query failed: {}", name(),
                      warning->message);
  }
  session::Answers answers = errand_.take_answers();
  if (errand_done_) {
    call_last(errand_done_, std::move(answers));
  } else if (!answers) {
    return close("cleaning or checking failed: " + answers.error().message);
  }
  // The callback may have started another errand, or found the server a place.
  if (use_ == Use::kErrand && errand_.done()) tidy();
}

// Takes the next step from a finished use towards the pool. Each errand comes back here.
void Server::tidy() {
  if (backend_.spoilt || !backend_.at_rest()) return close("server is not fit for reuse");
  if (cancelling()) {
    use_ = Use::kAwaitingCancel;
    return;
  }
  if (errand_.disarm(pool_->context)) return run_errand(nullptr);
  if (std::exchange(visited_, false) && look_at_catalog()) return;
  use_ = Use::kIdle;
  pool_->lane().release(*this, pool_->worker.now());
}

bool Server::look_at_catalog() {
  const std::shared_ptr<SharedDatabase>& database = pool_->shared->database;
  auto look = database->catalog.begin_look(pool_->worker.now(), pool_->context.picture_doubted);
  if (!look) return false;
  pool_->context.picture_doubted = false;
  static const std::vector<session::Question> kQuestions{
      {"SELECT pg_catalog.set_config('jit', 'off', true)"},
      {std::string(catalog::fingerprint_query())},
      {std::string(catalog::login_defaults_query())},
      {"SELECT pg_catalog.pg_is_in_recovery()"}};
  ask(kQuestions, session::Settings::none(),
      [this, look = *look](const session::Answers& answers) mutable {
        SharedDatabase& seen = *pool_->shared->database;
        if (!answers) return seen.catalog.give_up(look, Clock::now());
        note_standby(*pool_->shared, session::sole_value(answers->at(3)) == "t", backend_.report);
        if (session::sole_value(answers->at(2)) != backend_.defaults->fingerprint() &&
            !pool_->lane().close_needed(*this)) {
          pool_->worker.shared().registry.reconnect(&seen);
        }
        if (!seen.catalog.confirm(look, session::sole_value(answers->at(1)), Clock::now()))
          scan_catalog(look);
      });
  return true;
}

void Server::scan_catalog(CatalogWatch::Look look) {
  pool_->database->counters.add(stats::Count::kCatalogScans);
  ask(CatalogWatch::scan_questions(), session::Settings::none(),
      [database = pool_->shared->database, look](session::Answers answers) {
        net::run_on(net::Lane::kCompute, [database, look, answers = std::move(answers)] {
          build_picture(*database, look, answers);
        });
      });
}

}  // namespace pgbraid::proxy
