-- A small shop, for the queries an ORM writes.
CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL, email text NOT NULL);
CREATE TABLE orders (
  id int PRIMARY KEY,
  customer_id int NOT NULL REFERENCES customers,
  status varchar(12) NOT NULL,
  total numeric(10, 2) NOT NULL,
  placed_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO customers
SELECT n, 'Customer ' || n, 'c' || n || '@example.com' FROM generate_series(1, 10000) n;
INSERT INTO orders
SELECT n, (n + 4) / 5, (ARRAY['open', 'paid', 'sent'])[n % 3 + 1], n % 9000 / 10.0
FROM generate_series(1, 50000) n;
CREATE INDEX ON orders (customer_id);
CREATE VIEW order_summaries AS
SELECT o.id, o.status, o.total, c.name FROM orders o JOIN customers c ON c.id = o.customer_id;

-- 5,000 tenants of 20 rows each, kept apart by row-level security.
CREATE TABLE documents (tenant_id int, id int, title text NOT NULL, PRIMARY KEY (tenant_id, id));
INSERT INTO documents
SELECT t, n, md5(t || '/' || n) FROM generate_series(1, 5000) t, generate_series(1, 20) n;
ALTER TABLE documents ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON documents USING (tenant_id = current_setting('app.tenant_id')::int);

-- A plan made for any status would scan the whole table to find the ten that are pending.
CREATE TABLE jobs AS SELECT n AS id, CASE WHEN n > 29990 THEN 'pending' ELSE 'done' END AS status
FROM generate_series(1, 30000) n;
ALTER TABLE jobs ADD PRIMARY KEY (id);
CREATE INDEX ON jobs (id) WHERE status = 'pending';

-- 4 MB in rows of 1 kB.
CREATE TABLE pages AS SELECT n AS id, repeat(md5(n::text), 32) AS body FROM generate_series(1, 4096) n;

-- Dynamic SQL: no pooler can tell what this does to a session.
CREATE FUNCTION balance_of(account int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
  balance int;
BEGIN
  EXECUTE 'SELECT abalance FROM pgbench_accounts WHERE aid = $1' INTO balance USING account;
  RETURN balance;
END $$;
