#include "sources.h"

#include <fmt/format.h>

#include <limits>

#include "pgbraid/base/text.h"
#include "pgbraid/sql/quote.h"

// Stored expressions are read as the server stores them, never through pg_get_expr and its kin:
// those lock each table, so they would wait for a migration and could fill the lock table.

namespace pgbraid::catalog {
namespace {

// How to read one source. Each field is SQL in which the source's table is called `c`.
struct SourceQuery {
  std::string_view table;
  std::string_view key = "oid";  // A column that has an index.
  std::string scope = "true";  // Which rows are fingerprinted. It fixes the index's other columns.
  KeyRange range{0, std::numeric_limits<Oid>::max()};
  std::size_t rows = 1000;
  std::string filter = "true";  // Which rows are worth reading.
  // The columns that are returned, after the key.
  std::string_view owner = "NULL";
  std::string_view target = "NULL";
  std::string_view xmin = "NULL";
  std::string_view name = "NULL";
  std::string tags = "NULL";
  std::string_view tree = "NULL";
  std::string_view body = "NULL";
  std::string_view words = "NULL";
  std::string references = "NULL";
};

constexpr KeyRange kUserOids{kFirstUserOid, std::numeric_limits<Oid>::max()};

// What pg_depend says that the object uses. Those rows are only ever replaced along with the
// object's own, so they need no fingerprint.
std::string dependencies(std::string_view table, std::string_view key = "oid") {
  return fmt::format(R"((SELECT string_agg(CASE refclassid WHEN 'pg_proc'::regclass THEN 'f'
      WHEN 'pg_operator'::regclass THEN 'o' WHEN 'pg_type'::regclass THEN 't'
      WHEN 'pg_class'::regclass THEN 'r' END || refobjid::text, ' ')
    FROM pg_depend WHERE classid = '{}'::regclass AND objid = c.{} AND deptype = 'n'))",
                     table, key);
}

constexpr std::string_view kVolatility =
    "CASE provolatile WHEN 'i' THEN 'immutable' WHEN 'v' THEN 'volatile' END";
// The type of the one argument that a function can be called with, if any.
constexpr std::string_view kSoleArgument =
    "CASE WHEN pronargs - pronargdefaults <= 1 THEN proargtypes[0] END";

// A 'support' function takes or returns a type that SQL cannot supply, as the routines of an index
// or of a type do. An 'alias' is another name for an IMMUTABLE built-in. A 'member' belongs to an
// extension and to a superuser.
std::string function_tags() {
  return fmt::format(R"(concat_ws(' ', {},
    CASE prokind WHEN 'a' THEN 'aggregate' WHEN 'f' THEN 'function' END,
    (SELECT CASE WHEN lanname IN ('sql', 'plpgsql') THEN lanname::text
       WHEN lanname IN ('c', 'internal') THEN 'compiled' END FROM pg_language WHERE oid = prolang),
    CASE WHEN pronargdefaults > 0 OR provariadic <> 0 THEN 'optional_arguments' END,
    CASE WHEN provariadic <> 0 THEN 'variadic' END,
    CASE WHEN (proargtypes::oid[] || prorettype) && '{{2275,2281}}' THEN 'support' END,
    CASE WHEN prolang = 12 AND prokind <> 'a' THEN CASE WHEN prosrc IN (
      SELECT prosrc FROM pg_proc WHERE oid < 16384 AND provolatile = 'i') THEN 'alias' END END,
    (SELECT CASE WHEN pg_has_role(proowner, 10::oid, 'USAGE') THEN 'member ' ELSE '' END
       || 'extension=' || translate(extname, ' ', '_')
     FROM pg_depend JOIN pg_extension AS x ON x.oid = refobjid
     WHERE classid = 'pg_proc'::regclass AND objid = c.oid AND deptype = 'e' LIMIT 1)))",
                     kVolatility);
}

