# shellcheck shell=bash disable=SC2154
# `scripts/demo --shards`, whose functions and variables this uses.

# directly PORT SQL: on a server, past the pooler, with bare output.
directly() {
  on postgres "$2" --host "$scratch" --port "$1" --no-align --tuples-only --quiet
}

start_shards() {
  heading "Starting shards s0, s1 and s2, a replica of s0, and pgbraid"
  for shard in 0 1 2; do
    make_cluster "s$shard"
    start_postgres "s$shard" "544$shard"
  done
  PGHOST=$scratch "${unprivileged[@]}" pg_basebackup --port 5440 --checkpoint fast --no-sync \
    --write-recovery-conf --pgdata replica
  start_postgres replica 5443
  start_pooler <<INI
[databases]
s0   = host=$scratch,$scratch port=5440,5443 dbname=postgres replica_reads=1
s1   = host=$scratch port=5441 dbname=postgres
s2   = host=$scratch port=5442 dbname=postgres
demo = shards=s0,s1,s2:0 shard_by=ring tenant_from=app.tenant_id tenant_type=bigint tenant_column=tenant replication_user=demo

[tenants]
7 = shard=s1
INI
  sed -n '/^\[databases\]/,$p' pgbraid.ini
  for shard in s0 s1 s2; do
    on "$shard" 'CREATE TABLE notes (tenant bigint, id bigserial, PRIMARY KEY (tenant, id))' --quiet
  done
  on s1 'INSERT INTO notes SELECT 7 FROM generate_series(1, 20000)' --quiet
}

move_tenant() {
  heading "Moving tenant 7 to a shard of its own"
  echo 'pgbraid move pgbraid.ini demo 7 s2'
  "$pgbraid" move pgbraid.ini demo 7 s2
  console 'SHOW MOVES'
}

# The pause lets transactions end first. Without it, those in flight would get an error.
switch_over() {
  heading "Stopping the primary of s0 and promoting its replica"
  console 'PAUSE s0'
  "${unprivileged[@]}" pg_ctl --pgdata s0 --silent stop
  console 'RESUME s0'
  directly 5443 'SELECT pg_promote()' >/dev/null
}

show_shards() {
  start_shards
  # One transaction in five writes, and half of the writes are those of tenant 7.
  cat >write.sql <<'SQL'
\set tenant CASE WHEN random(0, 1) = 0 THEN 7 ELSE random(1, 200) END
BEGIN;
SELECT set_config('app.tenant_id', :tenant, true);
INSERT INTO notes VALUES (:tenant);
COMMIT;
SQL
  cat >read.sql <<'SQL'
\set tenant random(1, 200)
BEGIN READ ONLY;
SELECT set_config('app.tenant_id', :tenant, true);
SELECT count(*) FROM notes WHERE tenant = :tenant;
COMMIT;
SQL
  heading "50 clients of 200 tenants on one DSN, for 12 seconds"
  start_load --file write.sql@1 --file read.sql@4 --client 50 --time 12
  sleep 3
  console 'SHOW SHARDS'
  move_tenant
  sleep 2
  switch_over
  heading "The result"
  finish_load
  echo 'pgbraid move pgbraid.ini demo 7 s2 --purge'
  "$pgbraid" move pgbraid.ini demo 7 s2 --purge
  console 'SHOW SHARDS'
  for shard in s0 s1 s2; do
    on "$shard" "SELECT format('$shard holds %s rows of %s tenants', count(*), count(DISTINCT tenant))
      FROM notes" --no-align --tuples-only
  done
}
