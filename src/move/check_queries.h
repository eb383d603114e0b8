#pragma once

// The catalog queries behind Checks. Most give a problem and its fix in each row. Where there are
// parameters, $1 is the moving tables and $2 the tenant's column, or empty.
namespace pgbraid::move::check_queries {

// $1 is "source", "target" or "home".
inline constexpr const char* kRights = R"(
SELECT format('role %I %s', rolname, lack), format(fix, rolname)
  FROM pg_roles, LATERAL (VALUES
    (NOT has_database_privilege(current_database(), 'CREATE'), 'may not create a schema',
     format('GRANT CREATE ON DATABASE %I TO %%I;', current_database())),
    ($1 = 'source' AND NOT rolreplication, 'lacks REPLICATION', 'ALTER ROLE %I REPLICATION;'),
    ($1 <> 'home' AND NOT rolbypassrls, 'lacks BYPASSRLS', 'ALTER ROLE %I BYPASSRLS;'),
    ($1 <> 'home' AND NOT has_parameter_privilege('session_replication_role', 'SET'),
     'may not keep triggers from firing', 'GRANT SET ON PARAMETER session_replication_role TO %I;'),
    ($1 = 'target' AND current_setting('server_version_num')::int < 160000,
     'is no superuser, as CREATE SUBSCRIPTION needs before PostgreSQL 16',
     'name a superuser in replication_user=, or: ALTER ROLE %I SUPERUSER;'),
    ($1 = 'target' AND NOT pg_has_role(to_regrole('pg_create_subscription'), 'USAGE'),
     'may not create a subscription', 'GRANT pg_create_subscription TO %I;')) v (fails, lack, fix)
 WHERE rolname = current_user AND NOT rolsuper AND fails)";

inline constexpr const char* kOwners = R"(
SELECT DISTINCT format('role %I does not have the rights of %s, who owns tables that move',
                       current_user, relowner::regrole),
       format('GRANT %s TO %I;', relowner::regrole, current_user)
  FROM pg_class WHERE oid = ANY ($1::regclass[]) AND NOT pg_has_role(relowner, 'USAGE'))";

// $1 is "source" or "target", and $2 whether the move still needs a slot and a worker.
inline constexpr const char* kSettings = R"(
SELECT format('%s is %s%s', name, setting, CASE WHEN used > 0 THEN ', and all are in use' END),
       format('ALTER SYSTEM SET %s = %s; then restart the server', name,
              coalesce((used + 4)::text, 'logical'))
  FROM pg_settings JOIN (VALUES
    ('source', 'wal_level', NULL),
    ('source', 'max_replication_slots', (SELECT count(*) FROM pg_replication_slots)),
    ('source', 'max_wal_senders', (SELECT count(*) FROM pg_stat_replication)),
    ('target', 'max_replication_slots', (SELECT count(*) FROM pg_subscription)),
    ('target', 'max_logical_replication_workers', (SELECT count(pid) FROM pg_stat_subscription))
  ) v (side, name, used) USING (name)
 WHERE side = $1
   AND CASE WHEN used IS NULL THEN setting <> 'logical' ELSE $2 AND setting::int <= used END)";

// $1 is one table's name. Gives the definition of each column, or one empty row if there are none.
inline constexpr const char* kColumns = R"(
SELECT quote_ident(attname) || ' ' || format_type(atttypid, atttypmod) ||
       CASE attgenerated WHEN '' THEN '' ELSE ' GENERATED' END
  FROM pg_class c LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
 WHERE c.oid = to_regclass($1) AND relkind IN ('r', 'p') ORDER BY attname)";

// A table's changes are logged under the identity of its partitions, and sent under its own.
// Gives each table or partition, its table, whether it holds rows, and its identity: * for FULL.
inline constexpr const char* kIdentities = R"(
SELECT c.oid::regclass::text, root::text, c.relkind = 'r',
       CASE c.relreplident WHEN 'f' THEN '*' ELSE key.columns END,
       (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_index JOIN pg_attribute
            ON attrelid = indrelid AND attnum = ANY (indkey) WHERE indrelid = c.oid AND indisprimary),
       quote_ident(left(c.relname, 50) || '_tenant_key'),
       EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '')
  FROM unnest($1::regclass[]) root,
       LATERAL (SELECT root UNION SELECT relid FROM pg_partition_tree(root) WHERE isleaf) part (id)
  JOIN pg_class c ON c.oid = part.id,
       LATERAL (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attname) FROM pg_index
         JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
        WHERE indrelid = c.oid AND indimmediate AND CASE c.relreplident
          WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) key (columns)
 ORDER BY 2, 1)";

