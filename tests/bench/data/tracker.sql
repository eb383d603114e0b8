-- An issue tracker for 50 tenants, as frameworks use one: a helper in each policy, triggers that
-- stamp and audit rows, an enum, two extensions, a partitioned log and a queue of jobs. A tenant has
-- 10 users, 4 projects and 200 issues, numbered in a row.
CREATE EXTENSION citext;
CREATE EXTENSION pg_trgm;
CREATE TYPE progress AS ENUM ('open', 'started', 'closed');

CREATE TABLE tenants AS SELECT id::bigint, 'tenant' || id AS slug FROM generate_series(1, 50) id;
ALTER TABLE tenants ADD PRIMARY KEY (id);
CREATE TABLE users (
  id bigserial PRIMARY KEY,
  tenant_id bigint NOT NULL REFERENCES tenants,
  email citext NOT NULL,
  name varchar(100) NOT NULL,
  UNIQUE (tenant_id, email)
);
CREATE TABLE projects (
  id bigserial PRIMARY KEY,
  tenant_id bigint NOT NULL REFERENCES tenants,
  name varchar(100) NOT NULL
);
CREATE TABLE issues (
  id bigserial PRIMARY KEY,
  tenant_id bigint NOT NULL REFERENCES tenants,
  project_id bigint NOT NULL REFERENCES projects,
  assignee_id bigint REFERENCES users,
  title varchar(200) NOT NULL,
  status progress NOT NULL DEFAULT 'open',
  points int NOT NULL DEFAULT 1,
  fields jsonb NOT NULL,
  changed_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE comments (
  id bigserial PRIMARY KEY,
  tenant_id bigint NOT NULL REFERENCES tenants,
  issue_id bigint NOT NULL REFERENCES issues,
  author_id bigint NOT NULL REFERENCES users,
  body text NOT NULL,
  changed_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE events (
  id bigserial,
  tenant_id bigint NOT NULL,
  kind text NOT NULL,
  payload jsonb NOT NULL DEFAULT '{}',
  at timestamptz NOT NULL,
  PRIMARY KEY (id, at)
) PARTITION BY RANGE (at);
CREATE TABLE events_old PARTITION OF events FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
CREATE TABLE events_new PARTITION OF events FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
CREATE TABLE events_other PARTITION OF events DEFAULT;
CREATE TABLE jobs (
  id bigserial PRIMARY KEY,
  tenant_id bigint NOT NULL,
  status progress NOT NULL,
  args jsonb NOT NULL,
  changed_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE history (
  id bigserial PRIMARY KEY,
  tenant_id bigint NOT NULL,
  action text NOT NULL,
  actor text,
  before jsonb,
  after jsonb,
  at timestamptz NOT NULL DEFAULT now()
);

INSERT INTO users SELECT n, (n + 9) / 10, 'user' || n || '@example.com', 'User ' || n
FROM generate_series(1, 500) n;
INSERT INTO projects SELECT n, (n + 3) / 4, 'Project ' || n FROM generate_series(1, 200) n;
INSERT INTO issues (id, tenant_id, project_id, assignee_id, title, fields)
SELECT n, (n + 199) / 200, (n + 49) / 50, (n + 19) / 20, md5(n::text), json_build_object('size', n % 5)
FROM generate_series(1, 10000) n;
INSERT INTO comments (tenant_id, issue_id, author_id, body)
SELECT tenant_id, id, assignee_id, body FROM issues, unnest(ARRAY['First', 'Second']) body;
INSERT INTO events (tenant_id, kind, at)
SELECT n % 50 + 1, 'visit', '2020-12-21'::timestamptz + make_interval(mins => n)
FROM generate_series(1, 20000) n;
CREATE INDEX ON issues (project_id, status);
CREATE INDEX ON issues USING gin (title gin_trgm_ops);
CREATE INDEX ON comments (issue_id);
CREATE INDEX ON events (tenant_id, at);
CREATE INDEX ON jobs (id) WHERE status = 'open';

CREATE FUNCTION this_tenant() RETURNS bigint LANGUAGE sql STABLE
AS $$ SELECT nullif(current_setting('app.tenant_id', true), '')::bigint $$;
CREATE FUNCTION stamp_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.changed_at := now();
  RETURN NEW;
END $$;
CREATE FUNCTION record_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = public AS $$
BEGIN
  INSERT INTO history (tenant_id, action, actor, before, after)
  VALUES (NEW.tenant_id, TG_OP || ' ' || TG_TABLE_NAME, current_setting('app.user_id', true),
          to_jsonb(OLD), to_jsonb(NEW));
  RETURN NULL;
END $$;

SELECT format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY', name),
       format('CREATE POLICY own_rows ON %I USING (tenant_id = this_tenant())', name)
FROM unnest('{users,projects,issues,comments,events,history}'::text[]) name \gexec
SELECT format('CREATE TRIGGER stamp BEFORE UPDATE ON %I FOR EACH ROW EXECUTE FUNCTION stamp_row()', name)
FROM unnest('{issues,comments,jobs}'::text[]) name \gexec
SELECT format('CREATE TRIGGER record AFTER INSERT OR UPDATE ON %I FOR EACH ROW '
              'EXECUTE FUNCTION record_change()', name)
FROM unnest('{issues,comments}'::text[]) name \gexec

-- For small writes and calls, with no policy.
CREATE TABLE readings (
  id bigserial PRIMARY KEY,
  tenant_id bigint NOT NULL,
  value int NOT NULL,
  at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE devices (id int PRIMARY KEY, value int NOT NULL, changed_at timestamptz);
INSERT INTO devices SELECT n, 0 FROM generate_series(1, 100000) n;
CREATE TRIGGER stamp BEFORE UPDATE ON devices FOR EACH ROW EXECUTE FUNCTION stamp_row();
CREATE FUNCTION value_of(device int) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
  RETURN (SELECT value FROM devices WHERE id = device);
END $$;

-- Two copies of one table, whose policies differ only in calling the helper.
CREATE TABLE notes_by_helper AS SELECT tenant_id, id, title FROM issues;
CREATE TABLE notes_inline AS TABLE notes_by_helper;
ALTER TABLE notes_by_helper ADD PRIMARY KEY (id), ENABLE ROW LEVEL SECURITY;
ALTER TABLE notes_inline ADD PRIMARY KEY (id), ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON notes_by_helper USING (tenant_id = this_tenant());
CREATE POLICY own_rows ON notes_inline
USING (tenant_id = nullif(current_setting('app.tenant_id', true), '')::bigint);
