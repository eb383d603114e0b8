#include <fmt/format.h>

#include <map>

#include "pgbraid/base/text.h"
#include "shard_check.h"

namespace pgbraid::app {
namespace {

constexpr std::size_t kMostDifferencesShown = 20;

// Gives each object's schema, the relation that it is or belongs to, its name and its definition.
// What an extension has made is compared through the extension's version.
constexpr std::string_view kObjectsQuery = R"(
WITH schemas AS (SELECT n.oid, n.nspname FROM pg_namespace AS n WHERE {0}),
members AS (SELECT classid, objid FROM pg_depend WHERE deptype = 'e'),
relations AS (
  SELECT c.*, nspname, c.oid::regclass::text AS name FROM pg_class AS c
  JOIN schemas ON schemas.oid = relnamespace
  WHERE relkind NOT IN ('i', 'I') AND ('pg_class'::regclass, c.oid) NOT IN (TABLE members))
SELECT nspname, '', 'schema ' || quote_ident(nspname), '' FROM schemas
UNION ALL SELECT '', '', 'extension ' || extname,
  format('version %s in %s', extversion, extnamespace::regnamespace) FROM pg_extension
UNION ALL SELECT nspname, relname,
  CASE relkind WHEN 'S' THEN 'sequence ' WHEN 'v' THEN 'view ' WHEN 'c' THEN 'type '
    WHEN 'm' THEN 'materialized view ' ELSE 'table ' END || name,
  concat_ws(' ', CASE WHEN relkind IN ('v', 'm') THEN 'query ' || md5(pg_get_viewdef(oid)) END,
    'PARTITION BY ' || pg_get_partkeydef(oid), pg_get_expr(relpartbound, oid),
    CASE WHEN relrowsecurity THEN 'with row security' END,
    CASE WHEN relforcerowsecurity THEN 'forced' END) FROM relations
UNION ALL SELECT nspname, relname, format('column %s.%I', name, attname),
  concat_ws(' ', format_type(atttypid, atttypmod), CASE WHEN attnotnull THEN 'NOT NULL' END,
    'DEFAULT ' || pg_get_expr(adbin, adrelid), CASE WHEN attidentity <> '' THEN 'IDENTITY' END)
  FROM relations JOIN pg_attribute ON attrelid = relations.oid
  LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
  WHERE attnum > 0 AND NOT attisdropped AND relkind <> 'S' AND NOT relispartition
UNION ALL SELECT nspname, relname, '{1}' || name,
  string_agg(quote_ident(attname), ', ' ORDER BY attnum)
  FROM relations JOIN pg_attribute ON attrelid = relations.oid
  WHERE attnum > 0 AND NOT attisdropped AND relkind <> 'S' AND NOT relispartition GROUP BY 1, 2, 3
UNION ALL SELECT nspname, relname, format('constraint %I on %s', conname, name),
  pg_get_constraintdef(k.oid) FROM relations JOIN pg_constraint AS k ON conrelid = relations.oid
  WHERE contype NOT IN ('n', 't') AND conparentid = 0
UNION ALL SELECT nspname, relname, 'index ' || indexrelid::regclass::text,
  pg_get_indexdef(indexrelid) || CASE WHEN indisvalid THEN '' ELSE ', invalid' END
  FROM relations JOIN pg_index ON indrelid = relations.oid
UNION ALL SELECT nspname, relname, format('trigger %I on %s', tgname, name),
  pg_get_triggerdef(t.oid) || CASE WHEN tgenabled = 'D' THEN ', disabled' ELSE '' END
  FROM relations JOIN pg_trigger AS t ON tgrelid = relations.oid
  WHERE NOT tgisinternal AND tgparentid = 0 AND NOT starts_with(tgname, 'pgbraid_')
UNION ALL SELECT nspname, relname, format('policy %I on %s', policyname, name),
  concat_ws(' ', permissive, 'FOR', cmd, 'TO', roles, 'USING ' || qual, 'CHECK ' || with_check)
  FROM relations JOIN pg_policies ON (schemaname, tablename) = (nspname, relname)
UNION ALL SELECT nspname, '', 'function ' || p.oid::regprocedure::text,
  concat_ws(' ', 'returns', pg_get_function_result(p.oid), 'with body',
    md5(CASE WHEN prosrc = '' THEN pg_get_functiondef(p.oid) ELSE prosrc END))
  FROM pg_proc AS p JOIN schemas ON schemas.oid = pronamespace
  WHERE ('pg_proc'::regclass, p.oid) NOT IN (TABLE members)
UNION ALL SELECT nspname, '', 'type ' || t.oid::regtype::text, CASE typtype
    WHEN 'e' THEN (SELECT format('ENUM (%s)', string_agg(quote_literal(enumlabel), ', '
      ORDER BY enumsortorder)) FROM pg_enum WHERE enumtypid = t.oid)
    WHEN 'd' THEN concat_ws(' ', 'DOMAIN', format_type(typbasetype, typtypmod),
      CASE WHEN typnotnull THEN 'NOT NULL' END,
      (SELECT string_agg(pg_get_constraintdef(oid), ' ' ORDER BY conname) FROM pg_constraint
       WHERE contypid = t.oid AND contype = 'c'))
    ELSE (SELECT 'RANGE of ' || rngsubtype::regtype::text FROM pg_range WHERE rngtypid = t.oid) END
  FROM pg_type AS t JOIN schemas ON schemas.oid = typnamespace
  WHERE typtype IN ('d', 'e', 'r') AND ('pg_type'::regclass, t.oid) NOT IN (TABLE members))";
constexpr std::string_view kColumnOrder = "the order of the columns of ";

// A shard's objects. A schema sorts ahead of its relations, and a relation ahead of its parts.
class ShardSchema {
 public:
  struct Key {
    std::string schema;
    std::string relation;
    bool part = false;  // Of the relation or, if there is none, of the schema.
    std::string name;

