#include "replication.h"

#include <fmt/format.h>

#include "pgbraid/sql/quote.h"
#include "waiting.h"

namespace pgbraid::move {
namespace {

using namespace std::chrono_literals;

constexpr Duration kStallLimit = 30s;
constexpr Duration kShortLag = 50ms;
constexpr int kMostCatchUps = 5;
// One error may be a server's restart. The worker tries again every wal_retrieve_retry_interval.
constexpr std::int64_t kMostApplyErrors = 2;

}  // namespace

bool Replication::has_subscription() {
  return !target_
              .query(
                  "SELECT FROM pg_subscription s JOIN pg_database d ON d.oid = subdbid "
                  "WHERE subname = $1 AND datname = current_database()",
                  {move_.object_name()})
              .empty();
}

bool Replication::can_resume(const Tables& tables) {
  return has_subscription() && source_.value(R"(
SELECT published @> $2::regclass[] AND cardinality(published) = cardinality($2) + 1
  FROM pg_replication_slots, LATERAL (SELECT array_agg(prrelid::regclass) FROM pg_publication_rel
       JOIN pg_publication p ON p.oid = prpubid WHERE pubname = slot_name) p (published)
 WHERE slot_name = $1 AND wal_status <> 'lost')",
                                             {move_.object_name(), names_of(tables)}) == "t";
}

// TRUNCATE is published only where the tenants have whole tables. It ignores row filters, and would
// empty the target for its other tenants.
void Replication::publish(const Tables& tables) {
  std::string list = fmt::format("pgbraid.markers WHERE (move = {})", move_.id);
  for (const Table& table : tables) {
    list += ", " + table.only();
    if (!table.column.empty()) list += fmt::format(" WHERE ({})", table.filter);
  }
  const bool whole_tables = shards_.database().tenant_column.empty();
  source_.alter(
      fmt::format("CREATE PUBLICATION {} FOR TABLE {} WITH (publish = 'insert, update, delete{}', "
                  "publish_via_partition_root = true)",
                  move_.object_name(), list, whole_tables ? ", truncate" : ""));
}

// From PostgreSQL 16 on, changes are by default applied as each table's owner, whom FORCE ROW LEVEL
// SECURITY keeps from doing so.
std::string Replication::subscribing_sql() {
  return fmt::format(
      "CREATE SUBSCRIPTION {0} CONNECTION {1} PUBLICATION {0} WITH (create_slot = false, "
      "copy_data = false{2})",
      move_.object_name(), sql::quote_literal(shards_.conninfo(move_.source)),
      target_.major_version() >= 16 ? ", run_as_owner = true" : "");
}

// Creating a subscription connects to the source, even if it is rolled back.
std::string Replication::connection_error() {
  std::string error;
  target_.query("BEGIN");
  try {
    target_.query(subscribing_sql());
  } catch (const Failure& failure) {
    error = failure.what();
  }
  target_.query("ROLLBACK");
  return error;
}

// The subscription's own copy would need a slot and a worker for each table, could not be undone as
// one, and would report its errors only in the server's log.
void Replication::copy(const Tables& tables, Report& report) {
  const std::string name = move_.object_name();
  {
    Connection sender = shards_.open(move_.source, {{"replication", "database"}});
    const Rows slot = sender.query(
        fmt::format("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput (SNAPSHOT 'export')", name));
    source_.query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT " +
                  sql::quote_literal(slot.at(0).at(2)));
  }
  target_.query("BEGIN; SET LOCAL session_replication_role = replica");
  for (const Table& table : tables) {
    source_.copy_to(target_, fmt::format("SELECT {} FROM {}", table.columns, table.rows()),
                    fmt::format("{} ({})", table.name, table.columns),
                    [&report] { report.count_row(); });
  }
  source_.query("COMMIT");
  // A short-lived password that was fetched before the copy might not have outlasted it.
  target_.query(subscribing_sql());
  target_.query("COMMIT");
}

std::string Replication::mark() {
  return source_.value("INSERT INTO pgbraid.markers VALUES ($1, txid_current()) RETURNING mark",
                       {std::to_string(move_.id)});
}

// The worker commits without waiting for the disk. Committing this update flushes its work too.
bool Replication::has_applied(const std::string& mark) {
  return !target_
              .query(
                  "UPDATE pgbraid.markers SET seen = true WHERE (move, mark) = ($1, $2) RETURNING "
                  "1",
                  {std::to_string(move_.id), mark})
              .empty();
}

bool Replication::catches_up_by(Time deadline) {
  const std::string marker = mark();
  return poll_until(deadline, [&] { return has_applied(marker); });
}

void Replication::catch_up() {
  const auto about = [this](std::string_view what) {
    return fmt::format("SELECT {} WHERE subname = '{}'", what, move_.object_name());
  };
  const std::string errors_sql = about("apply_error_count FROM pg_stat_subscription_stats");
  const std::string position_sql = about("received_lsn FROM pg_stat_subscription");
  const std::int64_t earlier_errors = target_.number(errors_sql);
  for (int round = 0; round < kMostCatchUps; ++round) {
    const Time began = Clock::now();
    const std::string marker = mark();
    std::string position;
    Time advanced = began;
    while (!poll_until(Clock::now() + 500ms, [&] { return has_applied(marker); })) {
      const std::string received = target_.value(position_sql);
      if (!received.empty() && std::exchange(position, received) != received)
        advanced = Clock::now();
      if (Clock::now() - advanced > kStallLimit ||
          target_.number(errors_sql) >= earlier_errors + kMostApplyErrors) {
        throw Failure(fmt::format(
            "shard {} is not applying the tenant's changes; its server's log says why, under "
            "subscription {}",
            move_.target, move_.object_name()));
      }
    }
    if (Clock::now() - began < kShortLag) return;
  }
}

void Replication::disable() {
  if (!has_subscription()) return;
  target_.query(
      fmt::format("ALTER SUBSCRIPTION {0} DISABLE; ALTER SUBSCRIPTION {0} SET (slot_name = NONE)",
                  move_.object_name()));
}

void Replication::drop(const Tables& discarded) {
  const std::string name = move_.object_name();
  if (has_subscription()) {
    disable();
    target_.query(fmt::format("DROP SUBSCRIPTION {}; {}", name, deleting_sql(discarded)));
  }
  const bool released = poll_until(Clock::now() + kStallLimit, [&] {
    return source_
        .query(
            "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots "
            "WHERE slot_name = $1 AND active",
            {name})
        .empty();
  });
  if (!released) throw Failure(fmt::format("shard {}: slot {} is in use", move_.source, name));
  source_.query(
      "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1",
      {name});
  source_.query("DROP PUBLICATION IF EXISTS " + name);
  for (Connection* shard : {&source_, &target_})
    shard->query("DELETE FROM pgbraid.markers WHERE move = $1", {std::to_string(move_.id)});
}

}  // namespace pgbraid::move
