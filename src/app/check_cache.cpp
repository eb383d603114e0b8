#include "check_cache.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "pgbraid/cache/tables.h"
#include "pgbraid/sql/quote.h"

namespace pgbraid::app {
namespace {

constexpr std::size_t kMostTablesNamed = 20;

// Gives a JSON array with a pair of a finding and its fix for each of the publication's tables that
// has a fault. $1 is the tenant column. A table counts if it or an ancestor is published.
constexpr std::string_view kTableFaults = R"(
WITH listed AS (SELECT relid FROM pg_get_publication_tables({0})),
  family AS (SELECT relid FROM listed
             UNION SELECT tree.relid FROM listed, pg_partition_tree(
               coalesce(pg_partition_root(listed.relid), listed.relid)) AS tree),
  gaps AS (SELECT (row ->> 0)::oid AS oid, row ->> 3 AS gap FROM ({1}) AS tables (row)),
  facts AS (
    SELECT format('%I.%I', n.nspname, c.relname) AS name, gap, c.relreplident, a.attnum, i.indkey
    FROM family JOIN gaps ON gaps.oid = family.relid JOIN pg_class AS c ON c.oid = gaps.oid
    JOIN pg_namespace AS n ON n.oid = c.relnamespace
    LEFT JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attname = $1 AND a.attnum > 0
    LEFT JOIN pg_index AS i ON i.indrelid = c.oid AND CASE c.relreplident
      WHEN 'd' THEN i.indisprimary AND i.indimmediate WHEN 'i' THEN i.indisreplident END)
SELECT json_agg(json_build_array(grave, name || ' ' || fault, fix) ORDER BY NOT grave, name)
FROM facts, LATERAL (VALUES
  (gap = '-' AND relreplident <> 'f' AND indkey IS NULL, true,
   'has no replica identity, so the server refuses its updates and deletes',
   format('ALTER TABLE %s REPLICA IDENTITY FULL;', name)),
  (gap = '-' AND relreplident <> 'f' AND attnum <> ALL (indkey::int2[]), false,
   format('lacks %I in its replica identity, so an update or a delete voids all tenants'' entries',
          $1::text),
   format('ALTER TABLE %s REPLICA IDENTITY FULL;', name)),
  (gap = 'u', false, 'is unlogged, so it cannot be cached',
   format('ALTER TABLE %s SET LOGGED;', name)),
  (gap = 'k', false, 'is a foreign table, so it cannot be cached', ''),
  (gap = 'p', false, 'is a partition that is not published under its own name, so it cannot be cached',
   format('ALTER PUBLICATION %I ADD TABLE %s;', {0}, name)),
  (gap = 'f', false, 'is published with a row filter or a column list, so it cannot be cached',
   format('ALTER PUBLICATION %I DROP TABLE %2$s; ALTER PUBLICATION %1$I ADD TABLE %2$s;', {0}, name))
) AS faults (found, grave, fault, fix) WHERE found)";

class CacheChecker {
 public:
  CacheChecker(TestConnection& connection, const config::CacheSource& source, CheckReport& report)
      : connection_(connection), source_(source), report_(report) {}

  void check_server() {
    if (ask("SHOW wal_level") != "logical") {
      report_.problem("the cache needs wal_level = logical",
                      "ALTER SYSTEM SET wal_level = logical; -- and restart the server");
    }
    // A running pooler's own feed is about to be replaced by this one's. The view of the senders
    // may be out of reach, as `pgbraid tenant-sql` revokes what it calls.
    for (const auto& [setting, taken] :
         {std::pair{"max_replication_slots", "pg_replication_slots WHERE slot_name !~ '^pgbraid'"},
          {"max_wal_senders",
           "pg_stat_get_wal_senders() WHERE NOT EXISTS (SELECT FROM pg_replication_slots "
           "WHERE active_pid = pid AND slot_name ~ '^pgbraid')"}}) {
      const std::string needed = ask(
          fmt::format("SELECT count(*) + 2 FROM {} HAVING count(*) >= current_setting('{}')::int",
                      taken, setting));
      if (needed.empty()) continue;
      report_.problem(
          fmt::format("{} leaves no room for the cache's change feed", setting),
          fmt::format("ALTER SYSTEM SET {} = {}; -- and restart the server", setting, needed));
    }
  }

