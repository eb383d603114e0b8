#include "pgbraid/cache/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "pgbraid/sql/quote.h"

namespace pgbraid::cache {

std::string Table::obstacle() const {
  const auto say = [this](std::string_view what) {
    return fmt::format("{}.{} {}", schema, name, what);
  };
  switch (gap) {
    case Gap::kNotATable:
      return say("is no ordinary table, so it cannot be published");
    case Gap::kUnlogged:
      return say("is unlogged");
    case Gap::kFiltered:
      return say("is published with a row filter or a column list");
    default:
      return say("is not in the publication under its own name");
  }
}

// A plan prints `=` alike for a user's operator and under any collation, so a tenant's rows are
// told apart only if the database has nothing that could make unequal spellings equal. Row filters
// and column lists came with PostgreSQL 15, and to_jsonb finds them only where they exist.
std::string Tables::query(std::string_view publication, std::string_view tenant_column) {
  return fmt::format(
      R"(
WITH plain AS MATERIALIZED (
  SELECT NOT EXISTS (SELECT FROM pg_operator WHERE oid >= 16384 AND oprname = '='
                     AND oprleft < 16384 AND oprright < 16384) AS equality,
         NOT EXISTS (SELECT FROM pg_collation WHERE NOT collisdeterministic) AS collations)
SELECT json_build_array(c.oid::int8, n.nspname, c.relname,
  CASE WHEN c.relkind <> 'r' THEN 'k'
       WHEN c.relpersistence <> 'p' THEN 'u'
       WHEN c.oid NOT IN (SELECT relid FROM pg_get_publication_tables({0})) THEN 'p'
       WHEN c.oid IN (SELECT r.prrelid FROM pg_publication_rel AS r
                      JOIN pg_publication AS p ON p.oid = r.prpubid WHERE p.pubname = {0}
                      AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL)
         THEN 'f'
       ELSE '-' END,
  CASE WHEN NOT (plain.equality AND plain.collations) THEN ''
       WHEN a.atttypid IN (20, 21, 23) THEN 'bigint'
       WHEN a.atttypid IN (25, 1043) THEN 'text'
       WHEN a.atttypid = 2950 THEN 'uuid' ELSE '' END)
FROM plain, pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
LEFT JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attname = {1} AND a.attnum > 0
WHERE c.relkind IN ('r', 'm', 'f', 'S') AND c.relpersistence <> 't')",
      sql::quote_literal(publication), sql::quote_literal(tenant_column));
}

Result<Tables> Tables::read(std::span<const std::string> rows, std::string tenant_column) {
  using enum config::TenantType;
  Tables tables;
  tables.tenant_column_ = std::move(tenant_column);
  for (const std::string& row : rows) {
    Table table;
    try {
      const auto fields = nlohmann::json::parse(row);
      table = {fields.at(0), fields.at(1), fields.at(2),
               static_cast<Table::Gap>(fields.at(3).get<std::string>()[0]), std::nullopt};
      for (const config::TenantType type : {kText, kBigint, kUuid}) {
        if (fields.at(4).get<std::string>() == config::name_of(type)) table.tenant_type = type;
      }
    } catch (const nlohmann::json::exception&) {
      return fail("the name of a table or a schema is not valid UTF-8");
    }
    tables.by_name_[table.name].push_back(table);
  }
  return tables;
}

std::span<const Table> Tables::named(std::string_view name) const {
  const auto found = by_name_.find(absl::string_view(name.data(), name.size()));
  return found == by_name_.end() ? std::span<const Table>() : found->second;
}

const Table* Tables::find(std::string_view schema, std::string_view name) const {
  const std::span<const Table> all = named(name);
  const auto found = std::ranges::find(all, schema, &Table::schema);
  return found == all.end() ? nullptr : &*found;
}

}  // namespace pgbraid::cache
