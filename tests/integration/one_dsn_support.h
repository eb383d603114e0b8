#pragma once

#include "routing_support.h"

namespace pgbraid::test {

// Two shards on one server, with one schema whose types have different OIDs on each. Tenant
// `a` lives on s0, the home shard, and `m` on s1.
class OneDsn : public testing::Test {
 protected:
  static constexpr const char* kSchema = R"(
    CREATE EXTENSION hstore;
    CREATE TYPE status AS ENUM ('open', 'done');
    CREATE DOMAIN statuses AS status[];
    CREATE TYPE change AS (was status, labels hstore, steps statuses);
    CREATE TYPE span AS RANGE (subtype = change);
    CREATE TABLE tenants (id text PRIMARY KEY, issues int);
    CREATE TABLE issues (id serial, tenant_id text REFERENCES tenants ON DELETE CASCADE,
                         status status, labels hstore);
    CREATE TABLE jobs (id serial, tenant_id text) PARTITION BY HASH (id);
    CREATE TABLE all_jobs PARTITION OF jobs FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    CREATE TABLE events (tenant_id text) PARTITION BY LIST (tenant_id);
    CREATE TABLE other_events PARTITION OF events DEFAULT;
    CREATE VIEW open_issues AS SELECT id FROM issues;
    CREATE FUNCTION count_issues() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM issues';
    CREATE TABLE mail (body text);
    CREATE FUNCTION enqueue() RETURNS text LANGUAGE sql
      AS 'INSERT INTO jobs DEFAULT VALUES RETURNING current_database()::text';
    CREATE FUNCTION run(code text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE code; END';
    INSERT INTO tenants VALUES ('a', 1), ('m', 1);
    INSERT INTO issues VALUES (0, 'a', 'open', 'k=>v'))";

  static void SetUpTestSuite() {
    server = std::make_unique<Postgres>();
    for (const char* name : {"home", "away"}) {
      server->sql(fmt::format("CREATE DATABASE {} OWNER app", name));
      direct(name).sql(kSchema);
    }
  }
  static void TearDownTestSuite() { server.reset(); }

  static Client direct(const std::string& database) {
    return Client(server->port(), {"app", database});
  }
  static std::string shard_lines(const std::string& keys = "") {
    return fmt::format(
        "s0 = host=127.0.0.1 port={0} dbname=home {1}\ns1 = host=127.0.0.1 port={0} dbname=away "
        "{1}\n",
        server->port(), keys);
  }
  static PoolerOptions sharded(const std::string& keys = "tenant_column=tenant_id home_tables=jobs",
                               const std::string& shard_keys = "") {
    return {.more = shard_lines(shard_keys) +
                    "app = shards=s0,s1 shard_by=range shard_bounds=k tenant_from=app.tenant_id " +
                    keys + "\n",
            .server_port = server->port()};
  }

  static constexpr const char* kWhere = "SELECT current_database() FROM tenants LIMIT 1";
  static inline std::unique_ptr<Postgres> server;
  const Login app_{"app", "app"};
};

}  // namespace pgbraid::test
