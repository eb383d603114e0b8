#include "pgbraid/proxy/login_check.h"

#include "pgbraid/catalog/queries.h"
#include "pgbraid/proxy/server.h"

namespace pgbraid::proxy {
namespace {

constexpr Duration kFindingLasts = std::chrono::milliseconds(900);
constexpr Duration kCheckAhead = std::chrono::milliseconds(600);
constexpr Duration kCheckPatience = std::chrono::milliseconds(500);
constexpr std::string_view kInsufficientPrivilege = "42501";

constexpr std::string_view kRoleMayConnect = R"(
SELECT r.rolcanlogin AND COALESCE(r.rolvaliduntil OPERATOR(pg_catalog.>) pg_catalog.now(), true)
       AND pg_catalog.has_database_privilege(r.oid, a.datid, 'CONNECT')
FROM pg_catalog.pg_stat_get_activity(pg_catalog.pg_backend_pid()) a
JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) a.usesysid)";

constexpr std::string_view kDatabaseAllowsConnections = R"(
SELECT datallowconn FROM pg_catalog.pg_database
WHERE datname OPERATOR(pg_catalog.=) pg_catalog.current_database())";

// The fingerprint comes first, and then the conditions for a login.
std::vector<session::Question> check_questions(bool with_database) {
  std::vector<session::Question> questions{{std::string(catalog::login_defaults_query())},
                                           {std::string(kRoleMayConnect)}};
  if (with_database) questions.push_back({std::string(kDatabaseAllowsConnections)});
  return questions;
}

bool allows_login(const session::RowSets& answers) {
  return std::all_of(answers.begin() + 1, answers.end(),
                     [](const auto& rows) { return session::sole_value(rows) == "t"; });
}

}  // namespace

bool LoginCheck::current(Time arrival) const { return found_at_.load() > arrival - kFindingLasts; }

bool LoginCheck::overdue(Time now) const {
  return running() && started_at_.load() <= now - kCheckPatience;
}

bool LoginCheck::request(Time arrival) {
  State idle = State::kIdle;
  return found_at_.load() <= arrival - kCheckAhead &&
         state_.compare_exchange_strong(idle, State::kRequested);
}

void LoginCheck::start(LocalPool& pool, Time now) {
  auto* server = static_cast<Server*>(pool.lane().take_idle(now));
  if (server == nullptr) return;
  started_at_ = now;
  if (State requested = State::kRequested;
      !state_.compare_exchange_strong(requested, State::kRunning)) {
    return pool.lane().release(*server, now);  // Another worker was faster.
  }
  server->take(now);
  server->ask(check_questions(may_read_pg_database_), session::Settings::none(),
              [this, &pool, server](const session::Answers& answers) {
                on_answers(pool, *server, answers);
              });
}

void LoginCheck::on_answers(LocalPool& pool, Server& server, const session::Answers& answers) {
  State next = State::kIdle;
  if (answers &&
      session::sole_value(answers->front()) == server.backend().defaults->fingerprint()) {
    right_in_doubt_ = !allows_login(*answers);
    found_at_ = started_at_.load();
  } else if (server.state() == pool::PooledConnection::State::kGone ||
             (!answers && answers.error().code == kInsufficientPrivilege &&
              may_read_pg_database_.exchange(false))) {
    next = State::kRequested;  // On another backend, or with one question fewer.
  } else if (!pool.lane().close_needed(server)) {
    pool.shared->reconnect();
  }
  state_ = next;
  tell_waiting();
}

void LoginCheck::note_new_backend(Time now) {
  note_accepted();
  found_at_ = now;
  tell_waiting();
}

void LoginCheck::await(net::Task then) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(then));
}

void LoginCheck::tell_waiting() {
  std::unique_lock lock(mutex_);
  std::vector<net::Task> waiting = std::exchange(waiting_, {});
  lock.unlock();
  for (net::Task& then : waiting) then();
}

}  // namespace pgbraid::proxy
