#include "pgbraid/catalog/queries.h"

#include "pgbraid/sql/qualify.h"

// These run under any search_path, so they avoid IN, LIKE and other syntax that looks up an
// operator by name. Objects made after initdb have an OID of 16384 or more.

namespace pgbraid::catalog {
namespace {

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

std::string_view recent_settings_query() {
  static const std::string kQuery = sql::qualified(kRecentSettings);
  return kQuery;
}

}  // namespace pgbraid::catalog
