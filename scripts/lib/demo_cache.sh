# shellcheck shell=bash disable=SC2154
# `scripts/demo --cache`, whose functions and variables this uses.

start_cache() {
  heading "Starting PostgreSQL with 20 tenants of 20,000 rows, and pgbraid"
  make_cluster data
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

# run_dashboards DATABASE
run_dashboards() {
  pgbench --no-vacuum --jobs 2 --file read.sql@20 --file write.sql@1 \
    --client 16 --time 5 "$1" >pgbench.log 2>&1 || die "pgbench failed:"$'\n'"$(tail pgbench.log)"
  grep '^tps' pgbench.log
}

show_cache() {
  start_cache
  local total='SELECT count(*), sum(amount) FROM sales WHERE tenant_id ='
  printf '%s\n' '\set tenant random(1, 20)' "$total :tenant;" >read.sql
  printf '%s\n' '\set tenant random(101, 200)' \
    'INSERT INTO sales (tenant_id, amount) VALUES (:tenant, 1);' >write.sql

  heading "Dashboards beside other tenants' inserts, without the cache"
  run_dashboards plain
  heading "The same with the cache"
  run_dashboards demo

  heading "A write that goes round the pooler shows in the very next read"
  on demo "$total 7;" >/dev/null # The next one is then a hit.
  on demo "$total 7;" --echo-queries
  directly 5432 'INSERT INTO sales (tenant_id, amount) VALUES (7, 1000000)'
  on demo "$total 7;" --echo-queries
  on pgbouncer 'SHOW CACHE' --echo-queries --expanded
}
