#include "pgbraid/catalog/queries.h"

#include "snapshot_queries.h"

// These run under any search_path, so they avoid IN, LIKE and other syntax that looks up an
// operator by name. Objects made after initdb have an OID of 16384 or more.

namespace pgbraid::catalog {
namespace {

// Sums of xmin change with any insert, update or delete of a row. VACUUM and ANALYZE write in
// place, but TRUNCATE and GRANT do not: pg_class is judged by content instead. A change of a
// column's type shows only in pg_depend, and only matters for a user's type.
constexpr std::string_view kFingerprint = R"(
WITH classes AS (
  SELECT sum(hashnameextended(relname, (oid::int8 << 32) # (relnamespace::int8 << 11)
                                       # relnatts # (relpersistence::int4 << 24)
                                       # (relrowsecurity::int4::int8 << 63)))
           FILTER (WHERE relpersistence <> 't') AS mark,
         array_agg(oid) FILTER (WHERE relpersistence = 't') AS temp
  FROM pg_class
), temp_schemas AS (
  SELECT array_agg(oid) AS oids FROM pg_namespace WHERE starts_with(nspname, 'pg_temp_')
), types AS (
  SELECT oid, xmin FROM pg_type
  WHERE typrelid = 0::oid AND typcategory <> 'A' AND oid >= 16384::oid
    AND typnamespace <> ALL (COALESCE((SELECT oids FROM temp_schemas), '{}'))
  UNION ALL SELECT contypid, xmin FROM pg_constraint WHERE contypid >= 16384::oid
    AND connamespace <> ALL (COALESCE((SELECT oids FROM temp_schemas), '{}'))
), parts (kind, relation, changed) AS (
  SELECT 1, ev_class, xmin FROM pg_rewrite
  UNION ALL SELECT 2, tgrelid, xmin FROM pg_trigger
  UNION ALL SELECT 3, polrelid, xmin FROM pg_policy
  UNION ALL SELECT 4, adrelid, xmin FROM pg_attrdef
  UNION ALL SELECT 5, conrelid, xmin FROM pg_constraint WHERE conrelid <> 0::oid
  UNION ALL SELECT 6, inhrelid, xmin FROM pg_inherits
  UNION ALL SELECT 7, stxrelid, xmin FROM pg_statistic_ext
  UNION ALL SELECT 8, seqrelid, xmin FROM pg_sequence WHERE seqcache > 1
  UNION ALL SELECT 9, objid, xmin FROM pg_depend
    WHERE refclassid = 1247::oid AND refobjid = ANY (ARRAY(SELECT oid FROM types))
      AND classid = 1259::oid
  UNION ALL SELECT 10, oid, xmin FROM types
  UNION ALL SELECT 11, oid, xmin FROM pg_proc WHERE oid >= 16384::oid
    AND pronamespace <> ALL (COALESCE((SELECT oids FROM temp_schemas), '{}'))
  UNION ALL SELECT 12, oid, xmin FROM pg_operator WHERE oid >= 16384::oid
  UNION ALL SELECT 13, oid, xmin FROM pg_cast WHERE oid >= 16384::oid
  UNION ALL SELECT 14, oid, xmin FROM pg_amproc WHERE oid >= 16384::oid
  UNION ALL SELECT 15, oid, xmin FROM pg_event_trigger
)
SELECT concat((SELECT mark FROM classes), ':',
              sum(hashint8extended(changed::text::int8, kind)))
FROM parts WHERE NOT (relation = ANY (SELECT unnest(temp) FROM classes)))";

// OID 2078 is set_config. A node tree shows a text constant as its bytes, after four of length.
constexpr std::string_view kRecentSettings = R"(
WITH since AS MATERIALIZED (
  SELECT COALESCE(age(substring($1::text, '^[0-9]{1,10}$')::xid), 2147483647) AS oldest
), functions AS (
  SELECT p.prosrc, CASE WHEN p.prosrc = '' THEN to_jsonb(p) ->> 'prosqlbody' END AS tree
  FROM pg_proc AS p WHERE p.oid >= 16384::oid AND age(p.xmin) <= (SELECT oldest FROM since)
), trees (changed, tree) AS (
  SELECT xmin, concat(ev_qual, ev_action) FROM pg_rewrite WHERE oid >= 16384::oid
  UNION ALL SELECT xmin, concat(polqual, polwithcheck) FROM pg_policy
  UNION ALL SELECT xmin, adbin::text FROM pg_attrdef
  UNION ALL SELECT xmin, conbin::text FROM pg_constraint WHERE conbin IS NOT NULL
  UNION ALL SELECT xmin, tgqual::text FROM pg_trigger WHERE tgqual IS NOT NULL
), recent AS (
  SELECT tree FROM trees WHERE age(changed) <= (SELECT oldest FROM since)
  UNION ALL SELECT tree FROM functions
), names (name) AS (
  SELECT translate(found[1], '"', '') FROM functions, regexp_matches(prosrc COLLATE "pg_catalog"."C",
    '(?:set_config"?[[:space:]]*[(][[:space:](]*(?:cast[[:space:](]*)?(?:e?''+|[$][a-z_]*[$])'
    '|[[:<:]](?:re)?set[[:space:]]+(?:(?:local|session)[[:space:]]+)?)'
    '("?[a-z_][a-z0-9_]*"?(?:[.]"?[a-z_][a-z0-9_]*"?)+)', 'gi') AS found
  UNION ALL
  SELECT (SELECT string_agg(chr(byte::int4), '' ORDER BY place)
          FROM unnest(string_to_array(found[1], ' ')) WITH ORDINALITY AS bytes (byte, place)
          WHERE place > 4 AND byte ~ '^([3-9][0-9]|1[01][0-9]|12[0-6])$')
  FROM recent, regexp_matches(tree COLLATE "pg_catalog"."C",
    '[{]FUNCEXPR :funcid 2078 [^{]*[{]CONST [^[}]*[[] ([^]]*)', 'g') AS found
)
SELECT DISTINCT lower(name COLLATE "pg_catalog"."C") AS name FROM names
WHERE name COLLATE "pg_catalog"."C" ~* '^[a-z_][a-z0-9_$]*([.][a-z_][a-z0-9_$]*)+$')";

}  // namespace

std::string_view fingerprint_query() {
  static const std::string kQuery = qualified(kFingerprint);
  return kQuery;
}

std::string_view recent_settings_query() {
  static const std::string kQuery = qualified(kRecentSettings);
  return kQuery;
}

}  // namespace pgbraid::catalog
