#include "pgbraid/session/timeouts.h"

#include <array>

namespace pgbraid::session {

std::optional<wire::Error> overdue(const Activity& activity, const Timeouts& timeouts) {
  using Doing = Activity::Doing;
  struct Rule {
    bool applies;
    Duration age;
    Duration timeout;
    const char* message;
    const char* code = "08P01";
  };
  const Doing doing = activity.doing;
  const bool open = activity.in_transaction;
  const bool waiting = doing == Doing::kParked || doing == Doing::kQueued;
  const bool serverless = doing == Doing::kNothing;
  const Duration age = activity.request_age;
  const std::array<Rule, 8> rules{{
      {open || doing == Doing::kRunning, activity.transaction_age, timeouts.transaction,
       "transaction timeout"},
      {doing == Doing::kRunning, age, timeouts.query, "query timeout"},
      {waiting, age, timeouts.query, "query_timeout"},
      {doing == Doing::kParked, age, timeouts.wait, "query_wait_timeout"},
      {open && (serverless || doing == Doing::kHoldingServer), age, timeouts.idle_transaction,
       "idle transaction timeout"},
      {open && serverless, age, timeouts.own_idle_transaction,
       "terminating connection due to idle-in-transaction timeout", "25P03"},
      {!open && serverless, age, timeouts.idle_client, "client_idle_timeout"},
      {!open && serverless, age, timeouts.own_idle_session,
       "terminating connection due to idle-session timeout", "57P05"},
  }};
  for (const Rule& rule : rules) {
    if (rule.applies && rule.timeout > Duration::zero() && rule.age >= rule.timeout)
      return wire::Error{rule.code, rule.message};
  }
  return std::nullopt;
}

}  // namespace pgbraid::session
