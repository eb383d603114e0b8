# shellcheck shell=bash disable=SC2154
# `scripts/demo --cache`, whose functions and variables this uses.

start_cache() {
  heading "Starting PostgreSQL with 20 tenants of 20,000 rows, and pgbraid"
  make_cluster data
  echo 'wal_level = logical' >>data/postgresql.conf
  start_postgres data 5432
  directly 5432 'CREATE TABLE sales (tenant_id int, id bigserial, amount int, PRIMARY KEY (tenant_id, id));
    INSERT INTO sales (tenant_id, amount) SELECT n / 20000 + 1, n % 100 FROM generate_series(0, 399999) n;
    CREATE PUBLICATION dashboards FOR TABLE sales; ANALYZE sales'
  start_pooler <<INI
[databases]
plain = host=$scratch port=5432 dbname=postgres
demo  = host=$scratch port=5432 dbname=postgres user=demo cache_publication=dashboards tenant_column=tenant_id
INI
  sed -n '/^\[databases\]/,$p' pgbraid.ini
}

show_cache() {
  start_cache
  local total='SELECT count(*), sum(amount) FROM sales WHERE tenant_id ='
  printf '%s\n' '\set tenant random(1, 20)' "$total :tenant;" >read.sql
  printf '%s\n' '\set tenant random(101, 200)' \
    'INSERT INTO sales (tenant_id, amount) VALUES (:tenant, 1);' >write.sql
  local dashboards=(--file read.sql@20 --file write.sql@1 --client 16 --time 5)

  heading "Dashboards beside other tenants' inserts, without the cache"
  pgbench --no-vacuum --protocol prepared --jobs 2 "${dashboards[@]}" plain 2>&1 | grep '^tps'
  heading "The same with the cache"
  start_load "${dashboards[@]}"
  finish_load | grep '^tps'

  heading "A write that goes round the pooler shows in the very next read"
  on demo "$total 7" --echo-queries
  directly 5432 'INSERT INTO sales (tenant_id, amount) VALUES (7, 1000000)'
  on demo "$total 7" --echo-queries
  on pgbouncer 'SHOW CACHE' --echo-queries --expanded
}