std::string function_references() {
  return fmt::format(R"(concat_ws(' ', {},
    CASE WHEN pronargs > 0 THEN 'a' || replace(proargtypes::text, ' ', ' a') END,
    CASE WHEN prokind = 'a' THEN (
      SELECT string_agg('f' || step::oid::text, ' ') FROM pg_aggregate, unnest(ARRAY[aggtransfn,
        aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn]) AS step
      WHERE aggfnoid::oid = c.oid AND step::oid <> 0) END))",
                     dependencies("pg_proc"));
}

// Whether an index may refuse a row for the date or time in it.
constexpr std::string_view kTimeKey = R"((indisexclusion OR indisunique AND (indexprs IS NOT NULL
  OR indclass::oid[] && ARRAY(SELECT oid FROM pg_opclass
                              WHERE opcintype = ANY ('{1082,1083,1114,1184,1266}')))))";

// The kinds of object whose functions a source of their own accounts for. Foreign tables and
// functions in other languages are opaque whatever their handlers do.
constexpr std::string_view kKnownCallers =
    "classid <> ALL ('{pg_attrdef,pg_cast,pg_constraint,pg_event_trigger,pg_foreign_data_wrapper,"
    "pg_language,pg_operator,pg_policy,pg_proc,pg_rewrite,pg_statistic_ext,pg_trigger}'"
    "::regclass[]::oid[])";

