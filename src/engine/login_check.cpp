#include "pgbraid/engine/login_check.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>

#include "pgbraid/engine/server.h"
#include "pgbraid/session/login_defaults.h"
#include "pgbraid/token/seal.h"

namespace pgbraid::engine {
namespace {

constexpr Duration kFindingLasts = std::chrono::milliseconds(900);
constexpr Duration kCheckAhead = std::chrono::milliseconds(600);
constexpr Duration kCheckPatience = std::chrono::milliseconds(500);

constexpr std::string_view kMayTakeStartupRoles = R"(
SELECT COALESCE(pg_catalog.bool_and(pg_catalog.pg_has_role(SESSION_USER, oid, 'MEMBER')), true)
FROM pg_catalog.pg_roles
WHERE pg_catalog.encode(pg_catalog.convert_to(rolname, pg_catalog.getdatabaseencoding()), 'hex')
      OPERATOR(pg_catalog.=) ANY (pg_catalog.string_to_array($1, ' ')))";

// The place of each answer. The conditions for a login go on to the end.
enum CheckAnswer : std::uint8_t {
  kFingerprint,
  kHorizon,
  kDefaultRole,
  kStartupRoles,
  kRoleObjection,
  kFirstCondition
};

bool starts_as_it_did(const session::RowSets& answers, const session::Defaults& defaults) {
  return session::sole_value(answers[kFingerprint]) == defaults.fingerprint() &&
         session::sole_value(answers[kDefaultRole]) == "t" &&
         session::sole_value(answers[kStartupRoles]) == "t" && answers[kRoleObjection].empty();
}

bool allows_login(const session::RowSets& answers) {
  return std::all_of(answers.begin() + kFirstCondition, answers.end(),
                     [](const auto& rows) { return session::sole_value(rows) == "t"; });
}

}  // namespace

bool LoginCheck::current(Time arrival) const { return found_at_.load() > arrival - kFindingLasts; }

bool LoginCheck::overdue(Time now) const { return unanswered_since(now - kCheckPatience); }

bool LoginCheck::unanswered_since(Time time) const {
  return running() && started_at_.load() <= time;
}

bool LoginCheck::request(Time arrival) {
  State idle = State::kIdle;
  return found_at_.load() <= arrival - kCheckAhead &&
         state_.compare_exchange_strong(idle, State::kRequested);
}

void LoginCheck::start(LocalPool& pool, Time now) {
  auto* server = static_cast<Server*>(pool.dispatcher().take_idle(now));
  if (server == nullptr) return;
  started_at_ = now;
  if (State requested = State::kRequested;
      !state_.compare_exchange_strong(requested, State::kRunning)) {
    return pool.dispatcher().release(*server, now);  // Another worker was faster.
  }
  const session::ServerSupport support = server->backend().defaults->support();
  if (!support.has(session::Feature::kOwnSql)) {  // There is nothing that it could be asked.
    pool.dispatcher().release(*server, now);
    found_at_ = now;
    state_ = State::kIdle;
    return tell_waiting();
  }
  server->take(now);
  server->ask(questions(support, must_confine_role(pool)), session::Settings::none(),
              [this, &pool, server](const session::Answers& answers) {
                on_answers(pool, *server, answers);
              });
}

std::vector<session::Question> LoginCheck::questions(session::ServerSupport support,
                                                     bool confined) {
  using session::Feature;
  const auto condition = [](bool wanted, session::Question question) {
    return wanted ? std::move(question) : session::Question{"SELECT true"};
  };
  const bool roles = support.has(Feature::kRoles);
  const std::lock_guard lock(mutex_);
  return {{session::login_defaults_query(support)},
          {session::horizon_query(support)},
          condition(roles, {session::may_take_default_role_query()}),
          condition(roles && !startup_roles_.empty(),
                    {std::string(kMayTakeStartupRoles), {absl::StrJoin(startup_roles_, " ")}}),
          {confined ? token::role_objection_query() : "SELECT WHERE false"},
          condition(roles, {session::role_may_connect_query()}),
          condition(support.has(Feature::kDatabases), {session::database_allows_logins_query()})};
}

void LoginCheck::on_answers(LocalPool& pool, Server& server, const session::Answers& answers) {
  State next = State::kIdle;
  if (answers && starts_as_it_did(*answers, *server.backend().defaults)) {
    pool.shared->facts.parses.note_horizon(server.backend().database, (*answers)[kHorizon]);
    right_in_doubt_ = !allows_login(*answers);
    found_at_ = started_at_.load();
  } else if (server.state() == pool::PooledConnection::State::kGone) {
    next = State::kRequested;  // On another backend.
  } else if (!pool.dispatcher().close_needed(server)) {
    pool.shared->reconnect();
    const std::lock_guard lock(mutex_);
    startup_roles_.clear();
  }
  state_ = next;
  tell_waiting();
}

void LoginCheck::note_new_backend(Time now) {
  note_accepted();
  found_at_ = now;
  tell_waiting();
}

void LoginCheck::note_startup_role(std::string_view role) {
  const std::lock_guard lock(mutex_);
  startup_roles_.insert(absl::BytesToHexString({role.data(), role.size()}));
}

void LoginCheck::await(io::Task then) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(then));
}

void LoginCheck::tell_waiting() {
  std::unique_lock lock(mutex_);
  std::vector<io::Task> waiting = std::exchange(waiting_, {});
  lock.unlock();
  for (io::Task& then : waiting) then();
}

}  // namespace pgbraid::engine
