// The part of Client that enforces the configured timeouts, and those of the session's own that no
// server can see because the client has none.

#include "pgbraid/proxy/client.h"
#include "pgbraid/proxy/server.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
using session::Conduct;

namespace {

// How soon after a change of activity the timeouts are checked, and so how late a short one may be.
constexpr Duration kCheckDelay = std::chrono::milliseconds(25);
// How often what gives no notice is looked at: the end of a suspension, and server_fast_close.
constexpr Duration kRecheckPeriod = std::chrono::milliseconds(100);

}  // namespace

Duration Client::session_timeout(std::optional<Duration> Conduct::* which) const {
  return session::timeout_of(which, *session_.settings, *pool_->defaults);
}

bool Client::has_timeouts() const {
  if (account().timed() || state_ == State::kParked) return true;
  const bool idle = session_.status == wire::Status::kIdle;
  const auto idle_timeout =
      idle ? &Conduct::idle_session_timeout : &Conduct::idle_transaction_timeout;
  return session_timeout(waiting() ? &Conduct::statement_timeout : idle_timeout) > Duration::zero();
}

void Client::check_timeouts_by(Time time) {
  if (time < next_check_ && state_ != State::kGone)
    worker().deadlines().move(id(), next_check_, time);
}

// The exact time is worked out by the check, so that a busy client pays for it only now and then.
void Client::watch_timeouts() {
  const Time soon = worker().now() + kCheckDelay;
  if (soon < next_check_ && has_timeouts()) check_timeouts_by(soon);
}

// Takes the time up to the end of the last pause or failover off the clock of a waiting request.
void Client::excuse_pauses(Time now) {
  const pool::Pool& pool = *pool_->shared->pool;
  const bool failing_over = state_ == State::kParked
                                ? awaits_primary_
                                : pool_->database->layout().watches_hosts() && pool.unreachable();
  const Time until = failing_over ? now : std::min(pool.resumed_at(tenant.get()), now);
  excused_until_ = std::max(excused_until_, until);
}

session::Timeouts Client::timeouts() const {
  const config::Effective& limits = account().limits();
  const std::string key = tenant_key();
  const config::TenantRule rule =
      key.empty()
          ? config::TenantRule{}
          : config::tenant_rule(worker().config(), key, account().database->config().tenant_type);
  return {
      .query = rule.query_timeout.value_or(limits.query_timeout),
      .wait = rule.query_wait_timeout.value_or(limits.query_wait_timeout),
      .transaction = rule.transaction_timeout.value_or(limits.transaction_timeout),
      .idle_transaction = rule.idle_transaction_timeout.value_or(limits.idle_transaction_timeout),
      .idle_client = limits.client_idle_timeout,
      .own_idle_transaction = session_timeout(&Conduct::idle_transaction_timeout),
      .own_idle_session = session_timeout(&Conduct::idle_session_timeout),
      .own_statement = session_timeout(&Conduct::statement_timeout)};
}

session::Activity Client::activity(Time now) const {
  using Doing = session::Activity::Doing;
  Doing doing = server_ == nullptr ? Doing::kNothing : Doing::kHoldingServer;
  if (state_ == State::kParked || held_by_pause()) doing = Doing::kParked;
  if (state_ == State::kQueued) doing = Doing::kQueued;
  // The probe that follows a request counts too: the next request waits for it.
  if (state_ == State::kBatched ||
      (state_ == State::kLinked &&
       (server_->link().running() || !server_->backend().ledger.empty()))) {
    doing = Doing::kRunning;
  }
  const Time began = transaction_start_ != Time{} ? transaction_start_ : request_start_;
  const auto excused = [this](Time start) { return std::max(excused_until_, start) - start; };
  return {doing,
          session_.status != wire::Status::kIdle,
          now - request_start_,
          now - began,
          excused(request_start_),
          excused(began)};
}

void Client::check_timeouts(Time now) {
  next_check_ = Deadlines::kNone;
  if (worker().shared().suspended) {
    excused_until_ = now + kRecheckPeriod;
    return check_timeouts_by(now + kRecheckPeriod);
  }
  if (waiting() || state_ == State::kBatched || held_by_pause()) excuse_pauses(now);
  const session::Activity present = activity(now);
  const session::Timeouts limits = timeouts();
  if (const auto error = session::overdue(present, limits)) return dismiss(*error);
  if (waiting() && session::statement_overdue(present, limits))
    return refuse(session::statement_timed_out());

  if (present.doing == session::Activity::Doing::kHoldingServer && !present.in_transaction &&
      worker().settings().server_fast_close) {
    if (pool_->lane().close_needed(*server_))
      return dismiss(pooler_error("database configuration changed"));
    check_timeouts_by(now + kRecheckPeriod);
  }
  if (state_ == State::kLinked && now >= server_->stay.statement_deadline) {
    server_->stay.statement_deadline = Time::max();
    server_->link().blame_timeout();
    server_->cancel(nullptr);
  }
  if (state_ == State::kLinked) check_timeouts_by(server_->stay.statement_deadline);
  if (const auto left = session::time_left(present, limits))
    check_timeouts_by(now + std::max<Duration>(*left, std::chrono::milliseconds(1)));
  if (state_ != State::kQueued || !session::only_prepares(self_.stream->in().view())) return;
  now >= parse_deadline() ? answer_parses() : check_timeouts_by(now + kCheckDelay);
}

}  // namespace pgbraid::proxy
