#include "snapshot_queries.h"

#include <array>
#include <vector>

#include "pgbraid/catalog/queries.h"

// Stored expressions are read as the server stores them, never through pg_get_expr and its kin:
// those lock each table, so they would wait for a migration and could fill the lock table.
//
// Catalogs by OID: 1247 pg_type, 1255 pg_proc, 1259 pg_class, 2604 pg_attrdef, 2606 pg_constraint,
// 2617 pg_operator, 2618 pg_rewrite, 2620 pg_trigger, 3256 pg_policy, 3381 pg_statistic_ext.

namespace pgbraid::catalog {
namespace {

// A function's `kind` is 'builtin' if its name must be looked up in our lists, 'user' if it is
// opaque, and otherwise 'safe'. Safe are the IMMUTABLE built-ins, and what only a superuser can
// add: the IMMUTABLE C functions of extensions, and some extensions that ship with PostgreSQL.
// Without those, installing citext would make every `=` opaque.
constexpr std::string_view kFunctionsClause = R"(
WITH functions AS MATERIALIZED (
  SELECT p.oid, proname::text AS name, provolatile, l.lanname, CASE
    WHEN p.oid < 16384 THEN CASE WHEN provolatile = 'i' THEN 'safe' ELSE 'builtin' END
    WHEN extname IN ('btree_gin', 'btree_gist', 'citext', 'cube', 'fuzzystrmatch', 'hstore',
                     'intarray', 'ltree', 'moddatetime', 'pg_trgm', 'pgcrypto', 'unaccent',
                     'uuid-ossp') AND proname <> 'set_limit' THEN 'safe'
    WHEN prokind = 'a' THEN 'aggregate'
    WHEN provolatile = 'i' AND lanname = 'c' AND extname IS NOT NULL THEN 'safe'
    WHEN lanname = 'internal' AND prosrc IN (
      SELECT prosrc FROM pg_proc WHERE oid < 16384 AND provolatile = 'i') THEN 'safe'
    ELSE 'user' END AS kind
  FROM pg_proc AS p JOIN pg_language AS l ON l.oid = prolang
  LEFT JOIN pg_depend AS d ON classid = 1255 AND objid = p.oid AND deptype = 'e'
  LEFT JOIN pg_extension AS x ON x.oid = refobjid
  WHERE pronamespace NOT IN (SELECT oid FROM pg_namespace WHERE starts_with(nspname, 'pg_temp_'))
), callees AS (
  SELECT oid, name, provolatile, CASE WHEN kind = 'builtin' THEN 'calls' ELSE 'c' END AS fact
  FROM functions WHERE kind <> 'safe'
))";

// A SET clause for search_path is how careful functions are written, and names no tenant.
constexpr std::string_view kFunctions = R"(
SELECT DISTINCT 'c', name, kind, CASE WHEN oid >= 16384 THEN 'added' END, NULL FROM functions
UNION ALL
SELECT DISTINCT 'c', name, CASE WHEN lanname IN ('sql', 'plpgsql') THEN 'sql' ELSE 'script' END,
  prosrc, NULL
FROM functions AS f JOIN pg_proc AS p ON p.oid = f.oid
WHERE kind = 'user' AND lanname NOT IN ('c', 'internal')
UNION ALL
SELECT DISTINCT 'c', name, 'folds', NULL, NULL FROM functions
WHERE kind = 'user' AND provolatile = 'i'
UNION ALL
SELECT DISTINCT 'c', name, 'sets', lower(split_part(clause, '=', 1)), NULL
FROM functions AS f JOIN pg_proc AS p ON p.oid = f.oid, unnest(proconfig) AS clause
WHERE NOT starts_with(clause, 'search_path=')
UNION ALL
SELECT DISTINCT aspect, name, fact, name, NULL
FROM callees AS f JOIN pg_proc AS p ON p.oid = f.oid JOIN pg_type AS t ON t.oid = proargtypes[0],
  unnest(ARRAY['u', CASE WHEN typtype IN ('c', 'd', 'p') OR t.oid IN (
    SELECT casttarget FROM pg_cast WHERE oid >= 16384 AND castcontext = 'i') THEN 'f' END]) AS aspect
WHERE pronargs - pronargdefaults <= 1 AND aspect IS NOT NULL
UNION ALL
SELECT DISTINCT aspect, user_name, fact, name, NULL FROM callees JOIN (
  SELECT 'o', o.oprname::text, twin.oprcode::oid FROM pg_operator AS o
  JOIN pg_operator AS twin ON twin.oid = ANY (ARRAY[o.oid, o.oprcom, o.oprnegate])
  WHERE o.oid >= 16384 OR o.oprcom >= 16384 OR o.oprnegate >= 16384
  UNION ALL
  SELECT 'c', f.name, unnest(ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn,
                                   aggminvtransfn, aggmfinalfn])::oid
  FROM pg_aggregate JOIN functions AS f ON f.oid = aggfnoid WHERE kind = 'aggregate'
  UNION ALL
  SELECT 'e', '', evtfoid FROM pg_event_trigger WHERE evtevent <> 'login'
  UNION ALL
  SELECT CASE WHEN t.oid IS NULL THEN 'a' ELSE 'n' END, COALESCE(typname::text, ''), callee FROM (
    SELECT CASE WHEN castsource < 16384 AND castcontext <> 'i' THEN casttarget ELSE castsource END,
      castfunc FROM pg_cast WHERE oid >= 16384
    UNION ALL SELECT amproclefttype, amproc::oid FROM pg_amproc WHERE oid >= 16384
  ) AS typed (type, callee) LEFT JOIN pg_type AS t ON t.oid = type AND type >= 16384
) AS uses (aspect, user_name, callee) ON callee = callees.oid)";

