// The part of Client that enforces the configured timeouts, and those of the session's own that no
// server can see because the client has none.

#include "pgbraid/proxy/client.h"
#include "pgbraid/proxy/server.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
using session::Conduct;

Duration Client::session_timeout(std::optional<Duration> Conduct::* which) const {
  return session::timeout_of(which, *session_.settings, *pool_->defaults);
}

bool Client::has_timeouts() const {
  const bool idle = session_.status == wire::Status::kIdle;
  return account().timed() ||
         session_timeout(idle ? &Conduct::idle_session_timeout
                              : &Conduct::idle_transaction_timeout) > Duration::zero();
}

void Client::watch_timeouts() {
  if (has_timeouts()) worker().watch_timeouts(id());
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
      .own_idle_session = session_timeout(&Conduct::idle_session_timeout)};
}

session::Activity Client::activity(Time now) const {
  using Doing = session::Activity::Doing;
  Doing doing = server_ == nullptr ? Doing::kNothing : Doing::kHoldingServer;
  if (state_ == State::kParked) doing = Doing::kParked;
  if (state_ == State::kQueued) doing = Doing::kQueued;
  // The probe that follows a request counts too: the next request waits for it.
  if (state_ == State::kBatched ||
      (state_ == State::kLinked &&
       (server_->link().running() || !server_->backend().ledger.empty()))) {
    doing = Doing::kRunning;
  }
  const Time began = transaction_start_ != Time{} ? transaction_start_ : request_start_;
  return {doing, session_.status != wire::Status::kIdle, now - request_start_, now - began};
}

bool Client::check_timeouts(Time now) {
  if (worker().shared().suspended) return true;
  const session::Activity present = activity(now);
  auto error = session::overdue(present, timeouts());
  if (present.doing == session::Activity::Doing::kHoldingServer && !present.in_transaction &&
      worker().settings().server_fast_close && pool_->lane().close_needed(*server_)) {
    error = pooler_error("database configuration changed");
  }
  if (error) {
    dismiss(*error);
    return false;
  }
  if (state_ == State::kParked) {
    const Duration timeout = session_timeout(&Conduct::statement_timeout);
    if (timeout > Duration::zero() && present.request_age >= timeout)
      refuse(session::statement_timed_out());
    return true;
  }
  if (state_ == State::kLinked && server_->stay.statement_deadline != Time::max()) {
    if (now < server_->stay.statement_deadline) return true;
    server_->stay.statement_deadline = Time::max();
    server_->link().blame_timeout();
    server_->cancel(nullptr);
  }
  return has_timeouts();
}

}  // namespace pgbraid::proxy