SourceQuery describe_source(Source source) {
  switch (source) {
    case Source::kSchemas:
      return {.table = "pg_namespace",
              .filter = is_permanent_schema("oid"),
              .name = "nspname",
              .tags = "CASE WHEN has_schema_privilege('public', oid, 'USAGE') THEN 'public' END"};
    case Source::kRelations:
      return {
          .table = "pg_class",
          .rows = 3000,
          .filter = "relkind NOT IN ('i', 'I', 't') AND relpersistence <> 't'",
          .owner = "relnamespace",
          .target = "relnatts",
          .name = "relname",
          .tags = R"(concat_ws(' ', CASE relkind WHEN 'f' THEN 'foreign' WHEN 'S' THEN 'sequence'
                  WHEN 'm' THEN 'materialized' WHEN 'c' THEN 'composite' END,
                CASE WHEN relpersistence = 'u' THEN 'unlogged' END,
                CASE WHEN relrowsecurity THEN 'secured' END,
                CASE WHEN oid IN ('pg_roles'::regclass, 'pg_auth_members'::regclass) THEN
                  CASE WHEN NOT has_table_privilege('public', oid, 'SELECT') THEN 'hides_roles' END
                END))"};
    case Source::kSequences:  // The owner is the table whose identity column it is.
      return {.table = "pg_sequence",
              .key = "seqrelid",
              .owner =
                  "(SELECT refobjid FROM pg_depend WHERE classid = 'pg_class'::regclass "
                  "AND objid = seqrelid AND deptype = 'i' LIMIT 1)",
              .tags = "CASE WHEN seqcache > 1 THEN 'cached' END"};
    case Source::kTypes:
      return {.table = "pg_type",
              .rows = 2000,
              .filter = is_permanent_schema("typnamespace"),
              .owner = "typnamespace",
              .target = "CASE WHEN typlen = -1 AND typtype <> 'd' THEN typelem END",
              .xmin = "CASE WHEN typtype = 'd' THEN xmin END",
              .name = "typname",
              .tags =
                  "CASE typtype WHEN 'd' THEN 'domain' WHEN 'c' THEN 'row' "
                  "WHEN 'p' THEN 'pseudo' END",
              .tree = "typdefaultbin",
              .references =
                  "CASE WHEN typtype IN ('d', 'r', 'm') THEN " + dependencies("pg_type") + " END"};
    case Source::kBuiltinFunctions:
      return {
          .table = "pg_proc",
          .range = {0, kFirstUserOid - 1},
          .rows = 4000,
          .target = kSoleArgument,
          .name = "proname",
          .tags = fmt::format("concat_ws(' ', {}, 'arguments=' || pronargs::text)", kVolatility)};
    case Source::kFunctions:
      return {.table = "pg_proc",
              .range = kUserOids,
              .rows = 200,
              .filter = is_permanent_schema("pronamespace"),
              .owner = "pronamespace",
              .target = kSoleArgument,
              .xmin = "xmin",
              .name = "proname",
              .tags = function_tags(),
              .tree =
                  "concat(proargdefaults, "
                  "CASE WHEN prosrc = '' THEN to_jsonb(c) ->> 'prosqlbody' END)",
              .body = "CASE WHEN prolang NOT IN (12, 13) THEN prosrc END",
              .words =
                  "(SELECT string_agg(lower(split_part(clause, '=', 1)), ' ') "
                  "FROM unnest(proconfig) AS clause)",
              .references = function_references()};
    case Source::kRules:
      return {.table = "pg_rewrite",
              .rows = 50,
              .owner = "ev_class",
              .xmin = "xmin",
              .name = "rulename",
              .tags = "CASE WHEN ev_type = '1' THEN 'view' END",
              .tree = "concat(ev_qual, ev_action)",
              .references = dependencies("pg_rewrite")};
    case Source::kPolicies:
      return {.table = "pg_policy",
              .rows = 300,
              .owner = "polrelid",
              .xmin = "xmin",
              .name = "polname",
              .tags = "CASE WHEN polcmd IN ('*', 'r') THEN 'read' END",
              .tree = "concat(polqual, polwithcheck)",
              .references = dependencies("pg_policy")};
    case Source::kDefaults:
      return {.table = "pg_attrdef",
              .rows = 500,
              .owner = "adrelid",
              .tags =
                  "(SELECT CASE attgenerated WHEN '' THEN 'default' WHEN 's' THEN 'stored' END "
                  "FROM pg_attribute WHERE attrelid = adrelid AND attnum = adnum)",
              .tree = "adbin",
              .references = dependencies("pg_attrdef")};
    case Source::kConstraints:  // The owner is a table or a domain.
      return {
          .table = "pg_constraint",
          .rows = 500,
          .filter = "(contype = 'f' OR conbin IS NOT NULL)",
          .owner = "CASE WHEN contypid <> 0 THEN contypid ELSE conrelid END",
          .target = "confrelid",
          .name = "conname",
          .tags = R"(CASE WHEN contypid <> 0 THEN 'domain' WHEN contype <> 'f' THEN 'check'
                WHEN 'd' IN (confupdtype, confdeltype) THEN 'sets_default'
                WHEN confupdtype IN ('c', 'n') OR confdeltype IN ('c', 'n') THEN 'cascades' END)",
          .tree = "conbin",
          .references = "CASE WHEN contype <> 'f' THEN " + dependencies("pg_constraint") + " END"};
    case Source::kTriggers:  // Up to PostgreSQL 14 a partition's copy of a trigger is "internal".
      return {
          .table = "pg_trigger",
          // The fence of `pgbraid move` can only refuse a write, as a constraint can.
          .filter =
              "(tgfoid >= 16384 OR tginitdeferred OR tgqual IS NOT NULL) AND "
              "left(tgname, 14) <> 'pgbraid_fence_'",
          .owner = "tgrelid",
          .target = "CASE WHEN tgfoid >= 16384 THEN tgfoid END",
          .name = "CASE WHEN tgfoid >= 16384 OR NOT tgisinternal THEN tgname END",
          .tags =
              "concat_ws(' ', CASE WHEN tginitdeferred THEN 'deferred' END, CASE WHEN tgqual IS "
              "NOT NULL THEN 'conditional' END)",
          .tree = "tgqual",
          .words = "concat_ws(' ', tgoldtable, tgnewtable)",
          .references = "CASE WHEN tgqual IS NOT NULL THEN " + dependencies("pg_trigger") + " END"};
    case Source::kIndexes:
      return {
          .table = "pg_index",
          .key = "indexrelid",
          .rows = 2000,
          .filter = fmt::format("(indexprs IS NOT NULL OR indpred IS NOT NULL OR {})", kTimeKey),
          .owner = "indrelid",
          .tags = fmt::format("CASE WHEN {} THEN 'time_key' END", kTimeKey),
          .tree = "concat(indexprs, indpred)",
          .references = dependencies("pg_class", "indexrelid")};
    case Source::kStatistics:
      return {.table = "pg_statistic_ext",
              .owner = "stxrelid",
              .name = "stxname",
              .references = dependencies("pg_statistic_ext")};
    case Source::kInheritance:
      return {.table = "pg_inherits", .key = "inhrelid", .rows = 3000, .owner = "inhparent"};
    case Source::kTypedColumns:  // The key is the type. An extension's base types run no SQL.
      return {.table = "pg_depend",
              .key = "refobjid",
              .scope = "refclassid = 'pg_type'::regclass",
              .range = kUserOids,
              .rows = 3000,
              .filter =
                  "CASE WHEN classid = 'pg_class'::regclass THEN (SELECT typtype <> 'b' OR "
                  "typelem <> 0 FROM pg_type WHERE oid = refobjid) END",
              .owner = "objid"};
    case Source::kOperators:
      return {
          .table = "pg_operator", .range = kUserOids, .target = "oprcode::oid", .name = "oprname"};
    case Source::kCasts:  // The owner is the type that a text or a column is sure to show.
      return {.table = "pg_cast",
              .range = kUserOids,
              .owner =
                  "CASE WHEN castsource < 16384 AND castcontext <> 'i' THEN casttarget "
                  "ELSE castsource END",
              .target = "castfunc",
              .tags = "CASE WHEN castcontext = 'i' THEN 'implicit' END",
              .references = "'t' || casttarget::text"};
    case Source::kEventTriggers:
      return {.table = "pg_event_trigger",
              .filter = "evtevent <> 'login'",
              .target = "evtfoid",
              .name = "evtname"};
    case Source::kOtherCallers:  // The key is the function, and the name is the caller's catalog.
      return {.table = "pg_depend",
              .key = "refobjid",
              .scope = fmt::format("refclassid = 'pg_proc'::regclass AND {}", kKnownCallers),
              .range = kUserOids,
              .rows = 3000,
              .owner = "objid",
              .name = "classid::regclass"};
    case Source::kWrapperTypes:  // The target is the type inside. PostgreSQL 13 has no multiranges.
      return {.table = "pg_type",
              .range = kUserOids,
              .rows = 2000,
              .filter = "typtype IN ('d', 'r', 'm')",
              .target = R"(CASE typtype WHEN 'd' THEN typbasetype
                WHEN 'r' THEN (SELECT rngsubtype FROM pg_range WHERE rngtypid = c.oid)
                ELSE (SELECT rngtypid FROM pg_range AS r
                      WHERE to_jsonb(r) ->> 'rngmultitypid' = c.oid::text) END)",
              .tags = "typtype"};
    case Source::kTenantColumns:  // The key is the table. rows_in() adds the columns' names.
      return {.table = "pg_attribute",
              .key = "attrelid",
              .range = kUserOids,
              .filter =
                  "attinhcount = 0 AND (SELECT relkind IN ('r', 'p', 'f', 'm') FROM pg_class "
                  "WHERE oid = attrelid)",
              .name = "attname"};
  }
  return {};
}