constexpr std::string_view kNames = R"(
SELECT DISTINCT 'n', relname::text, 'relation', CASE
  WHEN relkind = 'f' THEN 'foreign'
  WHEN seqcache > 1 THEN 'cached'
  WHEN relkind = 'S' THEN 'sequence'
  WHEN relpersistence = 'u' THEN 'unlogged' END, NULL
FROM pg_class LEFT JOIN pg_sequence ON seqrelid = oid
WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND relpersistence <> 't'
UNION ALL
SELECT DISTINCT 'n', relname::text, 'secured', NULL, NULL FROM pg_class
WHERE relrowsecurity AND relpersistence <> 't'
UNION ALL
SELECT DISTINCT 'n', typname::text, 'type', NULL, NULL FROM pg_type
WHERE typrelid = 0 AND NOT starts_with(typname, '_'))";

// Inheritance, foreign keys and identity columns. 'inherits' and 'references' run from the child.
constexpr std::string_view kLinks = R"(
SELECT DISTINCT aspect, a.relname::text, fact, b.relname::text, NULL FROM (
  SELECT 'n', inhrelid, 'inherits', inhparent FROM pg_inherits
  UNION ALL SELECT 'w', conrelid, 'n', confrelid FROM pg_constraint WHERE contype = 'f'
  UNION ALL
  SELECT 'w', confrelid, CASE WHEN confupdtype = 'd' OR confdeltype = 'd' THEN 'i'
    WHEN confupdtype IN ('c', 'n') OR confdeltype IN ('c', 'n') THEN 'w' ELSE 'n' END, conrelid
  FROM pg_constraint WHERE contype = 'f'
  UNION ALL
  SELECT 'i', refobjid, 'identity', objid FROM pg_sequence
  JOIN pg_depend ON classid = 1259 AND objid = seqrelid AND refclassid = 1259 AND deptype = 'i'
) AS links (aspect, one, fact, other)
JOIN pg_class AS a ON a.oid = one JOIN pg_class AS b ON b.oid = other
WHERE a.relkind NOT IN ('i', 'I') AND a.relpersistence <> 't' AND b.relpersistence <> 't')";

