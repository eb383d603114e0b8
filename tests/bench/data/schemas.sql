-- 5,000 tenants with a schema each, of ten tables with a trigger. The bench user owns them, so that
-- it can migrate them.
SELECT format('GRANT CREATE ON DATABASE %I TO bench', current_database()) \gexec
GRANT CREATE ON SCHEMA public TO bench;
SET ROLE bench;
CREATE FUNCTION stamp_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.changed_at := now();
  RETURN NEW;
END $$;
DO $$
BEGIN
  FOR tenant IN 1..5000 LOOP
    EXECUTE format('CREATE SCHEMA s%s', tenant);
    FOR number IN 0..9 LOOP
      EXECUTE format('CREATE TABLE s%1$s.t%2$s (id int, changed_at timestamptz DEFAULT now());
                      CREATE TRIGGER stamp BEFORE UPDATE ON s%1$s.t%2$s
                      FOR EACH ROW EXECUTE FUNCTION stamp_row()', tenant, number);
    END LOOP;
    EXECUTE format('INSERT INTO s%s.t0 SELECT generate_series(1, 20)', tenant);
    COMMIT;
  END LOOP;
END $$;
RESET ROLE;