const SourceQuery& query_for(Source source) {
  static const auto kQueries = [] {
    std::array<SourceQuery, kSourceCount> queries;
    for (std::size_t i = 0; i < kSourceCount; ++i)
      queries[i] = describe_source(static_cast<Source>(i));
    return queries;
  }();
  return kQueries[static_cast<std::size_t>(source)];
}

// A name that was written with capitals and no quotes is stored in lower case.
std::string is_tenant_column(const ShardScope& shard) {
  std::string names = "''";
  for (const std::string& column : shard.tenant_columns)
    names += fmt::format(", {}, {}", sql::quote_literal(column), sql::quote_literal(lower(column)));
  return fmt::format("attname IN ({})", names);
}

std::string rows_in(Source source, KeyRange range, const ShardScope& shard) {
  const SourceQuery& query = query_for(source);
  const std::string scope =
      source == Source::kTenantColumns ? is_tenant_column(shard) : query.scope;
  return fmt::format("{} AS c WHERE {} AND c.{} BETWEEN '{}' AND '{}'", query.table, scope,
                     query.key, range.first, range.last);
}

// Every insert, update and delete changes this sum. VACUUM and ANALYZE write in place, and do not.
constexpr std::string_view kFingerprint =
    "concat(count(*), ':', sum(hashint8extended(xmin::text::int8, key::int8)))";

}  // namespace