inline constexpr const char* kSourceTables = R"(
WITH moving AS (SELECT root, id FROM unnest($1::regclass[]) root,
  LATERAL (SELECT root UNION SELECT relid FROM pg_partition_tree(root)) part (id))
SELECT format('%s is unlogged or foreign, so its changes cannot be replicated', id),
       format('ALTER TABLE %s SET LOGGED;', id)
  FROM moving JOIN pg_class ON oid = id WHERE relpersistence = 'u' OR relkind = 'f'
UNION ALL
SELECT format('%s.%I is generated or has the type %s, and a row filter takes only plain columns '
              'of built-in types', root, attname, atttypid::regtype),
       format('ALTER TABLE %s ALTER %I TYPE text;', root, attname)
  FROM moving JOIN pg_attribute ON attrelid = id AND attname = $2
 WHERE id = root AND (atttypid >= 16384 OR attgenerated <> '')
UNION ALL
SELECT format('%s refers to the tenant''s rows in %s, but would be left behind',
              conrelid::regclass, confrelid::regclass),
       format('%s, or: ALTER TABLE %s DROP CONSTRAINT %I;',
              CASE $2 WHEN '' THEN 'put it in the tenant''s schema'
                      ELSE format('give it the column %I and keep it out of home_tables', $2) END,
              conrelid::regclass, conname)
  FROM pg_constraint WHERE contype = 'f' AND conparentid = 0
   AND confrelid IN (SELECT id FROM moving) AND conrelid NOT IN (SELECT id FROM moving))";

inline constexpr const char* kTargetTriggers = R"(
SELECT format('trigger %I on %s would fire again for the copied rows', tgname, id),
       format('ALTER TABLE %s ENABLE TRIGGER %I;', id, tgname)
  FROM unnest($1::regclass[]) root,
       LATERAL (SELECT root UNION SELECT relid FROM pg_partition_tree(root)) part (id)
  JOIN pg_trigger ON tgrelid = id WHERE tgenabled IN ('A', 'R'))";

// $1 is one table. Gives each unique index that does not name the tenant, its expressions as a
// select list, and its predicate.
inline constexpr const char* kSharedKeys = R"(
SELECT indexrelid::regclass::text,
       (SELECT string_agg(format('%s AS k%s', pg_get_indexdef(indexrelid, k, true), k), ', ')
          FROM generate_series(1, indnkeyatts) k),
       coalesce(pg_get_expr(indpred, indrelid), 'true')
  FROM pg_index WHERE indrelid = $1::regclass AND indisunique AND NOT EXISTS (
    SELECT FROM pg_attribute WHERE attrelid = indrelid AND attname = $2
       AND attnum = ANY (indkey[0:indnkeyatts - 1])))";

// $2 is one table. Gives each table that it refers to and that does not move, the two select
// lists, and the condition under which a row refers to it.
inline constexpr const char* kSharedParents = R"(
SELECT confrelid::regclass::text, string_agg(format('%I AS k%s', a.attname, n), ', ' ORDER BY n),
       string_agg(format('%I AS k%s', b.attname, n), ', ' ORDER BY n),
       string_agg(format('%I IS NOT NULL', a.attname), ' AND ')
  FROM pg_constraint c, unnest(conkey, confkey) WITH ORDINALITY k (own, other, n),
       pg_attribute a, pg_attribute b
 WHERE contype = 'f' AND conparentid = 0 AND conrelid = $2::regclass
   AND coalesce(pg_partition_root(confrelid), confrelid) <> ALL ($1::regclass[])
   AND (a.attrelid, a.attnum, b.attrelid, b.attnum) = (conrelid, own, confrelid, other)
 GROUP BY c.oid, confrelid)";

// $1 is one table and $2 a number of its rows. Gives their share of its bytes, without indexes.
inline constexpr const char* kBytes = R"(
SELECT (sum(pg_table_size(oid)) * $2::int8 / greatest(sum(greatest(reltuples, 0)), $2, 1))::int8
  FROM pg_class WHERE relkind = 'r'
   AND oid IN (SELECT $1::regclass UNION SELECT relid FROM pg_partition_tree($1::regclass)))";

}  // namespace pgbraid::move::check_queries
