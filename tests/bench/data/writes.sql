CREATE TABLE events (
  id bigserial PRIMARY KEY,
  account int NOT NULL,
  happened_at timestamptz NOT NULL DEFAULT now()
);

-- COPY fills this. It is unlogged and stores lines as they come, so that the path to the server is
-- what is measured.
CREATE UNLOGGED TABLE imports (line text);