    auto operator<=>(const Key&) const = default;
  };

  explicit ShardSchema(const TestConnection::Rows& rows) {
    for (const auto& row : rows) {
      const std::string& name = row.at(2);
      const bool whole = row[1].empty()
                             ? name.starts_with("schema ")
                             : std::ranges::any_of(kRelationKinds, [&name](std::string_view kind) {
                                 return name.starts_with(kind);
                               });
      objects[{row[0], row[1], !whole, name}] = row.at(3);
    }
  }

  // Whether it has the schema or, if one is named, the relation.
  [[nodiscard]] bool has(const std::string& schema, const std::string& relation = "") const {
    const auto found = objects.lower_bound({schema, relation, false, ""});
    return found != objects.end() && found->first.schema == schema &&
           found->first.relation == relation;
  }

  std::map<Key, std::string> objects;

 private:
  static constexpr std::string_view kRelationKinds[] = {"table ", "view ", "materialized view ",
                                                        "sequence ", "type "};
};

struct ShardSide {
  const std::string& name;
  const ShardSchema& schema;
};

// Whether the lack of the object on the other shard is worth a line of its own.
bool is_missed(const config::Database& database, const ShardSchema::Key& key,
               const ShardSchema& other) {
  if (key.schema.empty()) return true;
  // Where tenants are schemas, each is on one shard.
  if (!other.has(key.schema))
    return key.relation.empty() && !key.part && database.tenant_from != "search_path";
  return key.relation.empty() || !key.part || other.has(key.schema, key.relation);
}

std::vector<std::string> schema_differences(const config::Database& database, ShardSide home,
                                            ShardSide other) {
  std::vector<std::string> found;
  const auto only_on = [&](const ShardSchema::Key& key, ShardSide with, ShardSide without) {
    if (is_missed(database, key, without.schema))
      found.push_back(fmt::format("{} is on {} but not on {}", key.name, with.name, without.name));
  };
  for (const auto& [key, definition] : home.schema.objects) {
    const auto twin = other.schema.objects.find(key);
    if (twin == other.schema.objects.end()) {
      only_on(key, home, other);
    } else if (twin->second != definition &&
               (!key.name.starts_with(kColumnOrder) ||
                std::ranges::is_permutation(twin->second, definition))) {
      found.push_back(fmt::format("{} differs: {} has {:?} and {} has {:?}", key.name, home.name,
                                  definition, other.name, twin->second));
    }
  }
  for (const auto& [key, definition] : other.schema.objects) {
    if (!home.schema.objects.contains(key)) only_on(key, other, home);
  }
  return found;
}

// Gives each table's schema and name, its name for SQL, and whether it has the column $1.
constexpr std::string_view kTenantTablesQuery = R"(
SELECT nspname, relname, c.oid::regclass,
  EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname IN ($1::text, lower($1::text)))
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
WHERE {} AND relkind IN ('r', 'p', 'f', 'm'))";

