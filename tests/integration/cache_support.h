#pragma once

#include <fmt/format.h>

#include "harness/harness.h"

namespace pgbraid::test::caching {

inline constexpr int kTenants = 4;

// `events` has the tenant in its key and `notes` has not. `parts` is partitioned by something else,
// and `secured` has row security. `hidden` is not published.
inline constexpr std::string_view kSchema = R"(
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE events (tenant_id int, id serial, amount int, mood mood DEFAULT 'sad',
                     PRIMARY KEY (tenant_id, id));
INSERT INTO events (tenant_id, amount) SELECT n % 4 + 1, n FROM generate_series(1, 400) AS n;
CREATE TABLE notes (id serial PRIMARY KEY, tenant_id int, amount int);
CREATE TABLE parts (LIKE events INCLUDING ALL) PARTITION BY RANGE (id);
CREATE TABLE parts_low PARTITION OF parts FOR VALUES FROM (0) TO (200);
CREATE TABLE parts_high PARTITION OF parts FOR VALUES FROM (200) TO (MAXVALUE);
CREATE TABLE secured (LIKE events INCLUDING ALL);
CREATE TABLE hidden (LIKE events INCLUDING ALL);
INSERT INTO notes (tenant_id, amount) SELECT tenant_id, amount FROM events;
INSERT INTO parts TABLE events;
INSERT INTO secured TABLE events;
INSERT INTO hidden TABLE events;
ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON secured
  USING (tenant_id = (SELECT nullif(current_setting('app.tenant', true), '')::int));
CREATE FUNCTION noted() RETURNS bigint STABLE LANGUAGE plpgsql
  AS 'BEGIN RETURN (SELECT sum(amount) FROM notes); END';
CREATE VIEW shown AS SELECT * FROM events;
CREATE FUNCTION echo() RETURNS trigger LANGUAGE plpgsql
  AS 'BEGIN INSERT INTO events (tenant_id, amount) VALUES (NEW.tenant_id, 1); RETURN NULL; END';
CREATE TRIGGER echo AFTER INSERT ON hidden FOR EACH ROW EXECUTE FUNCTION echo();
GRANT SELECT ON ALL TABLES IN SCHEMA public TO alice;
CREATE PUBLICATION dashboards FOR TABLE events, notes, parts, secured)";

// An aggregate that takes even a fast server well over a millisecond, however few rows there are.
inline std::string total(std::string_view from) {
  return fmt::format(
      "SELECT count(*), sum(amount), (SELECT sum(n) FROM generate_series(1, 30000) AS n) FROM {}",
      from);
}

inline std::string total_of(int tenant, std::string_view table = "events") {
  return total(fmt::format("{} WHERE tenant_id = {}", table, tenant));
}

// A server with logical decoding, which the tests of one program share.
inline Postgres& logical_server() {
  static Postgres server({.settings = "wal_level = logical\nmax_prepared_transactions = 4\n"
                                      "autovacuum = off"});
  return server;
}

class Cache : public testing::Test {
 protected:
  Cache() {
    server.wipe();
    server.sql("DROP PUBLICATION IF EXISTS dashboards; DROP ROLE IF EXISTS feed");
    server.sql("CREATE ROLE feed LOGIN REPLICATION; ALTER ROLE alice NOBYPASSRLS");
    server.setup(kSchema);
  }

  [[nodiscard]] PoolerOptions options(Parameters settings = {}) const {
    return {
        .settings = std::move(settings),
        .database = "cache_publication=dashboards replication_user=feed tenant_column=tenant_id",
        .server_port = server.port()};
  }

  // The totals of SHOW CACHE for the first database.
  static long figure(Pooler& pooler, const std::string& column) {
    return std::stol(pooler.console("SHOW CACHE").rows.at(0).at(column));
  }

  // Whether `read` has had a hit.
  static bool hits(Pooler& pooler, const std::function<void()>& read) {
    const double before = pooler.metric("pgbraid_cache_hits_total");
    read();
    return pooler.metric("pgbraid_cache_hits_total") > before;
  }

  static void warm(Pooler& pooler, const std::function<void()>& read) {
    await("a hit", [&] { return hits(pooler, read); });
  }
  static void warm(Pooler& pooler, Client& client, const std::string& sql) {
    await("a hit for " + sql, [&] { return hits(pooler, [&] { client.sql(sql); }); });
  }

  // Runs a read until SHOW CACHE gives this reason for so many shapes.
  static void await_reason(Pooler& pooler, Client& client, const std::string& sql,
                           const std::string& reason, std::size_t shapes = 1) {
    await("the reason " + reason, [&] {
      client.sql(sql);
      return pooler.console("SHOW CACHE").where("reason", reason).size() >= shapes;
    });
  }

  Postgres& server = logical_server();
};

}  // namespace pgbraid::test::caching
