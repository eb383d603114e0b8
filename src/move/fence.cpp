#include "fence.h"

#include <fmt/format.h>

#include "pgbraid/sql/quote.h"
#include "waiting.h"

namespace pgbraid::move::fence {
namespace {

using sql::quote_literal;

// A transaction whose snapshot is older than the fence finds no row, and is refused too.
constexpr std::string_view kFunctionBody = R"(
DECLARE
  who text;
  is_closed boolean;
BEGIN
  IF TG_ARGV[0] = 'old' THEN who := {old}; ELSE who := {new}; END IF;
  SELECT f.closed INTO is_closed FROM pgbraid.fences f WHERE f.tenant_key = who FOR SHARE;
  IF is_closed IS NOT FALSE THEN
    RAISE EXCEPTION 'tenant "%" has moved to another shard', who USING ERRCODE = '40001',
      HINT = 'Try again, through the pooler.';
  END IF;
  RETURN NULL;
END)";

// The list is a constant of a function, which a session parses once, whereas a trigger's condition
// is parsed for every statement. Unlike a table's rows, it is also the same under every snapshot.
constexpr const char* kListingSql = R"(
SELECT format('CREATE OR REPLACE FUNCTION pgbraid.is_fenced(text) RETURNS boolean LANGUAGE plpgsql '
              'STABLE AS %L; GRANT EXECUTE ON FUNCTION pgbraid.is_fenced TO PUBLIC',
              format('BEGIN RETURN pg_catalog.jsonb_exists(%L::pg_catalog.jsonb, $1); END',
                     coalesce(jsonb_object_agg(tenant, true), '{}')))
  FROM unnest($1::text[]) tenant)";

struct Side {
  std::string_view row;
  std::string_view events;
};
constexpr Side kSides[] = {{"new", "INSERT OR UPDATE"}, {"old", "UPDATE OR DELETE"}};

std::string tenant_of(const Table& table, std::string_view row) {
  return table.column.empty() ? "TG_ARGV[1]" : fmt::format("{}.{}::text", row, table.column);
}

// Makes each table's triggers act on exactly these tenants. Replacing a trigger waits for the
// table's writers, so none is left that goes by an earlier list.
void aim_triggers(Connection& shard, const Tables& tables, const Strings& fenced) {
  shard.query(shard.value(kListingSql, {array_of(fenced)}));
  for (const Table& table : tables) {
    const bool whole = table.column.empty();
    const bool wanted = whole ? std::ranges::count(fenced, table.schema) > 0 : !fenced.empty();
    std::string sql;
    for (const auto& [row, events] : kSides) {
      if (!wanted) {
        sql += fmt::format("DROP TRIGGER IF EXISTS pgbraid_fence_{} ON {};", row, table.name);
        continue;
      }
      const std::string when =
          whole ? "true" : fmt::format("pgbraid.is_fenced({})", tenant_of(table, row));
      sql += fmt::format(
          "CREATE OR REPLACE TRIGGER pgbraid_fence_{0} AFTER {1} ON {2} FOR EACH ROW WHEN ({3}) "
          "EXECUTE FUNCTION pgbraid.fence('{0}', {4});",
          row, events, table.name, when, quote_literal(table.schema));
    }
    if (whole) {
      sql += wanted ? fmt::format(
                          "CREATE OR REPLACE TRIGGER pgbraid_fence_all AFTER TRUNCATE ON {} "
                          "EXECUTE FUNCTION pgbraid.fence('old', {})",
                          table.name, quote_literal(table.schema))
                    : "DROP TRIGGER IF EXISTS pgbraid_fence_all ON " + table.name;
    }
    shard.alter(sql);
  }
}

// A REPEATABLE READ transaction that is older than the fence's rows would be refused.
void await_older_snapshots(Connection& shard) {
  const std::string since = shard.value("SELECT clock_timestamp()");
  std::ignore = poll_until(Clock::now() + std::chrono::seconds(1), [&] {
    return shard
        .query(
            "SELECT FROM pg_stat_activity WHERE datname = current_database() AND xact_start < $1 "
            "AND backend_xmin IS NOT NULL AND backend_type = 'client backend'",
            {since})
        .empty();
  });
}

}  // namespace

void raise(Connection& shard, const Tables& tables, const Strings& tenants) {
  if (!tables.empty()) {
    const std::string body =
        fmt::format(kFunctionBody, fmt::arg("old", tenant_of(tables.front(), "old")),
                    fmt::arg("new", tenant_of(tables.front(), "new")));
    shard.query(
        "CREATE OR REPLACE FUNCTION pgbraid.fence() RETURNS trigger LANGUAGE plpgsql SECURITY "
        "DEFINER SET search_path = pg_catalog, pg_temp AS " +
        quote_literal(body));
  }
  shard.query("INSERT INTO pgbraid.fences SELECT unnest($1::text[]), false ON CONFLICT DO NOTHING",
              {array_of(tenants)});
  await_older_snapshots(shard);
  aim_triggers(shard, tables, shard.column("SELECT tenant_key FROM pgbraid.fences"));
}

void remove(Connection& shard, const Tables& tables, const Strings& tenants) {
  const Strings list = {array_of(tenants)};
  if (shard.query("SELECT FROM pgbraid.fences WHERE tenant_key = ANY ($1)", list).empty()) return;
  aim_triggers(
      shard, tables,
      shard.column("SELECT tenant_key FROM pgbraid.fences WHERE tenant_key <> ALL ($1)", list));
  shard.query("DELETE FROM pgbraid.fences WHERE tenant_key = ANY ($1)", list);
}

std::string setting_sql(const Strings& tenants, bool closed) {
  return fmt::format("UPDATE pgbraid.fences SET closed = {} WHERE tenant_key = ANY ({})", closed,
                     quote_literal(array_of(tenants)));
}

bool is_closed(Connection& shard, const Strings& tenants) {
  return shard.number("SELECT count(*) FROM pgbraid.fences WHERE closed AND tenant_key = ANY ($1)",
                      {array_of(tenants)}) == std::ssize(tenants);
}

}  // namespace pgbraid::move::fence
