#include "tables.h"

#include <fmt/format.h>

#include <map>

#include "pgbraid/sql/quote.h"

namespace pgbraid::move {
namespace {

constexpr const char* kTenantTablesSql = R"(
SELECT c.oid::regclass::text, n.nspname, c.relname, c.relkind = 'p',
       (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attname) FROM pg_attribute
         WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),
       quote_ident(a.attname), format_type(a.atttypid, -1)
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = $1 AND NOT a.attisdropped
 WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
   AND n.nspname NOT IN ('pgbraid', 'pg_catalog', 'information_schema')
   AND CASE $1 WHEN '' THEN n.nspname = ANY ($2::text[]) ELSE a.attname IS NOT NULL END
 ORDER BY n.nspname, c.relname)";

// The tenants that a column of this type can hold, as literals. A group's name may be no number.
std::string values_of_type(Connection& shard, const std::string& type, const Strings& tenants) {
  Strings literals;
  for (const std::string& tenant : tenants) {
    try {
      const std::string stored = shard.value(fmt::format("SELECT $1::{}::text", type), {tenant});
      if (stored != tenant) {
        throw Failure(fmt::format(
            "a column of type {} stores tenant {:?} as {:?}, so the pooler takes them for two "
            "tenants. Set tenant_type, or name the tenant as the column does",
            type, tenant, stored));
      }
      literals.push_back(sql::quote_literal(tenant));
    } catch (const Failure& error) {
      if (!error.is_bad_value()) throw;
    }
  }
  if (literals.empty()) {
    throw Failure(fmt::format("tenant {:?} is not a value of {}, the type of tenant_column",
                              tenants.front(), type));
  }
  return fmt::format("{}", fmt::join(literals, ", "));
}

}  // namespace

Tables tenant_tables(Connection& shard, const config::Database& database, const Strings& tenants) {
  Tables tables;
  std::map<std::string, std::string> values;  // By type.
  for (const Strings& row :
       shard.query(kTenantTablesSql, {database.tenant_column, array_of(tenants)})) {
    Table table{row[0], row[1], row[3] == "t", row[4], row[5], "true"};
    if (!table.column.empty()) {
      if (database.is_home_table(table.schema, row[2])) continue;
      std::string& literals = values[row[6]];
      if (literals.empty()) literals = values_of_type(shard, row[6], tenants);
      table.filter = fmt::format("{} IN ({})", table.column, literals);
    }
    tables.push_back(std::move(table));
  }
  return tables;
}

std::string names_of(const Tables& tables) {
  Strings names;
  for (const Table& table : tables) names.push_back(table.name);
  return array_of(names);
}

std::string files_of(Connection& shard, const Tables& tables) {
  return shard.value(R"(
WITH RECURSIVE tree (id) AS (
  SELECT unnest($1::regclass[])::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id)
SELECT array_agg(relfilenode ORDER BY oid) FROM pg_class JOIN tree ON id = oid)",
                     {names_of(tables)});
}

std::string deleting_sql(const Tables& tables) {
  std::string sql = "SET LOCAL session_replication_role = replica";
  for (const Table& table : tables) sql += "; DELETE FROM " + table.rows();
  return sql;
}

}  // namespace pgbraid::move
