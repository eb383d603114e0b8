#include "pgbraid/session/timeouts.h"

#include <array>

namespace pgbraid::session {
namespace {

struct TimeoutRule {
  bool applies;
  Duration age;
  Duration timeout;
  const char* message = "";
  const char* code = "08P01";

  [[nodiscard]] bool runs() const { return applies && timeout > Duration::zero(); }
  [[nodiscard]] bool expired() const { return runs() && age >= timeout; }
};

bool is_waiting(const Activity& activity) {
  return activity.doing == Activity::Doing::kParked || activity.doing == Activity::Doing::kQueued;
}

TimeoutRule statement_rule(const Activity& activity, const Timeouts& timeouts) {
  return {is_waiting(activity), activity.request_age - activity.request_excused,
          timeouts.own_statement};
}

// The timeouts that end the connection.
std::array<TimeoutRule, 8> fatal_rules(const Activity& activity, const Timeouts& timeouts) {
  using Doing = Activity::Doing;
  const Doing doing = activity.doing;
  const bool open = activity.in_transaction;
  const bool serverless = doing == Doing::kNothing;
  const bool idle = serverless || doing == Doing::kHoldingServer;
  const Duration age = activity.request_age - activity.request_excused;
  return {{
      {open || doing == Doing::kRunning, activity.transaction_age - activity.transaction_excused,
       timeouts.transaction, "transaction timeout"},
      {doing == Doing::kRunning, age, timeouts.query, "query timeout"},
      {is_waiting(activity), age, timeouts.query, "query_timeout"},
      {doing == Doing::kParked, activity.request_age, timeouts.wait, "query_wait_timeout"},
      {open && idle, age, timeouts.idle_transaction, "idle transaction timeout"},
      {open && serverless, age, timeouts.own_idle_transaction,
       "terminating connection due to idle-in-transaction timeout", "25P03"},
      {!open && idle, age, timeouts.idle_client, "client_idle_timeout"},
      {!open && serverless, age, timeouts.own_idle_session,
       "terminating connection due to idle-session timeout", "57P05"},
  }};
}

}  // namespace

std::optional<wire::Error> overdue(const Activity& activity, const Timeouts& timeouts) {
  for (const TimeoutRule& rule : fatal_rules(activity, timeouts)) {
    if (rule.expired()) return wire::Error{rule.code, rule.message};
  }
  return std::nullopt;
}

bool statement_overdue(const Activity& activity, const Timeouts& timeouts) {
  return statement_rule(activity, timeouts).expired();
}

std::optional<Duration> time_left(const Activity& activity, const Timeouts& timeouts) {
  std::optional<Duration> least;
  const auto consider = [&least](const TimeoutRule& rule) {
    if (rule.runs()) least = std::min(least.value_or(Duration::max()), rule.timeout - rule.age);
  };
  consider(statement_rule(activity, timeouts));
  for (const TimeoutRule& rule : fatal_rules(activity, timeouts)) consider(rule);
  return least;
}

}  // namespace pgbraid::session
