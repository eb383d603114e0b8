#include "pgbraid/stats/incidents.h"

#include <algorithm>
#include <utility>

namespace pgbraid::stats {
namespace {

using enum IncidentCause::Kind;

// The first that fits counts. The messages are PgBouncer's or PostgreSQL's, and so do not change.
constexpr IncidentCause kIncidentCauses[] = {
    {kLoginRefused, "no_such_database", "no such database"},
    {kLoginRefused, "disabled", "\" is disabled"},
    {kLoginRefused, "max_client_conn", "(max_client_conn)"},
    {kLoginRefused, "max_db_client_connections", "(max_db_client_connections)"},
    {kLoginRefused, "max_user_client_connections", "(max_user_client_connections)"},
    {kLoginRefused, "max_auto_databases", "(max_auto_databases)"},
    {kLoginRefused, "shutdown", "pooler is shutting down"},
    {kLoginRefused, "authentication", "authentication failed"},
    {kLoginRefused, "other", ""},
    {kRequestRefused, "max_queue", "too many requests of this tenant are waiting"},
    {kRequestRefused, "pins", "no server connection is free"},
    {kRequestRefused, "connection_limit", "no room for another server connection"},
    {kRequestRefused, "max_buffered_bytes", "the pooler is out of buffer space"},
    {kTimeout, "query_wait_timeout", "query_wait_timeout"},
    {kTimeout, "query_timeout", "query_timeout"},
    {kTimeout, "query_timeout", "query timeout"},
    {kTimeout, "idle_transaction_timeout", "idle transaction timeout"},
    {kTimeout, "idle_transaction_timeout", "terminating connection due to idle-in-transaction"},
    {kTimeout, "transaction_timeout", "transaction timeout"},
    {kTimeout, "statement_timeout", "canceling statement due to statement timeout"},
    {kTimeout, "client_login_timeout", "client_login_timeout"},
    {kTimeout, "suspend_timeout", "suspend_timeout"},
    {kIdleTimeout, "client_idle_timeout", "client_idle_timeout"},
    {kIdleTimeout, "client_idle_timeout", "terminating connection due to idle-session timeout"},
};

std::int64_t second_of(Time time) { return time.time_since_epoch() / std::chrono::seconds(1); }

}  // namespace

const IncidentCause* cause_of_error(std::string_view message) {
  const auto* found = std::ranges::find_if(kIncidentCauses, [&](const IncidentCause& cause) {
    return cause.kind != kLoginRefused && message.starts_with(cause.message);
  });
  return found == std::end(kIncidentCauses) ? nullptr : found;
}

const IncidentCause& cause_of_login_refusal(std::string_view message) {
  if (const IncidentCause* cause = cause_of_error(message)) return *cause;
  return *std::ranges::find_if(kIncidentCauses, [&](const IncidentCause& cause) {
    return message.find(cause.message) != std::string_view::npos;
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