  // Amazon RDS grants the right through a role.
  void check_role() {
    const std::string role = sql::quote_identifier(source_.user);
    const std::string may = ask(
        "SELECT rolcanlogin AND (rolsuper OR rolreplication OR EXISTS (SELECT FROM pg_roles AS g "
        "WHERE g.rolname = 'rds_replication' AND pg_has_role(r.oid, g.oid, 'USAGE'))) "
        "FROM pg_roles AS r WHERE rolname = $1",
        source_.user);
    if (may == "t") return;
    report_.problem(
        fmt::format(may.empty() ? fmt::runtime("the cache's role {} does not exist")
                                : fmt::runtime("the cache's role {} lacks LOGIN or REPLICATION"),
                    role),
        fmt::format("{} ROLE {} LOGIN REPLICATION;", may.empty() ? "CREATE" : "ALTER", role));
  }

  void check_publication() {
    const std::string name = sql::quote_identifier(source_.publication);
    const std::string state =
        ask("SELECT CASE WHEN NOT (pubinsert AND pubupdate AND pubdelete AND pubtruncate) "
            "THEN 'actions' WHEN pubviaroot THEN 'root' ELSE 'ok' END "
            "FROM pg_publication WHERE pubname = $1",
            source_.publication);
    if (state.empty()) {
      return report_.problem(
          fmt::format("the publication {} does not exist", name),
          fmt::format("CREATE PUBLICATION {} FOR TABLE ...; -- the tables to cache", name));
    }
    if (state == "actions") {
      report_.problem(
          fmt::format("the publication {} leaves out some changes", name),
          fmt::format("ALTER PUBLICATION {} SET (publish = 'insert, update, delete, truncate');",
                      name));
    }
    if (state == "root") {
      report_.warning(
          fmt::format("no partitioned table can be cached; to fix: ALTER PUBLICATION {} SET "
                      "(publish_via_partition_root = false);",
                      name));
    }
    check_tables();
  }

 private:
  std::string ask(const std::string& sql, const std::optional<std::string>& parameter = {}) {
    const Result<std::string> answer =
        connection_.query(sql, parameter ? parameter->c_str() : nullptr);
    if (!answer) report_.problem("checking the cache: " + answer.error());
    return answer.value_or("");
  }

  void check_tables() {
    const std::string tables = cache::Tables::query(source_.publication, source_.tenant_column);
    const auto faults = nlohmann::json::parse(
        ask(fmt::format(kTableFaults, sql::quote_literal(source_.publication), tables),
            source_.tenant_column),
        nullptr, false);
    if (!faults.is_array()) return;
    for (std::size_t index = 0; index < std::min(faults.size(), kMostTablesNamed); ++index) {
      const std::string fault = faults[index][1];
      const std::string fix = faults[index][2];
      if (faults[index][0] == true) {
        report_.problem(fault, fix);
      } else {
        report_.warning(fix.empty() ? fault : fmt::format("{}; to fix: {}", fault, fix));
      }
    }
    if (faults.size() > kMostTablesNamed)
      report_.warning(fmt::format("{} more tables have faults", faults.size() - kMostTablesNamed));
  }

  TestConnection& connection_;
  const config::CacheSource& source_;
  CheckReport& report_;
};

}  // namespace

void check_cache(TestConnection& connection, const config::Database& database,
                 CheckReport& report) {
  const config::CacheSource& source = database.cache_source;
  if (source.publication.empty()) return;
  const int problems = report.problems();
  if (const std::string_view obstacle = config::cache_obstacle(database); !obstacle.empty())
    report.problem(fmt::format("the cache cannot be used: {}", obstacle), "add that to the line");
  CacheChecker checker(connection, source, report);
  checker.check_server();
  if (!source.user.empty()) checker.check_role();
  checker.check_publication();
  if (report.problems() == problems)
    report.ok(fmt::format("the publication {} can serve a cache", source.publication));
}

}  // namespace pgbraid::app