// This query covers every object that holds an expression or a type. pg_depend lists what each
// uses, except for built-in functions, which are picked out of its node tree. The planner runs
// IMMUTABLE functions of indexes and constraints even for a read. Views ('v') and rules ('r') also
// pass writes on to their tables.
constexpr std::string_view kHolders = R"(, parts (class, id, role, relation, tree) AS (
  SELECT 2618, oid, CASE WHEN ev_type = '1' THEN 'v' ELSE 'r' END, ev_class,
    concat(ev_qual, ev_action) FROM pg_rewrite
  UNION ALL SELECT 3256, oid, CASE WHEN polcmd IN ('*', 'r') THEN 'n' ELSE 'w' END, polrelid,
    concat(polqual, polwithcheck) FROM pg_policy
  UNION ALL SELECT 2604, d.oid, CASE attgenerated WHEN '' THEN 'i' WHEN 's' THEN 'w' ELSE 'n' END,
    adrelid, adbin::text
    FROM pg_attrdef AS d JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
  UNION ALL SELECT 2606, oid, 'w', conrelid, conbin::text FROM pg_constraint
    WHERE contype IN ('c', 'x')
  UNION ALL SELECT 2620, oid, 'w', tgrelid, tgqual::text FROM pg_trigger WHERE NOT tgisinternal
  UNION ALL SELECT 1259, indexrelid, 'n', indrelid, NULL FROM pg_index
    WHERE indexprs IS NOT NULL OR indpred IS NOT NULL
  UNION ALL SELECT 3381, oid, 'n', stxrelid, NULL FROM pg_statistic_ext
), holders (class, id, role, name, tree) AS MATERIALIZED (
  SELECT class, id, role, relname::text, tree FROM parts JOIN pg_class AS c ON c.oid = relation
  WHERE relpersistence <> 't' AND (relkind <> 'm' OR class <> 2618)
  UNION ALL SELECT 2606, c.oid, 'n', typname::text, conbin::text
    FROM pg_constraint AS c JOIN pg_type AS t ON t.oid = contypid
  UNION ALL SELECT 1247, oid, 'n', typname::text, typdefaultbin::text FROM pg_type
    WHERE typtype IN ('d', 'r', 'm') AND oid >= 16384
  UNION ALL SELECT 1255, p.oid, 'c', name, concat(proargdefaults,
      CASE WHEN prosrc = '' THEN to_jsonb(p) ->> 'prosqlbody' END)
    FROM functions AS f JOIN pg_proc AS p ON p.oid = f.oid WHERE kind IN ('user', 'aggregate')
), uses (role, name, class, refclassid, refobjid) AS MATERIALIZED (
  SELECT role, name, class, refclassid, refobjid FROM holders
  JOIN pg_depend ON classid = class::oid AND objid = id
  WHERE refclassid IN (1247, 1255, 1259, 2617)
  UNION ALL
  SELECT 'n', relname::text, 1259, refclassid, refobjid
  FROM pg_depend JOIN pg_class AS c ON c.oid = objid
  WHERE classid = 1259 AND refclassid IN (1247, 1255, 2617) AND refobjid >= 16384
    AND relpersistence <> 't'
), aspects (role, aspect, leads_to) AS (
  VALUES ('n', 'n', 'n'), ('w', 'w', 'n'), ('i', 'i', 'n'), ('c', 'c', 'n'), ('r', 'w', 'i'),
    ('v', 'n', 'n'), ('v', 'w', 'w'), ('v', 'i', 'i')
), facts (role, name, fact, detail, constant) AS (
  SELECT CASE WHEN class = 2606 AND provolatile = 'i' THEN 'n' ELSE role END, u.name, fact, f.name,
    NULL FROM uses AS u JOIN callees AS f ON f.oid = refobjid WHERE refclassid = 1255
  UNION ALL SELECT role, name, 'o', oprname::text, NULL
    FROM uses JOIN pg_operator AS o ON o.oid = refobjid WHERE refclassid = 2617
  UNION ALL SELECT role, name, 'n', typname::text, NULL
    FROM uses JOIN pg_type AS t ON t.oid = refobjid WHERE refclassid = 1247
  UNION ALL SELECT role, name, NULL, relname::text, NULL
    FROM uses JOIN pg_class AS c ON c.oid = refobjid WHERE refclassid = 1259
  UNION ALL
  SELECT role, h.name, 'calls', f.name, CASE
    WHEN NOT starts_with(split_part(call, ':args ', 2), '({CONST') THEN NULL
    WHEN f.name IN ('set_config', 'current_setting')
      THEN split_part(split_part(split_part(call, '}', 1), '[', 2), ']', 1)
    ELSE '' END
  FROM holders AS h, unnest((string_to_array(tree, '{FUNCEXPR :funcid '))[2:]) AS call, functions AS f
  WHERE f.oid = split_part(call, ' ', 1)::oid AND kind = 'builtin'
  UNION ALL
  SELECT role, name, fact, NULL, NULL FROM holders, (
    VALUES ('locks', ':hasForUpdate true'), ('notifies', '{NOTIFY')) AS marks (fact, mark)
  WHERE role IN ('v', 'r', 'n') AND strpos(tree, mark) > 0
  UNION ALL SELECT role, name, 'user', NULL, NULL FROM holders WHERE role = 'r'
)
SELECT DISTINCT aspect, name, COALESCE(fact, leads_to), detail, constant
FROM facts JOIN aspects USING (role))";

// A value of an array type is made of values of its element type.
constexpr std::string_view kArrays = R"(
SELECT DISTINCT 'n', a.typname::text, 'n', e.typname::text, NULL
FROM pg_type AS a JOIN pg_type AS e ON e.oid = a.typelem WHERE a.oid >= 16384)";

// JIT is turned off, because compiling these queries would cost more than running them.
constexpr std::string_view kHorizon = R"(
SELECT 'a', '', 'horizon', (txid_snapshot_xmin(txid_current_snapshot()) % 4294967296)::text,
  set_config('jit', 'off', true))";

}  // namespace

std::span<const std::string_view> snapshot_queries() {
  static const std::array kTexts{
      qualified(kHorizon),
      "SELECT 'a', '', 'fingerprint', (" + std::string(fingerprint_query()) + "), NULL",
      qualified(kNames),
      qualified(kArrays),
      qualified(kLinks),
      qualified(std::string(kFunctionsClause).append(kFunctions)),
      qualified(std::string(kFunctionsClause).append(kHolders)),
  };
  static const std::vector<std::string_view> kViews(kTexts.begin(), kTexts.end());
  return kViews;
}

}  // namespace pgbraid::catalog