KeyRange whole_range(Source source) { return query_for(source).range; }

std::size_t rows_per_chunk(Source source) { return query_for(source).rows; }

// This also leaves out the schemas of TOAST tables. No user's schema may begin with pg_.
std::string is_permanent_schema(std::string_view column) {
  return fmt::format("NOT starts_with({}::regnamespace::text, 'pg_t')", column);
}

// The catalogs' statistics may be far out after a migration, so the planner is held to the indexes.
std::string scan_preamble() {
  return R"(SELECT pg_catalog.set_config(name, value, true) FROM (VALUES
    ('search_path', 'pg_catalog, pg_temp'), ('jit', 'off'), ('enable_seqscan', 'off'),
    ('enable_bitmapscan', 'off'), ('max_parallel_workers_per_gather', '0'),
    ('lock_timeout', '20ms'), ('statement_timeout', '2s')) AS settings (name, value))";
}

std::string measure_query(Source source, KeyRange range, const ShardScope& shard) {
  const SourceQuery& query = query_for(source);
  return fmt::format(
      "SELECT {0}, count(*), max(key) FROM (SELECT {1} AS key, xmin FROM {2} ORDER BY {1} "
      "FETCH FIRST {3} ROWS WITH TIES) AS chunk",
      kFingerprint, query.key, rows_in(source, range, shard), query.rows);
}

std::string read_query(Source source, KeyRange range, const ShardScope& shard) {
  const SourceQuery& q = query_for(source);
  const std::array<std::string_view, kColumnCount> columns{
      q.key, q.owner, q.target, q.xmin, q.name, q.tags, q.tree, q.body, q.words, q.references};
  return fmt::format(
      "SELECT ({0})::text FROM {1} AND {2} UNION ALL SELECT NULL, NULL, NULL, NULL, {3}, NULL, "
      "NULL, NULL, NULL, NULL FROM (SELECT {4} AS key, xmin FROM {1}) AS chunk",
      fmt::join(columns, ")::text, ("), rows_in(source, range, shard), q.filter, kFingerprint,
      q.key);
}

std::string oid_counter_query() { return "SELECT next_oid FROM pg_control_checkpoint()"; }

std::string horizon_query() {
  return fmt::format(
      R"(SELECT now, txid_snapshot_xmax(now) + age((txid_snapshot_xmax(now) % 4294967296)::text::xid),
        pg_is_in_recovery(),
        (SELECT max(oid) FROM pg_proc WHERE {}), (SELECT max(oid) FROM pg_type WHERE {}),
        (SELECT max(oid) FROM pg_cast), (SELECT max(oid) FROM pg_constraint WHERE {}),
        has_function_privilege(to_regproc('pg_control_checkpoint'), 'EXECUTE')
      FROM txid_current_snapshot() AS now)",
      is_permanent_schema("pronamespace"), is_permanent_schema("typnamespace"),
      is_permanent_schema("connamespace"));
}

}  // namespace pgbraid::catalog
