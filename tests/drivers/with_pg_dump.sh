#!/usr/bin/env bash
# Dumps the database with two jobs, restores it over itself with two, and prints what is there.
set -euo pipefail

sql() {
  psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 "$@"
}

sql <<'SQL'
INSERT INTO items (name) SELECT 'item ' || n FROM generate_series(1, 20) n;
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE FUNCTION twice(n int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 2 * n';
CREATE TABLE orders (item int REFERENCES items, mood mood, at timestamptz, price float8);
INSERT INTO orders VALUES (1, 'calm', '2020-02-03 04:05+06', 0.1::float8 + 0.2);
CREATE INDEX ON orders (twice(item));
SELECT lo_from_bytea(4242, 'large');
SQL

export PGUSER=postgres # Row-level security hides rows from everyone else.
pg_dump --format directory --jobs 2 --file "$TMPDIR/dump"
pg_restore --clean --exit-on-error --jobs 2 --dbname "$PGDATABASE" "$TMPDIR/dump"
pg_dump | grep -Ev '^(--|\\(un)?restrict |$)' # The key of \restrict is random.

# pg_dump's empty search_path must not have reached other clients.
sql --command 'SELECT twice(count(*)::int) FROM items'
