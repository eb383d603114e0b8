// The part of Client that enforces the configured timeouts, and those of the session's own that no
// server can see because the client has none.

#include "pgbraid/proxy/client.h"
#include "pgbraid/proxy/server.h"
#include "pgbraid/proxy/worker.h"

namespace pgbraid::proxy {
namespace {

using session::Conduct;

bool past(Time since, Duration timeout, Time now) {
  return timeout > Duration::zero() && now - since >= timeout;
}

}  // namespace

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

std::optional<wire::Error> Client::overdue(Time now) const {
  const config::Effective& limits = account().limits();
  const std::string key = router_.tenant(account());
  const config::TenantRule rule =
      key.empty()
          ? config::TenantRule{}
          : config::tenant_rule(worker().config(), key, account().database->config().tenant_type);
  const bool in_transaction = session_.status != wire::Status::kIdle;
  const bool working =
      state_ != State::kLobby && (state_ != State::kLinked || server_->link().running());

  const Time began = transaction_start_ != Time{} ? transaction_start_ : request_start_;
  if ((in_transaction || (working && !waiting())) &&
      past(began, rule.transaction_timeout.value_or(limits.transaction_timeout), now)) {
    return pooler_error("transaction timeout");
  }
  const auto after = [&](Duration timeout) { return past(request_start_, timeout, now); };
  if (working) {
    if (after(rule.query_timeout.value_or(limits.query_timeout)))
      return pooler_error(waiting() ? "query_timeout" : "query timeout");
    if (state_ == State::kParked &&
        after(rule.query_wait_timeout.value_or(limits.query_wait_timeout))) {
      return pooler_error("query_wait_timeout");
    }
  } else if (in_transaction) {
    if (after(rule.idle_transaction_timeout.value_or(limits.idle_transaction_timeout)))
      return pooler_error("idle transaction timeout");
    if (server_ == nullptr && after(session_timeout(&Conduct::idle_transaction_timeout))) {
      return wire::Error{"25P03", "terminating connection due to idle-in-transaction timeout"};
    }
  } else if (server_ == nullptr) {
    if (after(limits.client_idle_timeout)) return pooler_error("client_idle_timeout");
    if (after(session_timeout(&Conduct::idle_session_timeout))) {
      return wire::Error{"57P05", "terminating connection due to idle-session timeout"};
    }
  } else if (worker().settings().server_fast_close && pool_->lane().close_needed(*server_)) {
    return pooler_error("database configuration changed");
  }
  return std::nullopt;
}

bool Client::check_timeouts(Time now) {
  if (worker().shared().suspended) return true;
  if (const auto error = overdue(now)) {
    dismiss(*error);
    return false;
  }
  if (state_ == State::kParked) {
    if (past(request_start_, session_timeout(&Conduct::statement_timeout), now))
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
