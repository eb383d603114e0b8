-- Tenants 1 to 20 are read and have 20,000 rows each. Tenant 0 is the stale-reply probe's.
CREATE TABLE facts (
  tenant_id int NOT NULL,
  id bigserial,
  kind int NOT NULL,
  amount int NOT NULL,
  PRIMARY KEY (tenant_id, id)
);
INSERT INTO facts (tenant_id, kind, amount)
SELECT tenant, n % 8, n % 997
FROM generate_series(0, 20) AS tenant, generate_series(1, 20000) AS n
ORDER BY tenant;
CREATE PUBLICATION dashboards FOR TABLE facts;
