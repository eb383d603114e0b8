#include "pgbraid/stats/incidents.h"

#include <algorithm>
#include <utility>

namespace pgbraid::stats {
namespace {

using enum IncidentCause::Kind;

constexpr std::string_view kAuthenticationFailed = " authentication failed";

// A client's own words can stand only in the middle or at the end of an error, so each is known by
// its beginning. The first that fits counts.
constexpr IncidentCause kIncidentCauses[] = {
    {kLoginRefused, "no_such_database", "no such database: "},
    {kLoginRefused, "disabled", "database \"", "\" is disabled"},
    {kLoginRefused, "disabled", "authentication database \"", "\" is disabled"},
    {kLoginRefused, "max_client_conn", "no more connections allowed (max_client_conn)"},
    {kLoginRefused, "max_db_client_connections", "client connections exceeded (max_db_"},
    {kLoginRefused, "max_user_client_connections", "client connections exceeded (max_user_"},
    {kLoginRefused, "max_auto_databases", "no more databases allowed (max_auto_databases)"},
    {kLoginRefused, "shutdown", "pooler is shutting down"},
    {kLoginRefused, "authentication", kAuthenticationFailed},
    {kLoginRefused, "other", ""},
    {kRequestRefused, "max_queue", "too many requests of this tenant are waiting"},
    {kRequestRefused, "pins", "no server connection is free"},
    {kRequestRefused, "connection_limit", "no room for another server connection"},
    {kRequestRefused, "max_buffered_bytes", "the pooler is out of buffer space"},
    {kRequestRefused, "max_notify_backlog", "terminating connection because it is not reading"},
    {kTimeout, "query_wait_timeout", "query_wait_timeout"},
    {kTimeout, "query_timeout", "query_timeout"},
    {kTimeout, "query_timeout", "query timeout"},
    {kTimeout, "idle_transaction_timeout", "idle transaction timeout"},
    {kTimeout, "idle_transaction_timeout", "terminating connection due to idle-in-transaction"},
    {kTimeout, "transaction_timeout", "transaction timeout"},
    {kTimeout, "statement_timeout", "canceling statement due to statement timeout"},
    {kTimeout, "client_login_timeout", "client_login_timeout"},
    {kTimeout, "suspend_timeout", "suspend_timeout"},
    {kTimeout, "idle_pin", "terminating an idle connection that pins a server connection"},
    {kIdleTimeout, "client_idle_timeout", "client_idle_timeout"},
    {kIdleTimeout, "client_idle_timeout", "terminating connection due to idle-session timeout"},
};

std::int64_t second_of(Time time) { return time.time_since_epoch() / std::chrono::seconds(1); }

}  // namespace

const IncidentCause* cause_of_error(std::string_view message) {
  const auto* found = std::ranges::find_if(kIncidentCauses, [&](const IncidentCause& cause) {
    return cause.kind != kLoginRefused && message.starts_with(cause.beginning);
  });
  return found == std::end(kIncidentCauses) ? nullptr : found;
}

const IncidentCause& cause_of_login_refusal(std::string_view message) {
  if (const IncidentCause* cause = cause_of_error(message)) return *cause;
  // That error begins with the name of its method, which is one word.
  if (const std::size_t at = message.find(kAuthenticationFailed);
      at != std::string_view::npos && at == message.find(' '))
    message.remove_prefix(at);
  return *std::ranges::find_if(kIncidentCauses, [&](const IncidentCause& cause) {
    return message.starts_with(cause.beginning) && message.ends_with(cause.ending);
  });
}

// Causes of one name stand together, and share a record.
Incidents::Incidents() {
  for (const IncidentCause& cause : kIncidentCauses) {
    if (records_.empty() || records_.back().row.cause->name != cause.name)
      records_.push_back({{&cause}});
  }
}

void Incidents::note(const IncidentCause& cause, IncidentClient client, Time now) {
  const std::lock_guard lock(mutex_);
  Record& record = *std::ranges::find(records_, cause.name,
                                      [](const Record& each) { return each.row.cause->name; });
  ++record.row.total;
  record.row.latest = std::move(client);
  Second& second = record.seconds[static_cast<std::size_t>(second_of(now)) % record.seconds.size()];
  if (second.number != second_of(now)) second = {second_of(now)};
  ++second.count;
}

std::vector<IncidentRow> Incidents::rows(Time now) const {
  const std::lock_guard lock(mutex_);
  std::vector<IncidentRow> rows;
  for (const Record& record : records_) {
    IncidentRow& row = rows.emplace_back(record.row);
    for (const Second& second : record.seconds) {
      if (second.number > second_of(now - kRecent)) row.recent += second.count;
    }
  }
  return rows;
}

Incidents& incidents() {
  static Incidents of_process;
  return of_process;
}

}  // namespace pgbraid::stats
