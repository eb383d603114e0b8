-- What every driver's program finds in its database.
CREATE TABLE notes (tenant text NOT NULL, body text NOT NULL);
INSERT INTO notes VALUES ('acme', 'anvil'), ('acme', 'rocket'), ('bolt', 'nut');
ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own ON notes USING (tenant = current_setting('app.tenant', true));

CREATE TABLE items (id serial PRIMARY KEY, name text UNIQUE);

-- Gains a column while statements that read it are prepared.
CREATE TABLE shapes (a int);
INSERT INTO shapes VALUES (1);

CREATE VIEW visible AS
  SELECT coalesce(string_agg(body, ',' ORDER BY body), 'nothing') AS bodies FROM notes;

-- A cancel is sent once this says that the statement has reached the server.
CREATE VIEW sleeper AS
  SELECT count(*) > 0 AS found FROM pg_stat_activity WHERE wait_event = 'PgSleep';
