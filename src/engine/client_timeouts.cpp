#include "pgbraid/engine/client_timeouts.h"

#include "pgbraid/engine/client.h"
#include "pgbraid/engine/server.h"
#include "pgbraid/engine/worker.h"

namespace pgbraid::engine {
namespace {

using Doing = session::Activity::Doing;

// How soon after a change of activity the timeouts are checked, and so how late a short one may be.
constexpr Duration kCheckDelay = std::chrono::milliseconds(25);
// How often to look for what gives no notice: the end of a suspension, and server_fast_close.
constexpr Duration kRecheckPeriod = std::chrono::milliseconds(100);

}  // namespace

void ClientTimeouts::watch() {
  if (client_.account().timed() || client_.parked() ||
      client_.session().settings_in_force()->enforced().has_timeout ||
      client_.pool().defaults->values().enforced().has_timeout) {
    check_by(client_.worker().now() + kCheckDelay);
  }
}

void ClientTimeouts::check_by(Time time) {
  if (time < next_check_ && !client_.gone())
    client_.worker().deadlines().move(client_.id(), next_check_, time);
}

void ClientTimeouts::stop() {
  client_.worker().deadlines().move(client_.id(), next_check_, Deadlines::kNone);
}

session::Timeouts ClientTimeouts::limits() const {
  using Enforced = session::EnforcedSettings;
  const Account& account = client_.account();
  const config::Effective& limits = account.limits();
  const std::string tenant = client_.checkout().tenant_key();
  const config::TenantRule rule = tenant.empty()
                                      ? config::TenantRule{}
                                      : config::tenant_rule(account.worker.config(), tenant,
                                                            account.database->config().tenant_type);
  const auto own = [this](auto which) {
    return session::timeout_of(which, *client_.session().settings_in_force(),
                               *client_.pool().defaults);
  };
  return {
      .query = rule.query_timeout.value_or(limits.query_timeout),
      .wait = rule.query_wait_timeout.value_or(limits.query_wait_timeout),
      .transaction = rule.transaction_timeout.value_or(limits.transaction_timeout),
      .idle_transaction = rule.idle_transaction_timeout.value_or(limits.idle_transaction_timeout),
      .idle_client = limits.client_idle_timeout,
      .own_idle_transaction = own(&Enforced::idle_transaction_timeout),
      .own_idle_session = own(&Enforced::idle_session_timeout),
      .own_statement = own(&Enforced::statement_timeout)};
}

Doing ClientTimeouts::doing() const {
  if (client_.parked() || client_.held_by_pause()) return Doing::kParked;
  if (client_.checkout().waiting()) return Doing::kQueued;
  if (client_.checkout().served()) return Doing::kRunning;
  Server* server = client_.server();
  if (server == nullptr) return Doing::kNothing;
  // The probe that follows a request counts too, as the next request waits for it.
  const bool running = server->lease().relay().running() || !server->backend().ledger.empty();
  return running ? Doing::kRunning : Doing::kHoldingServer;
}

void ClientTimeouts::check(Time now) {
  next_check_ = Deadlines::kNone;
  if (ClientTokens* tokens = client_.tokens()) {
    tokens->on_timer(now);
    if (client_.gone()) return;
  }
  Checkout& checkout = client_.checkout();
  session::RequestClock& clock = client_.clock();
  if (client_.worker().shared().suspended) {
    clock.excuse_until(now + kRecheckPeriod);
    return check_by(now + kRecheckPeriod);
  }
  if (const auto deadline = client_.orphan_deadline()) {
    if (now >= *deadline) return client_.drop_orphan();
    check_by(*deadline);
  }
  if (checkout.state() != Checkout::State::kIdle || client_.held_by_pause())
    clock.excuse_until(checkout.delayed_until(now));
  const session::Activity activity = clock.activity(doing(), client_.session().status, now);
  const session::Timeouts timeouts = limits();
  if (const auto error = session::overdue(activity, timeouts)) return client_.dismiss(*error);
  if (checkout.waiting() && session::statement_overdue(activity, timeouts))
    return client_.refuse(session::statement_timed_out());

  if (activity.doing == Doing::kHoldingServer && !activity.in_transaction &&
      client_.worker().settings().server_fast_close) {
    if (client_.pool().dispatcher().close_needed(*client_.server()))
      return client_.dismiss(pooler_error("database configuration changed"));
    check_by(now + kRecheckPeriod);
  }
  if (client_.relaying()) check_by(client_.server()->lease().enforce_statement_timeout(now));
  if (const auto left = session::time_left(activity, timeouts))
    check_by(now + std::max<Duration>(*left, std::chrono::milliseconds(1)));

  if (activity.doing != Doing::kQueued ||
      !exec::only_prepares(client_.input().view(), client_.session(), client_.pool().context)) {
    return;
  }
  const bool overdue = client_.pool().parses_overdue(now - clock.counted_from());
  overdue ? client_.acknowledge_parses() : check_by(now + kCheckDelay);
}

}  // namespace pgbraid::engine