// A misspelt tenant_column would make every table a shared one.
void check_tenant_tables(const config::Database& database, std::span<ShardSession> shards,
                         CheckReport& report) {
  if (database.tenant_column.empty()) return;
  const auto tables = shards.front().connection.rows(
      fmt::format(kTenantTablesQuery, kIsUsersSchema), database.tenant_column.c_str());
  if (!tables) return report.problem(tables.error());
  if (std::ranges::none_of(*tables, [](const auto& table) { return table.at(3) == "t"; })) {
    return report.problem(fmt::format("no table on {} has the column {:?}", shards.front().name,
                                      database.tenant_column),
                          "spell tenant_column as the tables do");
  }
  for (const std::string& listed : database.home_tables) {
    const auto is_listed = [&listed](const auto& table) {
      return lower(listed) == lower(table[1]) || lower(listed) == lower(table[0] + '.' + table[1]);
    };
    const auto table = std::ranges::find_if(*tables, is_listed);
    if (table == tables->end()) {
      report.warning(fmt::format("home_tables lists {:?}, but {} has no such table", listed,
                                 shards.front().name));
      continue;
    }
    for (ShardSession& shard : shards.subspan(1)) {
      if (shard.connection.query(fmt::format("SELECT EXISTS (TABLE {})", table->at(2))) != "t")
        continue;
      report.warning(fmt::format(
          "the home table {} has rows on {}, where the database's clients do not see them",
          table->at(2), shard.name));
    }
  }
}

}  // namespace

void compare_schemas(const config::Database& database, std::span<ShardSession> shards,
                     CheckReport& report) {
  std::vector<ShardSchema> schemas;
  std::vector<std::string> releases;
  for (ShardSession& shard : shards) {
    const auto rows =
        shard.connection.rows(fmt::format(kObjectsQuery, kIsUsersSchema, kColumnOrder));
    if (!rows) return report.problem(fmt::format("the schema of {}: {}", shard.name, rows.error()));
    schemas.emplace_back(*rows);
    releases.push_back(
        shard.connection.query("SELECT current_setting('server_version_num')::int / 10000")
            .value_or(""));
  }
  check_tenant_tables(database, shards, report);
  for (std::size_t i = 1; i < shards.size(); ++i) {
    const std::string pair = fmt::format("{} and {}", shards.front().name, shards[i].name);
    auto differences = schema_differences(database, {shards.front().name, schemas.front()},
                                          {shards[i].name, schemas[i]});
    if (differences.empty()) {
      report.ok(pair + " have the same schema");
      continue;
    }
    if (const std::size_t count = differences.size(); count > kMostDifferencesShown) {
      differences.resize(kMostDifferencesShown);
      differences.push_back(fmt::format("and {} more", count - kMostDifferencesShown));
    }
    const std::string text = fmt::format("the schemas of {} differ:\n           {}", pair,
                                         fmt::join(differences, "\n           "));
    report.problem(text,
                   releases[i] == releases.front()
                       ? "run the same migrations on every shard, by its name"
                       : "run the same migrations on every shard; two releases of PostgreSQL, "
                         "as here, may also print one definition differently");
  }
}

}  // namespace pgbraid::app
